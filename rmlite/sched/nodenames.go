package sched

import (
	"path"
	"slices"
	"strings"

	"github.com/rung/rung/internal/hostlist"
)

// nodeNames is a queue's list of nodes, with its ranges written out.
type nodeNames struct {
	exact    map[string]bool
	patterns []string // with *
}

func readNodeNames(entries []string) (nodeNames, error) {
	read := nodeNames{exact: map[string]bool{}}
	for _, entry := range entries {
		names, err := hostlist.Expand(entry)
		if err != nil {
			return read, err
		}
		for _, name := range names {
			if strings.Contains(name, "*") {
				read.patterns = append(read.patterns, name)
			} else {
				read.exact[name] = true
			}
		}
	}
	return read, nil
}

func (n nodeNames) has(name string) bool {
	return n.exact[name] || slices.ContainsFunc(n.patterns, func(pattern string) bool {
		matches, _ := path.Match(pattern, name) // A pattern that cannot be read matches nothing.
		return matches
	})
}
