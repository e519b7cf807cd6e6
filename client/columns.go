package client

import (
	"fmt"
	"slices"
	"strings"

	"github.com/rung/rung/internal/lazy"
	"github.com/rung/rung/internal/textfile"
)

// labelColumn names a first column that has values and no name, which is how pandas and R write the labels of rows.
const labelColumn = "row_name"

// A header has the variables that each column sets. The first is the one that messages use. A column with no name has none.
type header [][]string

var (
	notInName = lazy.Regexp(`[^A-Za-z0-9_]+`)
	// A column called PATH is far likelier to hold a file than a search path.
	ownVariable = lazy.Regexp(`^(PATH|HOME|USER|SHELL|LANG|TMPDIR|PWD|ENV|IFS|RUNG_.*)$`)
)

// readHeader gives each column its name as written, and in lower case, so that a change of case in the file breaks
// no script. Names that differ only in case, such as dE and DE, stay as they are written.
func readHeader(rows []textfile.Row) (header, error) {
	names, err := columnNames(rows)
	if err != nil {
		return nil, err
	}
	alike := map[string]int{}
	for _, name := range names {
		alike[strings.ToLower(name)]++
	}
	columns := make(header, len(names))
	for i, name := range names {
		switch lower := strings.ToLower(name); {
		case name == "":
		case slices.Contains(names[:i], name) || alike[lower] > 1 && ownVariable().MatchString(name):
			return nil, fmt.Errorf("two columns are named %.60q; rename one", name)
		case alike[lower] > 1:
			columns[i] = []string{name}
		case ownVariable().MatchString(name):
			columns[i] = []string{lower}
		default:
			columns[i] = []string{lower, name}
		}
	}
	return columns, nil
}

// columnNames gives the first row, with _ for what a variable's name cannot hold.
func columnNames(rows []textfile.Row) ([]string, error) {
	cells := rows[0].Cells
	if len(cells) > MaxColumns {
		return nil, fmt.Errorf("the table has %d columns; the limit is %d", len(cells), MaxColumns)
	}
	names := make([]string, len(cells))
	for i, cell := range cells {
		name := strings.Trim(notInName().ReplaceAllString(cell, "_"), "_")
		if cell != "" && (name == "" || name[0] <= '9' || strings.ContainsFunc(cell, func(r rune) bool { return r > '~' && r != '\u00a0' })) {
			return nil, fmt.Errorf("%.60q cannot name a variable; the first row must name the columns, in ASCII and with a letter first", cell)
		}
		names[i] = name
	}
	if names[0] == "" && !slices.ContainsFunc(rows[1:], func(row textfile.Row) bool { return row.Cells[0] == "" }) {
		names[0] = labelColumn
	}
	return names, nil
}

func (columns header) variables(cells []string) (map[string]string, error) {
	variables := make(map[string]string, len(columns)+1)
	var summary []string
	for i := range max(len(cells), len(columns)) {
		switch named := i < len(columns) && columns[i] != nil; {
		case named && i < len(cells):
			summary = append(summary, columns[i][0]+"="+cells[i])
			for _, name := range columns[i] {
				variables[name] = cells[i]
			}
		case named:
			return nil, fmt.Errorf("the row ends before the column %s; give it a cell for each column, or remove it", columns[i][0])
		case i < len(cells) && cells[i] != "":
			return nil, fmt.Errorf("the value %.60q is in column %d, which has no name; the first row must name every column, "+
				"with no title above it, and a value that holds a separator needs quotes", cells[i], i+1)
		}
	}
	variables[ItemVariable] = fmt.Sprintf("%.1000s", strings.Join(summary, " "))
	return variables, nil
}
