package cli

import (
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/spf13/pflag"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/rung/rung/api"
	"github.com/rung/rung/internal/yamlfile"
)

func durationFlag(flags *pflag.FlagSet, into **durationpb.Duration, name, usage string) {
	flags.Func(name, usage, func(text string) error {
		duration, err := yamlfile.ParseDuration(text)
		*into = durationpb.New(duration)
		return err
	})
}

func timeFlag(flags *pflag.FlagSet, into **timestamppb.Timestamp, name, usage string) {
	flags.Func(name, usage, func(text string) error {
		at, err := parseTime(text, time.Now())
		*into = timestamppb.New(at)
		return err
	})
}

// parseTime reads a date, a date and time, or a length of time before now.
func parseTime(text string, now time.Time) (time.Time, error) {
	if ago, err := yamlfile.ParseDuration(text); err == nil {
		return now.Add(-ago), nil
	}
	if at, ok := parseDate(text, now.Location()); ok {
		return at, nil
	}
	return now, fmt.Errorf("cannot read %.60q as a time; write how long ago, like 2h or 7d, or a date, like 2025-03-31 or 2025-03-31T14:00", text)
}

// parseDate reads a date, or a date and time.
func parseDate(text string, zone *time.Location) (at time.Time, ok bool) {
	for _, layout := range []string{time.RFC3339, "2006-01-02T15:04:05", "2006-01-02T15:04", time.DateOnly} {
		if at, err := time.ParseInLocation(layout, strings.Replace(text, " ", "T", 1), zone); err == nil {
			return at, true
		}
	}
	return at, false
}

func labelFlag(flags *pflag.FlagSet, into map[string]string, name, usage string) {
	flags.Func(name, usage, func(text string) error {
		label, value, found := strings.Cut(text, "=")
		if !found {
			return fmt.Errorf("expected LABEL=VALUE but found %.60q", text)
		}
		into[label] = value
		return nil
	})
}

var states = []api.State{
	api.State_STATE_PENDING, api.State_STATE_RUNNING, api.State_STATE_SUCCEEDED, api.State_STATE_FAILED, api.State_STATE_CANCELLED,
}

func statesFlag(flags *pflag.FlagSet, into *[]api.State, usage string) {
	flags.Func("state", usage, func(text string) error {
		for word := range strings.SplitSeq(text, ",") {
			state := api.State(api.State_value["STATE_"+strings.ToUpper(strings.TrimSpace(word))])
			if state == api.State_STATE_UNSPECIFIED {
				return fmt.Errorf("%.60q is no state; the states are %s", word, strings.Join(mapped(states, api.State.Word), ", "))
			}
			*into = append(*into, state)
		}
		return nil
	})
}

// parseVariable reads NAME=VALUE. NAME alone takes the value that it has here.
func parseVariable(text string) (name, value string, err error) {
	name, value, given := strings.Cut(text, "=")
	if !given {
		value, given = os.LookupEnv(name)
		if !given {
			err = fmt.Errorf("%.60q is not set here; write NAME=VALUE", name)
		}
	}
	return name, value, err
}
