package dashboard

import (
	"testing"

	"github.com/rung/rung/e2e/browser"
	"github.com/rung/rung/e2e/harness"
	"github.com/rung/rung/internal/testenv"
)

func TestTheAgentsOwnPageFollowsADrainTheRMAndTheAgentItself(t *testing.T) {
	c := harness.New(t)
	rm, agent := c.StartRM(""), c.StartAgent("n1", "")
	page := browser.New(t)
	page.Open("http://" + agent.Health + "/")
	page.Expect("h1", "n1 is healthy")
	c.Must("drain", "n1", "--reason", "new <b>fan</b>")
	page.Expect("h1", "and drained")
	page.Expect("main", "new <b>fan</b>")
	rm.Kill()
	page.Expect("main", rm.Socket(), "connection refused")

	away := func() bool { return page.Eval(`!document.getElementById("away").hidden`) == "true" }
	agent.Kill()
	testenv.Eventually(t, "the page to say that the agent is away", away)
	page.Shot("agent-away")
	c.WaitRM(rm.Start())
	agent.Start()
	testenv.Eventually(t, "the page to come back", func() bool { return !away() })
	page.Expect("h1", "and drained")
	page.Shot("agent-drained")
}
