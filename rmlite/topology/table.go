// Package topology says which rack a host is in, from a table held in memory or from a Hadoop topology script.
package topology

import (
	"net"
	"net/netip"
	"strings"
)

// DefaultRack is the rack of a host that nothing lists.
const DefaultRack = "/default-rack"

// Table maps hosts' names and addresses to racks. It never changes, and a nil Table lists no host.
type Table struct {
	hosts map[string]listing
	// short maps the first label of each qualified name to its rack, or to "" if such names disagree.
	short map[string]string
}

type listing struct {
	rack string
	line int
}

// Len returns the number of names and addresses listed.
func (t *Table) Len() int {
	if t == nil {
		return 0
	}
	return len(t.hosts)
}

// Rack returns the rack of a host, or DefaultRack.
func (t *Table) Rack(host string) string {
	if rack := t.find(canonical(host)); rack != "" {
		return rack
	}
	return DefaultRack
}

// find returns the rack of a host that goes by any of the canonical names, or "". Failing an exact match,
// "n1.example.com" matches a listed "n1", and "n1" matches a listed "n1.example.com".
func (t *Table) find(names ...string) string {
	if t == nil {
		return ""
	}
	for _, name := range names {
		if listed, ok := t.hosts[name]; ok {
			return listed.rack
		}
	}
	for _, name := range names {
		rack := t.short[name]
		if label, qualified := firstLabel(name); qualified {
			rack = t.hosts[label].rack
		}
		if rack != "" {
			return rack
		}
	}
	return ""
}

func firstLabel(host string) (label string, qualified bool) {
	label, _, qualified = strings.Cut(host, ".")
	return label, qualified && strings.Trim(host, "0123456789.") != "" && !strings.Contains(host, ":")
}

// canonical gives each host one spelling, without a port. It returns "" for what cannot be a host, which
// keeps users' text that looks like an option or a command away from the script.
func canonical(host string) string {
	host = strings.TrimSpace(host)
	if strings.Contains(host, ":") {
		if bare, _, err := net.SplitHostPort(host); err == nil {
			host = bare
		}
		if address, err := netip.ParseAddr(strings.Trim(host, "[]")); err == nil {
			return address.Unmap().WithZone("").String()
		}
	}
	host = strings.TrimSuffix(strings.ToLower(host), ".")
	const longestName = 253
	if host == "" || len(host) > longestName || host[0] == '-' || host[0] == '.' || strings.ContainsFunc(host, foreignToHost) {
		return ""
	}
	return host
}

func foreignToHost(r rune) bool {
	return (r < 'a' || r > 'z') && (r < '0' || r > '9') && r != '.' && r != '-' && r != '_'
}
