package rmlite

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/rung/rung/health"
	"github.com/rung/rung/rmlite/blob"
	"github.com/rung/rung/rmlite/record"
	"github.com/rung/rung/rmlite/store"
)

const storeCheck = "store"

func (rm *RM) startMonitor(config Config) (err error) {
	disks := []health.Disk{{Name: "store", Dir: rm.dir}}
	if config.Blobs != "" && blob.IsDir(config.Blobs) {
		disks = append(disks, health.Disk{Name: "blobs", Dir: config.Blobs})
	}
	rm.metrics = newMetrics(rm)
	rm.monitor, err = health.Start(config.Health, health.Options{
		Daemon: health.RM, Name: rm.name, Disks: disks, Metrics: rm.metrics.registry, Log: rm.log,
		Checks: []health.Check{
			{Code: "leader", Probe: rm.probeLeader, Advice: "check etcd, the RM's disk, and `rung cluster`"},
			{Code: storeCheck, Probe: rm.probeStore, Advice: "keep less history, or give the store more room"},
			{Code: "blobs", Probe: rm.probeBlobs, Advice: "check the blob store's mount, or its server and credentials"},
			{Code: "store.size", Probe: rm.probeStoreSize, WarnOnly: true, Advice: "upgrade etcd, or give that user its root role"},
			{
				Code: "racks", Probe: func(context.Context) error { return rm.racks.Problem() }, WarnOnly: true,
				Advice: "mend the rack table or the script; `rung racks --table FILE HOST` tries a table",
			},
		},
	})
	if err == nil {
		rm.closers = append(rm.closers, func() error { rm.monitor.Close(); return nil })
	}
	return err
}

// probeLeader passes while some RM leads, or this one is just starting.
func (rm *RM) probeLeader(context.Context) error {
	now := rm.standing.Load()
	if _, other := rm.otherLeader(); now.leader != nil || other || errors.Is(now.why, errLoading) {
		return nil
	}
	select {
	case <-rm.settled:
		return errors.New(rm.whyNotLeading(now.why))
	default:
		return nil
	}
}

func (rm *RM) probeStore(ctx context.Context) error {
	l := rm.standing.Load().leader
	if l == nil {
		return nil
	}
	// An error here is the "leader" check's to report, since it ends the term.
	if size, err := l.store.Size(ctx); err == nil && size.Used > size.Capacity/20*19 {
		return fmt.Errorf("the store holds %s of the %s that it can", size.Used, size.Capacity)
	}
	return nil
}

func (rm *RM) probeStoreSize(ctx context.Context) error {
	if l := rm.standing.Load().leader; l != nil {
		if _, err := l.store.Size(ctx); errors.Is(err, store.ErrSizeHidden) {
			return err
		}
	}
	return nil
}

func (rm *RM) probeBlobs(ctx context.Context) error {
	if !rm.blobsChecked.Load() {
		return nil
	}
	_, err := rm.blobs.Stat(ctx, record.ClaimBlob)
	if errors.Is(err, blob.ErrNotFound) {
		return fmt.Errorf("%s no longer holds this cluster's blobs", rm.blobLocation())
	}
	return err
}

// checkStorage refuses new data while storage is nearly full, so that what is left serves the jobs already taken.
func (rm *RM) checkStorage() error {
	for _, check := range rm.monitor.Status().Failing {
		if check.Code == storeCheck || strings.HasPrefix(check.Code, "disk.") {
			return status.Errorf(codes.ResourceExhausted, "the RM takes nothing new because %s; an admin should %s", check.Message, check.Advice)
		}
	}
	return nil
}
