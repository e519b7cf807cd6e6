package dashboard

import (
	"fmt"
	"path/filepath"
	"testing"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/rung/rung/api"
	"github.com/rung/rung/e2e/harness"
	"github.com/rung/rung/rmlite/record"
	"github.com/rung/rung/rmlite/store"
)

// pastJobs is more than the RM decodes in two calls.
const pastJobs = 12_000

// midnight is when a day began in Tokyo, four days ago.
var midnight = time.Now().In(time.FixedZone("Tokyo", 9*3600)).Truncate(24 * time.Hour).Add(-(4*24 + 9) * time.Hour)

// pastJob makes up a history. Its first four jobs lie on either side of two midnights, and the rest on the day after.
func pastJob(id uint64) *api.Job {
	job := &api.Job{Id: id, Name: fmt.Sprint("filler-", id), User: "root", Queue: "default", State: api.State_STATE_SUCCEEDED, Tasks: &api.Counts{Succeeded: 1}}
	at := midnight.Add(36 * time.Hour)
	if id <= 4 {
		job.Name, job.Queue = []string{"Nightly-Report-March", "dawn", "dusk", "morrow"}[id-1], "early"
		at = midnight.Add([]time.Duration{-time.Second, 0, 24*time.Hour - time.Second, 24 * time.Hour}[id-1])
	}
	job.SubmittedAt, job.StartedAt, job.EndedAt = timestamppb.New(at), timestamppb.New(at), timestamppb.New(at.Add(time.Minute))
	return job
}

// writeHistory fills the store of an RM that is stopped, since no RM takes a job in the past.
func writeHistory(t *testing.T, rm *harness.Daemon) {
	kept, err := store.OpenBolt(filepath.Join(rm.Dir, "state", "rung.db"))
	if err != nil {
		t.Fatal(err)
	}
	defer kept.Close()
	ops := []store.Op{record.Put(record.CountersKey, &record.Counters{Job: pastJobs})}
	for id := uint64(1); id <= pastJobs; id++ {
		job := pastJob(id)
		ops = append(ops, record.Put(record.JobKey(id), &record.Job{Summary: job}))
		for _, key := range record.IndexKeys(job) {
			ops = append(ops, record.Mark(key))
		}
	}
	if err := kept.Commit(t.Context(), ops); err != nil {
		t.Fatal(err)
	}
}

func TestTheListOfJobs(t *testing.T) {
	t.Parallel()
	c := harness.New(t)
	rm := c.StartRM("")
	rm.Stop()
	writeHistory(t, rm)
	c.WaitRM(rm.Start())
	play(c, map[string]func(*testing.T, scene){
		"finds part of a name, and says how far it has looked": findsPartOfANameAndGoesOn,
		"takes and gives dates in the reader's zone":           takesAndGivesLocalDates,
		"agrees with its filters":                              agreesWithItsFilters,
		"ignores a bad value in the address":                   ignoresBadValues,
		"keeps the reader's place":                             keepsTheReadersPlace,
	})
}

const names = `[...document.querySelectorAll("tbody a")].map((link) => link.lastChild.data).join()`

func findsPartOfANameAndGoesOn(t *testing.T, s scene) {
	s.visit("/jobs")
	s.Type("[name=name]", "report")
	s.Expect("tbody tr:only-child", "Nightly-Report-March")
	s.Type("[name=name]", "")
	s.Expect("tbody", "filler")

	// The RM decodes each job to see its queue, so this takes several calls. The second is held back.
	s.Eval(`((send) => {
		const gate = new Promise((open) => (window.proceed = open));
		window.fetch = async (path, request) => {
			if (request.body.includes('"before"')) await gate;
			return send(path, request);
		};
	})(fetch)`)
	s.Type("[name=queue]", "early")
	s.Expect(".searching", "Found 0 jobs so far, back to job", "Looking further")
	s.Lacks("main", "No job matches")
	s.Shot("jobs-searching")
	s.Eval("proceed()")
	s.Await(names + ` === "morrow,dusk,dawn,Nightly-Report-March" && !document.querySelector(".searching")`)
	s.awaitUpdate()
	if got := s.Eval(names); got != "morrow,dusk,dawn,Nightly-Report-March" {
		t.Errorf("after an update the search shows %s", got)
	}
}

func takesAndGivesLocalDates(_ *testing.T, s scene) {
	day := midnight.Format(time.DateOnly)
	s.SetZone("Asia/Tokyo")
	s.visit("/jobs?since=" + day + "&until=" + day)
	s.Await(names + ` === "dusk,dawn"`)
	s.Expect("tbody", day+" 00:00:00", day+" 23:59:59")
	s.SetZone("UTC")
	s.visit("/jobs?since=" + day + "&until=" + day)
	s.Await(names + ` === "morrow,dusk"`)
	s.Expect("tbody", day+" 15:00:00", day+" 14:59:59")
}

func agreesWithItsFilters(_ *testing.T, s scene) {
	s.visit("/jobs")
	s.Type("[name=name]", "dusk")
	s.Expect("tbody tr:only-child", "dusk")
	s.Shortcut("Escape")
	s.Shortcut("2")
	s.Expect("tbody", "filler")
	s.Await(`document.querySelector("[name=name]").value === ""`)
	s.visit("/jobs?name=3&queue=early")
	s.Expect("tbody tr:only-child", "dusk")
	s.Click(".chip.failed")
	s.Expect("main", "No job matches")
}

func ignoresBadValues(_ *testing.T, s scene) {
	for _, query := range []string{"state=bogus", "before=-1", "since=2031-02-30", "until=soon"} {
		s.visit("/jobs?" + query)
		s.Expect("main", "can make nothing of "+query, "filler")
	}
	s.Shot("jobs-bad-address")
	job := s.Submit("--", "true")
	for _, path := range []string{"/jobs/" + job + "?state=bogus", "/jobs/" + job + "?from=99999999999", "/nodes?from=x"} {
		s.visit(path)
		s.Expect("main", "can make nothing of")
	}
	s.visit("/jobs/99999999999999999999999")
	s.Expect("main", "no such page")
}

func keepsTheReadersPlace(t *testing.T, s scene) {
	job := s.Submit("--name", "chosen", "--", "true")
	s.visit("/jobs")
	s.Expect("tbody", "chosen")
	s.Shortcut("j")
	s.Submit("--name", "newcomer", "--", "true")
	s.Expect("tbody tr", "newcomer")
	s.Press("\r")
	if got := s.jobShown(); got != job {
		t.Errorf("the row of job %s opened job %s", job, got)
	}
	s.Eval("history.back()")
	s.Await(`document.activeElement.text?.endsWith("chosen")`)

	s.Eval("scrollTo(0, document.body.scrollHeight)")
	bottom := s.Eval("scrollY")
	s.Click(".pager a")
	s.Expect(".pager", "Newest")
	s.Await(`document.querySelector("tbody tr").getBoundingClientRect().top > 0`)
	s.Eval("history.back()")
	s.Expect("tbody", "newcomer")
	s.Await("scrollY > 0 && scrollY === " + bottom)
}
