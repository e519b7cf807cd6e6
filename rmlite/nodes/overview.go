package nodes

import (
	"slices"
	"sync"
	"time"

	"github.com/rung/rung/api"
	"github.com/rung/rung/internal/version"
	"github.com/rung/rung/rmlite/auth"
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

// Measure returns what the cluster and each of its queues are doing now.
func (n *Nodes) Measure() (cluster.Activity, error) {
	return n.measure((*cluster.Cluster).MeasureQueues)
}

func (n *Nodes) measure(how func(*cluster.Cluster, time.Time) cluster.Activity) (activity cluster.Activity, err error) {
	err = n.Loop.Do(func(c *cluster.Cluster, now time.Time) error {
		activity = how(c, now)
		return nil
	})
	return activity, err
}

// KeepSamples measures the cluster for the overview, until the term ends.
func (n *Nodes) KeepSamples() {
	for {
		activity, err := n.measure((*cluster.Cluster).Measure)
		if err != nil {
			return
		}
		n.samples.mu.Lock()
		n.samples.kept = append(n.samples.kept[max(0, len(n.samples.kept)+1-keptSamples):], activity.Sample)
		n.samples.mu.Unlock()
		select {
		case <-time.After(sampleEvery):
		case <-n.Loop.Context().Done():
			return
		}
	}
}

// Overview returns the cluster at a glance.
func (n *Nodes) Overview(who auth.Caller) (*api.Overview, error) {
	n.samples.mu.Lock()
	kept := slices.Clone(n.samples.kept)
	n.samples.mu.Unlock()
	activity, err := n.measure((*cluster.Cluster).Measure)
	return &api.Overview{
		User: who.Name, Admin: who.Is(auth.Admin), Version: version.String(),
		Lanes: activity.Lanes, Samples: append(kept, activity.Sample), UnfinishedJobs: uint32(activity.Jobs),
		Conditions: n.OwnConditions(), NodesNeedingAttention: uint32(activity.NeedAttention),
	}, err
}
