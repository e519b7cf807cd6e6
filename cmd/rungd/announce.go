package main

import (
	"context"
	"log/slog"
)

// announce logs a line once ready is closed, so that whoever started a daemon by hand knows that it works.
func announce(ctx context.Context, ready <-chan struct{}, message string, details ...any) {
	select {
	case <-ready:
		slog.Info(message, details...)
	case <-ctx.Done():
	}
}
