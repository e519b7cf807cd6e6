package master_test

import (
	"encoding/base64"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"google.golang.org/protobuf/proto"

	"github.com/rung/rung/api"
	"github.com/rung/rung/e2e/harness"
	"github.com/rung/rung/internal/testenv"
	"github.com/rung/rung/yarn/app"
	"github.com/rung/rung/yarn/conf"
	"github.com/rung/rung/yarn/credentials"
	"github.com/rung/rung/yarn/hadooppb"
	"github.com/rung/rung/yarn/ids"
	"github.com/rung/rung/yarn/mastertest"
)

// puppet is a master that prints its token file and its configuration, so that the test can call in its place.
// It then runs the file "order", once there is one.
const puppet = `cmp yarn-site.xml $HADOOP_CONF_DIR/yarn-site.xml || exit
echo $(base64 -w0 $HADOOP_TOKEN_FILE_LOCATION) $(base64 -w0 yarn-site.xml) > <LOG_DIR>/stdout
until [ -s order ]; do sleep 0.02; done; . ./order`

func managed(script string) *app.Manifest {
	return &app.Manifest{Submission: &hadooppb.ApplicationSubmissionContext{AmContainerSpec: mastertest.Shell(script), Resource: mastertest.Size(1024)}}
}

func jobOf(id ids.Application) string { return strconv.Itoa(int(id.Number)) }

// takeOver waits for an attempt of a puppet, and registers for it.
func takeOver(t *testing.T, c *harness.Cluster, id ids.Application, number uint32) (*mastertest.Master, conf.Properties) {
	t.Helper()
	var printed string
	testenv.Eventually(t, "the master to start", func() bool {
		if attempt := task(t, c, id, app.MasterStage, 0); attempt.GetNumber() >= number && attempt.Result != nil {
			t.Fatalf("attempt %d has ended: %v", number, c.Rung("logs", jobOf(id)))
		} else if attempt.GetNumber() == number {
			printed = logOf(t, c, attempt, api.Stream_STREAM_STDOUT)
		}
		return strings.HasSuffix(printed, "\n")
	})
	decode := func(field int) []byte {
		data, err := base64.StdEncoding.DecodeString(strings.Fields(printed)[field])
		check(t, err)
		return data
	}
	tokens, err := credentials.Parse(decode(0))
	check(t, err)
	path := filepath.Join(t.TempDir(), "yarn-site.xml")
	check(t, os.WriteFile(path, decode(1), 0o600))
	site, err := conf.Read(path)
	check(t, err)
	address, _ := site.Get("yarn.resourcemanager.scheduler.address")
	return mastertest.Register(t, id, address, tokens.Tokens[""]), site
}

// order has the puppet run a script. The command's own fate is of no account, since the task may end under it.
func order(c *harness.Cluster, m *mastertest.Master, script string) {
	c.Rung("exec", m.Job(), app.MasterStage+"/0", "--", "sh", "-c", `echo "$0" > order`, script)
}

func awaitRunning(t *testing.T, c *harness.Cluster, id ids.Application) {
	t.Helper()
	testenv.Eventually(t, "the application to be RUNNING", func() bool {
		state, _, _ := state(t, c, id)
		return state == hadooppb.YarnApplicationState_RUNNING
	})
}

func TestKilledMasterGetsASecondAttempt(t *testing.T) {
	t.Parallel()
	c := harness.Dev(t)
	shipped := filepath.Join(t.TempDir(), app.ConfFile)
	check(t, os.Mkdir(shipped, 0o755))
	theirs := conf.Properties{{Name: "own", Value: "kept"}, {Name: "yarn.resourcemanager.scheduler.address", Value: "127.0.0.1:1", Final: true}}
	check(t, os.WriteFile(filepath.Join(shipped, "yarn-site.xml"), theirs.Encode(), 0o644))
	id := mastertest.Submit(t, c.Client(), managed(puppet), shipped)

	first, site := takeOver(t, c, id, 1)
	if value, _ := site.Get("own"); value != "kept" {
		t.Errorf("the master's configuration is %v", site)
	}
	awaitRunning(t, c, id)
	old := granted(t, first, 1)[0]
	startIdle(t, c, first, old)
	order(c, first, "kill -9 $$")

	second, _ := takeOver(t, c, id, 2)
	testenv.Eventually(t, "the first attempt's container to be stopped", func() bool { return containerTask(t, c, old).Result != nil })
	fresh := granted(t, second, 1)[0]
	if got := ids.ContainerOf(fresh.Id); got.Attempt.Number != 2 || got.Number != 2 {
		t.Errorf("the second attempt's first container is %s", got)
	}
	startIdle(t, c, second, fresh)
	check(t, second.Finish(hadooppb.FinalApplicationStatus_APP_SUCCEEDED, ""))
	order(c, second, "exit 7")
	c.Wait(second.Job(), "succeeded")
}

func TestApplicationIsAcceptedWhileItsNextMasterWaits(t *testing.T) {
	t.Parallel()
	c := harness.Dev(t)
	id := mastertest.Submit(t, c.Client(), managed(puppet))
	m, _ := takeOver(t, c, id, 1)
	awaitRunning(t, c, id)
	c.Must("hold", m.Job())
	order(c, m, "kill -9 $PPID") // The sidecar gets no chance to report the end.
	testenv.Eventually(t, "the master to end", func() bool { return task(t, c, id, app.MasterStage, 0).Result != nil })
	if state, _, _ := state(t, c, id); state != hadooppb.YarnApplicationState_ACCEPTED {
		t.Errorf("with no master, the application is %v", state)
	}
	c.Must("release", m.Job())
	takeOver(t, c, id, 2)
	awaitRunning(t, c, id)
}

func TestMasterThatFinishesAsFailedGetsNoOtherAttempt(t *testing.T) {
	t.Parallel()
	c := harness.Dev(t)
	for _, end := range []string{"exit 0", "kill -9 $PPID"} {
		id := mastertest.Submit(t, c.Client(), managed(puppet))
		m, _ := takeOver(t, c, id, 1)
		check(t, m.Finish(hadooppb.FinalApplicationStatus_APP_FAILED, "division by zero"))
		order(c, m, end)
		job := c.Wait(m.Job(), "failed")
		last := task(t, c, id, app.MasterStage, 0)
		if !strings.HasSuffix(job.Reason, "division by zero") || last.Number > 1 && last.Result.StdoutBytes > 0 {
			t.Errorf("after %q, the job's reason is %q and its last attempt %v", end, job.Reason, last)
		}
		if retry := c.Rung("retry", m.Job()); retry.Code != 1 || !strings.Contains(retry.Stderr, "has reported its final status") {
			t.Errorf("after %q, a retry gives %+v", end, retry)
		}
	}
}

func TestKilledApplicationCannotFinishItself(t *testing.T) {
	end := filepath.Join(testenv.VisibleDir(t), "end")
	c := harness.Dev(t)
	id := mastertest.Submit(t, c.Client(), managed("trap 'echo stopping >&2; until [ -e "+end+" ]; do sleep 0.02; done; exit' TERM; "+puppet))
	m, _ := takeOver(t, c, id, 1)
	c.Must("cancel", m.Job())
	testenv.Eventually(t, "the master to be refused", func() bool {
		_, err := m.Allocate(&hadooppb.AllocateRequest{})
		return err != nil && strings.Contains(logOf(t, c, task(t, c, id, app.MasterStage, 0), api.Stream_STREAM_STDERR), "stopping")
	})
	if m.Finish(hadooppb.FinalApplicationStatus_APP_SUCCEEDED, "") == nil {
		t.Error("the master could finish")
	}
	check(t, os.WriteFile(end, nil, 0o644))
	c.Wait(m.Job(), "cancelled")
	if state, _, _ := state(t, c, id); state != hadooppb.YarnApplicationState_KILLED {
		t.Errorf("the application is %v", state)
	}
}

func TestMasterThatNeverFinishesFailsAndKeepsItsLogOutOfTheAnnotations(t *testing.T) {
	t.Parallel()
	c := harness.Dev(t)
	for _, test := range []struct {
		end      string
		attempts int32
		interval int64
		runs     int
	}{{"exit 0", 0, 0, 2}, {"kill -9 $$", 1, 0, 1}, {"exit 1", 3, 3600_000, 3}} {
		manifest := managed("echo ran; echo cannot find Main 2> <LOG_DIR>/stderr >&2; " + test.end)
		manifest.Submission.MaxAppAttempts, manifest.Submission.AttemptFailuresValidityInterval = proto.Int32(test.attempts), &test.interval
		id := mastertest.Submit(t, c.Client(), manifest)
		c.Wait(jobOf(id), "failed")
		list, err := c.Client().ListTasks(t.Context(), &api.ListTasksRequest{Job: app.Job(id), Stage: app.MasterStage})
		check(t, err)
		runs := 0
		for _, attempt := range list.Tasks[0].Attempts {
			runs += int(attempt.Result.StdoutBytes) / len("ran\n")
		}
		if state, _, why := state(t, c, id); state != hadooppb.YarnApplicationState_FAILED || !strings.HasSuffix(why, "before it had finished the application") || runs != test.runs {
			t.Errorf("after %q the master ran %d times, and the application is %v: %s", test.end, runs, state, why)
		}
	}
}

func TestRetriedJobIsAnotherAttempt(t *testing.T) {
	t.Parallel()
	c := harness.Dev(t)
	manifest := managed(puppet)
	manifest.Submission.MaxAppAttempts = proto.Int32(1)
	id := mastertest.Submit(t, c.Client(), manifest)
	first, _ := takeOver(t, c, id, 1)
	order(c, first, "exit 1")
	c.Wait(first.Job(), "failed")
	c.Must("retry", first.Job())
	second, _ := takeOver(t, c, id, 2)
	startIdle(t, c, second, granted(t, second, 1)[0])
}

func TestLifetimeEndsAnApplicationWithAnUnmanagedMaster(t *testing.T) {
	t.Parallel()
	c := harness.Dev(t)
	manifest := &app.Manifest{Submission: &hadooppb.ApplicationSubmissionContext{
		UnmanagedAm: new(true), ApplicationTimeouts: []*hadooppb.ApplicationTimeoutMap{{Timeout: proto.Int64(1)}},
	}}
	gateway := mastertest.NewGateway(t, c.Client())
	id := mastertest.Submit(t, c.Client(), manifest)
	check(t, gateway.ServeUnmanaged(t.Context(), c.Client(), manifest))
	if job := c.Wait(jobOf(id), "cancelled"); !strings.Contains(job.Reason, "lifetime") {
		t.Errorf("the job's reason is %q", job.Reason)
	}
}

func TestLifetimeEndsTheApplication(t *testing.T) {
	t.Parallel()
	c := harness.Dev(t)
	manifest := managed("sleep 600")
	manifest.Submission.ApplicationTimeouts = []*hadooppb.ApplicationTimeoutMap{{Timeout: proto.Int64(1)}}
	id := mastertest.Submit(t, c.Client(), manifest)
	if job := c.Wait(jobOf(id), "cancelled"); !strings.Contains(job.Reason, "lifetime") {
		t.Errorf("the job's reason is %q", job.Reason)
	}
}
