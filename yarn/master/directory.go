package master

import (
	"cmp"
	"net/netip"
	"slices"
	"strings"

	"github.com/rung/rung/yarn/app"
)

// A directory translates between the RM's names of nodes and a master's names of hosts, which mostly come from HDFS.
type directory struct {
	// nodesAt has the nodes by their names and addresses, and alike by those without the domain.
	nodesAt, alike map[string][]string
	// complete says that it has all the cluster's nodes, so that any other host is not a node.
	complete bool
	// called has what the master last called each node in an ask.
	called map[string]string
}

func newDirectory() *directory {
	return &directory{nodesAt: map[string][]string{}, alike: map[string][]string{}, called: map[string]string{}}
}

func (d *directory) addAll(nodes []app.Node) {
	d.complete = len(nodes) > 0
	for _, node := range nodes {
		d.add(node.Name, node.Address)
	}
}

func (d *directory) add(node, address string) {
	insert := func(index map[string][]string, key string) {
		if !slices.Contains(index[key], node) {
			index[key] = append(index[key], node)
		}
	}
	for _, host := range []string{node, cmp.Or(address, node)} {
		insert(d.nodesAt, host)
		insert(d.alike, firstLabel(host))
	}
}

func firstLabel(host string) string {
	if _, err := netip.ParseAddr(host); err == nil {
		return host
	}
	label, _, _ := strings.Cut(strings.ToLower(host), ".")
	return label
}

// nodes returns the nodes that a host's name stands for. So n1.example.com may be the node n1, and the reverse.
func (d *directory) nodes(host string) []string {
	if exact := d.nodesAt[host]; exact != nil {
		return exact
	}
	if alike := d.alike[firstLabel(host)]; alike != nil || d.complete {
		return alike
	}
	return []string{host}
}

func isHost(place string) bool { return place != anywhere && !strings.HasPrefix(place, "/") }

func (d *directory) noteName(place string) {
	if nodes := d.nodes(place); isHost(place) && len(nodes) == 1 && d.nodesAt[nodes[0]] != nil {
		d.called[nodes[0]] = place
	}
}

// nameOf returns the name by which the master will recognize a node.
func (d *directory) nameOf(node, address string) string { return cmp.Or(d.called[node], address) }
