package cli

import (
	"context"
	"fmt"
	"os"
	"os/signal"
	"runtime"
	"syscall"

	"github.com/spf13/cobra"
	"google.golang.org/protobuf/encoding/protojson"

	"github.com/rung/rung/api"
	"github.com/rung/rung/yarn/gateway"
	"github.com/rung/rung/yarn/standing"
)

const (
	yarnWorker = "yarn-worker"
	// yarnStageVariable carries the standing gateway's flags to its workers.
	yarnStageVariable = "RUNG_YARN_STAGE"
)

// serveYARN is `rung yarn` with no command.
func (a *app) serveYARN(ctx context.Context, options gateway.Options) error {
	if runtime.GOOS != "linux" {
		return misuse("a standing gateway needs Linux; give your program its own, with `rung yarn -- COMMAND`")
	}
	if err := gateway.CheckConfiguration(options.ConfDir); err != nil {
		return err
	}
	stage, err := protojson.Marshal(options.Stage)
	if err != nil {
		return err
	}
	ctx, stop := signal.NotifyContext(ctx, syscall.SIGINT, syscall.SIGTERM)
	defer stop()
	return standing.Serve(ctx, standing.Config{
		Args: []string{yarnWorker, "--addr=" + a.addr},
		Env:  []string{yarnStageVariable + "=" + string(stage)},
		Ready: func() {
			a.note(fmt.Sprintf("the YARN gateway listens on 127.0.0.1, ports %d, %d and %d; clients need yarn.resourcemanager.hostname=127.0.0.1",
				standing.ClientPort, standing.SchedulerPort, standing.WebPort))
		},
	})
}

func (a *app) yarnWorkerCommand() *cobra.Command {
	return &cobra.Command{
		Use:    yarnWorker,
		Hidden: true,
		Args:   takes(0, 0),
		RunE: func(command *cobra.Command, _ []string) error {
			options := gateway.Options{ConfDir: gateway.FindConfDir(), Stage: &api.StageSpec{}}
			if err := protojson.Unmarshal([]byte(os.Getenv(yarnStageVariable)), options.Stage); err != nil {
				return fmt.Errorf("only `rung yarn` starts this command: %w", err)
			}
			return standing.Work(command.Context(), a.dial, options)
		},
	}
}
