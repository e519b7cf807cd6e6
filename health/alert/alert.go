// Package alert tells people of a change of state, through a webhook and a command.
// Alerts are retried, and never hold up their sender.
package alert

import (
	"context"
	"crypto/rand"
	"fmt"
	"log/slog"
	"net/url"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rung/rung/health/report"
	"github.com/rung/rung/internal/yamlfile"
)

// Config says where alerts go. With neither set, they go nowhere.
type Config struct {
	// Webhook gets each alert as JSON in a POST.
	Webhook string `yaml:"webhook"`
	// Command gets each alert as text on its standard input, and in RUNG_ALERT_ variables.
	Command yamlfile.Command `yaml:"command"`
}

// Validate reports the first setting that cannot work.
func (c Config) Validate() error {
	if c.Webhook == "" {
		return nil
	}
	if to, err := url.Parse(c.Webhook); err != nil || to.Host == "" || (to.Scheme != "http" && to.Scheme != "https") {
		return &yamlfile.Invalid{Path: "webhook", Reason: "expected a URL that starts with https:// or http://"}
	}
	return nil
}

// Kind is what an alert is about.
type Kind string

// The kinds of alert.
const (
	// Health is what a daemon says of its own health.
	Health Kind = "health"
	// Node is a node's state as the RM sees it, such as lost, blacklisted or ready.
	Node Kind = "node"
	// Storage is the RM's word that the disk of its blobs is filling, or has room again.
	Storage Kind = "storage"
	// Job is the end of a job that asked to be told.
	Job Kind = "job"
)

// Alert is one change of state. Send fills in ID, Source, Time and Text.
type Alert struct {
	// ID is the same on each try, so that a receiver can drop what it has seen.
	ID   string `json:"id"`
	Kind Kind   `json:"kind"`
	// Subject is the node's name or the job's number.
	Subject string `json:"subject"`
	State   string `json:"state"`
	// Codes are the checks that fail.
	Codes []string `json:"codes,omitempty"`
	// Summary is one line, fit for the subject of a mail. Details are further lines.
	Summary string   `json:"summary"`
	Details []string `json:"details,omitempty"`
	// User is a job's owner.
	User   string    `json:"user,omitempty"`
	Source string    `json:"source"`
	Time   time.Time `json:"time"`
	// Text is Summary and Details together, under the key that Slack and Mattermost show.
	Text string `json:"text"`
}

type topic struct {
	kind    Kind
	subject string
}

func (a Alert) topic() topic { return topic{a.Kind, a.Subject} }

// Sender delivers alerts in the background. Each destination has a queue of its own.
type Sender struct {
	source  string
	config  atomic.Pointer[Config]
	webhook *courier
	command *courier
	stop    context.CancelFunc
	running sync.WaitGroup
}

// Start returns a Sender whose alerts name source as where they come from.
func Start(config Config, source string, log *slog.Logger) *Sender {
	ctx, stop := context.WithCancel(context.Background())
	s := &Sender{source: source, stop: stop}
	s.Reconfigure(config)
	s.webhook = newCourier(log.With("to", "webhook"), func(ctx context.Context, a Alert) error {
		return post(ctx, s.config.Load().Webhook, a)
	})
	s.command = newCourier(log.With("to", "command"), func(ctx context.Context, a Alert) error {
		return run(ctx, s.config.Load().Command, a)
	})
	s.running.Go(func() { s.webhook.run(ctx) })
	s.running.Go(func() { s.command.run(ctx) })
	return s
}

// Reconfigure changes the destinations, for alerts that still wait as well.
func (s *Sender) Reconfigure(config Config) { s.config.Store(&config) }

// Send queues a new alert and returns at once.
func (s *Sender) Send(a Alert) {
	a.ID, a.Time = rand.Text(), time.Now()
	s.Forward(context.Background(), a, func() {})
}

// Forward is Send for an alert that its owner has stored, with an ID and a Time. It calls done, which must not block,
// once each destination has it or has been given up. If ctx ends or the Sender closes first, the alert stays its owner's.
func (s *Sender) Forward(ctx context.Context, a Alert, done func()) {
	a.Source, a.Subject, a.Summary, a.User, a.Details = s.source, oneLine(a.Subject), oneLine(a.Summary), oneLine(a.User), slices.Clone(a.Details)
	a.Text = a.Summary
	for i, line := range a.Details {
		a.Details[i] = oneLine(line)
		a.Text += "\n" + a.Details[i]
	}
	config := s.config.Load()
	wanted := map[*courier]bool{s.webhook: config.Webhook != "", s.command: len(config.Command) > 0}
	var dealtWith atomic.Int32
	count := func() {
		if int(dealtWith.Add(1)) == len(wanted) {
			done()
		}
	}
	for to, is := range wanted {
		if is {
			to.add(&parcel{alert: a, withdrawn: ctx.Err, done: count})
		} else {
			count()
		}
	}
}

// oneLine also bounds the text, because the kernel refuses to run a command with a huge variable.
func oneLine(text string) string { return report.Printable(fmt.Sprintf("%.1000s", text)) }

// Dropped counts the deliveries that were given up.
func (s *Sender) Dropped() int64 { return s.webhook.dropped.Load() + s.command.dropped.Load() }

// Close gives the alerts that are due a moment to leave, and stops.
func (s *Sender) Close() {
	const grace = 2 * time.Second
	giveUp := time.AfterFunc(grace, s.stop)
	defer giveUp.Stop()
	close(s.webhook.closing)
	close(s.command.closing)
	s.running.Wait()
	s.stop()
}
