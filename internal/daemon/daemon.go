// Package daemon runs the RM or an agent as a service: it reloads on SIGHUP, and speaks to systemd if that is there.
package daemon

import (
	"context"
	"log/slog"
	"os"
	"os/signal"
	"syscall"
	"time"

	systemd "github.com/coreos/go-systemd/v22/daemon"
)

// Daemon is a service whose configuration is a C.
type Daemon[C any] interface {
	Run(context.Context) error
	Reload(C) error
	// Alive returns nil once the daemon has proved that it makes progress.
	Alive(context.Context) error
}

// Serve loads a configuration, opens a daemon with it, and runs that until ctx ends.
// open may give a channel that is closed when the daemon is ready. Without one it is ready at once.
func Serve[C any](ctx context.Context, load func() (C, error), open func(C) (Daemon[C], <-chan struct{}, error)) error {
	// Before anything slow, since SIGHUP would otherwise kill.
	hangups := make(chan os.Signal, 1)
	signal.Notify(hangups, syscall.SIGHUP)
	defer signal.Stop(hangups)
	config, err := load()
	if err != nil {
		return err
	}
	d, ready, err := open(config)
	if err != nil {
		return err
	}
	if ready == nil {
		notify(systemd.SdNotifyReady)
	}
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	go feedWatchdog(ctx, d.Alive)
	ended := make(chan error, 1)
	go func() { ended <- d.Run(ctx) }()
	for {
		select {
		case <-ready:
			ready = nil
			notify(systemd.SdNotifyReady)
		case <-hangups:
			reload(d, load)
		case err := <-ended:
			return err
		}
	}
}

func reload[C any](d Daemon[C], load func() (C, error)) {
	config, err := load()
	if err == nil {
		err = d.Reload(config)
	}
	if err != nil {
		slog.Error("the new configuration is refused, and the old one stays in force", "error", err)
		return
	}
	slog.Info("configuration reloaded")
}

func feedWatchdog(ctx context.Context, alive func(context.Context) error) {
	limit, err := systemd.SdWatchdogEnabled(false)
	if err != nil || limit == 0 {
		return
	}
	for {
		select {
		case <-time.After(limit / 4):
			if alive(ctx) == nil {
				notify(systemd.SdNotifyWatchdog)
			}
		case <-ctx.Done():
			return
		}
	}
}

func notify(state string) {
	if _, err := systemd.SdNotify(false, state); err != nil {
		slog.Warn("cannot notify systemd", "error", err)
	}
}
