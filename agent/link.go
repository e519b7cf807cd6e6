package agent

import (
	"context"
	"errors"
	"io"
	"net"
	"regexp"
	"sync"
	"sync/atomic"
	"time"

	"google.golang.org/grpc/status"

	"github.com/rung/rung/api"
	"github.com/rung/rung/internal/rmconn"
	"github.com/rung/rung/internal/uptime"
)

const (
	welcomeTimeout   = 5 * time.Second
	missedHeartbeats = 3
	// epochSaveWait bounds how long a slow disk may keep the node from its RM.
	epochSaveWait = 250 * time.Millisecond
)

var errSilent = errors.New("the RM does not answer")

// digits are left out when reasons are compared, since a port or a time differs with each try.
var digits = regexp.MustCompile(`[0-9]+`)

// keepLinked holds a link to whichever RM leads, until ctx ends.
func (a *Agent) keepLinked(ctx context.Context) {
	var backoff rmconn.Backoff
	said := map[string]bool{}
	route := rmconn.NewRoute(len(a.rms.all))
	unfollow := a.follow(ctx, route)
	for {
		_, moved := route.Current()
		for range a.rms.all {
			i, _ := route.Current()
			rm, began := a.rms.all[i], time.Now()
			bound, release := route.Bind(ctx, i)
			err := a.link(bound, rm, func() {
				a.monitor.CheckNow(linkCheck)
				if len(said) > 0 {
					a.log.Info("linked to the RM", "rm", rm.address)
					clear(said)
				}
			}, func(addresses []string) {
				if added := a.rms.learn(rm, addresses); len(added) > 0 {
					a.log.Info("learned of more RMs", "rms", added)
					unfollow()
					unfollow = a.follow(ctx, route)
					a.workers.Go(func() { a.learnedRMs(addresses) })
				}
			})
			release()
			if ctx.Err() != nil {
				return
			}
			route.Failed(i, err)
			// Such a link worked. One that ends at once must not be made again at full speed.
			if time.Since(began) > time.Second && len(said) == 0 {
				backoff = rmconn.Backoff{}
			}
			reason := status.Convert(err).Message()
			if cause, ok := errors.AsType[*net.OpError](err); ok {
				reason = cause.Err.Error() // It is the same without gRPC's wrapping.
			}
			a.rms.failed(rm, reason)
			if key := rm.address + digits.ReplaceAllString(reason, ""); !said[key] {
				said[key] = true
				a.log.Warn("no link to the RM; tasks go on, and the agent keeps trying", "rm", rm.address, "reason", reason)
			}
		}
		if backoff.WaitOr(ctx, moved) != nil {
			return
		}
	}
}

// follow steers the route to whichever of the RMs that are known now leads.
func (a *Agent) follow(ctx context.Context, route *rmconn.Route) (stop context.CancelFunc) {
	ctx, stop = context.WithCancel(ctx)
	controls := a.rms.controls()
	route.Grow(len(controls))
	a.workers.Go(func() { route.Follow(ctx, controls) })
	return stop
}

// link runs one control stream until it fails. All its orders reach the loop before the next link's hello is made.
func (a *Agent) link(ctx context.Context, rm *rm, welcomed func(), named func(rms []string)) error {
	var helpers sync.WaitGroup
	defer helpers.Wait()
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)

	timeout := time.AfterFunc(welcomeTimeout, func() { cancel(errSilent) })
	stream, orders, err := a.greet(ctx, rm)
	timeout.Stop()
	if err != nil {
		return whyEnded(ctx, err)
	}
	a.rms.use(ctx, rm)
	welcomed()

	reports, beats := make(chan *api.Report), make(chan struct{}, 1)
	var missed atomic.Int32
	every := orders.GetWelcome().GetHeartbeat().AsDuration()
	ticker := time.NewTicker(every)
	defer ticker.Stop()
	helpers.Go(func() { send(ctx, stream, reports, beats) })
	helpers.Go(func() { cancel(beat(ctx, ticker.C, &missed, beats)) })
	a.firstWelcome()
	for err == nil {
		missed.Store(0)
		named(orders.GetRms())
		if orders.GetWelcome() != nil || orders.GetRestrictions() != nil {
			a.restrictions.Store(orders.GetRestrictions())
		}
		if len(orders.GetAcknowledged()) > 0 {
			ticker.Reset(every) // Each end has just heard the other.
		}
		received := orders
		a.post(func(n *node) { n.obey(received, reports) })
		orders, err = stream.Recv()
	}
	return whyEnded(ctx, err)
}

func whyEnded(ctx context.Context, err error) error {
	if errors.Is(err, io.EOF) {
		return errors.New("the RM closed the link")
	} else if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	return err
}

// greet says hello, and returns the orders that hold the welcome.
func (a *Agent) greet(ctx context.Context, rm *rm) (api.Nodes_LinkClient, *api.Orders, error) {
	stream, err := api.NewNodesClient(rm.control).Link(ctx)
	if err != nil {
		return nil, nil, err
	}
	var hello *api.Hello
	if err := a.ask(ctx, func(n *node) { hello = n.hello() }); err != nil {
		return nil, nil, err
	}
	// After io.EOF, Recv gives the RM's reason.
	if err := stream.Send(&api.Report{Hello: hello}); err != nil && !errors.Is(err, io.EOF) {
		return nil, nil, err
	}
	orders, err := stream.Recv()
	if err != nil {
		return nil, nil, err
	}
	if orders.GetWelcome().GetHeartbeat().AsDuration() <= 0 {
		return nil, nil, errors.New("the RM answered the hello with no welcome")
	}
	return stream, orders, a.acceptEpoch(orders.GetWelcome())
}

func (a *Agent) acceptEpoch(welcome *api.Welcome) error {
	changed, err := a.identity.accept(welcome)
	if !changed {
		return err
	}
	saved := make(chan struct{})
	a.workers.Go(func() {
		defer close(saved)
		if err := a.identity.save(); err != nil {
			a.log.Warn("cannot save the RM's epoch", "error", err)
		}
	})
	select {
	case <-saved:
	case <-time.After(epochSaveWait):
	}
	return nil
}

// send leaves a failure to Recv, which learns its reason.
func send(ctx context.Context, stream api.Nodes_LinkClient, reports <-chan *api.Report, beats <-chan struct{}) {
	for {
		var report *api.Report
		select {
		case report = <-reports:
		case <-beats:
			report = &api.Report{}
		case <-ctx.Done():
			return
		}
		report.Uptime = int64(uptime.Now())
		if stream.Send(report) != nil {
			return
		}
	}
}

// beat counts heartbeats and not time, so that an agent that was frozen does not blame the RM on waking.
func beat(ctx context.Context, ticks <-chan time.Time, missed *atomic.Int32, beats chan<- struct{}) error {
	for {
		select {
		case <-ticks:
		case <-ctx.Done():
			return ctx.Err()
		}
		if missed.Add(1) > missedHeartbeats {
			return errSilent
		}
		signal(beats)
	}
}

// signal wakes the reader of a channel that has a buffer of one, and never waits.
func signal(wake chan<- struct{}) {
	select {
	case wake <- struct{}{}:
	default:
	}
}
