package e2e

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/rung/rung/e2e/harness"
	"github.com/rung/rung/internal/testenv"
)

// submitShell submits a small shell command that can write to the ledger.
func submitShell(c *harness.Cluster, ledger harness.Ledger, flags, script string) string {
	c.T.Helper()
	return c.Submit(append(strings.Fields("--memory 64MiB --mount "+ledger.Mount()+" "+flags), "--", "sh", "-c", script)...)
}

func awaitLines(t *testing.T, ledger harness.Ledger, name string, n int) []string {
	t.Helper()
	testenv.Eventually(t, fmt.Sprint(n, " lines in ", name), func() bool { return len(ledger.Lines(name)) >= n })
	return ledger.Lines(name)
}

func TestGangsStartWholeAndNeverDeadlockOnHalfTheirRoom(t *testing.T) {
	t.Parallel()
	c, ledger := ledgered(t, "", "n1", "n2")
	// Room comes free two cores at a time, while two gangs each need all eight.
	blockers := submitShell(c, ledger, "--count 4 --cpu 2", harness.Gate("free$RUNG_INDEX"))
	c.WaitRunning(blockers, 4)
	const meet = `echo $RUNG_JOB >>$LEDGER/started; until [ $(grep -cx $RUNG_JOB $LEDGER/started) = 4 ]; do sleep 0.05; done`
	gangs := []string{submitShell(c, ledger, "--gang --count 4 --cpu 2", meet), submitShell(c, ledger, "--gang --count 4 --cpu 2", meet)}
	for freed := range 3 {
		ledger.Open(fmt.Sprint("free", freed))
		testenv.Eventually(t, "room to come free", func() bool { return c.Status(blockers).Count("succeeded") > freed })
		for _, gang := range gangs {
			if status := c.Status(gang); slices.ContainsFunc(status.Tasks, func(task harness.Task) bool { return len(task.Attempts) > 0 }) {
				t.Fatalf("part of a gang started: %+v", status)
			}
		}
	}
	mustHold(t, "why", c.Must("why", gangs[0]), "4 members at once")
	ledger.Open("free3")
	for _, gang := range gangs {
		c.Wait(gang, "succeeded")
	}
	if started := ledger.Lines("started"); len(started) != 8 || len(slices.Compact(slices.Clone(started))) != 2 {
		t.Errorf("the gangs should start one after the other: %v", started)
	}
}

func TestAGangRestartsAsOneWhenAMemberIsLost(t *testing.T) {
	t.Parallel()
	c, ledger := ledgered(t, "node_expiry: 3s\ntask_lease: "+testenv.Brief.String()+"\n", "n1", "n2")
	job := submitShell(c, ledger, "--gang --count 2 --cpu 3", `echo $RUNG_INDEX/$RUNG_ATTEMPT >>$LEDGER/started; [ $RUNG_ATTEMPT != 1 ] || sleep 600`)
	awaitLines(t, ledger, "started", 2)
	c.WaitRunning(job, 2)
	c.Daemon("n2").Kill()
	c.StartAgent("n3", ledger.Config())
	c.Wait(job, "succeeded")
	if got := slices.Sorted(slices.Values(ledger.Lines("started"))); !slices.Equal(got, []string{"0/1", "0/2", "1/1", "1/2"}) {
		t.Errorf("each member should run twice: %v", got)
	}
}

func TestAGangEndsAsOne(t *testing.T) {
	t.Parallel()
	c, ledger := ledgered(t, "", "n1", "n2")
	failed := c.Wait(submitShell(c, ledger, "--gang --count 3", `[ $RUNG_INDEX != 1 ] || exit 3; sleep 600`), "failed")
	if failed.Count("failed") != 1 || failed.Count("cancelled") != 2 {
		t.Errorf("one member should fail and stop the others: %+v", failed)
	}
	c.Wait(submitShell(c, ledger, "--gang --leader --count 3", `[ $RUNG_INDEX = 0 ] || sleep 600`), "succeeded")
}

func TestMembersKnowEachOtherAndOnlyEachOther(t *testing.T) {
	t.Parallel()
	c, ledger := ledgered(t, "", "n1", "n2")
	const record = `echo $RUNG_PORTS | tr , '\n' >>$LEDGER/ports
		grep -qx "j$RUNG_JOB-t$RUNG_INDEX $RUNG_HOST $RUNG_PORTS" $RUNG_HOSTS_FILE &&
		[ "$(echo $RUNG_PEERS | cut -d, -f$((RUNG_INDEX + 1)))" = $RUNG_HOST:$RUNG_PORT ] &&
		echo ${RUNG_SECRET:?} $RUNG_PEERS >>$LEDGER/shared && `
	other := submitShell(c, ledger, "--gang --count 3 --ports 2", record+harness.Gate("end"))
	awaitLines(t, ledger, "shared", 3)
	job := submitShell(c, ledger, "--gang --count 3 --ports 2", record+"! rung exec "+other+" -- true && ! rung cancel "+other)
	c.Wait(job, "succeeded")
	ledger.Open("end")
	c.Wait(other, "succeeded")
	ranOnce(t, ledger.Lines("ports"), 12)
	if shared := slices.Compact(ledger.Lines("shared")); len(shared) != 2 || strings.Fields(shared[0])[0] == strings.Fields(shared[1])[0] {
		t.Errorf("each gang should share peers and a secret of its own: %v", shared)
	}
}

func TestRshRunsInASiblingAsSshWould(t *testing.T) {
	t.Parallel()
	c, _ := ledgered(t, "", "n1", "n2")
	result := c.Rung("run", "--gang", "--leader", "--count", "2", "--cpu", "3", "--", "sh", "-c", `
		[ $RUNG_INDEX = 0 ] || exec sleep 600
		echo piped | rung rsh j$RUNG_JOB-t1 printf '%s' '$RUNG_INDEX' '; cat; touch there; exit 7'
		echo "code $?"; ls there 2>/dev/null; rung rsh 1 ls; rung rsh main/0 'echo $RUNG_INDEX'
		rung rsh 2 true; echo $?; rung rsh j999-t1 true; echo $?`)
	if want := "1piped\ncode 7\nthere\n0\n125\n125\n"; result.Stdout != want || result.Code != 0 {
		t.Errorf("got %+v, want %q", result, want)
	}
	mustHold(t, "stderr", result.Stderr, "has no task 2", `"j999-t1" is no task of this job`)
	mustHold(t, "rsh from outside", c.Rung("rsh", "0", "true").Stderr, "rung exec")
}

// The real Open MPI is in e2e/frameworks.
func TestMpirunGivesOpenMPIItsGang(t *testing.T) {
	t.Parallel()
	c, _ := ledgered(t, "", "n1", "n2")
	standIn := c.WriteFile("mpirun", "#!/bin/sh\ncat $2; shift 2; echo : \"$@\" $OMP_NUM_THREADS; $OMPI_MCA_plm_rsh_agent 2 $3; exit 9\n")
	c.WriteFile("program", "#!/bin/sh\necho in $RUNG_INDEX\n")
	cmd := c.Command("mpirun", "-np", "5", "--slots=2", "--cpu", "2", "--file", standIn, "--env", "PATH=.:/usr/bin:/bin", "files/program", "-np", "--cpu")
	cmd.Dir = c.Dir
	if got, want := c.Run(cmd), "localhost slots=2\nj1-t1 slots=2\nj1-t2 slots=2\n: -n 5 ./program -np --cpu 1\nin 2\n"; got.Stdout != want || got.Code != 9 {
		t.Errorf("got %+v, want %q", got, want)
	}
	cmd = c.Command("mpirun", "-n", "1", "--file", standIn, "--env", "PATH=.:/usr/bin:/bin", "--", "-x", "A=1", "files/program")
	cmd.Dir = c.Dir
	mustHold(t, "a program behind options", c.Run(cmd).Stdout, "-n 1 -x A=1 ./program")
	mustHold(t, "no ranks", c.Rung("mpirun", "true").Stderr, "-n 4")
	mustHold(t, "a count", c.Rung("mpirun", "-n2", "--count", "2", "true").Stderr, "--count has no meaning")
}
