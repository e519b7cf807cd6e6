package manual

import (
	"regexp"
	"strings"
	"testing"
)

// varying matches what differs from run to run: dates, times of day, durations, sizes and percentages.
var varying = regexp.MustCompile(`\b(\d{4}-\d\d-\d\d(T[\d:.]+(Z|[+-][\d:]+)?)?\b|\d+:\d\d(:\d\d)?\b|([\d.]+ ?(ns|µs|ms|s|m|h|d))+\b|[\d.]+ ?([kKMGT]i?)?B\b|[\d.]+%)`)

// plain returns the lines that are not blank, each with single spaces and with "~" for all that varies.
func plain(text string) (lines []string) {
	for line := range strings.Lines(varying.ReplaceAllString(text, "~")) {
		if words := strings.Fields(line); len(words) > 0 {
			lines = append(lines, strings.Join(words, " ")+"\n")
		}
	}
	return lines
}

// matches reports whether a command printed what a page shows.
func matches(shown, printed string) bool {
	var pattern strings.Builder
	for _, line := range plain(shown) {
		if line == "...\n" {
			pattern.WriteString(`(.*\n)*`)
		} else {
			pattern.WriteString(strings.ReplaceAll(regexp.QuoteMeta(line), `\.\.\.`, ".*"))
		}
	}
	return regexp.MustCompile(`\A` + pattern.String() + `\z`).MatchString(strings.Join(plain(printed), ""))
}

func TestOutputMayDifferOnlyInWhatVaries(t *testing.T) {
	for _, c := range []struct {
		shown, printed string
		want           bool
	}{
		{"job 1  took 3ms, 2 MiB", "job 1 took 1m2.5s, 980KiB\n", true},
		{"a\n...\nz ... end", "a\nb\nc\nz is the end", true},
		{"since 2026-01-02 10:00:01", "since 2031-12-30 23:59:59", true},
		{"1000", "999", false},
		{"3 tasks", "4 tasks", false},
		{"", "error", false},
		{"a", "a\nb", false},
		{"a ...", "a b\nc", false},
	} {
		if got := matches(c.shown, c.printed); got != c.want {
			t.Errorf("matches(%q, %q) = %v", c.shown, c.printed, got)
		}
	}
}
