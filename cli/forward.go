package cli

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/spf13/cobra"
	"google.golang.org/protobuf/types/known/emptypb"

	"github.com/rung/rung/api"
	"github.com/rung/rung/client"
	"github.com/rung/rung/client/forward"
	"github.com/rung/rung/client/page"
	"github.com/rung/rung/yarn/peer"
)

// mostForwarded bounds the processes that connections start in a task. Further connections wait.
const mostForwarded = 64

func (a *app) forwardCommand() *cobra.Command {
	var task string
	command := &cobra.Command{
		Use:   "forward JOB [[LOCAL:]PORT...]",
		Short: "Bring a task's port to this machine",
		Long: `Listen on this machine's loopback, and carry each connection to a port of your running task, until Ctrl-C or the
job's end. With no PORT, it waits for the task to listen and takes the ports on which it does.
The port here is LOCAL, or else the same one if that is free. Each address is printed on a line of its own.`,
		Example: `  rung submit --ports 1 -- sh -c 'jupyter lab --no-browser --port $RUNG_PORT'
  rung forward 42
  rung forward 42 --task train/0 16006:6006`,
		SuggestFor:        []string{"port-forward", "tunnel"},
		Args:              takes(1, -1),
		ValidArgsFunction: first(a.completeJobs(api.State_STATE_RUNNING)),
		RunE: a.onJob(func(ctx context.Context, c *client.Client, id uint64, args []string) error {
			routes, err := parseRoutes(args)
			if err != nil {
				return err
			}
			f := &forwarder{app: a, client: c, job: id, task: task, slots: make(chan struct{}, mostForwarded)}
			return f.run(ctx, routes)
		}),
	}
	command.Flags().StringVar(&task, "task", "", "the `TASK`, as STAGE/INDEX, STAGE or INDEX (default the first that runs)")
	return command
}

func forwardTaskCommand() *cobra.Command {
	return &cobra.Command{
		Use:    forward.Command + " [PORT]",
		Short:  "Carry one connection to this task's port, or list its ports",
		Hidden: true,
		Args:   takes(0, 1),
		RunE: func(_ *cobra.Command, args []string) error {
			routes, err := parseRoutes(args)
			if err != nil {
				return err
			} else if len(routes) == 0 {
				return forward.List(os.Stdout)
			}
			return forward.Connect(routes[0].port, os.Stdin, os.Stdout)
		},
	}
}

// A route leads from a port here to one of the task. A local port of 0 is any, unless the user gave none.
type route struct {
	local, port uint16
	localGiven  bool
}

func parseRoutes(args []string) (routes []route, err error) {
	for _, text := range args {
		here, there, given := strings.Cut(text, ":")
		if !given {
			there = here
		}
		local, badLocal := strconv.ParseUint(here, 10, 16)
		port, badPort := strconv.ParseUint(there, 10, 16)
		if badLocal != nil || badPort != nil || port == 0 {
			return nil, misuse(fmt.Sprintf("%.40q is no port; write PORT or LOCAL:PORT, such as 8888, and name a task with --task", text))
		}
		routes = append(routes, route{uint16(local), uint16(port), given})
	}
	return routes, nil
}

// A forwarder is one `rung forward`.
type forwarder struct {
	*app
	client *client.Client
	job    uint64
	task   string
	slots  chan struct{}
	// stage and index are those of the task that was found. Its later attempts are followed.
	stage string
	index uint32

	mu        sync.Mutex
	complaint string
}

func (f *forwarder) run(ctx context.Context, routes []route) error {
	job, err := f.client.Job(ctx, f.job)
	if err != nil {
		return err
	}
	overview, err := f.client.GetOverview(ctx, &emptypb.Empty{})
	if err != nil {
		return err
	} else if job.User != overview.User {
		return fmt.Errorf("job %d is %s's, and only its owner may forward its ports", job.Id, job.User)
	}
	if routes, err = f.await(ctx, routes); err != nil {
		return err
	}
	for _, r := range routes {
		listener, err := page.Listen(int(r.local))
		if err != nil && !r.localGiven {
			listener, err = page.Listen(0)
		}
		if err != nil {
			return fmt.Errorf("%w; give another LOCAL port, or 0 for any", err)
		}
		defer listener.Close()
		f.line(listener.Addr().String())
		f.note(fmt.Sprintf("%s leads to port %d of %s of job %d, until Ctrl-C", listener.Addr(), r.port, taskName(f.stage, f.index), f.job))
		go f.serve(ctx, listener.TCPListener, r.port)
	}
	if job, err = f.client.Wait(ctx, f.job); err == nil {
		f.note(fmt.Sprintf("job %d has ended: %s", job.Id, job.State.Word()))
	}
	return err
}

// await waits for the task to run and, if there are no routes, to listen.
func (f *forwarder) await(ctx context.Context, routes []route) ([]route, error) {
	for pause := 50 * time.Millisecond; ; pause = min(2*pause, 2*time.Second) {
		job, err := f.client.Job(ctx, f.job)
		if err != nil {
			return nil, err
		} else if job.State.Ended() {
			return nil, fmt.Errorf("job %d has ended, so it has no ports; `rung logs %[1]d` shows what it wrote", job.Id)
		}
		stage, index := parseTask(job, f.task)
		if index != nil && !slices.ContainsFunc(job.Stages, func(s *api.Stage) bool { return (stage == "" || s.Name == stage) && *index < s.Count }) {
			return nil, fmt.Errorf("job %d has no task %q; `rung status --tasks %[1]d` lists them", job.Id, f.task)
		}
		attempt, err := runningAttempt(ctx, f.client, job, stage, index)
		switch {
		case errors.Is(err, notRunning(f.job)):
			f.complain(fmt.Sprintf("waiting for the task to start; `rung why %d` says why it has not", f.job))
		case err != nil:
			return nil, err
		default:
			if len(routes) == 0 {
				routes = f.discover(ctx, attempt)
			}
			if at := int(attempt.Id.Stage); len(routes) > 0 && at < len(job.Stages) {
				f.stage, f.index = job.Stages[at].Name, attempt.Id.Index
				return routes, nil
			}
		}
		time.Sleep(pause)
	}
}

// discover prefers the ports that the task was allotted, since a server may also have some for its own parts.
func (f *forwarder) discover(ctx context.Context, attempt *api.Attempt) (routes []route) {
	ports, err := forward.Ports(ctx, f.client, attempt.Id)
	if err != nil {
		f.complain(fmt.Sprintf("cannot list the task's ports: %v; trying again", err))
	} else if len(ports) == 0 {
		f.complain("waiting for the task to listen on a port")
	}
	isAllotted := func(port uint16) bool { return slices.Contains(attempt.Ports, uint32(port)) }
	for _, port := range ports {
		if isAllotted(port) || !slices.ContainsFunc(ports, isAllotted) {
			routes = append(routes, route{local: port, port: port})
		}
	}
	return routes
}

func (f *forwarder) serve(ctx context.Context, listener *net.TCPListener, port uint16) {
	for {
		conn, err := listener.AcceptTCP()
		if errors.Is(err, net.ErrClosed) {
			return
		} else if err != nil {
			f.complain(err.Error())
			time.Sleep(time.Second)
			continue
		}
		f.slots <- struct{}{}
		go func() {
			defer func() { <-f.slots }()
			defer conn.Close()
			if err := f.carry(ctx, conn, port); err != nil {
				// A reset tells the client that what it got is not whole.
				_ = conn.SetLinger(0)
				if !errors.Is(err, syscall.ECONNRESET) && !errors.Is(err, syscall.EPIPE) {
					f.complain(fmt.Sprintf("a connection to port %d failed: %v", port, err))
				}
			}
		}()
	}
}

func (f *forwarder) carry(ctx context.Context, conn net.Conn, port uint16) error {
	// A login node's loopback is open to all of its users.
	if uid, err := peer.Owner(conn); err != nil {
		return err
	} else if int(uid) != os.Geteuid() && uid != 0 {
		return fmt.Errorf("it came from the uid %d, and only your own programs may connect", uid)
	}
	task, err := f.client.Task(ctx, f.job, f.stage, f.index)
	if err != nil {
		return err
	}
	attempt := client.Latest(task)
	if attempt == nil || attempt.Result != nil {
		return fmt.Errorf("%s is not running", taskName(f.stage, f.index))
	}
	return forward.Carry(ctx, f.client, attempt.Id, port, conn)
}

// complain does not say the same twice in a row, since a browser tries again and again.
func (f *forwarder) complain(text string) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if text != f.complaint {
		f.complaint = text
		f.console.Note(text)
	}
}
