package dashboard

import (
	"fmt"
	"strings"
	"testing"

	"github.com/rung/rung/api"
	"github.com/rung/rung/e2e/harness"
)

func TestAJobsPage(t *testing.T) {
	t.Parallel()
	play(harness.Dev(t), map[string]func(*testing.T, scene){
		"lists every output":                          listsEveryOutput,
		"offers no download of nothing":               offersNoDownloadOfNothing,
		"retries with more memory":                    retriesWithMoreMemory,
		"shows live use and no wait for a cleanup":    showsLiveUseAndNoWaitForACleanup,
		"shows every way of failing":                  showsEveryWayOfFailing,
		"holds, changes, releases and foresees a job": holdsChangesReleasesAndForesees,
		"shows a YARN application":                    showsAYARNApplication,
		"refuses to retry a finished application":     refusesToRetryAFinishedApplication,
	})
}

func listsEveryOutput(t *testing.T, s scene) {
	job := s.ran("succeeded", "--", "sh", "-c", `cd $RUNG_OUT; head -c 40000000 /dev/zero >a-large; echo b >b; echo c >c; touch $(seq -f 'part-%03g' 150)`)
	s.Expect(card("Outputs"), "main/0/a-large", "38.1MiB", "main/0/b", "main/0/c")
	s.visit("/jobs/" + job + "/main/0")
	s.Click("#more-outputs")
	s.Expect(card("Outputs"), "a-large", "part-150")
	if rows := s.Eval(fmt.Sprintf("document.querySelectorAll(%q).length", card("Outputs")+" tbody tr")); rows != "153" {
		t.Errorf("%s outputs are listed", rows)
	}
}

func offersNoDownloadOfNothing(t *testing.T, s scene) {
	job := s.ran("succeeded", "--", "true")
	s.Expect("main", "It wrote nothing", "Submitted")
	s.Lacks("main", "Download")
	asked := fmt.Sprintf(`import("/static/api.js").then((api) => api.call("Download", {job: %q})).catch((error) => error.message)`, job)
	if got := s.Eval(asked); !strings.Contains(got, "no such outputs") {
		t.Errorf("a download of nothing gives %s", got)
	}
}

func retriesWithMoreMemory(_ *testing.T, s scene) {
	job := s.ran("failed", "--memory", "32MiB", "--time", "90m", "--priority", "3", "--", "sh", "-c", "[ $RUNG_ATTEMPT = 2 ] || { sleep 1; exec tail /dev/zero; }")
	s.Expect("main", "out of memory", "Next time", "64MiB")
	s.Expect(card("Submitted"), "tail /dev/zero", "1 CPU, 32MiB", "time limit 1h30m", "Priority\n3")
	s.Shot("job-out-of-memory")
	s.Click("#retry")
	s.Await(`document.querySelector("[name=memory]").value === "64MiB"`)
	s.Type("[name=memory]", "0\r")
	s.Expect("dialog output", "memory: it must be more than 0")
	s.Shot("job-retry")
	s.Type("[name=memory]", "1GiB\r")
	s.Expect("h1", "succeeded")
	s.Await(`/ran for [\d.]+(s|m\d)/.test(document.querySelector(".heading").innerText)`)
	s.Expect(card("Submitted"), "1 CPU, 1GiB")
	s.visit("/jobs/" + job + "/main/0")
	s.Expect(card("Attempts")+" tbody tr:first-child", "of 32MiB", "out of memory")
	s.Expect(card("Attempts")+" tbody tr:last-child", "of 1GiB")
}

func showsLiveUseAndNoWaitForACleanup(_ *testing.T, s scene) {
	job := s.Submit("--count", "2", "--memory", "256MiB", "--cleanup", "true", "--", "sh", "-c", "head -c 3145728 /dev/urandom >scratch; exec sleep 600")
	defer s.Rung("cancel", "--wait", job)
	node := s.WaitRunning(job, 2).Tasks[0].Attempts[0].Node
	s.visit("/jobs/" + job)
	s.Expect(card("In use now"), "2 tasks", "of 512MiB", "main/1", "of 256MiB", "\t6MiB")
	s.Lacks("main", "Why it waits")
	s.Shot("job-in-use")
	s.visit("/nodes/" + node)
	s.Expect(card("Tasks"), "main/0", job, "of 256MiB")
	s.Shot("node")
	s.Click(card("Tasks") + " .aside a")
	s.Expect(card("Newest first"), "on "+node, job+" ")
	s.visit("/jobs/" + job + "/main/1")
	s.Expect(card("In use now"), "of 256MiB")
	s.Click("#cancel-task")
	s.Click(confirm)
	s.Expect("h1", "cancelled")
	s.visit("/jobs/" + job + "/main/0")
	s.Expect("h1", "running")
}

func showsEveryWayOfFailing(_ *testing.T, s scene) {
	s.ran("failed", "--count", "12", "--", "sh", "-c", "exit $((RUNG_INDEX + 1))")
	s.Expect(".notice.failed", "12 tasks failed", "and 3 more")
	s.Await(`document.querySelectorAll(".failure").length === 9`)
}

func holdsChangesReleasesAndForesees(_ *testing.T, s scene) {
	first := s.Submit("--node", "node1", "--cpu", "4", "--time", "2h", "--", "sleep", "600")
	defer s.Rung("cancel", "--wait", first)
	s.WaitRunning(first, 1)
	job := s.Submit("--node", "node1", "--", "true")
	dependent := s.Submit("--after", job, "--", "true")
	s.visit("/jobs/" + dependent)
	s.Click(".notice.pending .links a")
	s.Expect(".forecast", "number 1 in line", "expected to start at")
	s.Shot("job-forecast")
	s.Click("#hold")
	s.Press("bad input\r")
	s.Expect("h1", "held")
	s.Expect(".notice.pending", "bad input")
	s.Click("#change")
	s.Type("[name=time]", "45m")
	s.Click("[name=front]")
	s.Shot("job-change")
	s.Type("[name=priority]", "7\r")
	s.Expect("main", "time limit 45m", "Priority\n7", "moved it to the front")
	s.visit("/jobs?state=unfinished")
	s.Expect("tbody", "held by root: bad input", "waits for job "+job)
	s.Shot("jobs-waiting")
	s.Must("cancel", "--wait", first)
	s.visit("/jobs/" + job)
	s.Click("#release")
	s.Click(confirm)
	s.Wait(dependent, "succeeded")
}

func showsAYARNApplication(t *testing.T, s scene) {
	job, err := s.Client().Start(t.Context(), &api.JobSpec{Name: "word count", Hold: true, Stages: []*api.StageSpec{{Command: []string{"true"}}}})
	if err != nil {
		t.Fatal(err)
	}
	defer s.Rung("cancel", "--wait", fmt.Sprint(job))
	annotate := func(id uint64) {
		annotations := map[string]string{"yarn.id": fmt.Sprintf("application_1700000000_%04d", id), "yarn.type": "MAPREDUCE", "yarn.progress": "0.4"}
		if _, err := s.Client().Annotate(t.Context(), &api.AnnotateRequest{Job: job, Annotations: annotations}); err != nil {
			t.Fatal(err)
		}
	}
	annotate(job + 1)
	s.visit(fmt.Sprint("/jobs/", job))
	s.Expect(card("Annotations"), "yarn.id")
	s.Lacks("main", "YARN application")
	annotate(job)
	s.Expect(card("YARN application"), "application_1700000000_", "MAPREDUCE", "40%")
	s.Shot("job-yarn")
}

func refusesToRetryAFinishedApplication(t *testing.T, s scene) {
	job, err := s.Client().Start(t.Context(), &api.JobSpec{
		Annotations: map[string]string{"yarn.final_status": "FAILED"}, Stages: []*api.StageSpec{{Command: []string{"false"}}},
	})
	if err != nil {
		t.Fatal(err)
	}
	s.Wait(fmt.Sprint(job), "failed")
	s.visit(fmt.Sprint("/jobs/", job))
	s.Click("#retry")
	s.Click(confirm)
	s.Expect("dialog output", "has reported its final status")
}
