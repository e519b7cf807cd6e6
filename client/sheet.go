package client

import (
	"fmt"
	"math"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/rung/rung/internal/lazy"
	"github.com/rung/rung/internal/textfile"
)

var (
	totalLabel   = lazy.Regexp(`(?i)^((grand |sub)?totals?|sum):?$`)
	decimalComma = lazy.Regexp(`^[-+]?\d+([. \x{a0}\x{202f}]\d{3})*,\d+([eE][-+]?\d+)?$`)
	severalNames = lazy.Regexp(`^[A-Za-z][\w ]*([;\t] ?[A-Za-z][\w ]*)+$`)
)

// oneColumn returns the rows of a file that is named as a spreadsheet and has one column, and nil for any other.
func oneColumn(name, text string) []textfile.Row {
	if kind := strings.ToLower(filepath.Ext(name)); kind != ".csv" && kind != ".tsv" {
		return nil
	}
	rows, _ := textfile.ParseTable(name, text) // What is no table is a list of lines.
	if slices.ContainsFunc(rows, func(row textfile.Row) bool { return len(row.Cells) > 1 }) {
		return nil
	}
	return rows
}

// beginsWithTitle finds a lone cell above what looks like the names of several columns. The separator is taken from
// the first row, so those names may be still in one cell.
func beginsWithTitle(text string, rows []textfile.Row) bool {
	second := strings.Trim(strings.Join(rows[1].Cells, ";"), ";")
	return len(slices.DeleteFunc(slices.Clone(rows[0].Cells), func(cell string) bool { return cell == "" })) == 1 &&
		severalNames().MatchString(second) && !strings.Contains(text, `"`+second+`"`)
}

// checkSheet refuses what spreadsheets hold that would quietly become a wrong task. rows are those below the header.
func checkSheet(name, text string, rows []textfile.Row) error {
	if row, cell := firstDecimalComma(rows); cell != "" && !strings.Contains(text, `"`+cell+`"`) {
		return fmt.Errorf("%s:%d: %.60q seems to have a decimal comma, which most programs misread; "+
			"save numbers with a point, or put the value in quotes to pass it on as it is", name, row.Line, cell)
	}
	if len(rows) < 3 {
		return nil
	}
	if holdsUnits(rows[0], rows[1:]) {
		return fmt.Errorf("%s:%d: the row has no number above a column of numbers, so it seems to give units; "+
			"remove it, or move it down if it is a task", name, rows[0].Line)
	}
	if last := rows[len(rows)-1]; totalLabel().MatchString(last.Cells[0]) && addsUp(last, rows[:len(rows)-1]) {
		return fmt.Errorf("%s:%d: the row seems to be a total; remove it, or move it up if it is a task", name, last.Line)
	}
	return nil
}

func firstDecimalComma(rows []textfile.Row) (textfile.Row, string) {
	for _, row := range rows {
		for _, cell := range row.Cells {
			if strings.Contains(cell, ",") && decimalComma().MatchString(cell) {
				return row, cell
			}
		}
	}
	return textfile.Row{}, ""
}

func isNumber(cell string) bool {
	_, err := strconv.ParseFloat(cell, 64)
	return err == nil
}

// columnSum reports whether a column holds only numbers.
func columnSum(rows []textfile.Row, column int) (sum float64, numeric bool) {
	for _, row := range rows {
		if column >= len(row.Cells) {
			return 0, false
		}
		value, err := strconv.ParseFloat(row.Cells[column], 64)
		if err != nil {
			return 0, false
		}
		sum += value
	}
	return sum, true
}

func holdsUnits(row textfile.Row, below []textfile.Row) bool {
	if slices.ContainsFunc(row.Cells, isNumber) {
		return false
	}
	for column, cell := range row.Cells {
		if _, numeric := columnSum(below, column); numeric && cell != "" {
			return true
		}
	}
	return false
}

// addsUp allows for a total that was rounded.
func addsUp(row textfile.Row, above []textfile.Row) bool {
	for column, cell := range row.Cells {
		total, err := strconv.ParseFloat(cell, 64)
		if sum, numeric := columnSum(above, column); numeric && err == nil && math.Abs(sum-total) <= math.Abs(total)/100 {
			return true
		}
	}
	return false
}
