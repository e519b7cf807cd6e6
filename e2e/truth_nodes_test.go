package e2e

import (
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/rung/rung/e2e/harness"
	"github.com/rung/rung/internal/testenv"
)

type nodeTruth struct {
	NeedsAttention bool       `json:"needs_attention"`
	LastHeard      *time.Time `json:"last_heard"`
	Conditions     []struct{ Code, Text string }
}

func decoded[T any](c *harness.Cluster, args ...string) (value T) {
	c.T.Helper()
	if err := json.Unmarshal([]byte(c.Must(append(args, "--json")...)), &value); err != nil {
		c.T.Fatal(err)
	}
	return value
}

func awaitConditions(c *harness.Cluster, name string, codes ...string) (node nodeTruth) {
	c.T.Helper()
	testenv.Eventually(c.T, name+" to have the conditions "+strings.Join(codes, ", "), func() bool {
		node = decoded[nodeTruth](c, "why", name)
		return slices.EqualFunc(node.Conditions, codes, func(c struct{ Code, Text string }, code string) bool { return c.Code == code })
	})
	return node
}

func mustLack(t *testing.T, what, text, part string) {
	t.Helper()
	if strings.Contains(text, part) {
		t.Errorf("%s has %q:\n%s", what, part, text)
	}
}

// scripted is the configuration of a health script that runs a file, and the function that rewrites that file.
func scripted(c *harness.Cluster) (config string, say func(script string)) {
	say = func(script string) { c.WriteFile("fan.sh", script+"\n") }
	return "health: {interval: 100ms, scripts: [{name: fan, interval: 100ms, command: 'sh " + c.WriteFile("fan.sh", "true\n") + "'}]}\n", say
}

func TestABrokenMountNeedsAttentionAndIsNamedToTheJobThatWaitsForIt(t *testing.T) {
	t.Parallel()
	c := harness.New(t)
	data := filepath.Dir(c.WriteFile("data/file", ""))
	c.StartRM("")
	c.StartAgent("n1", "health: {interval: 100ms}\nmounts: [{path: "+data+", users: '*'}]")
	if awaitConditions(c, "n1").NeedsAttention {
		t.Error("a sound node needs attention")
	}
	if err := os.Rename(data, data+".away"); err != nil {
		t.Fatal(err)
	}
	if !awaitConditions(c, "n1", "mount").NeedsAttention {
		t.Error("a node with a broken mount needs no attention")
	}
	job := c.Submit("--mount", data, "--", "true")
	mustHold(t, "why", c.Must("why", job), "the mount "+data+" is broken on n1")
	mustLack(t, "why", c.Must("why", job), "add it")
	mustHold(t, "the troubled nodes", c.Must("nodes", "--troubled"), "n1", "the mount "+data+" is broken")
	if listed := c.Must("nodes", "--troubled"); strings.Count(listed, data) != 1 {
		t.Errorf("the mount is not named just once: %s", listed)
	}
	mustHold(t, "top", c.Must("top"), "1 in need of attention", data)
	mustHold(t, "why", c.Must("why", "n1"), "ready, and needs attention")
	if err := os.Rename(data+".away", data); err != nil {
		t.Fatal(err)
	}
	c.Wait(job, "succeeded")
	awaitConditions(c, "n1")
}

func TestANodeShowsAllOfItsConditionsAndKeepsThemOverARestartOfTheRM(t *testing.T) {
	t.Parallel()
	c := harness.New(t)
	rm := c.StartRM("node_expiry: 2s")
	config, say := scripted(c)
	agent := c.StartAgent("n1", config)
	c.Must("drain", "n1", "--reason", "new fan")
	if awaitConditions(c, "n1", "drained").NeedsAttention {
		t.Error("a drain alone needs attention")
	}
	say("echo the fan is slow; exit 1")
	awaitConditions(c, "n1", "warning", "drained")
	say("echo the fan has stopped; exit 2")
	c.Must("drain", "n1", "--at", "24h", "--for", "1h")
	awaitConditions(c, "n1", "check", "drained", "maintenance")

	agent.Kill()
	stopped := time.Now()
	before := awaitConditions(c, "n1", "lost", "check", "drained", "maintenance")
	mustHold(t, "the nodes", c.Must("nodes"), "lost", "the fan has stopped", "new fan", "maintenance from")
	mustLack(t, "why", c.Must("why", "n1"), "forget")
	rm.Kill()
	c.WaitRM(rm.Start())
	after := awaitConditions(c, "n1", "lost", "check", "drained", "maintenance")
	if after.LastHeard == nil || !after.LastHeard.Equal(*before.LastHeard) || after.LastHeard.After(stopped.Add(time.Second)) {
		t.Errorf("it stopped at %v, and was last heard at %v and then at %v", stopped, before.LastHeard, after.LastHeard)
	}
	mustHold(t, "why", c.Must("why", "n1"), "when last heard, ", "the fan has stopped")
}

func TestTheLastContactWithANodeThatWentWhileTheRMWasDownIsUnknown(t *testing.T) {
	t.Parallel()
	c := harness.New(t)
	rm, agent := c.StartRM(""), c.StartAgent("n1", "")
	rm.Kill()
	agent.Kill()
	c.WaitRM(rm.Start())
	if node := awaitConditions(c, "n1", "disconnected"); node.LastHeard != nil {
		t.Errorf("it was last heard at %v", node.LastHeard)
	}
	mustHold(t, "why", c.Must("why", "n1"), "is unknown")
}

func TestTopShowsTheRMsOwnFailingCheck(t *testing.T) {
	t.Parallel()
	c := harness.New(t)
	config, say := scripted(c)
	c.StartRM(config)
	mustLack(t, "top", c.Must("top"), "fault")
	say("echo the fan has stopped; exit 2")
	testenv.Eventually(t, "the RM's fault", func() bool { return strings.Contains(c.Must("top"), "the fan has stopped") })
}

func TestAnAgentSaysThatItIsDrainedAndWhichRMItCannotReach(t *testing.T) {
	t.Parallel()
	c := harness.New(t)
	rm, agent := c.StartRM(""), c.StartAgent("n1", "")
	says := func(text string) bool {
		return strings.Contains(c.Rung("health", "--health", agent.Health).Stdout, text)
	}
	c.Must("drain", "n1", "--reason", "new fan")
	testenv.Eventually(t, "the drain", func() bool { return says("new fan") })
	c.Must("resume", "n1")
	testenv.Eventually(t, "the end of the drain", func() bool { return !says("new fan") })
	rm.Kill()
	testenv.Eventually(t, "the RM's address and the cause", func() bool { return says(rm.Socket()) && says("connection refused") })
}

func TestAThrottledNodeNeedsAttention(t *testing.T) {
	t.Parallel()
	c := harness.New(t)
	c.StartRM("blacklist: {first_pause: 5m}")
	c.StartAgent("good", "env: {BROKEN: 'false'}")
	c.StartAgent("bad", "env: {BROKEN: 'true'}")
	c.Submit("--count", "40", "--retries", "3", "--", "sh", "-c", "! $BROKEN && exec sleep 600")
	if !awaitConditions(c, "bad", "throttled").NeedsAttention {
		t.Error("a throttled node needs no attention")
	}
	mustHold(t, "the troubled nodes", c.Must("nodes", "--troubled"), "bad")
	mustLack(t, "the troubled nodes", c.Must("nodes", "--troubled"), "good")
}
