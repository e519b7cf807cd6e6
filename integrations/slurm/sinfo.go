package slurm

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"time"

	"google.golang.org/protobuf/types/known/emptypb"

	"github.com/rung/rung/api"
	"github.com/rung/rung/internal/hostlist"
	"github.com/rung/rung/internal/resource"
)

// A group is a line of sinfo: the nodes of a partition that look alike in the columns shown.
type group struct {
	queue *api.Queue
	nodes []*api.Node
}

// nodeState gives Slurm's short word and its long one.
func nodeState(n *api.Node) (short, long string) {
	switch {
	case n.State == api.NodeState_NODE_STATE_LOST:
		return "down*", "down*"
	case !takesWork(n) && n.Attempts > 0:
		return "drng", "draining"
	case !takesWork(n):
		return "drain", "drained"
	case n.Attempts == 0:
		return "idle", "idle"
	case n.Used.GetMillicores() < n.Room.GetMillicores():
		return "mix", "mixed"
	}
	return "alloc", "allocated"
}

func takesWork(n *api.Node) bool {
	return n.State == api.NodeState_NODE_STATE_READY || n.State == api.NodeState_NODE_STATE_PROBATION
}

// tally writes how much of the nodes is allocated, idle, neither, and there in all. amounts gives a node's used and whole.
func (g *group) tally(parts int, amounts func(*api.Node) (used, all int)) string {
	var busy, idle, other int
	for _, n := range g.nodes {
		used, all := amounts(n)
		busy += min(used, all)
		if takesWork(n) {
			idle += max(0, all-used)
		} else {
			other += max(0, all-used)
		}
	}
	return strings.Join([]string{itoa(busy), itoa(idle), itoa(other), itoa(busy + idle + other)}[:parts], "/")
}

func wholeCores(n *api.Node) int { return int(n.Room.Value().CPU / resource.Core) }

// sumLetters are the fields that add nodes up. Nodes share a line if they agree in all the others.
const sumLetters = "ACDFN"

func nodeFields() fields[*group] {
	each := func(text func(*api.Node) string) func(*group) string {
		return func(g *group) string {
			if len(g.nodes) == 0 {
				return "n/a"
			}
			return text(g.nodes[0])
		}
	}
	fixed := func(text string) func(*group) string { return func(*group) string { return text } }
	limit := func(limit time.Duration, none string) string {
		return strings.Replace(limitText(limit, shortClock), "UNLIMITED", none, 1)
	}
	byNode := func(n *api.Node) (int, int) { return int(n.Attempts), 1 }
	featureList := each(func(n *api.Node) string { return orNull(strings.Join(slices.Sorted(maps.Keys(features(n))), ",")) })
	return fields[*group]{
		{'P', "Partition", "PARTITION", func(g *group) string {
			if g.queue.Name == defaultPartition {
				return g.queue.Name + "*"
			}
			return g.queue.Name
		}},
		{'R', "PartitionName", "PARTITION", func(g *group) string { return g.queue.Name }},
		{'a', "Available", "AVAIL", func(g *group) string {
			if g.queue.Closed {
				return "drain"
			} else if g.queue.Paused {
				return "down"
			}
			return "up"
		}},
		{'l', "Time", "TIMELIMIT", func(g *group) string { return limit(g.queue.MaxTime.AsDuration(), "infinite") }},
		{'L', "DefaultTime", "DEFAULTTIME", func(g *group) string { return limit(g.queue.DefaultTime.AsDuration(), "n/a") }},
		{'D', "Nodes", "NODES", func(g *group) string { return itoa(len(g.nodes)) }},
		{'A', "NodeAI", "NODES(A/I)", func(g *group) string { return g.tally(2, byNode) }},
		{'F', "NodeAIOT", "NODES(A/I/O/T)", func(g *group) string { return g.tally(4, byNode) }},
		{'C', "CPUsState", "CPUS(A/I/O/T)", func(g *group) string {
			return g.tally(4, func(n *api.Node) (int, int) { return cores(n.Used), wholeCores(n) })
		}},
		{'N', "NodeList", "NODELIST", func(g *group) string {
			var names []string
			for _, n := range g.nodes {
				names = append(names, n.Name)
			}
			return foldHosts(names)
		}},
		{'n', "NodeHost", "HOSTNAMES", each((*api.Node).GetName)},
		{'o', "NodeAddr", "NODE_ADDR", each((*api.Node).GetAddress)},
		{'t', "StateCompact", "STATE", each(func(n *api.Node) string { short, _ := nodeState(n); return short })},
		{'T', "StateLong", "STATE", each(func(n *api.Node) string { _, long := nodeState(n); return long })},
		{'E', "Reason", "REASON", each(func(n *api.Node) string { return cmp.Or(n.Reason, "none") })},
		{'c', "CPUs", "CPUS", each(func(n *api.Node) string { return itoa(wholeCores(n)) })},
		{'z', "SocketCoreThread", "S:C:T", each(func(n *api.Node) string { return fmt.Sprintf("1:%d:1", wholeCores(n)) })},
		{'m', "Memory", "MEMORY", each(func(n *api.Node) string { return itoa(n.Room.Value().Memory / resource.MiB) })},
		{0, "AllocMem", "ALLOCMEM", each(func(n *api.Node) string { return itoa(n.Used.Value().Memory / resource.MiB) })},
		{'G', "Gres", "GRES", each(func(n *api.Node) string { return orNull(gres(n.Room)) })},
		{0, "GresUsed", "GRES_USED", each(func(n *api.Node) string { return orNull(gres(n.Used)) })},
		{'f', "Features", "AVAIL_FEATURES", featureList},
		{'b', "features_act", "ACTIVE_FEATURES", featureList},
		{'v', "Version", "VERSION", each((*api.Node).GetVersion)},
		{'u', "User", "USER", fixed("Unknown")},
		{'H', "Timestamp", "TIMESTAMP", fixed("Unknown")},
		{'i', "Reservation", "RESERVATION", fixed("")},
		{'d', "Disk", "TMP_DISK", fixed("0")},
		{'w', "Weight", "WEIGHT", fixed("1")},
		{'s', "Size", "JOB_SIZE", fixed("1-infinite")},
		{'r', "Root", "ROOT", fixed("no")},
		{'h', "OverSubscribe", "OVERSUBSCRIBE", fixed("NO")},
		{'g', "Groups", "GROUPS", fixed("all")},
	}
}

func nodeColumns(given map[string]string) ([]column[*group], error) {
	format := "%#P %.5a %.10l %.6D %.6t %N"
	switch {
	case given["Format"] != "":
		return nodeFields().long(given["Format"])
	case given["summarize"] != "":
		format = "%#P %.5a %.10l %.16F  %N"
	case given["list-reasons"] != "":
		format = "%20E %9u %19H %N"
	case given["Node"] != "" && given["long"] != "":
		format = "%#N %.6D %#P %.11T %.4c %.8z %.6m %.8d %.6w %.8f %20E"
	case given["Node"] != "":
		format = "%#N %.6D %#P %6t"
	case given["long"] != "":
		format = "%#P %.5a %.10l %.10s %.4r %.8h %.10g %.6D %.11T %.11i %N"
	}
	return nodeFields().short(cmp.Or(given["format"], os.Getenv("SINFO_FORMAT"), format))
}

func (c *command) sinfo(ctx context.Context, args []string) error {
	all := newOptions(everyCommand+"format/o= Format/O= list-reasons/R long/l Node/N nodes/n= noheader/h partition/p= sort/S= states/t= summarize/s",
		"all/a clusters/M= exact/e federation hide local noconvert verbose/v", "dead/d iterate/i= json? reservation/T responding/r yaml?")
	settings, extra, err := all.anywhere(args)
	if err == nil && len(extra) > 0 {
		err = fmt.Errorf("unknown argument %.60q; name nodes with -n, and partitions with -p", extra[0])
	}
	given := map[string]string{}
	for _, setting := range settings {
		given[setting.name] = cmp.Or(setting.value, "yes")
	}
	columns, badFormat := nodeColumns(given)
	if err = cmp.Or(err, badFormat); err != nil {
		return err
	}
	nodes, err := c.chosenNodes(ctx, given)
	if err != nil {
		return err
	}
	listed, err := c.client.ListQueues(ctx, &emptypb.Empty{})
	groups := groupNodes(listed.GetQueues(), nodes, columns, given)
	if given["Node"] != "" {
		given["sort"] = cmp.Or(given["sort"], "N")
	}
	if err = cmp.Or(err, nodeFields().sort(groups, given["sort"])); err == nil {
		printTable(c, columns, groups, given["noheader"] == "")
	}
	return err
}

func (c *command) chosenNodes(ctx context.Context, given map[string]string) (nodes []*api.Node, err error) {
	var names []string
	if given["nodes"] != "" {
		names, err = hostlist.Expand(given["nodes"])
	}
	if err = cmp.Or(err, c.dial()); err != nil {
		return nil, err
	}
	states := list(strings.ToLower(given["states"]))
	for n, err := range c.client.Nodes(ctx) {
		if err != nil {
			return nil, err
		}
		short, long := nodeState(n)
		inState := len(states) == 0 || slices.ContainsFunc(states, func(word string) bool { return word == short || word == "all" || strings.HasPrefix(long, word) })
		if anyOr(names, n.Name) && inState && (given["list-reasons"] == "" || !takesWork(n)) {
			nodes = append(nodes, n)
		}
	}
	// n2 stands before n10.
	slices.SortStableFunc(nodes, func(a, b *api.Node) int {
		stemA, numberA := splitNumber(a.Name)
		stemB, numberB := splitNumber(b.Name)
		return cmp.Or(strings.Compare(stemA, stemB), compareTexts(numberA, numberB))
	})
	return nodes, nil
}

func groupNodes(queues []*api.Queue, nodes []*api.Node, columns []column[*group], given map[string]string) (groups []*group) {
	byLooks, grouped, partitions := map[string]*group{}, map[[2]string]bool{}, list(given["partition"])
	for _, q := range queues {
		if q.HasChildren || len(partitions) > 0 && !slices.ContainsFunc(partitions, func(word string) bool { return named(q.Name, word) }) {
			continue
		}
		own := slices.DeleteFunc(slices.Clone(nodes), func(n *api.Node) bool { return !inQueue(queues, q.Name, n) })
		if len(own) == 0 && given["Node"]+given["list-reasons"] == "" && slices.ContainsFunc(columns, func(c column[*group]) bool { return c.header == "PARTITION" }) {
			groups = append(groups, &group{queue: q})
		}
		for _, n := range own {
			key := looks(&group{q, []*api.Node{n}}, columns)
			if given["Node"] != "" {
				key += n.Name + " " + q.Name
			}
			if byLooks[key] == nil {
				byLooks[key] = &group{queue: q}
				groups = append(groups, byLooks[key])
			}
			if place := [2]string{key, n.Name}; !grouped[place] {
				grouped[place], byLooks[key].nodes = true, append(byLooks[key].nodes, n)
			}
		}
	}
	return groups
}

func looks(g *group, columns []column[*group]) (key string) {
	for _, c := range columns {
		if strings.IndexByte(sumLetters, c.letter) < 0 {
			key += c.text(g) + "\x00"
		}
	}
	return key
}
