package soak

import (
	"fmt"
	"os"
	"strings"

	"github.com/rung/rung/api"
)

type attemptName struct {
	stage         string
	index, number uint32
}

// deed is what an attempt really did. Times are the host's uptime, and exit is empty if it never got to its end.
type deed struct {
	attemptName
	// ended is its last sign of life.
	began, ended float64
	exit         string
	// disk is the number of its work directory's device.
	node, disk string
	gpus       []string
	// recorded is the RM's word on it.
	recorded *api.Attempt
}

// ranAt is true only where the ledger leaves no doubt. Its times are in hundredths of a second.
func (d *deed) ranAt(uptime float64) bool { return d.began <= uptime && uptime < d.ended }

func (s *soak) deeds(job uint64) map[attemptName]*deed {
	const longStill = 2 // seconds
	deeds := map[attemptName]*deed{}
	for _, line := range s.ledger.Lines(fmt.Sprint(job)) {
		var name attemptName
		var at float64
		var what string
		_, err := fmt.Sscan(line, &name.stage, &name.index, &name.number, &at, &what)
		switch did, words := deeds[name], strings.Fields(strings.ReplaceAll(line, ",", " ")); {
		case err != nil, what == "start" && len(words) < 7, what != "start" && did == nil:
			s.T.Errorf("job %d wrote %q: %v", job, line, err)
		case what == "start" && did != nil:
			s.T.Errorf("job %d: attempt %v started twice", job, name)
		case what == "start":
			deeds[name] = &deed{attemptName: name, began: at, ended: at, node: words[5], disk: words[6], gpus: words[7:]}
		case what == "runs":
			if at-did.ended > longStill {
				s.saw(paused)
			}
			did.ended = at
		default:
			did.ended, did.exit = at, what
		}
	}
	return deeds
}

// uptime is the time as the ledger has it.
func (s *soak) uptime() (seconds float64) {
	text, err := os.ReadFile("/proc/uptime")
	if err == nil {
		_, err = fmt.Sscan(string(text), &seconds)
	}
	if err != nil {
		s.T.Error(err)
	}
	return seconds
}
