package cli

import (
	"encoding/json"
	"fmt"
	"io"
	"iter"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"

	"golang.org/x/text/width"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/rung/rung/api"
	"github.com/rung/rung/cli/console"
	"github.com/rung/rung/health/report"
)

// safe makes users' text one line that cannot steer a terminal.
func safe(text string) string { return report.Printable(text) }

func runeWidth(r rune) int {
	switch {
	case r < 0x300:
		return 1
	case unicode.Is(unicode.Mn, r):
		return 0
	case width.LookupRune(r).Kind() == width.EastAsianWide || width.LookupRune(r).Kind() == width.EastAsianFullwidth:
		return 2
	}
	return 1
}

func textWidth(text string) (columns int) {
	for _, r := range text {
		columns += runeWidth(r)
	}
	return columns
}

// clip cuts text to a number of columns.
func clip(text string, columns int) string {
	if textWidth(text) <= columns {
		return text
	}
	for at, r := range text {
		columns -= runeWidth(r)
		if columns < 1 {
			return text[:at] + "…"
		}
	}
	return text
}

// A table lines up rows under a header. A long one is printed a batch at a time, so that memory stays bounded.
type table struct {
	screen *console.Screen
	print  func(line string)
	header []string
	rows   [][]string
	widths []int
	// hidden is the column that is left out, or -1. It is nil until the first rows are printed.
	hidden *int
}

func (a *app) table(header ...string) *table { return newTable(a.stdout, a.line, header...) }

func newTable(screen *console.Screen, print func(string), header ...string) *table {
	t := &table{screen: screen, print: print, header: header, widths: make([]int, len(header))}
	t.row(append([]string(nil), header...)...)
	return t
}

// row adds a row. An empty cell shows as a dash, so that columns can be counted, unless it is the last.
func (t *table) row(cells ...string) {
	for i, cell := range cells {
		cells[i] = safe(cell)
		if cells[i] == "" && i < len(cells)-1 {
			cells[i] = "-"
		}
		t.widths[i] = max(t.widths[i], textWidth(cells[i]))
	}
	t.rows = append(t.rows, cells)
	if len(t.rows) >= 10_000 {
		t.flush()
	}
}

func (t *table) flush() {
	if t.hidden == nil {
		t.hidden = new(slices.Index(t.header, resourcesColumn))
		if at := *t.hidden; at >= 0 && slices.ContainsFunc(t.rows[1:], func(cells []string) bool { return cells[at] != "-" }) {
			*t.hidden = -1
		}
	}
	for _, cells := range t.rows {
		var line strings.Builder
		for i, cell := range cells {
			if i == *t.hidden {
				continue
			}
			padding := strings.Repeat(" ", t.widths[i]-textWidth(cell)+2)
			if t.header[i] == "STATE" {
				cell = t.screen.Paint(cell)
			}
			line.WriteString(cell + padding)
		}
		t.print(strings.TrimRight(line.String(), " "))
	}
	t.rows = nil
}

func writeJSON[T any](w io.Writer, value T) error {
	encoder := json.NewEncoder(w)
	encoder.SetIndent("", "  ")
	return encoder.Encode(value)
}

// writeList writes a JSON array with an element on each line, as the elements come.
func writeList[From, To any](w io.Writer, list iter.Seq2[From, error], convert func(From) To) error {
	separator, end := "[\n", "[]\n"
	for element, err := range list {
		if err != nil {
			return err
		}
		text, err := json.Marshal(convert(element))
		if err != nil {
			return err
		}
		if _, err := fmt.Fprintf(w, "%s  %s", separator, text); err != nil {
			return err
		}
		separator, end = ",\n", "\n]\n"
	}
	_, err := io.WriteString(w, end)
	return err
}

// mapped converts a list. Its result is never nil, so JSON shows [] and not null.
func mapped[From, To any](list []From, convert func(From) To) []To {
	converted := make([]To, len(list))
	for i, element := range list {
		converted[i] = convert(element)
	}
	return converted
}

func number[N int | int32 | uint32 | uint64](n N) string { return strconv.FormatInt(int64(n), 10) }

// brief gives a length of time to two or three figures.
func brief(d time.Duration) string {
	const day = 24 * time.Hour
	switch d = max(d, 0); {
	case d < time.Second:
		return d.Round(time.Millisecond).String()
	case d < time.Minute:
		return d.Round(100 * time.Millisecond).String()
	case d < time.Hour:
		return fmt.Sprintf("%dm%02ds", d/time.Minute, d%time.Minute/time.Second)
	case d < 2*day:
		return fmt.Sprintf("%dh%02dm", d/time.Hour, d%time.Hour/time.Minute)
	}
	return fmt.Sprintf("%dd%02dh", d/day, d%day/time.Hour)
}

// span is how long something took, or has taken so far. It is empty if it never began.
func span(began, ended *timestamppb.Timestamp) string {
	switch {
	case began == nil:
		return ""
	case ended == nil:
		return brief(time.Since(began.AsTime()))
	}
	return brief(ended.AsTime().Sub(began.AsTime()))
}

func clock(at *timestamppb.Timestamp) string {
	if at == nil {
		return ""
	}
	return at.AsTime().Local().Format(time.DateTime)
}

// tally gives the states that have tasks, such as "7 succeeded, 1 failed".
func tally(counts *api.Counts) string {
	var parts []string
	add := func(n uint32, state api.State) {
		if n > 0 {
			parts = append(parts, number(n)+" "+state.Word())
		}
	}
	add(counts.GetSucceeded(), api.State_STATE_SUCCEEDED)
	add(counts.GetFailed(), api.State_STATE_FAILED)
	add(counts.GetCancelled(), api.State_STATE_CANCELLED)
	add(counts.GetRunning(), api.State_STATE_RUNNING)
	add(counts.GetPending(), api.State_STATE_PENDING)
	return strings.Join(parts, ", ")
}

func taskName(stage string, index uint32) string { return stage + "/" + number(index) }

// gauge draws a fraction as a bar.
func gauge(fraction float64, columns int) string {
	full := min(max(int(fraction*float64(columns)), 0), columns)
	return "[" + strings.Repeat("#", full) + strings.Repeat(".", columns-full) + "]"
}
