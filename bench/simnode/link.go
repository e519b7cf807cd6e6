package simnode

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rung/rung/api"
	"github.com/rung/rung/internal/rmconn"
)

// These are the real agent's.
const (
	welcomeTimeout   = 5 * time.Second
	missedHeartbeats = 3
)

func (n *node) keepLinked(ctx context.Context, conn *rmconn.Conn) {
	for backoff := new(rmconn.Backoff); backoff.Wait(ctx) == nil; {
		if n.link(ctx, conn) {
			*backoff = rmconn.Backoff{}
		}
	}
}

// link runs one control stream until it fails, and reports whether the RM welcomed it.
func (n *node) link(ctx context.Context, conn *rmconn.Conn) (welcomed bool) {
	var sending sync.WaitGroup
	defer sending.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	giveUp := func() { conn.Skip(); cancel() }

	timeout := time.AfterFunc(welcomeTimeout, giveUp)
	stream, orders, err := n.greet(ctx, conn)
	timeout.Stop()
	if err != nil || orders.GetWelcome() == nil {
		return false
	}
	n.fleet.Welcomed.Add(1)
	n.fleet.Linked.Add(1)
	defer n.fleet.Linked.Add(-1)

	var missed atomic.Int32
	heartbeat := orders.Welcome.Heartbeat.AsDuration()
	beats := time.NewTicker(heartbeat)
	defer beats.Stop()
	n.obey(orders)
	sending.Go(func() {
		if n.send(stream, beats.C, &missed) {
			giveUp()
		}
	})
	for {
		if orders, err = stream.Recv(); err != nil {
			return true
		}
		missed.Store(0)
		if len(orders.Acknowledged) > 0 {
			beats.Reset(heartbeat)
		}
		n.obey(orders)
	}
}

func (n *node) greet(ctx context.Context, conn *rmconn.Conn) (api.Nodes_LinkClient, *api.Orders, error) {
	stream, err := api.NewNodesClient(conn).Link(ctx)
	if err != nil {
		return nil, nil, err
	}
	_ = stream.Send(&api.Report{Hello: n.hello()}) // Recv gives the reason.
	orders, err := stream.Recv()
	return stream, orders, err
}

// send carries news and heartbeats until the stream ends or the RM is silent.
func (n *node) send(stream api.Nodes_LinkClient, beats <-chan time.Time, missed *atomic.Int32) (silent bool) {
	ended := stream.Context().Done()
	for {
		report := &api.Report{}
		select {
		case <-ended:
			return false
		case <-beats:
			if missed.Add(1) > missedHeartbeats {
				return true
			}
		case <-n.hasNews:
			report = n.takeNews()
			if report == nil {
				continue
			}
		}
		if stream.Send(report) != nil {
			return false
		}
	}
}
