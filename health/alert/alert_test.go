package alert

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/rung/rung/internal/testenv"
)

var quiet = slog.New(slog.DiscardHandler)

func TestAWebhookHearsChangesInOrderThoughItFailsAtFirst(t *testing.T) {
	heard := make(chan Alert, 10)
	var requests atomic.Int64
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var a Alert
		if err := json.NewDecoder(r.Body).Decode(&a); err != nil {
			t.Error(err)
		}
		heard <- a
		if requests.Add(1) == 1 {
			w.WriteHeader(http.StatusBadGateway)
		}
	}))
	defer server.Close()
	sender := Start(Config{Webhook: server.URL}, "rm a", quiet)
	defer sender.Close()
	for _, state := range []string{"lost", "ready"} {
		sender.Send(Alert{Kind: Node, Subject: "n1", State: state, Summary: "<!here> " + state, Details: []string{"why"}})
	}
	first, again, last := <-heard, <-heard, <-heard
	if first.State != "lost" || again.ID != first.ID || last.State != "ready" || last.Text != "&lt;!here&gt; ready\nwhy" || last.Source != "rm a" {
		t.Errorf("heard %+v, %+v, %+v", first, again, last)
	}
}

func TestACommandGetsAUsersTextOnlyAsData(t *testing.T) {
	out := filepath.Join(t.TempDir(), "mail")
	sender := Start(Config{Command: []string{"sh", "-c", `{ echo "$RUNG_ALERT_USER|$RUNG_ALERT_STATE"; cat; } >> "$0"`, out}}, "rm", quiet)
	sender.Send(Alert{Kind: Job, Subject: "7", State: "failed", Summary: "job 7\nBcc: x", User: "$(echo ann)"})
	testenv.Eventually(t, "the command to run", func() bool { p, _ := sender.command.next(time.Now()); return p == nil })
	sender.Close()
	if got, err := os.ReadFile(out); err != nil || string(got) != "$(echo ann)|failed\njob 7 Bcc: x\n" {
		t.Errorf("got %q, %v", got, err)
	}
}

func TestARefusalIsNotRetriedAndTheLogKeepsTheURLSecret(t *testing.T) {
	server := httptest.NewServer(http.NotFoundHandler())
	var log bytes.Buffer
	sender := Start(Config{Webhook: server.URL + "/secret"}, "rm", slog.New(slog.NewTextHandler(&log, nil)))
	sender.Send(Alert{Kind: Job})
	testenv.Eventually(t, "the alert to be given up", func() bool { return sender.Dropped() == 1 })
	server.Close()
	sender.Send(Alert{Kind: Job})
	sender.Close()
	if text := log.String(); !strings.Contains(text, "404") || !strings.Contains(text, "tried again") || strings.Contains(text, "secret") {
		t.Errorf("logged %s", text)
	}
}

func TestAnAlertThatKeepsFailingHoldsUpNoOtherAndIsGivenUp(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var tried []string
		c := newCourier(quiet, func(_ context.Context, a Alert) error {
			if tried = append(tried, a.Subject); a.Subject == "bad" {
				return errors.New("no such mailbox")
			}
			return nil
		})
		done := 0
		for _, subject := range []string{"bad", "good"} {
			c.add(&parcel{alert: Alert{Subject: subject}, withdrawn: t.Context().Err, done: func() { done++ }})
		}
		time.AfterFunc(24*time.Hour, func() { close(c.closing) })
		c.run(t.Context())
		if len(tried) != maxTries+1 || slices.Index(tried, "good") != 1 || c.dropped.Load() != 1 || done != 2 {
			t.Errorf("tried %v, dropped %d", tried, c.dropped.Load())
		}
	})
}

func TestAnAlertThatIsTakenBackIsNeitherTriedAgainNorDone(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, withdraw := context.WithCancel(t.Context())
		tries := 0
		c := newCourier(quiet, func(context.Context, Alert) error {
			tries++
			withdraw()
			return errors.New("down")
		})
		c.add(&parcel{withdrawn: ctx.Err, done: func() { t.Error("it was called done") }})
		time.AfterFunc(24*time.Hour, func() { close(c.closing) })
		if c.run(t.Context()); tries != 1 {
			t.Errorf("it was tried %d times", tries)
		}
	})
}

func TestAHungDestinationBlocksNoSenderAndJobsGiveWayToNodes(t *testing.T) {
	sender := Start(Config{Command: []string{"sleep", "600"}}, "rm", quiet)
	defer sender.Close()
	defer sender.stop()
	sender.Send(Alert{Kind: Node, Subject: "n1", State: "lost"})
	for job := range maxWaiting + 9 {
		sender.Send(Alert{Kind: Job, Subject: fmt.Sprint(job)})
	}
	if oldest, _ := sender.command.next(time.Now()); oldest.alert.Kind != Node || sender.Dropped() != 10 {
		t.Errorf("the oldest is %+v, with %d dropped", oldest.alert, sender.Dropped())
	}
}
