package slurm

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"google.golang.org/protobuf/types/known/emptypb"

	"github.com/rung/rung/api"
	"github.com/rung/rung/client"
	"github.com/rung/rung/internal/paths"
)

// A site is the cluster's nodes, as far as a submission has had to read them. Most need only the first few.
type site struct {
	client *client.Client
	nodes  []*api.Node
	whole  bool
}

func openSite(ctx context.Context, c *client.Client) (*site, error) {
	const few = 16
	first, err := c.ListNodes(ctx, &api.ListNodesRequest{Limit: few})
	return &site{c, first.GetNodes(), first.GetNext() == ""}, err
}

func (s *site) readAll(ctx context.Context) error {
	if !s.whole {
		s.nodes, s.whole = nil, true
		for node, err := range s.client.Nodes(ctx) {
			if err != nil {
				return err
			}
			s.nodes = append(s.nodes, node)
		}
	}
	return nil
}

// find returns the first answer that a node gives, or "".
func (s *site) find(ctx context.Context, ask func(*api.Node) string) (string, error) {
	for {
		for _, node := range s.nodes {
			if found := ask(node); found != "" {
				return found, nil
			}
		}
		if s.whole {
			return "", nil
		} else if err := s.readAll(ctx); err != nil {
			return "", err
		}
	}
}

// mountOf returns the allowed path that holds a directory, or "". The directory need not exist yet.
func (s *site) mountOf(ctx context.Context, dir string) (string, error) {
	if len(s.nodes) == 0 {
		return dir, nil // The job waits for a node that allows it.
	}
	return s.find(ctx, func(node *api.Node) (longest string) {
		for _, mount := range node.Mounts {
			if paths.Within(dir, mount) && len(mount) > len(longest) {
				longest = mount
			}
		}
		return longest
	})
}

// resolved follows the links in as much of a path as exists.
func resolved(dir string) string {
	if target, err := filepath.EvalSymlinks(dir); err == nil {
		return target
	} else if dir == "/" {
		return dir
	}
	return filepath.Join(resolved(filepath.Dir(dir)), filepath.Base(dir))
}

// mounts returns those that a job cannot do without: of its output files, and of its directory if that has one.
func (s *site) mounts(ctx context.Context, p *plan) (mounts []*api.Mount, err error) {
	for _, pattern := range []string{p.Streams.Output, p.Streams.Error, ""} {
		if pattern == "none" || strings.HasPrefix(pattern, "/dev/") {
			continue
		}
		known := fileNames{'u': p.Variables["SLURM_JOB_USER"]}
		dir := filepath.Dir(known.path(p.Dir, pattern))
		mount, err := s.mountOf(ctx, dir)
		if err == nil && mount == "" {
			mount, err = s.mountOf(ctx, resolved(dir))
		}
		switch {
		case err != nil:
			return nil, err
		case mount == "" && pattern != "":
			return nil, fmt.Errorf("the job's output would go to %s, which no node lets jobs write to; "+
				"submit from a shared directory, or ask an admin to add this one to `mounts` in the agents' configuration", dir)
		case mount != "" && !slices.ContainsFunc(mounts, func(m *api.Mount) bool { return m.Path == mount }):
			mounts = append(mounts, &api.Mount{Path: mount, Writable: pattern != ""})
		}
	}
	return mounts, nil
}

// features are a node's labels as Slurm's features: the value of each, or its name where the value is only a yes.
func features(node *api.Node) map[string]string {
	byFeature := map[string]string{}
	for _, label := range slices.Backward(slices.Sorted(maps.Keys(node.Labels))) {
		if value := node.Labels[label]; slices.Contains([]string{"", "true", "yes", "1"}, value) {
			byFeature[label] = label
		} else {
			byFeature[value] = label
		}
	}
	return byFeature
}

// constraints turns the features that a job asks for into labels. Of a choice it takes the one that most nodes have.
func (s *site) constraints(ctx context.Context, r *request) (best map[string]string, err error) {
	wanted := r.constraint
	if strings.HasPrefix(wanted, "[") && strings.HasSuffix(wanted, "]") {
		wanted = wanted[1 : len(wanted)-1]
	}
	choices := strings.Split(wanted, "|")
	if strings.ContainsAny(wanted, "*[]()") || len(choices) > 1 && strings.ContainsAny(wanted, "&,") {
		return nil, fmt.Errorf("--constraint %.60q is not served; join features with either & or |", r.constraint)
	}
	if len(choices) == 1 {
		return s.labels(ctx, strings.ReplaceAll(wanted, "&", ",")+","+r.gpuType)
	}
	if err := s.readAll(ctx); err != nil {
		return nil, err
	}
	most := 0
	for _, choice := range choices {
		labels, missing := s.labels(ctx, choice+","+r.gpuType)
		having := slices.DeleteFunc(slices.Clone(s.nodes), func(n *api.Node) bool { return !labelled(n, labels) })
		if missing == nil && len(having) > most {
			best, most = labels, len(having)
		}
	}
	if most == 0 {
		return nil, noFeature(wanted)
	}
	return best, nil
}

func noFeature(feature string) error {
	return fmt.Errorf("no node has the feature or type of GPU %.60q, with the others asked for; "+
		"these are the nodes' labels, which `sinfo -o '%%N %%f'` lists", feature)
}

// labels finds the label that stands for each of a list of features.
func (s *site) labels(ctx context.Context, wanted string) (map[string]string, error) {
	constraints := map[string]string{}
	for _, feature := range list(wanted) {
		pair, err := feature, error(nil)
		if !strings.Contains(feature, "=") {
			pair, err = s.find(ctx, func(node *api.Node) string {
				if label, has := features(node)[feature]; has {
					return label + "=" + node.Labels[label]
				}
				return ""
			})
		}
		label, value, _ := strings.Cut(pair, "=")
		if earlier, twice := constraints[label]; err != nil || pair == "" || twice && earlier != value {
			return nil, cmp.Or(err, noFeature(feature))
		}
		constraints[label] = value
	}
	return constraints, nil
}

func labelled(node *api.Node, constraints map[string]string) bool {
	for label, want := range constraints {
		if value, has := node.Labels[label]; !has || value != want {
			return false
		}
	}
	return true
}

// named reports whether a word is a queue's full name or its last.
func named(queue, word string) bool { return queue == word || strings.HasSuffix(queue, "."+word) }

// inQueue reports whether a queue, and each above it, uses a node.
func inQueue(queues []*api.Queue, name string, node *api.Node) bool {
	at := slices.IndexFunc(queues, func(q *api.Queue) bool { return q.Name == name })
	if at < 0 {
		return true
	}
	matches := func(pattern string) bool {
		matched, _ := path.Match(pattern, node.Name) // The RM has checked the pattern.
		return matched
	}
	q := queues[at]
	return (len(q.Nodes) == 0 || slices.ContainsFunc(q.Nodes, matches)) && labelled(node, q.Constraints) && inQueue(queues, q.Parent, node)
}

// rooms returns those of the nodes that a stage may use, largest first.
func (s *site) rooms(ctx context.Context, partition string, stage *api.StageSpec) (rooms []*api.Room, err error) {
	listed, err := s.client.ListQueues(ctx, &emptypb.Empty{})
	if err = cmp.Or(err, s.readAll(ctx)); err != nil {
		return nil, err
	}
	partition = cmp.Or(partition, defaultPartition)
	if at := slices.IndexFunc(listed.Queues, func(q *api.Queue) bool { return named(q.Name, partition) }); at >= 0 {
		partition = listed.Queues[at].Name
	}
	for _, node := range s.nodes {
		if node.State != api.NodeState_NODE_STATE_LOST && labelled(node, stage.Constraints) && inQueue(listed.Queues, partition, node) &&
			(stage.Node == "" || stage.Node == node.Name) && !slices.Contains(stage.AvoidNodes, node.Name) {
			rooms = append(rooms, node.Room)
		}
	}
	slices.SortStableFunc(rooms, func(a, b *api.Room) int {
		return cmp.Or(cmp.Compare(b.GetMillicores(), a.GetMillicores()), cmp.Compare(b.GetMemoryBytes(), a.GetMemoryBytes()))
	})
	return rooms, nil
}

const defaultPartition = "default"

// keepTo holds a stage to the nodes of --nodelist, and off those of --exclude.
func (s *site) keepTo(ctx context.Context, r *request, stage *api.StageSpec) error {
	stage.AvoidNodes = r.exclude
	if len(r.only) == 0 {
		return nil
	}
	if r.minNodes > len(r.only) {
		return fmt.Errorf("--nodelist names %d of the job's %d nodes; name them all, or none", len(r.only), r.minNodes)
	}
	if r.minNodes == 0 {
		r.minNodes, r.maxNodes = len(r.only), len(r.only)
	}
	if len(r.only) == 1 {
		stage.Node = r.only[0]
		return nil
	}
	err := s.readAll(ctx)
	for _, node := range s.nodes {
		if !slices.Contains(r.only, node.Name) {
			stage.AvoidNodes = append(stage.AvoidNodes, node.Name)
		}
	}
	return err
}
