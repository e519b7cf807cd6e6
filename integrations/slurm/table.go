package slurm

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/rung/rung/health/report"
)

// A field is something that squeue or sinfo can show of a T. --format names it by its letter, and --Format by its name.
type field[T any] struct {
	letter       byte
	name, header string
	text         func(T) string
}

// A column is a field in a format.
type column[T any] struct {
	field[T]
	width          int
	right          bool
	before, suffix string
}

type fields[T any] []field[T]

func (all fields[T]) byLetter(letter byte) (field[T], error) {
	if at := slices.IndexFunc(all, func(f field[T]) bool { return f.letter == letter }); at >= 0 && letter != 0 {
		return all[at], nil
	}
	var letters []byte
	for _, f := range all {
		if f.letter != 0 {
			letters = append(letters, f.letter)
		}
	}
	return field[T]{}, fmt.Errorf("the field %%%c is not served; the letters that are served are %s", letter, letters)
}

const widestColumn = 10_000

// short reads the value of --format, such as "%.18i %j". A width of # fits the widest value, and is -1 until that is known.
func (all fields[T]) short(format string) (columns []column[T], err error) {
	before, rest, _ := strings.Cut(format, "%")
	for spec := range strings.SplitSeq(rest, "%") {
		c := column[T]{before: before}
		spec, c.right = strings.CutPrefix(spec, ".")
		letters := strings.TrimLeft(spec, "#-0123456789")
		c.width, _ = strconv.Atoi(spec[:len(spec)-len(letters)])
		if strings.HasPrefix(spec, "#") {
			c.width = -1
		} else {
			c.width = min(max(c.width, -c.width), widestColumn)
		}
		if letters == "" || strings.HasPrefix(letters, "all") {
			return nil, fmt.Errorf("the format %.100q is not served; write each field as %%[.][WIDTH]LETTER", format)
		}
		if c.field, err = all.byLetter(letters[0]); err != nil {
			return nil, err
		}
		c.suffix, before = letters[1:], ""
		columns = append(columns, c)
	}
	return columns, nil
}

// long reads the value of --Format, such as "JobID:10,Name:.30".
func (all fields[T]) long(format string) (columns []column[T], err error) {
	for _, item := range list(format) {
		name, spec, sized := strings.Cut(item, ":")
		at := slices.IndexFunc(all, func(f field[T]) bool { return strings.EqualFold(f.name, name) })
		if at < 0 {
			var names []string
			for _, f := range all {
				names = append(names, f.name)
			}
			return nil, fmt.Errorf("the field %.40q is not served; these are: %s", name, strings.Join(names, ","))
		}
		c := column[T]{field: all[at], width: 20}
		if sized {
			spec, c.right = strings.CutPrefix(spec, ".")
			c.suffix = strings.TrimLeft(spec, "0123456789")
			c.width, _ = strconv.Atoi(spec[:len(spec)-len(c.suffix)]) // With none, the value is not padded.
			c.width = min(c.width, widestColumn)
		}
		columns = append(columns, c)
	}
	return columns, nil
}

// sort orders items by a list of letters, each of which may follow a + or a -.
func (all fields[T]) sort(items []T, order string) error {
	for _, key := range slices.Backward(list(order)) {
		letter := strings.TrimLeft(key, "+-#")
		f, err := all.byLetter((letter + " ")[0])
		if err != nil {
			return err
		}
		slices.SortStableFunc(items, func(a, b T) int {
			if key[0] == '-' {
				a, b = b, a
			}
			return compareTexts(f.text(a), f.text(b))
		})
	}
	return nil
}

// compareTexts puts a shorter number or length of time before a longer one.
func compareTexts(a, b string) int {
	if strings.Trim(a+b, "0123456789:-") == "" {
		return cmp.Or(cmp.Compare(len(a), len(b)), strings.Compare(a, b))
	}
	return strings.Compare(a, b)
}

// printTable prints a line for each item.
func printTable[T any](c *command, columns []column[T], items []T, header bool) {
	for i := range columns {
		if col := &columns[i]; col.width < 0 {
			col.width = len(col.header)
			for _, item := range items {
				col.width = max(col.width, len(col.text(item)))
			}
		}
	}
	var line []byte
	print := func(text func(*column[T]) string) {
		line = line[:0]
		for i := range columns {
			col := &columns[i]
			line = append(appendCell(append(line, col.before...), text(col), col.width, col.right), col.suffix...)
		}
		_, _ = c.out.Write(append(line, '\n')) // The error stays, for Main.
	}
	if header {
		print(func(col *column[T]) string { return col.header })
	}
	for _, item := range items {
		print(func(col *column[T]) string { return report.Printable(col.text(item)) })
	}
}

// appendCell pads or cuts text to a width, unless that is 0.
func appendCell(line []byte, text string, width int, right bool) []byte {
	spare := width - utf8.RuneCountInString(text)
	if width > 0 && spare < 0 {
		text = string([]rune(text)[:width])
	}
	if !right {
		line = append(line, text...)
	}
	for range spare {
		line = append(line, ' ')
	}
	if right {
		line = append(line, text...)
	}
	return line
}
