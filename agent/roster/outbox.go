package roster

import (
	"slices"
	"time"

	"github.com/rung/rung/api"
)

const (
	// ReportSize bounds the entries of a report. With reasons and items cut short, that is well under gRPC's 4 MiB.
	ReportSize = 1000
	// Each report costs the RM a commit, however little it holds. So the news of a start or a success waits up to
	// gatherFor, if gatherAbove of the stage's attempts are still queued here. The stage cannot end that soon anyway.
	gatherAbove = 8
	gatherFor   = 15 * time.Millisecond
)

// outbox holds the reports that the link has not taken yet.
type outbox struct {
	reports []*api.Report
	// due says that the reports must be sent now. Otherwise they may wait for as long as wait.
	due  bool
	wait time.Duration
}

// Report returns the report to send now, or nil. The caller says when it is Sent.
func (r *Roster) Report() *api.Report {
	if o := &r.outbox; r.linked && o.due && len(o.reports) > 0 {
		return o.reports[0]
	}
	return nil
}

// Sent says that the link has taken the report.
func (r *Roster) Sent() {
	o := &r.outbox
	o.reports = slices.Delete(o.reports, 0, 1)
	o.due = len(o.reports) > 0
}

// Gathering reports whether there is only news that may wait for more, and for how long.
func (r *Roster) Gathering() (wait time.Duration, gathering bool) {
	return r.outbox.wait, !r.outbox.due && len(r.outbox.reports) > 0
}

// StopGathering says that such news has waited long enough.
func (r *Roster) StopGathering() { r.outbox.due = len(r.outbox.reports) > 0 }

func (o *outbox) open(wait time.Duration) *api.Report {
	o.due = o.due || wait == 0
	if len(o.reports) == 0 || wait < o.wait {
		o.wait = wait
	}
	if len(o.reports) > 0 {
		if last := o.reports[len(o.reports)-1]; len(last.Started)+len(last.Stuck)+len(last.Ended) < ReportSize {
			return last
		}
	}
	o.reports = append(o.reports, &api.Report{})
	return o.reports[len(o.reports)-1]
}

func (o *outbox) offer(offer *api.Offer) { o.open(0).Offer = offer }

func (o *outbox) stuck(id *api.AttemptID) {
	r := o.open(0)
	r.Stuck = append(r.Stuck, id)
}

func (o *outbox) started(held *api.Held, wait time.Duration) {
	r := o.open(wait)
	r.Started = append(r.Started, held)
}

func (o *outbox) ended(end *api.Ended, wait time.Duration) {
	r := o.open(wait)
	r.Ended = append(r.Ended, end)
}

// backlog counts each stage's attempts that wait for their turn.
type backlog map[stageKey]int

type stageKey struct {
	job   uint64
	stage uint32
}

func stageOf(id *api.AttemptID) stageKey { return stageKey{id.GetJob(), id.GetStage()} }

func (b backlog) add(id *api.AttemptID, count int) {
	key := stageOf(id)
	b[key] += count
	if b[key] == 0 {
		delete(b, key)
	}
}

// patience is how long the news of an attempt's start or success may wait.
func (b backlog) patience(id *api.AttemptID) time.Duration {
	if b[stageOf(id)] >= gatherAbove {
		return gatherFor
	}
	return 0
}
