package textfile

import (
	"fmt"
	"slices"
	"strings"

	"github.com/rung/rung/internal/lazy"
)

var (
	// firstRow finds the first line that has more than separators.
	firstRow   = lazy.Regexp(`[^\r\n]*[^\s,;][^\r\n]*`)
	quoted     = lazy.Regexp(`"[^"]*"`)
	wideGap    = lazy.Regexp(`\S[ \x{a0}]{2,}\S`)
	gap        = lazy.Regexp(`[ \t\x{a0}]+`)
	spaceAtEnd = lazy.Regexp(` +(\r|\n|$)`)
	// quotedNames matches a first row with each name in quotes, as R writes it.
	quotedNames = lazy.Regexp(`^("[^"]*"[ \t,;])*"[^"]*"$`)
)

// ParseColumns is ParseTable for a table whose first row names its columns. These may also be lined up with spaces.
// A column of row labels, as pandas and R write first, has an empty name.
func ParseColumns(name, text string) ([]Row, error) {
	text, err := asLines(name, text)
	if err != nil {
		return nil, err
	}
	header := firstRow().FindString(text)
	comma, bare := separator(text), quoted().ReplaceAllString(header, "q")
	_, below, _ := strings.Cut(text, header)
	var rows []Row
	switch {
	case strings.ContainsAny(bare, ",;"):
		if !strings.ContainsAny(strings.TrimLeft(bare, " \t,;"), "\t,;") {
			comma = rune(bare[strings.IndexAny(bare, ",;")]) // The only one follows an empty name.
		}
		rows, err = parse(name, text, comma)
	case strings.Contains(bare, "\t") && !(wideGap().MatchString(bare) && wideGap().MatchString(below)):
		rows, err = parse(name, text, '\t')
	case wideGap().MatchString(bare):
		rows, err = parseLinedUp(name, text, header)
	case len(strings.Fields(bare)) < 2:
		rows, err = parse(name, text, comma)
	default:
		rows, err = parseUnclear(name, text, header)
	}
	if err == nil && len(rows) > 1 && quotedNames().MatchString(header) &&
		!slices.ContainsFunc(rows[1:], func(row Row) bool { return len(row.Cells) != len(rows[0].Cells)+1 }) {
		// R's write.table leaves out even the separator before the names.
		rows[0].Cells = slices.Insert(rows[0].Cells, 0, "")
	}
	return rows, err
}

// parseSpaced drops the space at the end of each line, which would add an empty cell.
func parseSpaced(name, text string) ([]Row, error) {
	return parse(name, spaceAtEnd().ReplaceAllString(strings.NewReplacer("\t", " ", "\u00a0", " ").Replace(text), "$1"), ' ')
}

// parseLinedUp refuses a table in which two words are a single space apart in every row, since they may be one cell.
func parseLinedUp(name, text, header string) ([]Row, error) {
	gapsOf := func(line string) []string {
		return gap().FindAllString(strings.TrimSpace(quoted().ReplaceAllString(line, "q")), -1)
	}
	widest := gapsOf(header)
	for line := range strings.Lines(text) {
		for i, between := range gapsOf(line) {
			if i < len(widest) && between != " " {
				widest[i] = between
			}
		}
	}
	if at := slices.Index(widest, " "); at >= 0 && !quotedNames().MatchString(header) {
		words := gap().Split(strings.TrimSpace(quoted().ReplaceAllString(header, `"..."`)), -1)
		return nil, errSingleSpaces(name, text, header, words[at]+" "+words[at+1])
	}
	return parseSpaced(name, text)
}

func errSingleSpaces(name, text, header, words string) error {
	return fmt.Errorf("%s:%d: single spaces do not show whether %.60q is one column or several; "+
		"part the columns with commas, tabs or two spaces, or if there is one column, put its name in quotes",
		name, 1+strings.Count(text[:strings.Index(text, header)], "\n"), words)
}

// parseUnclear reads a table whose first row has single spaces, which may part several names or be within one.
func parseUnclear(name, text, header string) ([]Row, error) {
	if quotedNames().MatchString(header) {
		return parseSpaced(name, text)
	}
	lines, spaced, linedUp := 0, 0, 0
	for line := range strings.Lines(quoted().ReplaceAllString(text, "q")) {
		if words := len(strings.Fields(line)); words > 0 {
			lines++
			spaced += min(words-1, 1)
		}
		if wideGap().MatchString(line) {
			linedUp++
		}
	}
	// Most of the lines below the first decide.
	if linedUp*2 > lines-1 {
		return parseLinedUp(name, text, header)
	}
	if spaced*2 > lines+1 {
		return nil, errSingleSpaces(name, text, header, strings.TrimSpace(header))
	}
	return parse(name, text, ',')
}
