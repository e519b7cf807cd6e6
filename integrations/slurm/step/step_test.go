package step

import (
	"context"
	"crypto/tls"
	"io"
	"net"
	"reflect"
	"slices"
	"testing"

	"pgregory.net/rapid"
)

func TestStepsNeverShareACoreOrAGPUAndGiveAllBack(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		const nodes, cpus, gpus = 3, 4, 3
		free := newAllocation(nodes, cpus, gpus)
		var needs []Need
		var grants [][]Place
		usedCPUs, owners := map[int]int{}, map[[2]int]int{}
		for step := range 5 {
			need := Need{Among: []int{0, 1, 2}, Nodes: rapid.IntRange(1, nodes).Draw(t, "nodes"), CPUsPerTask: rapid.IntRange(1, 2).Draw(t, "cpus")}
			need.Tasks = rapid.IntRange(need.Nodes, 6).Draw(t, "tasks")
			need.GPUsPerTask, need.GPUsPerNode = rapid.IntRange(0, 1).Draw(t, "per task"), rapid.IntRange(0, 2).Draw(t, "per node")
			places := free.take(need)
			if places != nil && (len(places) != need.Tasks || !slices.IsSortedFunc(places, func(a, b Place) int { return a.Node - b.Node })) {
				t.Fatalf("%+v got %v", need, places)
			}
			for _, p := range places {
				if usedCPUs[p.Node] += need.CPUsPerTask; usedCPUs[p.Node] > cpus {
					t.Fatalf("node %d is overfull", p.Node)
				}
				for _, gpu := range p.GPUs {
					if owner, taken := owners[[2]int{p.Node, gpu}]; taken && (owner != step || need.GPUsPerTask > 0) {
						t.Fatalf("GPU %d of node %d is given twice", gpu, p.Node)
					}
					owners[[2]int{p.Node, gpu}] = step
				}
			}
			needs, grants = append(needs, need), append(grants, places)
		}
		for i := range needs {
			free.giveBack(needs[i], grants[i])
		}
		if !reflect.DeepEqual(free, newAllocation(nodes, cpus, gpus)) {
			t.Fatalf("left with %v", free)
		}
	})
}

func TestATaskSeesItsOwnNodeAndOnlyItsOwnGPUs(t *testing.T) {
	got := localEnv(&Task{Env: []string{"A=1", "RUNG_NODE=n1", "CUDA_VISIBLE_DEVICES=0"}, GPUs: []int{1}}, []string{"A=2", "RUNG_NODE=n2", "CUDA_VISIBLE_DEVICES=4,6"})
	if want := []string{"A=1", "RUNG_NODE=n2", "CUDA_VISIBLE_DEVICES=6"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestOnlyTheJobsSecretOpensANode(t *testing.T) {
	ours, _ := secured("ours")
	theirs, _ := secured("theirs")
	theirs.VerifyConnection = nil // It is the server that must refuse.
	for config, want := range map[*tls.Config]bool{ours: true, theirs: false} {
		near, far := net.Pipe()
		go func() { _, _ = io.Copy(io.Discard, tls.Client(near, config)) }()
		if err := tls.Server(far, ours).HandshakeContext(context.Background()); (err == nil) != want {
			t.Errorf("the handshake gave %v; want it to succeed: %v", err, want)
		}
		far.Close()
	}
}
