// Package hostlist reads lists of nodes as pdsh and Slurm write them, such as n[01-16,20],gpu1.
package hostlist

import (
	"fmt"
	"strconv"
	"strings"
)

const (
	// MaxNames bounds what one list may stand for.
	MaxNames = 100_000
	// maxNameBytes is the longest name that a host can have.
	maxNameBytes = 255
)

// Expand returns the names that a list stands for. A range keeps the zeros in front of its first number.
func Expand(list string) ([]string, error) {
	var all []string
	names := []string{""} // as far as the present name has been read
	for rest := list + ","; rest != ""; {
		at := strings.IndexAny(rest, ",[]")
		if at < 0 || rest[at] == ']' {
			return nil, unreadable(list)
		}
		text, mark := strings.TrimSpace(rest[:at]), rest[at]
		parts := []string{""}
		rest = rest[at+1:]
		if mark == '[' {
			inside, after, closed := strings.Cut(rest, "]")
			parts, rest = numbers(inside), after
			if !closed || parts == nil {
				return nil, unreadable(list)
			}
		}
		if len(all)+len(names)*len(parts) > MaxNames {
			return nil, fmt.Errorf("%.60q stands for more than %d nodes; narrow its ranges", list, MaxNames)
		}
		if length := len(names[0]) + len(text) + len(parts[0]); length == 0 || length > maxNameBytes {
			return nil, unreadable(list)
		}
		names = extend(names, text, parts)
		if mark == ',' {
			all, names = append(all, names...), []string{""}
		}
	}
	return all, nil
}

func unreadable(list string) error {
	return fmt.Errorf("cannot read %.60q as nodes; write names or ranges, like n1,n2 or n[01-16,20]", list)
}

func extend(names []string, text string, parts []string) (longer []string) {
	for _, name := range names {
		for _, part := range parts {
			longer = append(longer, name+text+part)
		}
	}
	return longer
}

// numbers reads what stands between brackets. It returns nil if it cannot, and stops soon after MaxNames.
func numbers(text string) (all []string) {
	for part := range strings.SplitSeq(text, ",") {
		from, to, isRange := strings.Cut(strings.TrimSpace(part), "-")
		if !isRange {
			to = from
		}
		first, firstErr := strconv.ParseUint(from, 10, 32)
		last, lastErr := strconv.ParseUint(to, 10, 32)
		if firstErr != nil || lastErr != nil || last < first || len(from) > maxNameBytes {
			return nil
		}
		for n := first; n <= last && len(all) <= MaxNames; n++ {
			all = append(all, fmt.Sprintf("%0*d", len(from), n))
		}
	}
	return all
}
