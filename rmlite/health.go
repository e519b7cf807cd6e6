package rmlite

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/rung/rung/api"
	"github.com/rung/rung/health"
	"github.com/rung/rung/health/alert"
	"github.com/rung/rung/rmlite/blob"
	"github.com/rung/rung/rmlite/cluster"
	"github.com/rung/rung/rmlite/errs"
	"github.com/rung/rung/rmlite/monitor"
	"github.com/rung/rung/rmlite/store"
)

const (
	storeCheck      = "store"
	compactionCheck = "store.compaction"
	// compactionCheckEvery is long, because etcd walks all of the others' keys to find one.
	compactionCheckEvery = time.Minute
)

func (rm *RM) startMonitor(config Config) (err error) {
	disks := []health.Disk{{Name: "store", Dir: rm.dir}}
	if config.Blobs != "" && blob.IsDir(config.Blobs) {
		disks = append(disks, health.Disk{Name: "blobs", Dir: config.Blobs})
	}
	rm.metrics = monitor.NewMetrics(rm.measure)
	crowding := &monitor.Crowding{
		Name: rm.name, Space: rm.blobs.Space, Limits: func() health.DiskLimits { return rm.config.Load().Health.Disk }, Held: rm.held, Log: rm.log,
		Send: func(a alert.Alert) { rm.health.Send(a) },
	}
	rm.health, err = health.Start(config.Health, health.Options{
		Daemon: health.RM, Name: rm.name, Disks: disks, Metrics: rm.metrics.Registry, Log: rm.log,
		Checks: []health.Check{
			{Code: "leader", Probe: rm.probeLeader, Advice: "check etcd, the RM's disk, and `rung cluster`"},
			{Code: storeCheck, Probe: rm.probeStore, Advice: "keep less history, or give the store more room"},
			{Code: "blobs", Probe: rm.blobs.Probe, Advice: "check the blob store's mount, or its server and credentials"},
			crowding.Check(),
			{Code: "store.size", Probe: rm.probeStoreSize, WarnOnly: true, Advice: "upgrade etcd, or give that user its root role"},
			{
				Code: compactionCheck, Probe: rm.probeCompaction, Every: compactionCheckEvery, WarnOnly: true,
				Advice: "have etcd's admin start it with --auto-compaction-retention, and set etcd.compact: false; or set etcd.compact: true if its other users agree",
			},
			{
				Code: "racks", Probe: func(context.Context) error { return rm.racks.Problem() }, WarnOnly: true,
				Advice: "mend the rack table or the script; `rung racks --table FILE HOST` tries a table",
			},
		},
	})
	if err == nil {
		rm.closers = append(rm.closers, func() error { rm.health.Close(); return nil })
	}
	return err
}

// probeLeader passes while some RM leads, or this one is just starting.
func (rm *RM) probeLeader(context.Context) error {
	now := rm.role.Load()
	if _, other := rm.otherLeader(); now.parts != nil || other || errors.Is(now.why, errLoading) {
		return nil
	}
	select {
	case <-rm.ready:
		return errors.New(rm.whyNotLeading(now.why))
	default:
		return nil
	}
}

func (rm *RM) probeStore(ctx context.Context) error {
	p := rm.role.Load().parts
	if p == nil {
		return nil
	}
	// An error here is the "leader" check's to report, since it ends the term.
	if size, err := p.store.Size(ctx); err == nil && health.NearlyFull(size.Used, size.Capacity) {
		return fmt.Errorf("the store holds %s of the %s that it can", size.Used, size.Capacity)
	}
	return nil
}

func (rm *RM) probeStoreSize(ctx context.Context) error {
	if p := rm.role.Load().parts; p != nil {
		if _, err := p.store.Size(ctx); errors.Is(err, store.ErrSizeHidden) {
			return err
		}
	}
	return nil
}

func (rm *RM) probeCompaction(ctx context.Context) error {
	if p := rm.role.Load().parts; p != nil {
		return p.store.CheckCompaction(ctx)
	}
	return nil
}

// held returns the bytes that each user stores, if this RM leads.
func (rm *RM) held() (map[string]int64, bool) {
	if p := rm.role.Load().parts; p != nil {
		return p.Files.Held(), true
	}
	return nil, false
}

// measure reports whether this RM leads, and if so what the cluster is doing.
func (rm *RM) measure() (cluster.Activity, bool) {
	p := rm.role.Load().parts
	if p == nil {
		return cluster.Activity{}, false
	}
	activity, err := p.Nodes.Measure()
	return activity, err == nil
}

// conditions are the RM's own checks that fail or warn. Those that say the same, as those of one disk do, count once.
func (rm *RM) conditions() (all []*api.Condition) {
	for _, check := range rm.health.Status().Checks() {
		if !slices.ContainsFunc(all, func(other *api.Condition) bool { return other.Text == check.Text }) {
			all = append(all, check.Condition(true))
		}
	}
	return all
}

// checkRoom refuses new data while storage is nearly full, so that what is left serves the jobs already taken.
func (rm *RM) checkRoom() error {
	for _, check := range rm.health.Status().Failing {
		if check.Code == storeCheck || strings.HasPrefix(check.Code, "disk.") {
			return errs.Exhausted.Errorf("the RM takes nothing new because %s; an admin should %s", check.Message, check.Advice)
		}
	}
	return nil
}
