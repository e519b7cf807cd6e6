package e2e

import (
	"strconv"
	"testing"

	"github.com/rung/rung/e2e/harness"
	"github.com/rung/rung/internal/testenv"
)

func TestAJobCanWaitForAStartAnEndOrAFailure(t *testing.T) {
	t.Parallel()
	c, ledger := ledgered(t, "", "n1")
	first := c.Submit("--hold", "--cpu", "0.1", "--mount", ledger.Mount(), "--", "sh", "-c", harness.Gate("go")+"; false")
	after := func(dependency string) string { return c.Submit("--cpu", "0.1", "--after", dependency, "--", "true") }
	started, ended, failed := after("start:"+first), after("end:"+first), after("Failure:"+first)
	mustHold(t, "why", c.Must("why", started), "to start", first)
	c.Must("release", first)
	c.Wait(started, "succeeded")
	mustHold(t, "why", c.Must("why", ended), "to end", first)
	mustHold(t, "why", c.Must("why", failed), "to fail", first)
	ledger.Open("go")
	c.Wait(ended, "succeeded")
	c.Wait(failed, "succeeded")

	// What has happened already counts in the same way.
	c.Wait(after("end:"+first), "succeeded")
	mustHold(t, "the reason", c.Wait(after("failure:"+ended), "cancelled").Reason, "job "+ended, "to fail", "succeeded")
	mustHold(t, "the refusal", c.Rung("submit", "--after", first, "--", "true").Stderr, "never begin")
	mustHold(t, "the refusal", c.Rung("submit", "--after", "done:"+first, "--", "true").Stderr, `"done"`, "end:JOB")
	mustHold(t, "the refusal", c.Rung("submit", "--after", ended+",end:"+ended, "--", "true").Stderr, "keep one")
}

func TestARetryRevivesTheJobsThatTheFailureCancelled(t *testing.T) {
	t.Parallel()
	c, ledger := ledgered(t, "", "n1")
	flaky := func(gate string) string {
		return c.Submit("--cpu", "0.1", "--mount", ledger.Mount(), "--", "sh", "-c", harness.Gate(gate)+"; [ $RUNG_ATTEMPT = 2 ]")
	}
	left, right := flaky("left"), flaky("right")
	both := c.Submit("--after", left+","+right, "--", "true")
	unwanted := c.Submit("--after", left, "--", "true")
	c.Must("cancel", unwanted)
	const links = 20
	last := left
	for range links {
		last = c.Submit("--after", last, "--", "true")
	}
	ledger.Open("left")
	c.Wait(last, "cancelled")
	ledger.Open("right")
	c.Wait(right, "failed")

	mustHold(t, "the note", c.Rung("retry", left).Stderr, strconv.Itoa(links)+" jobs")
	c.Wait(last, "succeeded")
	mustHold(t, "the reason", c.Wait(both, "cancelled").Reason, "job "+right)
	c.Must("retry", right)
	c.Wait(both, "succeeded")
	c.Must("retry", both)
	c.Wait(unwanted, "cancelled")
}

func TestATaskCanWaitForItsCounterpartAndARetryRunsThoseThatCouldNot(t *testing.T) {
	t.Parallel()
	c, ledger := ledgered(t, "", "n1")
	first := c.Submit("--count", "3", "--mount", ledger.Mount(), "--", "sh", "-c", "[ $RUNG_INDEX != 1 ] || { "+harness.Gate("go")+"; [ $RUNG_ATTEMPT = 2 ]; }")
	mustHold(t, "the refusal", c.Rung("submit", "--count", "2", "--after", "task:"+first, "--", "true").Stderr, "has 3", "has 2")
	second := c.Submit("--count", "3", "--after", "task:"+first, "--", "true")
	testenv.Eventually(t, "two tasks to follow", func() bool { return c.Status(second).Count("succeeded") == 2 })
	mustHold(t, "why", c.Must("why", second), "1 waiting for the tasks", first)
	ledger.Open("go")
	if status := c.Wait(second, "cancelled"); status.Count("cancelled") != 1 {
		t.Errorf("%d tasks were cancelled", status.Count("cancelled"))
	}
	c.Wait(first, "failed")
	late := c.Submit("--count", "3", "--after", "task:"+first, "--", "true")
	if status := c.Wait(late, "cancelled"); status.Count("succeeded") != 2 {
		t.Errorf("%d tasks of the job that came late succeeded", status.Count("succeeded"))
	}
	c.Must("retry", first)
	c.Wait(second, "succeeded")
	c.Wait(late, "succeeded")
}
