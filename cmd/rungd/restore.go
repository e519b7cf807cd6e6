package main

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/rung/rung/internal/backupfile"
	"github.com/rung/rung/rmlite"
)

func restoreCommand() *cobra.Command {
	var dir, file, blobs string
	var etcd []string
	cmd := &cobra.Command{
		Use: "restore --dir DIR FILE", Short: "Fill an empty store from a backup", Args: cobra.ExactArgs(1),
		Long: `Fill an empty store from a file that "rung backup" wrote. Give the --dir, --config, --etcd and --blobs that the RM
will have, and start the RM afterwards. Tasks that were running at the backup run again.`,
		Example: "  rungd restore --dir /var/lib/rung/rm --config /etc/rung/rm.yaml rung.backup",
	}
	flags := cmd.Flags()
	flags.StringVar(&dir, "dir", "", "the RM's directory")
	flags.StringVar(&file, "config", "", "the RM's configuration file")
	flags.StringSliceVar(&etcd, "etcd", nil, "restore the state into this etcd")
	flags.StringVar(&blobs, "blobs", "", "restore the blobs into this directory or s3:// URL (default: beneath DIR)")
	cobra.CheckErr(cmd.MarkFlagRequired("dir"))
	cmd.RunE = func(cmd *cobra.Command, args []string) (err error) {
		config := rmlite.DefaultConfig()
		if file != "" {
			if config, err = rmlite.LoadConfig(file); err != nil {
				return err
			}
		}
		override(flags, "etcd", &config.Etcd.Endpoints, etcd)
		override(flags, "blobs", &config.Blobs, blobs)
		backup, err := os.Open(args[0])
		if err != nil {
			return err
		}
		defer backup.Close()
		if err := becomeOwnerOf(dir); err != nil {
			return fmt.Errorf("taking on the account that owns %s: %w", dir, err)
		}
		done, err := rmlite.Restore(cmd.Context(), dir, config, backup)
		if err != nil {
			return fmt.Errorf("restoring %s: %w", args[0], err)
		}
		_, err = fmt.Printf("restored %d records and %d blobs as of %s; the next job will be number %d\n",
			done.Entries[backupfile.Record], done.Entries[backupfile.Blob], done.Taken.Format(time.RFC3339), done.NextJob)
		return err
	}
	return cmd
}

// becomeOwnerOf lets root restore for an RM that runs under an account of its own, which must own what is written.
func becomeOwnerOf(dir string) error {
	var stat syscall.Stat_t
	if err := syscall.Stat(dir, &stat); errors.Is(err, os.ErrNotExist) {
		return nil
	} else if err != nil || os.Geteuid() != 0 || stat.Uid == 0 {
		return err
	}
	return cmp.Or(syscall.Setgroups(nil), syscall.Setgid(int(stat.Gid)), syscall.Setuid(int(stat.Uid)))
}
