package e2e

import (
	"fmt"
	"strings"
	"testing"

	"google.golang.org/protobuf/types/known/emptypb"

	"github.com/rung/rung/api"
	"github.com/rung/rung/e2e/harness"
	"github.com/rung/rung/internal/testenv"
)

func TestHeldRoomOutlastsRestartsAndThenRunsItsCommand(t *testing.T) {
	t.Parallel()
	c := harness.New(t)
	rm := c.StartRM("")
	agent := c.StartAgent("n1", "")
	ctx, client := t.Context(), c.Client()
	check := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	ticket, err := client.NewTicket(ctx, &emptypb.Empty{})
	check(err)
	master := &api.StageSpec{Command: []string{"sleep", "600"}, Master: true}
	made, err := client.JobsClient.Submit(ctx, &api.SubmitRequest{RequestId: ticket.RequestId, Spec: &api.JobSpec{Stages: []*api.StageSpec{master}}})
	check(err)
	if made.Job != ticket.Job {
		t.Fatalf("the ticket for job %d made job %d", ticket.Job, made.Job)
	}
	job := fmt.Sprint(made.Job)
	c.WaitRunning(job, 1)
	_, err = client.AddStage(ctx, &api.AddStageRequest{Job: made.Job, Stage: &api.StageSpec{Name: "c", OnDemand: true, Env: map[string]string{"A": "stage"}}})
	check(err)
	request := &api.AllocateRequest{Job: made.Job, Stage: "c", Wants: []*api.Want{{Key: "w", Count: 5}}}
	reply, err := client.Allocate(ctx, request)
	check(err)
	if len(reply.Allocations) != 3 || reply.Free.Millicores != 0 {
		t.Fatalf("beside the master, a node of 4 CPU gave %v", reply)
	}
	request.Known, request.Wants = reply.Known, nil

	agent.Kill()
	rm.Kill()
	c.WaitRM(rm.Start())
	agent.Start()
	c.WaitNode("n1", "ready")
	other := c.Submit("--", "true")
	mustHold(t, "why", c.Must("why", other), "short of CPU")
	mustHold(t, "why", c.Must("why", job), "3 allocated")
	c.Must("logs", job)

	var followed strings.Builder
	follow := c.Command("logs", "-f", job, "c/1")
	follow.Stdout = &followed
	check(follow.Start())
	_, err = client.Launch(ctx, &api.LaunchRequest{Job: made.Job, Stage: "c", Index: 1, Command: []string{"sh", "-c", "echo $A $B; exit 7"}, Env: map[string]string{"B": "task"}})
	check(err)
	testenv.Eventually(t, "the task's end", func() bool {
		reply, err = client.Allocate(ctx, request)
		check(err)
		return len(reply.Ended) > 0
	})
	if end := reply.Ended[0]; end.Index != 1 || end.Result.ExitCode != 7 {
		t.Errorf("the master heard %v", end)
	}
	c.Wait(other, "succeeded")

	_, err = client.Cancel(ctx, &api.CancelRequest{Job: made.Job, Failed: true, Reason: "the query is wrong"})
	check(err)
	if status := c.Wait(job, "failed"); status.Reason != "the query is wrong" || status.Count("cancelled") != 3 {
		t.Errorf("the job ended as %+v", status)
	}
	if err := follow.Wait(); err != nil || followed.String() != "stage task\n" {
		t.Errorf("following the log from before the launch gave %q, %v", &followed, err)
	}
	mustHold(t, "logs", c.Must("logs", job), "stage task")
}
