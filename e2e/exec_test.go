package e2e

import (
	"crypto/rand"
	"strings"
	"testing"

	"github.com/rung/rung/e2e/harness"
	"github.com/rung/rung/internal/testenv"
)

func TestExecPassesMuchInputAndEndsWithAClientWhoseInputIsBlocked(t *testing.T) {
	t.Parallel()
	c := harness.Dev(t)
	job := c.Submit("--", "sleep", "600")
	c.WaitRunning(job, 1)

	text := strings.Repeat(rand.Text(), 500_000)
	cat := c.Command("exec", job, "--", "cat")
	cat.Stdin = strings.NewReader(text)
	if got := c.Run(cat); got.Code != 0 || got.Stdout != text {
		t.Errorf("cat gave %d of %d bytes and exit %d: %s", len(got.Stdout), len(text), got.Code, got.Stderr)
	}

	deaf := c.Command("exec", job, "--", "sleep", "777")
	deaf.Stdin = strings.NewReader(text)
	if err := deaf.Start(); err != nil {
		t.Fatal(err)
	}
	runs := func() bool {
		return strings.Contains(c.Must("exec", job, "--", "sh", "-c", "cat /proc/*/cmdline; true"), "sleep\x00777")
	}
	testenv.Eventually(t, "the command to start", runs)
	if err := deaf.Process.Kill(); err != nil {
		t.Fatal(err)
	}
	_ = deaf.Wait() // It was killed.
	testenv.Eventually(t, "the command to end with its client", func() bool { return !runs() })
}
