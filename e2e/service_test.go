package e2e

import (
	"strings"
	"testing"
	"time"

	"github.com/rung/rung/internal/testenv"
)

func TestAServiceIsRestartedWithBackOffUntilItIsCancelled(t *testing.T) {
	t.Parallel()
	c, ledger := ledgered(t, "", "n1")
	job := submitShell(c, ledger, "--service", `echo >>$LEDGER/ran $RUNG_ATTEMPT; [ $RUNG_ATTEMPT != 5 ] || sleep 600; exit $((RUNG_ATTEMPT % 2))`)
	awaitLines(t, ledger, "ran", 5)
	c.WaitRunning(job, 1)
	c.Must("cancel", job)
	attempts := c.Wait(job, "cancelled").Tasks[0].Attempts
	if len(attempts) != 5 {
		t.Fatalf("%+v", attempts)
	}
	for i, least := range []time.Duration{0, 250 * time.Millisecond, 500 * time.Millisecond, time.Second} {
		if pause := attempts[i+1].StartedAt.Sub(attempts[i].EndedAt); pause < least {
			t.Errorf("attempt %d began after %v, want at least %v", i+2, pause, least)
		}
	}
}

func TestAServiceIsResizedAndShowsItsAddresses(t *testing.T) {
	t.Parallel()
	c, ledger := ledgered(t, "", "n1", "n2")
	job := submitShell(c, ledger, "--service --count 2 --ports 1", `echo "main/$RUNG_INDEX: $RUNG_HOST:$RUNG_PORT" >>$LEDGER/up; sleep 600`)
	awaitLines(t, ledger, "up", 2)
	c.Must("scale", job, "4")
	addresses := awaitLines(t, ledger, "up", 4)
	c.WaitRunning(job, 4)
	mustHold(t, "status", c.Must("status", job), addresses...)

	c.Daemon("rm").Kill()
	c.WaitRM(c.Daemon("rm").Start())
	c.Must("scale", job, "1")
	// A restarted RM may show a task as pending until its node has linked again.
	testenv.Eventually(t, "three tasks to stop", func() bool {
		status := c.Status(job)
		return status.Tasks[0].State == "running" && status.Count("running")+status.Count("pending") == 1
	})
	status := c.Must("status", job)
	for _, address := range addresses {
		if strings.Contains(status, address) != strings.HasPrefix(address, "main/0:") {
			t.Errorf("only task 0 should keep its address, but see %q in\n%s", address, status)
		}
	}
	c.Must("scale", job, "2")
	if up := awaitLines(t, ledger, "up", 5); len(up) != 5 || !strings.HasPrefix(up[4], "main/1:") {
		t.Errorf("only task 1 should start again: %v", up)
	}
}
