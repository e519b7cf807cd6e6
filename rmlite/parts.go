package rmlite

import (
	"context"
	"sync"
	"time"

	"github.com/rung/rung/rmlite/backup"
	"github.com/rung/rung/rmlite/catalog"
	"github.com/rung/rung/rmlite/cluster"
	"github.com/rung/rung/rmlite/files"
	"github.com/rung/rung/rmlite/history"
	"github.com/rung/rung/rmlite/issuer"
	"github.com/rung/rung/rmlite/jobs"
	"github.com/rung/rung/rmlite/links"
	"github.com/rung/rung/rmlite/loop"
	"github.com/rung/rung/rmlite/monitor"
	"github.com/rung/rung/rmlite/nodes"
	"github.com/rung/rung/rmlite/record"
	"github.com/rung/rung/rmlite/retention"
	"github.com/rung/rung/rmlite/rpc"
	"github.com/rung/rung/rmlite/store"
	"github.com/rung/rung/rmlite/trust"
)

// parts is the RM during one term. When the term ends they are all thrown away, and the next term loads its own.
type parts struct {
	rpc.Parts
	store     *store.Store
	keeper    *retention.Keeper
	announcer *monitor.Announcer
}

// loadParts loads the state, and hands each part what it uses.
func (rm *RM) loadParts(ctx context.Context, st *store.Store, epoch uint64) (*parts, error) {
	scan := func(visit func(string, []byte) bool) error {
		return st.Scan(ctx, store.Range{Prefix: record.Hot}, visit)
	}
	state, err := cluster.Load(rm.clusterConfig(), epoch, record.NewIdentity(), scan, time.Now())
	if err != nil {
		return nil, err
	}
	ledger, err := rm.authority.Load(ctx, st)
	if err != nil {
		return nil, err
	}
	if err := rm.blobs.Claim(ctx, st); err != nil {
		return nil, err
	}

	p := &parts{store: st}
	p.Term, p.Loop = state.Term(), loop.New(ctx, state, st)
	past := history.History{Store: st}
	all := catalog.New(p.Loop, past)
	if p.Files, err = files.Load(ctx, files.Options{
		Blobs: rm.blobs, Loop: p.Loop, History: past, Catalog: all, Limits: rm.fileLimits, CheckRoom: rm.checkRoom,
	}); err != nil {
		return nil, err
	}
	p.Links = links.New(links.Options{Loop: p.Loop, Boot: rm.boot, Rack: rm.racks.Rack, Reported: rm.metrics.Reported}, state)
	p.Jobs = &jobs.Jobs{Loop: p.Loop, History: past, Catalog: all, Files: p.Files, Links: p.Links, People: &rm.people}
	p.Issuer = &issuer.Issuer{
		Loop: p.Loop, Ledger: ledger, Authority: rm.authority, People: &rm.people, Terms: rm.trustTerms, Addresses: rm.tcpAddresses, Log: rm.log,
	}
	p.Nodes = &nodes.Nodes{Loop: p.Loop, Links: p.Links, Issuer: p.Issuer, Racks: rm.racks, OwnConditions: rm.conditions}
	p.Backup = &backup.Source{Loop: p.Loop, Store: st, Files: p.Files, Patience: backup.DefaultPatience, Log: rm.log}
	p.keeper = &retention.Keeper{
		Loop: p.Loop, History: past, Catalog: all, Files: p.Files,
		Rules: rm.retentionRules, StoreSpace: rm.storeSpace, MergeUsage: p.Jobs.MergeUsage, Log: rm.log,
	}
	p.Jobs.Remove = p.keeper.Delete
	p.announcer = &monitor.Announcer{Loop: p.Loop, History: past, Metrics: rm.metrics, Send: rm.health.Alert, Log: rm.log}
	return p, p.announcer.Resend()
}

// runParts runs the loop and the chores beside it, and returns why the term ended.
func (rm *RM) runParts(p *parts) error {
	ctx := p.Loop.Context()
	rm.health.CheckNow(compactionCheck)
	var chores sync.WaitGroup
	defer chores.Wait()
	chores.Go(p.Nodes.KeepSamples)
	chores.Go(p.Nodes.RefreshRacks)
	chores.Go(func() { p.keeper.Run(ctx) })
	chores.Go(p.Jobs.KeepAccounts)
	if alive := rm.aliveRMs(); alive != nil {
		p.Links.TellRMs(alive)
	}
	return p.Loop.Run(loop.Outlets{Deliver: p.Links.Deliver, Announce: p.announcer.Announce, Committed: rm.metrics.Committed})
}

// The parts ask for their settings each time, so that a reload takes effect at once.

func (rm *RM) fileLimits() files.Limits {
	config := rm.config.Load()
	return files.Limits{StoredBytes: config.Limits.StoredBytes, KeepUnused: config.History.MinAge, Disk: config.Health.Disk}
}

func (rm *RM) trustTerms() trust.Terms {
	config := rm.config.Load()
	return trust.Terms{Lifetime: config.CertificateLifetime, NodeExpiry: config.NodeExpiry}
}

func (rm *RM) retentionRules() retention.Rules {
	config := rm.config.Load()
	return config.History.On(config.Health.Disk)
}

func (rm *RM) callsPerSecond() int { return rm.config.Load().Limits.CallsPerSecond }
