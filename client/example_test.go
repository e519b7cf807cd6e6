package client_test

import (
	"context"
	"log"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/rung/rung/api"
	"github.com/rung/rung/client"
	"github.com/rung/rung/internal/testenv"
)

func simulate(ctx context.Context) error {
	c, err := client.Dial(client.Options{}) // finds the RM as `rung` does
	if err != nil {
		return err
	}
	defer c.Close()

	s := client.NewSubmission(&api.JobSpec{Stages: []*api.StageSpec{{Command: []string{"./sim"}, Count: 100}}})
	if err := s.AddFile("sim"); err != nil {
		return err
	}
	reply, err := c.Submit(ctx, s)
	if err != nil {
		return err
	}
	job, err := c.Wait(ctx, reply.Job)
	if err != nil {
		return err
	}
	if err := client.Failure(job); err != nil {
		return err
	}
	return c.Get(ctx, job.Id, "results")
}

func Example() {
	if err := simulate(context.Background()); err != nil {
		log.Fatal(err)
	}
}

func TestTheManualsProgramIsOneThatCompiles(t *testing.T) {
	manual, _ := os.ReadFile(filepath.Join(testenv.Root(t), "docs", "reference", "client.md"))
	source, _ := os.ReadFile("example_test.go")
	_, program, found := strings.Cut(string(manual), "```go\n")
	program, _, _ = strings.Cut(program, "```")
	if !found || !strings.Contains(strings.ReplaceAll(string(source), "\n\t", "\n"), program) {
		t.Error("the program in docs/reference/client.md differs from simulate")
	}
}
