package main

import (
	"log/slog"

	"github.com/spf13/cobra"

	"github.com/rung/rung/internal/daemon"
	"github.com/rung/rung/rmlite"
)

func rmCommand() *cobra.Command {
	var dir, file string
	var flagged rmlite.Config
	cmd := &cobra.Command{
		Use: "rm --dir DIR", Short: "Run the resource manager", Args: cobra.NoArgs,
		Long:    "Run the resource manager, which serves DIR/rm.sock. Flags override the configuration file, which SIGHUP reloads.",
		Example: "  rungd rm --dir /var/lib/rung/rm --config /etc/rung/rm.yaml",
	}
	flags := cmd.Flags()
	flags.StringVar(&dir, "dir", "", "the directory for the RM's state and socket")
	flags.StringVar(&file, "config", "", "a YAML configuration file")
	flags.StringVar(&flagged.Name, "name", "", "this RM's name among several (default: the host's)")
	flags.StringVar(&flagged.Socket, "socket", "", "the unix socket's path (default: DIR/rm.sock)")
	flags.StringVar(&flagged.Listen, "listen", "", "also serve other hosts at this HOST:PORT, with mutual TLS")
	flags.StringVar(&flagged.Advertise, "advertise", "", "the HOST:PORT at which other hosts reach this RM (default: that of --listen)")
	flags.StringSliceVar(&flagged.Etcd.Endpoints, "etcd", nil, "keep the state in this etcd, and share it with other RMs")
	flags.StringVar(&flagged.Blobs, "blobs", "", "a directory or s3:// URL for files, outputs and logs (default: beneath DIR)")
	flags.StringVar(&flagged.Health.Listen, "health", "", "the health endpoint's HOST:PORT, or off (default 127.0.0.1:8043)")
	cobra.CheckErr(cmd.MarkFlagRequired("dir"))

	load := func() (config rmlite.Config, err error) {
		config = rmlite.DefaultConfig()
		if file != "" {
			config, err = rmlite.LoadConfig(file)
		}
		override(flags, "name", &config.Name, flagged.Name)
		override(flags, "socket", &config.Socket, flagged.Socket)
		override(flags, "listen", &config.Listen, flagged.Listen)
		override(flags, "advertise", &config.Advertise, flagged.Advertise)
		override(flags, "etcd", &config.Etcd.Endpoints, flagged.Etcd.Endpoints)
		override(flags, "blobs", &config.Blobs, flagged.Blobs)
		override(flags, "health", &config.Health.Listen, flagged.Health.Listen)
		return config, err
	}
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		return daemon.Serve(cmd.Context(), load, func(config rmlite.Config) (daemon.Daemon[rmlite.Config], <-chan struct{}, error) {
			rm, err := rmlite.Open(cmd.Context(), dir, config, slog.Default())
			if err != nil {
				return nil, nil, err
			}
			go announce(cmd.Context(), rm.Ready(), "the RM is ready", "try", "rung"+addrFlag(rm.Socket())+" nodes")
			return rm, rm.Ready(), nil
		})
	}
	return cmd
}
