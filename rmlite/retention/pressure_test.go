package retention

import (
	"errors"
	"io"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/rung/rung/api"
	"github.com/rung/rung/internal/resource"
	"github.com/rung/rung/rmlite/auth"
	"github.com/rung/rung/rmlite/errs"
	"github.com/rung/rung/rmlite/history"
	"github.com/rung/rung/rmlite/internal/rmtest"
)

// scene is a cluster whose jobs have two stages, and are all past their least age at each round.
type scene struct {
	*rmtest.Term
	node *rmtest.Node
}

func newScene(t *testing.T) scene {
	r := rmtest.Start(t)
	r.Limits.KeepUnused = 0
	return scene{r, r.Join("n1")}
}

func (s scene) run(who auth.Caller, lastExit int32) uint64 {
	spec := rmtest.Spec()
	spec.Stages = append(spec.Stages, &api.StageSpec{Name: "last", Command: []string{"true"}})
	job := s.Submit(who, spec)
	s.node.Finish("output", 0)
	s.node.Finish("result", lastExit)
	return job
}

func (s scene) job(id uint64) *api.Job {
	job, err := s.Catalog.Job(s.T.Context(), id)
	s.Must(err)
	return job
}

func (s scene) confirm(who auth.Caller, id uint64, globs ...string) {
	s.Must(s.Jobs.ConfirmFetch(s.T.Context(), who, &api.FetchReceipt{Job: id, Globs: globs, EndedAt: s.job(id).EndedAt}))
}

func (s scene) later() time.Time { return time.Now().Add(2 * time.Hour) }

// squeeze leaves room for so many outputs.
func (s scene) squeeze(outputs int) {
	rules := Rules{MaxAge: history.Day, MinAge: time.Hour, MaxBlobs: resource.Bytes(max(1, outputs*len(s.Bundle("output"))))}
	s.Must(keeperOf(s.Term, rules).round(s.T.Context(), s.later()))
}

func (s scene) wantLost(id uint64, want ...api.Loss) {
	s.T.Helper()
	if got := s.job(id).Lost; !slices.Equal(got, want) {
		s.T.Errorf("job %d has lost %v, want %v", id, got, want)
	}
}

func (s scene) get(id uint64, globs ...string) error {
	return s.Jobs.Download(s.T.Context(), rmtest.Root, &api.DownloadRequest{Job: id, Globs: globs}, io.Discard)
}

const (
	fetched = api.Loss_LOSS_FETCHED_OUTPUTS
	earlier = api.Loss_LOSS_EARLIER_OUTPUTS
)

func TestRoomIsMadeFromWhatWasFetchedThenFromEarlierStagesOfWhoeverHoldsMost(t *testing.T) {
	s := newScene(t)
	modest, first, second, third := s.run(rmtest.Bob, 0), s.run(rmtest.Ann, 0), s.run(rmtest.Ann, 0), s.run(rmtest.Ann, 0)
	s.confirm(rmtest.Bob, modest)
	s.confirm(rmtest.Ann, third)
	s.squeeze(6)
	s.wantLost(modest)
	s.wantLost(first, earlier)
	s.wantLost(second)
	s.wantLost(third, fetched)

	s.squeeze(0)
	s.wantLost(second, earlier)
	s.Must(errors.Join(s.get(first, "last"), s.get(second, "last")))
	s.Refused(errs.DataLoss, s.get(first))
	s.Refused(errs.DataLoss, s.get(third, "last"))
	if held := s.Files.Held()["ann"]; len(s.Blobs()) != 2 || held != int64(2*len(s.Bundle("result"))) {
		t.Errorf("the blobs are %v, and ann holds %d bytes", s.Blobs(), held)
	}
}

func TestOnlyTheOwnersFetchOfAllResultsCounts(t *testing.T) {
	s := newScene(t)
	job := s.run(rmtest.Ann, 0)
	s.Download(job)
	s.confirm(rmtest.Root, job)
	s.confirm(rmtest.Bob, job)
	s.confirm(auth.Caller{Roles: auth.Job, Name: "ann", Job: job}, job)
	s.confirm(rmtest.Ann, job, "main")
	s.confirm(rmtest.Ann, job, "last/*/f*")
	s.Must(s.Jobs.ConfirmFetch(t.Context(), rmtest.Ann, &api.FetchReceipt{Job: job})) // It began before the job's end.
	if s.job(job).FetchedAt != nil {
		t.Fatal("it counts as fetched")
	}
	if s.confirm(rmtest.Ann, job, "last"); s.job(job).FetchedAt == nil {
		t.Error("it does not count as fetched")
	}
}

func TestWhatARetryOrALaterJobNeedsIsKept(t *testing.T) {
	s := newScene(t)
	failed, awaited := s.run(rmtest.Ann, 1), s.run(rmtest.Ann, 0)
	s.confirm(rmtest.Ann, awaited)
	later := rmtest.Spec()
	later.After = []uint64{awaited}
	s.Submit(rmtest.Ann, later)
	s.squeeze(0)
	s.wantLost(failed)
	s.wantLost(awaited)
	s.node.Finish("output", 0)
	s.squeeze(0)
	s.wantLost(awaited, fetched, earlier)
}

func TestRoomForRecordsIsMadeFromTasksAndThenFromJobsWithNoResult(t *testing.T) {
	s := newScene(t)
	unfetched, taken := s.run(rmtest.Ann, 0), s.run(rmtest.Ann, 0)
	s.confirm(rmtest.Ann, taken)
	rules := Rules{MaxAge: history.Day, MinAge: time.Hour}
	keeper := keeperOf(s.Term, rules)
	free := func(bytes int64) {
		s.Must(keeper.makeRoom(t.Context(), rules, rules.forRecords("ann", bytes, records{2, 1 << 40}, s.later()), s.later()))
	}
	free(1)
	s.wantLost(unfetched, earlier, api.Loss_LOSS_TASKS)
	s.wantLost(taken)
	_, err := s.Jobs.ListTasks(t.Context(), rmtest.Ann, &api.ListTasksRequest{Job: unfetched, Stage: "main"})
	s.Refused(errs.NotFound, err)
	if free(1 << 30); !slices.Equal(kept(s.Term), []uint64{unfetched}) {
		t.Errorf("the jobs left are %v", kept(s.Term))
	}
	s.Must(s.get(unfetched, "last"))
}

func TestADeletedJobGivesBackItsRoomAtOnce(t *testing.T) {
	s := newScene(t)
	s.Limits.KeepUnused = time.Hour
	s.Jobs.Remove = keeperOf(s.Term, Rules{}).Delete
	job := s.Submit(rmtest.Ann, rmtest.Spec(s.Upload("ann", "input")))
	s.Refused(errs.Precondition, s.Jobs.Delete(t.Context(), rmtest.Ann, job))
	s.node.Finish("result", 0)
	s.Refused(errs.Denied, s.Jobs.Delete(t.Context(), rmtest.Bob, job))
	if s.Must(s.Jobs.Delete(t.Context(), rmtest.Ann, job)); len(s.Blobs()) > 0 || len(s.Files.Held()) > 0 {
		t.Errorf("the blobs are %v, and users hold %v", s.Blobs(), s.Files.Held())
	}
	s.Refused(errs.NotFound, s.Jobs.Delete(t.Context(), rmtest.Ann, job))
}

func TestAJobSaysThatItsLogsWereNotCopied(t *testing.T) {
	s := newScene(t)
	s.Limits.StoredBytes = resource.KiB
	job := s.Submit(rmtest.Ann, rmtest.Spec())
	id := s.node.Take()
	s.Refused(errs.Precondition, s.Files.StoreLogs(t.Context(), "n1", []*api.AttemptID{id}, strings.NewReader(strings.Repeat("x", 2000))))
	s.node.End(id, &api.Result{Cause: api.Cause_CAUSE_EXITED})
	s.wantLost(job, api.Loss_LOSS_LOG_COPIES)
}
