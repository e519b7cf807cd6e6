package e2e

import (
	"encoding/json"
	"fmt"
	"strings"
	"sync"
	"testing"

	"github.com/rung/rung/api"
	"github.com/rung/rung/bench/simnode"
	"github.com/rung/rung/e2e/harness"
	"github.com/rung/rung/internal/resource"
	"github.com/rung/rung/internal/testenv"
)

// farm is the real RM and CLI over simulated nodes, sim0000 and so on, of 4 CPU each.
type farm struct {
	*harness.Cluster
	mu      sync.Mutex
	started []*api.AttemptID
}

func newFarm(t *testing.T, nodes int, config func(*harness.Cluster) string) *farm {
	t.Parallel()
	f := &farm{Cluster: harness.New(t)}
	f.StartRM(config(f.Cluster), "--listen", harness.FreeAddress(t))
	fleet, err := simnode.Start(simnode.Config{
		Addr: f.Addr, Nodes: nodes, Room: resource.Room{CPU: 4000, Memory: 64 * resource.GiB},
		Labels: func(node int) map[string]string { return map[string]string{"number": fmt.Sprint(node)} },
		OnStart: func(_ string, _ *api.Assignment, order *api.Order) {
			f.mu.Lock()
			defer f.mu.Unlock()
			f.started = append(f.started, order.Id)
		},
	})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(fleet.Close)
	testenv.Eventually(t, "the nodes to link", func() bool { return fleet.Linked.Load() == int64(nodes) })
	return f
}

func scheduledBy(settings string) func(*harness.Cluster) string {
	return func(*harness.Cluster) string { return "scheduling: {" + settings + "}" }
}

// nthStart waits for the attempt that starts after n others, and returns its job.
func (f *farm) nthStart(n int) (job string) {
	testenv.Eventually(f.T, fmt.Sprint("start ", n), func() bool {
		f.mu.Lock()
		defer f.mu.Unlock()
		if n < len(f.started) {
			job = fmt.Sprint(f.started[n].Job)
		}
		return job != ""
	})
	return job
}

// hold submits tasks of 1 CPU that last as long as the test.
func hold(c *harness.Cluster, count int, flags ...string) string {
	return c.Submit(append(flags, "--count", fmt.Sprint(count), "--", "sleep", "3600")...)
}

func (f *farm) waitQueues(want map[string]int) {
	testenv.Eventually(f.T, fmt.Sprint("the queues to run ", want), func() bool {
		var queues []struct {
			Name    string
			Running int
		}
		if err := json.Unmarshal([]byte(f.Must("queues", "--json")), &queues); err != nil {
			f.T.Fatal(err)
		}
		running := map[string]int{}
		for _, queue := range queues {
			if queue.Running > 0 {
				running[queue.Name] = queue.Running
			}
		}
		return fmt.Sprint(running) == fmt.Sprint(want)
	})
}

func (f *farm) wantWhy(job string, parts ...string) {
	f.T.Helper()
	why := f.Must("why", job)
	for _, part := range parts {
		if !strings.Contains(why, part) {
			f.T.Errorf("`rung why` lacks %q:\n%s", part, why)
		}
	}
}

func TestQueuesShareRoomByWeightUpToTheirCaps(t *testing.T) {
	f := newFarm(t, 5, scheduledBy("queues: [{name: default}, {name: heavy, weight: 3}, {name: light}, {name: capped, weight: 9, cap: {cpu: 4}}]"))
	first := hold(f.Cluster, 20)
	f.WaitRunning(first, 20)
	hold(f.Cluster, 50, "--queue", "heavy")
	light, capped := hold(f.Cluster, 50, "--queue", "light"), hold(f.Cluster, 50, "--queue", "capped")
	f.Must("cancel", first)
	f.waitQueues(map[string]int{"heavy": 12, "light": 4, "capped": 4})
	f.wantWhy(capped, "cap", "4 CPU")
	f.wantWhy(light, "5 nodes", "CPU", "20%")
}

func TestAQueueTakesItsGuaranteeBackFromTheNewestAndUsesNoRetry(t *testing.T) {
	f := newFarm(t, 1, scheduledBy("preempt_after: 200ms, queues: [{name: default}, {name: prod, guarantee: {cpu: 2}}]"))
	older := hold(f.Cluster, 2)
	f.WaitRunning(older, 2)
	newer := hold(f.Cluster, 2)
	f.WaitRunning(newer, 2)
	prod := hold(f.Cluster, 4, "--queue", "prod")
	f.waitQueues(map[string]int{"default": 2, "prod": 2})
	f.Must("cancel", prod)
	for _, task := range f.WaitRunning(newer, 2).Tasks {
		if len(task.Attempts) != 2 || !strings.Contains(task.Attempts[0].Reason, "preempted") {
			t.Errorf("a newer task was not preempted once: %+v", task)
		}
	}
	for _, task := range f.Status(older).Tasks {
		if len(task.Attempts) != 1 {
			t.Errorf("an older task was disturbed: %+v", task)
		}
	}
}

func TestAQueueAdmitsOnlyItsUsers(t *testing.T) {
	f := newFarm(t, 1, scheduledBy("queues: [{name: default}, {name: prod, users: [ada]}]"))
	f.Wait(f.Login("ada").Submit("--queue", "prod", "--", "true"), "succeeded")
	if refused := f.Login("bob").Rung("submit", "--queue", "prod", "--", "true"); refused.Code == 0 || !strings.Contains(refused.Stderr, "prod") {
		t.Errorf("bob was not refused by name: %+v", refused)
	}
}

func TestPriorityOrdersAUsersJobs(t *testing.T) {
	f := newFarm(t, 1, scheduledBy(""))
	first := hold(f.Cluster, 4)
	f.WaitRunning(first, 4)
	hold(f.Cluster, 4)
	urgent := hold(f.Cluster, 4, "--priority", "5")
	f.Must("cancel", first)
	if next := f.nthStart(4); next != urgent {
		t.Errorf("job %s started next, not %s", next, urgent)
	}
}

func TestAUserBehindAMillionTasksGetsTheNextAssignment(t *testing.T) {
	f := newFarm(t, 2, scheduledBy(""))
	ada, bob := f.Login("ada"), f.Login("bob")
	one := hold(ada, 1)
	f.nthStart(0)
	hold(ada, 1_000_000)
	f.nthStart(7)
	late := hold(bob, 1)
	ada.Must("cancel", one)
	if next := f.nthStart(8); next != late {
		t.Errorf("job %s started next, not %s", next, late)
	}
}

func TestConstraintsChooseNodesAndWhySaysSo(t *testing.T) {
	f := newFarm(t, 3, scheduledBy(""))
	job := hold(f.Cluster, 5, "--constraint", "number=1")
	for _, task := range f.WaitRunning(job, 4).Tasks {
		if len(task.Attempts) > 0 && task.Attempts[0].Node != "sim0001" {
			t.Errorf("task %d is on %s", task.Index, task.Attempts[0].Node)
		}
	}
	f.wantWhy(job, "1 short of CPU", "2 without its labels")
	if refused := f.Rung("submit", "--constraint", "number=9", "--", "true"); refused.Code == 0 || !strings.Contains(refused.Stderr, "number=9") {
		t.Errorf("a constraint that no node meets was not refused by name: %+v", refused)
	}
}
