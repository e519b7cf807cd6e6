package rmlite

import (
	"context"
	"slices"
	"sync"
	"time"

	"google.golang.org/protobuf/types/known/emptypb"

	"github.com/rung/rung/api"
	"github.com/rung/rung/internal/version"
	"github.com/rung/rung/rmlite/cluster"
)

const (
	sampleEvery = 10 * time.Second
	keptSamples = int(time.Hour / sampleEvery)
)

// samples is the cluster's use over the last hour.
type samples struct {
	mu   sync.Mutex
	kept []*api.Sample
}

func (l *leader) measure() (activity cluster.Activity, err error) {
	err = l.do(func(c *cluster.Cluster, now time.Time) error {
		activity = c.Measure(now)
		return nil
	})
	return activity, err
}

func (l *leader) sample() {
	for {
		activity, err := l.measure()
		if err != nil {
			return
		}
		l.samples.mu.Lock()
		l.samples.kept = append(l.samples.kept[max(0, len(l.samples.kept)+1-keptSamples):], activity.Sample)
		l.samples.mu.Unlock()
		select {
		case <-time.After(sampleEvery):
		case <-l.ctx.Done():
			return
		}
	}
}

// GetOverview returns the cluster at a glance.
func (clusterService) GetOverview(ctx context.Context, _ *emptypb.Empty) (*api.Overview, error) {
	l, who := callOf(ctx)
	l.samples.mu.Lock()
	kept := slices.Clone(l.samples.kept)
	l.samples.mu.Unlock()
	activity, err := l.measure()
	return &api.Overview{
		User: who.name, Admin: who.is(roleAdmin), Version: version.String(),
		Lanes: activity.Lanes, Samples: append(kept, activity.Sample), UnfinishedJobs: uint32(activity.Jobs),
	}, err
}
