package conf

import (
	"strings"

	"github.com/rung/rung/internal/lazy"
)

var variable = lazy.Regexp(`\$\{[^}$ ]+\}`)

// Expand is Get, with the space around the value cut, and with each ${name} that is a property replaced by its value.
// A property that is not set is empty.
func (ps Properties) Expand(name string) string {
	const mostVariables, mostBytes = 20, 64 << 10 // The first is Hadoop's own limit.
	value, _ := ps.Get(name)
	for range mostVariables {
		reference := variable().FindString(value)
		if reference == "" || len(value) > mostBytes {
			break
		}
		other, set := ps.Get(reference[2 : len(reference)-1])
		if !set {
			break
		}
		value = strings.Replace(value, reference, other, 1)
	}
	return strings.TrimSpace(value)
}

// ReadSites reads several files of a configuration directory, as a program that loads them in this order.
func ReadSites(dir string, names ...string) (all Properties, err error) {
	for _, name := range names {
		site, err := ReadSite(dir, name)
		if err != nil {
			return nil, err
		}
		all = append(all, site...)
	}
	return all, nil
}
