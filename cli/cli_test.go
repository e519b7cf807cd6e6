package cli

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/spf13/pflag"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/rung/rung/api"
	"github.com/rung/rung/cli/console"
	"github.com/rung/rung/internal/testenv"
)

func TestTablesLineUpAndStayText(t *testing.T) {
	var lines []string
	table := newTable(&console.Screen{}, func(line string) { lines = append(lines, line) }, "NAME", "STATE", "REASON")
	table.row("日本語", "failed", "a\x1b[2J\nb")
	table.row("", "ready", "")
	table.flush()
	if got, want := strings.Join(lines, "\n"), "NAME    STATE   REASON\n日本語  failed  a [2J b\n-       ready"; got != want {
		t.Errorf("got\n%s\nwant\n%s", got, want)
	}
}

func TestTheBarShowsCountsAndTimeLeft(t *testing.T) {
	now := time.Now()
	job := &api.Job{Id: 7, Stages: []*api.Stage{
		{Name: "setup", State: api.State_STATE_SUCCEEDED},
		{Name: "map", Count: 100, StartedAt: timestamppb.New(now.Add(-time.Minute)), Tasks: &api.Counts{Succeeded: 24, Failed: 1, Running: 8}},
		{Name: "reduce", Count: 2},
	}}
	if got, want := progressLine(job, now), "job 7 map [#####...............] 25/100, 8 running, 1 failed, about 3m01s left"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestTimesAreReadAsPeopleWriteThem(t *testing.T) {
	now := time.Date(2025, 3, 31, 12, 0, 0, 0, time.FixedZone("", 3600))
	for text, hoursAgo := range map[string]float64{"2h": 2, "7d": 168, "2025-03-31": 12, "2025-03-31 09:00": 3, "2025-03-31T09:00:00Z": 2} {
		if got, err := parseTime(text, now); err != nil || now.Sub(got).Hours() != hoursAgo {
			t.Errorf("%s: got %v, %v", text, got, err)
		}
	}
	if _, err := parseTime("01/02/2025", now); err == nil {
		t.Error("an ambiguous date was accepted")
	}
}

func TestEveryCommandHasAnExampleAndIsInTheManual(t *testing.T) {
	pages, _ := filepath.Glob(filepath.Join(testenv.Root(t), "docs", "*", "*.md"))
	var manual strings.Builder
	for _, page := range pages {
		text, _ := os.ReadFile(page)
		manual.Write(text)
	}
	a := newApp()
	for _, command := range a.root().Commands() {
		if name := "rung " + command.Name(); !command.Hidden && (!strings.Contains(command.Example, name) || !strings.Contains(manual.String(), "`"+name)) {
			t.Errorf("%s has no example, or is not in docs/", name)
		}
	}
	a.runCommand().Flags().VisitAll(func(flag *pflag.Flag) {
		if !strings.Contains(manual.String(), "`--"+flag.Name) {
			t.Errorf("run's --%s is not in docs/", flag.Name)
		}
	})
}

func TestACommandMeantForAShellOrXargsGetsAHint(t *testing.T) {
	for command, want := range map[string]string{
		"gzip":                    "$RUNG_ITEM, not as an argument",
		"gzip|{}":                 "$RUNG_ITEM, not as an argument",
		"sh|-c|gzip ":             "$RUNG_ITEM, not as an argument",
		"gzip|-c|$RUNG_ITEM":      "$RUNG_ITEM is passed as written",
		"./sim|--rate=${rate}":    "--rate=${rate} is passed as written",
		"echo hi; date":           "one word",
		"sh|-c|gzip $RUNG_ITEM":   "",
		"/bin/bash|-c|$RUNG_ITEM": "",
		"python3|sim.py":          "",
		"/opt/my tools/pack":      "",
		"printenv|RUNG_ITEM":      "",
	} {
		got := hintCommand(&api.StageSpec{Command: strings.Split(command, "|"), Items: "hash"}, []*api.File{{Name: "sim.py"}}, true)
		if !strings.Contains(got, want) || want == "" && got != "" {
			t.Errorf("%s: got %q, want %q", command, got, want)
		}
	}
}
