package cli

import (
	"bufio"
	"context"
	"fmt"
	"os"
	"os/signal"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/term"
	"google.golang.org/protobuf/types/known/emptypb"

	"github.com/rung/rung/api"
	"github.com/rung/rung/cli/console"
	"github.com/rung/rung/client"
	"github.com/rung/rung/internal/plural"
)

const (
	topInterval = time.Second
	topPatience = 5 * time.Second
	topNodes    = 5

	// The other screen, without a cursor or wrapping, and back.
	enterScreen = "\x1b[?1049h\x1b[?25l\x1b[?7l"
	leaveScreen = "\x1b[?7h\x1b[?25h\x1b[?1049l"
)

func (a *app) topCommand() *cobra.Command {
	return a.withJSON(&cobra.Command{
		Use:   "top",
		Short: "Watch the cluster live",
		Long: `Show the cluster's use, its lanes, what is wrong with the RM and the nodes, and the unfinished jobs with what their
tasks use, every second until q is pressed. A pipe gets one view.`,
		Example: "  rung top",
		Args:    takes(0, 0),
		RunE: a.online(func(ctx context.Context, c *client.Client, _ []string) error {
			view, err := look(ctx, c, jobsInTable)
			switch {
			case err != nil:
				return err
			case a.json:
				return writeJSON(a.out, view.toJSON())
			case a.stdout.Smart():
				return a.watchCluster(ctx, c, view)
			}
			view.draw(a.stdout, a.line)
			return nil
		}),
	})
}

// A glance is the cluster at one moment.
type glance struct {
	overview *api.Overview
	now      *api.Sample
	states   map[string]int
	troubled []*api.Node
	jobs     []*api.Job
	use      map[uint64]*api.JobUse
}

func look(ctx context.Context, c *client.Client, jobs uint32) (*glance, error) {
	overview, err := c.GetOverview(ctx, &emptypb.Empty{})
	if err != nil {
		return nil, err
	}
	g := &glance{overview: overview, states: map[string]int{}}
	if n := len(overview.Samples); n > 0 {
		g.now = overview.Samples[n-1]
	}
	for node, err := range c.Nodes(ctx) {
		if err != nil {
			return nil, err
		}
		g.states[node.State.Word()]++
		if troubled(node) {
			g.troubled = append(g.troubled, node)
		}
	}
	for job, err := range firstJobs(c.Jobs(ctx, &api.ListJobsRequest{States: unfinished, Limit: jobs + 1}), jobs, new(uint64)) {
		if err != nil {
			return nil, err
		}
		g.jobs = append(g.jobs, job)
	}
	g.use = measure(ctx, c, 0, g.jobs...)
	return g, nil
}

func (g *glance) draw(screen *console.Screen, print func(string)) {
	var nodes []string
	for state := api.NodeState_NODE_STATE_READY; state <= api.NodeState_NODE_STATE_LOST; state++ {
		if n := g.states[state.Word()]; n > 0 || state == api.NodeState_NODE_STATE_READY {
			nodes = append(nodes, number(n)+" "+screen.Paint(state.Word()))
		}
	}
	room, used := g.now.GetRoom().Value(), g.now.GetUsed().Value()
	for _, condition := range g.overview.Conditions {
		print(safe("RM      " + condition.Severity.Word() + ": " + condition.Text + after("; ", condition.Advice)))
	}
	attention := ""
	if n := g.overview.NodesNeedingAttention; n > 0 {
		attention = fmt.Sprintf("; %d in need of attention", n)
	}
	print("Nodes   " + strings.Join(nodes, ", ") + attention)
	print(fmt.Sprintf("CPU     %s %s of %s", gauge(float64(used.CPU)/float64(max(room.CPU, 1)), 30), used.CPU, room.CPU))
	print(fmt.Sprintf("Memory  %s %s of %s", gauge(float64(used.Memory)/float64(max(room.Memory, 1)), 30), used.Memory, room.Memory))
	for _, d := range room.Extra().Dimensions() {
		print(safe(fmt.Sprintf("%-7s %s %d of %d", d.Noun, gauge(used.Only(d).ShareOf(room), 30), used.Amount(d), room.Amount(d))))
	}
	print(fmt.Sprintf("Tasks   %d running and %d waiting, in %s", g.now.GetRunning(), g.now.GetWaiting(), plural.Count(g.overview.UnfinishedJobs, "job")))
	print("Lanes   " + strings.Join(mapped(g.overview.Lanes, func(l *api.LaneLoad) string {
		return safe(fmt.Sprintf("%s: %d waiting, wait %s", l.Lane, l.Waiting, brief(l.Wait.AsDuration())))
	}), "; "))
	if len(g.troubled) > 0 {
		print("")
		t := nodeTable(screen, print)
		for _, node := range g.troubled[:min(len(g.troubled), topNodes)] {
			t.row(nodeRow(node)...)
		}
		t.flush()
		if len(g.troubled) > topNodes {
			print(fmt.Sprintf("and %d more; see `rung nodes --troubled`", len(g.troubled)-topNodes))
		}
	}
	print("")
	g.drawJobs(screen, print)
}

func (g *glance) drawJobs(screen *console.Screen, print func(string)) {
	t := newTable(screen, print, slices.Concat([]string{"JOB", "NAME", "USER", "QUEUE", "STATE", "TIME"}, useColumns(g.hasGPUs()), []string{"TASKS"})...)
	for _, job := range g.jobs {
		use := g.use[job.Id]
		t.row(slices.Concat(
			[]string{number(job.Id), clip(safe(job.Name), 40), job.User, job.Queue, stateAndHold(job), span(job.StartedAt, job.EndedAt)},
			useCells(use.GetUse(), use.GetSize(), g.hasGPUs()), []string{tally(job.Tasks) + after("; ", unmeasured(use))})...)
	}
	t.flush()
}

func (g *glance) hasGPUs() bool { return g.now.GetRoom().Value().GPUs > 0 }

type glanceJSON struct {
	Nodes          map[string]int  `json:"nodes"`
	Room           roomJSON        `json:"room"`
	Used           roomJSON        `json:"used"`
	Running        uint64          `json:"running"`
	Waiting        uint64          `json:"waiting"`
	Lanes          []laneJSON      `json:"lanes"`
	Troubled       []nodeJSON      `json:"troubled"`
	UnfinishedJobs uint32          `json:"unfinished_jobs"`
	Jobs           []liveJobJSON   `json:"jobs"`
	NeedAttention  uint32          `json:"nodes_needing_attention"`
	RM             []conditionJSON `json:"rm_conditions"`
}

type laneJSON struct {
	Name        string  `json:"name"`
	Waiting     uint64  `json:"waiting"`
	WaitSeconds float64 `json:"wait_seconds"`
}

func (g *glance) toJSON() glanceJSON {
	return glanceJSON{
		g.states, roomToJSON(g.now.GetRoom()), roomToJSON(g.now.GetUsed()), g.now.GetRunning(), g.now.GetWaiting(),
		mapped(g.overview.Lanes, func(l *api.LaneLoad) laneJSON { return laneJSON{l.Lane, l.Waiting, l.Wait.AsDuration().Seconds()} }),
		mapped(g.troubled, nodeToJSON), g.overview.UnfinishedJobs,
		mapped(g.jobs, func(job *api.Job) liveJobJSON { return liveJobJSON{jobToJSON(job), jobUseToJSON(g.use[job.Id])} }),
		g.overview.NodesNeedingAttention, mapped(g.overview.Conditions, conditionToJSON),
	}
}

func (a *app) watchCluster(ctx context.Context, c *client.Client, view *glance) error {
	ctx, quit := signal.NotifyContext(ctx, syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP)
	defer quit()
	if saved, err := term.MakeRaw(int(os.Stdin.Fd())); err == nil {
		defer func() { _ = term.Restore(int(os.Stdin.Fd()), saved) }()
		go awaitQuitKey(quit)
	}
	_, _ = a.out.WriteString(enterScreen)
	defer func() { _, _ = a.out.WriteString(leaveScreen) }()
	for heading := ""; ctx.Err() == nil; {
		_, rows := a.stdout.Size()
		lines := []string{"Rung at " + safe(c.Addr()) + ", " + time.Now().Format(time.TimeOnly) + heading + "  (q quits)"}
		view.draw(a.stdout, func(line string) { lines = append(lines, line) })
		_, _ = a.out.WriteString("\x1b[H" + strings.Join(lines[:min(len(lines), rows)], "\x1b[K\r\n") + "\x1b[J")
		if err := a.out.Flush(); err != nil {
			return err
		}
		select {
		case <-time.After(topInterval):
		case <-ctx.Done():
		}
		patient, cancel := context.WithTimeout(ctx, topPatience)
		if fresh, err := look(patient, c, uint32(rows)); err != nil {
			heading = ": the RM does not answer, so this is old"
		} else {
			view, heading = fresh, ""
		}
		cancel()
	}
	return nil
}

func awaitQuitKey(quit func()) {
	defer quit()
	const keys = "qQ\x03\x04" // A raw terminal gives Ctrl-C and Ctrl-D as bytes.
	for in := bufio.NewReader(os.Stdin); ; {
		if key, _, err := in.ReadRune(); err != nil || strings.ContainsRune(keys, key) {
			return
		}
	}
}
