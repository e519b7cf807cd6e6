package client

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"iter"
	"os"
	"strings"

	"github.com/rung/rung/api"
	"github.com/rung/rung/internal/bundle"
	"github.com/rung/rung/internal/jobspec"
	"github.com/rung/rung/internal/resource"
	"github.com/rung/rung/internal/textfile"
)

// ItemVariable holds a task's line, or a summary of its row.
const ItemVariable = "RUNG_ITEM"

// The limits of a list of items.
const (
	MaxItemsFile = 256 * resource.MiB
	MaxColumns   = 1000
	// maxItemsBytes bounds what a table grows to when each row repeats the names of its columns.
	maxItemsBytes = 2 * resource.GiB
)

// Items gives each task of a stage variables of its own. The zero value is an empty list.
type Items struct {
	lines bytes.Buffer
	count int
}

// Add adds a task with these variables.
func (items *Items) Add(variables map[string]string) error {
	size := 0
	for name, value := range variables {
		length := len(name) + len("=") + len(value)
		size += length
		if resource.Bytes(length) > jobspec.MaxWordBytes || resource.Bytes(size) > jobspec.MaxEnvBytes {
			return errLongItem
		}
	}
	return items.encode(variables)
}

var errLongItem = fmt.Errorf("the item is too long for a task's environment, where a value holds at most %s", jobspec.MaxWordBytes)

// lineItem encodes as a map of ItemVariable would, in a fraction of the time.
type lineItem struct {
	Line string `json:"RUNG_ITEM"`
}

func (items *Items) addLine(item *lineItem) error {
	if resource.Bytes(len(ItemVariable+"=")+len(item.Line)) > jobspec.MaxWordBytes {
		return errLongItem
	}
	return items.encode(item)
}

func (items *Items) encode(item any) error {
	items.count++
	if items.count > jobspec.MaxTasks || resource.Bytes(items.lines.Len()) > maxItemsBytes {
		return fmt.Errorf("the list passes the limit of %d items or %s; split it", jobspec.MaxTasks, maxItemsBytes)
	}
	return json.NewEncoder(&items.lines).Encode(item)
}

// SetItems gives a stage of the job one task for each item.
func (s *Submission) SetItems(stage *api.StageSpec, items *Items) (err error) {
	if items.count == 0 {
		return fmt.Errorf("stage %q has no items", stage.Name)
	}
	stage.Count = uint32(items.count)
	stage.Items, err = s.add(upload{what: "the list of items", pack: func(w io.Writer) error {
		out := bundle.NewWriter(w, bundle.Limits{})
		if err := out.Add("items", bytes.NewReader(items.lines.Bytes())); err != nil {
			return err
		}
		_, err := out.Close()
		return err
	}})
	return err
}

// readItemsFile counts the lines first, since parsing too many would take gigabytes.
func readItemsFile(path string) (name, text string, err error) {
	const header = 1
	name, text, err = readText(path)
	if lines := max(strings.Count(text, "\n"), strings.Count(text, "\r")); lines > header+jobspec.MaxTasks {
		err = fmt.Errorf("%s has %d lines, and a job has at most %d tasks; split it", name, lines, jobspec.MaxTasks)
	}
	return name, text, err
}

func readText(path string) (name, text string, err error) {
	if path != "-" {
		if info, err := os.Stat(path); err == nil && info.IsDir() {
			return path, "", fmt.Errorf("%s is a folder, and a list is needed; for a task for each of its files, write: ls %[1]s | rung run --each - -- COMMAND", path)
		}
		text, err = textfile.Read(path, MaxItemsFile)
		return path, text, err
	}
	if text, err = textfile.Decode(os.Stdin, MaxItemsFile); err != nil {
		err = fmt.Errorf("standard input: %w", err)
	}
	return "standard input", text, err
}

// ReadLines makes an item of each line of a file that is not blank. The path "-" is standard input.
func ReadLines(path string) (*Items, error) {
	name, text, err := readItemsFile(path)
	if err != nil {
		return nil, err
	}
	items, item := &Items{}, &lineItem{}
	items.lines.Grow(len(text) + strings.Count(text, "\n")*len(`{"`+ItemVariable+`":""}`))
	for number, line := range listed(name, text) {
		item.Line = line
		if err := items.addLine(item); err != nil {
			return nil, fmt.Errorf("%s:%d: %w", name, number, err)
		}
	}
	if items.count == 0 {
		return nil, fmt.Errorf("%s has no lines, so there would be no tasks", name)
	}
	return items, nil
}

// listed yields each line that is not blank, with its number. A spreadsheet of one column gives its cells, without
// the quotes and the separators that saving it added.
func listed(name, text string) iter.Seq2[int, string] {
	return func(yield func(int, string) bool) {
		if rows := oneColumn(name, text); rows != nil {
			for _, row := range rows {
				if !yield(row.Line, row.Cells[0]) {
					return
				}
			}
			return
		}
		number := 0
		for line := range strings.Lines(strings.ReplaceAll(strings.ReplaceAll(text, "\r\n", "\n"), "\r", "\n")) {
			number, line = number+1, strings.TrimSpace(line)
			if line != "" && !yield(number, line) {
				return
			}
		}
	}
}

// ReadRows makes an item of each row of a CSV file, whose first row names the variables. The path "-" is standard input.
func ReadRows(path string) (*Items, error) {
	name, text, err := readItemsFile(path)
	if err != nil {
		return nil, err
	}
	rows, err := textfile.ParseColumns(name, text)
	if err != nil {
		return nil, err
	}
	if len(rows) < 2 {
		return nil, fmt.Errorf("%s needs a first row that names the columns, and then a row for each task", name)
	}
	if beginsWithTitle(text, rows) {
		return nil, fmt.Errorf("%s:%d: the row seems to be a title; remove all above the row that names the columns, "+
			"or if there is one column, put its values in quotes", name, rows[0].Line)
	}
	columns, err := readHeader(rows)
	if err != nil {
		return nil, fmt.Errorf("%s:%d: %w", name, rows[0].Line, err)
	}
	items := &Items{}
	for _, row := range rows[1:] {
		variables, err := columns.variables(row.Cells)
		if err == nil {
			err = items.Add(variables)
		}
		if err != nil {
			return nil, fmt.Errorf("%s:%d: %w", name, row.Line, err)
		}
	}
	if err := checkSheet(name, text, rows[1:]); err != nil {
		return nil, err
	}
	return items, nil
}
