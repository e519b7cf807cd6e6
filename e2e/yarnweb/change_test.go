package yarnweb

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/rung/rung/e2e/harness"
	"github.com/rung/rung/internal/testenv"
	"github.com/rung/rung/yarn/app"
)

func TestAnApplicationGetsAnotherQueuePriorityAndLifetime(t *testing.T) {
	t.Parallel()
	c := harness.New(t)
	c.StartRM("scheduling: {queues: [{name: default}, {name: night}]}")
	c.StartAgent("n1", "")
	g := startGateway(t, c)
	a := g.run("echo began; exec sleep 600")
	g.awaitOutput(a, "began")

	g.send("PUT", a.path+"/queue", `{"queue": "root.night"}`).is(http.StatusOK, `{"queue":"night"}`)
	g.send("PUT", a.path+"/queue", `{"queue": "weekly"}`).is(http.StatusBadRequest, "there is no queue")
	g.send("PUT", a.path+"/priority", `{"priority": "8"}`).is(http.StatusOK, `{"priority":8}`)
	g.send("PUT", a.path+"/priority", `{}`).is(http.StatusBadRequest, "no priority")
	g.get(a.path).has("app", "queue", "night", "priority", "8")

	expire := func(in time.Duration) (answer, string) {
		at := app.FormatExpiry(time.Now().Add(in).UTC())
		return g.send("PUT", a.path+"/timeout", fmt.Sprintf(`{"timeout": {"type": "LIFETIME", "expiryTime": %q}}`, at)), at
	}
	g.get(a.path+"/timeouts").has("timeouts.timeout.0", "expiryTime", "UNLIMITED", "remainingTimeInSeconds", "-1")
	late, _ := expire(-time.Minute)
	late.is(http.StatusBadRequest, "has passed")
	later, at := expire(time.Hour)
	later.is(http.StatusOK)
	g.get(a.path+"/timeouts/LIFETIME").has("timeout", "expiryTime", at)
	expire(testenv.Brief)
	if ended := g.Wait(a.job, "failed"); !strings.Contains(ended.Reason, "time limit") {
		t.Errorf("the application ended because %s", ended.Reason)
	}
}
