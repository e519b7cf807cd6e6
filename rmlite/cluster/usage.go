package cluster

import (
	"time"

	"github.com/rung/rung/api"
	"github.com/rung/rung/rmlite/record"
	"github.com/rung/rung/rmlite/store"
)

// hourOfUsage is what this term has counted in the present hour, by user and queue.
type hourOfUsage struct {
	start time.Time
	rows  map[[2]string]*usageRow
}

type usageRow struct {
	*api.UsageRow
	key string
}

func (r *usageRow) appendOps(ops []store.Op) []store.Op {
	return append(ops, record.Put(r.key, r.UsageRow))
}

// tally counts a new job, or what an attempt used, in the commit that records it. So each is counted once.
func (c *Cluster) tally(j *job, jobs uint64, used *api.Usage) {
	if jobs == 0 && used == nil {
		return
	}
	// A clock that is set back must not reopen an hour, whose rows would be overwritten.
	if start := c.now.Truncate(time.Hour); c.usage.rows == nil || start.After(c.usage.start) {
		c.usage = hourOfUsage{start, map[[2]string]*usageRow{}}
	}
	owner := [2]string{j.Summary.User, j.Summary.Queue}
	row := c.usage.rows[owner]
	if row == nil {
		row = &usageRow{UsageRow: &api.UsageRow{User: owner[0], Queue: owner[1]}}
		row.key = record.UsageKey(c.usage.start, c.identity.Cluster, c.epoch, row.UsageRow)
		c.usage.rows[owner] = row
	}
	row.Jobs += jobs
	row.Usage = api.SumUsage(row.Usage, used)
	c.save(row)
}
