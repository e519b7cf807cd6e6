package textfile

import (
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/rung/rung/internal/resource"
)

// maxLine is checked first, since a cell takes 1 byte in a file and some 50 to parse.
const maxLine = resource.MiB

// Row is one row of a table that is not blank.
type Row struct {
	// Line is where the row starts in its file, counted from 1.
	Line int
	// Cells have no space around them. Rows may differ in length: the caller knows whether that is a fault.
	Cells []string
}

// ParseTable reads rows whose cells are parted by tabs, semicolons or commas, whichever the first row has
// most of. It leaves out blank rows, and obeys and leaves out Excel's "sep=;" line. Errors begin with name.
func ParseTable(name, text string) ([]Row, error) {
	text, err := asLines(name, text)
	if err != nil {
		return nil, err
	}
	return parse(name, text, separator(text))
}

// asLines gives text in which line feeds end the lines, and refuses a line that is too long.
func asLines(name, text string) (string, error) {
	if !strings.Contains(text, "\n") {
		text = strings.ReplaceAll(text, "\r", "\n") // Excel for the Mac ends lines with CR alone.
	}
	number := 0
	for line := range strings.Lines(text) {
		number++
		if resource.Bytes(len(line)) > maxLine {
			return "", fmt.Errorf("%s:%d: the line is longer than the limit of %s; is the file a table?", name, number, maxLine)
		}
	}
	return text, nil
}

func parse(name, text string, comma rune) ([]Row, error) {
	if first, rest, _ := strings.Cut(text, "\n"); slices.Contains(excelHints, strings.TrimSuffix(first, "\r")) {
		comma, text = rune(first[len("sep=")]), "\n"+rest
	}
	reader := csv.NewReader(strings.NewReader(text))
	reader.Comma, reader.FieldsPerRecord, reader.TrimLeadingSpace = comma, -1, comma != '\t'
	var rows []Row
	for {
		cells, err := reader.Read()
		if errors.Is(err, io.EOF) {
			return withoutEmptyColumns(rows), nil
		}
		if fault, ok := errors.AsType[*csv.ParseError](err); ok {
			return nil, fmt.Errorf(`%s:%d: a quotation mark is out of place or never closed; `+
				`put the whole cell in quotes and write each one inside it as ""`, name, fault.StartLine)
		}
		for i := range cells {
			cells[i] = strings.TrimSpace(cells[i])
		}
		if slices.ContainsFunc(cells, func(cell string) bool { return cell != "" }) {
			line, _ := reader.FieldPos(0)
			rows = append(rows, Row{line, cells})
		}
	}
}

// withoutEmptyColumns drops the columns at the right that no row uses, which spreadsheets often save.
func withoutEmptyColumns(rows []Row) []Row {
	width := 0
	for _, row := range rows {
		for i, cell := range row.Cells {
			if cell != "" {
				width = max(width, i+1)
			}
		}
	}
	for i, row := range rows {
		rows[i].Cells = row.Cells[:min(len(row.Cells), width)]
	}
	return rows
}

var excelHints = []string{"sep=,", "sep=;", "sep=\t", "sep=|"}

// separator returns the commonest separator outside quotes in the first row that is not blank.
func separator(text string) rune {
	counts, quoted := map[rune]int{}, false
	for _, r := range strings.TrimLeft(text, " \t\r\n,;") {
		if r == '\n' && !quoted {
			break
		}
		if r == '"' {
			quoted = !quoted
		} else if !quoted && strings.ContainsRune("\t;,", r) {
			counts[r]++
		}
	}
	if len(counts) == 0 {
		return ','
	}
	// A comma is the likeliest of the three to be part of a cell, so it loses a tie.
	return slices.MaxFunc([]rune{'\t', ';', ','}, func(a, b rune) int { return counts[a] - counts[b] })
}
