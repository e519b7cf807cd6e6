package topology

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode"

	"github.com/rung/rung/internal/textfile"
)

const (
	largestTable = 16 << 20
	longestRack  = 255
	// titleRows is how many rows may stand above the header.
	titleRows = 10
)

// The headings that are understood, in lower case and without spaces or punctuation.
var (
	hostHeadings = []string{
		"host", "hosts", "hostname", "node", "nodename", "name", "server", "servername", "machine", "fqdn",
		"ip", "ipaddress", "address", "ipv4", "ipv6", "hostip",
	}
	rackHeadings = []string{"rack", "racks", "rackname", "rackid", "rackpath", "cabinet", "topology", "location"}
)

// LoadTable reads the file at path as ParseTable does.
func LoadTable(path string) (*Table, error) {
	text, err := textfile.Read(path, largestTable)
	if err != nil {
		return nil, err
	}
	return ParseTable(path, text)
}

// ParseTable reads Hadoop's table, which has a host and a rack on each line with spaces between, or a
// spreadsheet's export, whose header may name the columns. Errors begin with name and the line.
func ParseTable(name, text string) (*Table, error) {
	rows, err := textfile.ParseTable(name, withoutComments(text))
	if err != nil {
		return nil, err
	}
	p := parser{
		table: &Table{hosts: make(map[string]listing, len(rows)), short: make(map[string]string, len(rows))},
		racks: map[string]string{},
	}
	for i := range rows {
		rows[i].Cells = splitLoneCell(rows[i].Cells)
	}
	for _, row := range withoutTitle(rows) {
		if err := p.read(row); err != nil {
			return nil, fmt.Errorf("%s:%d: %w", name, row.Line, err)
		}
	}
	if p.table.Len() == 0 {
		return nil, fmt.Errorf("%s: the table lists no host; write a line such as \"node1 /rack1\" for each", name)
	}
	return p.table, nil
}

// withoutComments empties the lines that start with #, and cuts the others at a # that stands alone.
func withoutComments(text string) string {
	if !strings.Contains(text, "#") {
		return text
	}
	lines := strings.Split(strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(text), "\n")
	for i, line := range lines {
		switch {
		case strings.HasPrefix(strings.TrimLeft(line, " \t\""), "#"):
			lines[i] = ""
		case !strings.Contains(line, `"`):
			line, _, _ = strings.Cut(line, " # ")
			lines[i], _, _ = strings.Cut(line, "\t# ")
		}
	}
	return strings.Join(lines, "\n")
}

// splitLoneCell parts a row that the file's separator did not, as every row of Hadoop's table is.
func splitLoneCell(cells []string) []string {
	if len(cells) != 1 {
		return cells
	}
	line, _, _ := strings.Cut(cells[0], " #")
	if at := strings.IndexAny(line, ";,|"); at >= 0 {
		cells = strings.Split(line, line[at:at+1])
		for i := range cells {
			cells[i] = strings.TrimSpace(cells[i])
		}
		return cells
	}
	return strings.Fields(line)
}

// withoutTitle drops the rows above a header, unless one of them is plainly a listing.
func withoutTitle(rows []textfile.Row) []textfile.Row {
	for i, row := range rows[:min(len(rows), titleRows)] {
		if _, ok := readHeader(row.Cells); ok {
			return rows[i:]
		}
		if slices.ContainsFunc(row.Cells, func(cell string) bool { return len(cell) > 1 && cell[0] == '/' }) {
			break
		}
	}
	return rows
}

type header struct {
	hosts []int
	rack  int
}

func readHeader(cells []string) (header, bool) {
	h, best := header{rack: -1}, len(rackHeadings)
	for i, cell := range cells {
		if strings.HasPrefix(cell, "/") {
			return header{}, false
		}
		heading := strings.Map(func(r rune) rune {
			if unicode.IsLetter(r) || unicode.IsDigit(r) {
				return unicode.ToLower(r)
			}
			return -1
		}, cell)
		if slices.Contains(hostHeadings, heading) {
			h.hosts = append(h.hosts, i)
		} else if rank := slices.Index(rackHeadings, heading); rank >= 0 && rank < best {
			h.rack, best = i, rank
		}
	}
	return h, h.rack >= 0 && len(h.hosts) > 0
}

type parser struct {
	table  *Table
	header *header
	racks  map[string]string // from lower case to the first spelling
}

func (p *parser) read(row textfile.Row) error {
	if !strings.HasPrefix(row.Cells[len(row.Cells)-1], "/") {
		if h, ok := readHeader(row.Cells); ok {
			p.header = &h
			return nil
		}
	}
	hosts, cell, err := p.columns(row.Cells)
	if err != nil {
		return err
	}
	rack, err := cleanRack(cell)
	if err != nil {
		return err
	}
	lower := strings.ToLower(rack)
	if p.racks[lower] == "" {
		p.racks[lower] = rack
	}
	for _, host := range hosts {
		if err := p.table.add(host, listing{p.racks[lower], row.Line}); err != nil {
			return err
		}
	}
	return nil
}

// columns picks out a row's hosts and rack.
func (p *parser) columns(cells []string) (hosts []string, rack string, err error) {
	if p.header == nil {
		cells = slices.DeleteFunc(cells, func(cell string) bool { return cell == "" || cell[0] == '#' })
		last := len(cells) - 1
		if last > 1 && cells[last][0] != '/' {
			return nil, "", fmt.Errorf("there are %d columns and no telling which is the rack; "+
				"add a header row that names a host column and a rack column", len(cells))
		}
		if last < 1 {
			return nil, "", fmt.Errorf("%.80q is not a host and a rack; write them as in \"node1 /rack1\"", strings.Join(cells, ""))
		}
		return cells[:last], cells[last], nil
	}
	for _, column := range p.header.hosts {
		if column < len(cells) && cells[column] != "" {
			hosts = append(hosts, cells[column])
		}
	}
	if len(hosts) == 0 {
		return nil, "", errors.New("the row has no host; fill it in or remove the row")
	}
	if p.header.rack >= len(cells) || cells[p.header.rack] == "" {
		return nil, "", fmt.Errorf("%.80q has no rack; give one on every row, or remove the row", hosts[0])
	}
	return hosts, cells[p.header.rack], nil
}

// cleanRack gives a rack one leading slash and no trailing one.
func cleanRack(text string) (string, error) {
	rack := strings.Trim(text, "/")
	if rack == "" || len(rack) > longestRack || strings.ContainsFunc(rack, func(r rune) bool { return !unicode.IsGraphic(r) }) {
		return "", fmt.Errorf("%.80q is not a rack; write up to %d printable characters, such as /rack1", text, longestRack)
	}
	return "/" + rack, nil
}

func (t *Table) add(spelling string, l listing) error {
	host := canonical(spelling)
	if host == "" {
		return fmt.Errorf("%.80q is not a host's name or address; write one host and then its rack, as in \"node1 /rack1\"", spelling)
	}
	if earlier, ok := t.hosts[host]; ok {
		if earlier.rack != l.rack {
			return fmt.Errorf("%s is in %s on line %d and in %s on line %d; remove one of them",
				host, earlier.rack, earlier.line, l.rack, l.line)
		}
		return nil
	}
	t.hosts[host] = l
	if label, qualified := firstLabel(host); qualified {
		if rack, ok := t.short[label]; ok && rack != l.rack {
			l.rack = ""
		}
		t.short[label] = l.rack
	}
	return nil
}
