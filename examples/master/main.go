// Master is an application master that runs a command 1,000 times, in rounds, and stops at the first round that fails.
//
//	go build ./examples/master && rung run --master --memory 64MiB --file master -- ./master sh -c 'echo $RUNG_STAGE $RUNG_INDEX'
//
// It keeps no state. If it is killed it runs again from the top, and adding a round that the job has changes nothing.
package main

import (
	"context"
	"fmt"
	"os"

	"github.com/rung/rung/api"
	"github.com/rung/rung/client"
)

const rounds, tasksPerRound = 10, 100

func main() {
	if err := run(context.Background(), os.Args[1:]); err != nil {
		fmt.Fprintln(os.Stderr, "master:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, command []string) error {
	job, err := client.OwnJob()
	if err != nil {
		return err
	}
	c, err := client.Dial(client.Options{})
	if err != nil {
		return err
	}
	defer c.Close()
	// Its tasks get the mounts that it was given.
	spec, err := c.GetSpec(ctx, &api.JobRef{Job: job})
	if err != nil {
		return err
	}
	for round := range rounds {
		name := fmt.Sprint("round-", round)
		if _, err := c.Add(ctx, job, &api.StageSpec{
			Name: name, Command: command, Count: tasksPerRound, Mounts: spec.Stages[0].Mounts,
			Size: &api.Room{Millicores: 500, MemoryBytes: 64 << 20},
		}, nil); err != nil {
			return err
		}
		stage, err := c.WaitStage(ctx, job, name)
		if err != nil {
			return err
		}
		if stage.State != api.State_STATE_SUCCEEDED {
			return fmt.Errorf("%s %s", name, stage.State.Word())
		}
		fmt.Println(name, "is done")
	}
	return nil
}
