package sched

import (
	"fmt"
	"testing"
	"time"

	"github.com/rung/rung/internal/resource"
)

var matlab = resource.Counted("matlab")

func withLicences(config Config, count int64) Config {
	config.Resources = resource.Room{}.With(matlab, count).Counts
	return config
}

func licensed(ask Ask, count int64) Ask {
	ask.Size = ask.Size.With(matlab, count)
	return ask
}

func withGPUs(ask Ask, gpus resource.GPUs) Ask {
	ask.Size.GPUs = gpus
	return ask
}

func TestTheClustersCountsAreNeverOverdrawnAndCountInShares(t *testing.T) {
	w := newWorld(t, withLicences(DefaultConfig(), 3), 4, cores(8))
	job := w.submit(licensed(work("ann", 1), 1), 10, forever)
	plain := w.submit(work("bob", 1), 5, forever)
	want(t, "tasks started", [2]int{len(job.started), len(plain.started)}, [2]int{3, 5})
	says(t, w.Explain(job.Demand, w.now), "it needs 1 matlab, and 3 of the cluster's 3 are in use")
	want(t, "the queue's share", w.Queues()[0].Share, 1)
	if used, _ := w.Used(job.nodes[0]); !used.Counts.IsZero() {
		t.Errorf("a node is said to use %s", used)
	}
	w.Configure(withLicences(DefaultConfig(), 5))
	w.Schedule(w.now, 100)
	room, used := w.Pool()
	want(t, "the pool once it has grown", fmt.Sprint(used.Counts, room.Counts, w.total.Counts), "matlab=5 matlab=5 matlab=5")
}

func TestAGuaranteeTakesLicencesBackFromAnyNode(t *testing.T) {
	w := newWorld(t, withLicences(withQueues(QueueConfig{Name: "lab", Guarantee: resource.Room{}.With(matlab, 2)}, QueueConfig{Name: "rest"}), 3), 4, cores(8))
	w.submit(inQueue("rest", 1), 4, forever)
	w.submit(licensed(inQueue("rest", 1), 1), 3, forever)
	job := w.submit(licensed(inQueue("lab", 1), 2), 1, forever)
	w.run(time.Minute)
	want(t, "starts and preemptions", [2]int{len(job.started), w.preemptions}, [2]int{1, 2})
}

func TestATaskThatNeedsManyLicencesIsNotStarvedAndNoneIdleForOneThatCannotStart(t *testing.T) {
	config := withLicences(DefaultConfig(), 4)
	config.PreemptUsersAfter = Never
	w := newWorld(t, config, 2, cores(8))
	w.stream(licensed(work("ann", 1), 1), 4, 8*time.Second)
	large := w.submit(licensed(work("ann", 1), 4), 1, time.Second)
	w.run(time.Minute)
	want(t, "starts of the large task", len(large.started), 1)

	w = newWorld(t, config, 2, cores(8))
	w.submit(licensed(work("cy", 1), 1), 1, forever)
	w.run(time.Hour)
	w.stream(licensed(work("ann", 1), 1), 3, 8*time.Second)
	w.submit(licensed(work("bob", 1), 4), 1, time.Second)
	w.run(time.Minute)
	_, used := w.Pool()
	want(t, "licences in use beside a service", used.Amount(matlab), 4)
}

func TestWhatNoNodeHasIsRefusedWithWhatTheyDoHave(t *testing.T) {
	w := newWorld(t, withLicences(DefaultConfig(), 3), 2, cores(8))
	says(t, fmt.Sprint(w.CouldFit(withGPUs(work("ann", 1), 1))), "asks for 1 GPU, and no node has any (the cluster has 3 matlab)")
	w.change(0, func(n *Node) { n.Room.GPUs = 2 })
	typo := work("ann", 1)
	typo.Size = typo.Size.With(resource.Counted("matlba"), 1)
	for words, ask := range map[string]Ask{
		"asks for 3 GPUs; the largest node offers 2 GPUs":                   withGPUs(work("ann", 1), 3),
		"no node has any (a node has at most 2 GPUs, and the cluster has 3": typo,
		"asks for 4 matlab; the cluster has 3 matlab":                       licensed(work("ann", 1), 4),
		"gang of 4 tasks with 1 matlab each":                                licensed(gang("ann", 4, 1), 1),
		"a cleanup must never wait":                                         licensed(cleanup("ann"), 1),
		"<nil>":                                                             withGPUs(master("ann", 1), 2),
	} {
		says(t, fmt.Sprint(w.CouldFit(ask)), words)
	}
}

func TestWorkWithoutGPUsTakesAGPUNodesLastCoresOnlyAtLast(t *testing.T) {
	for _, gpuNodes := range []int{1, 200} {
		w := newWorld(t, DefaultConfig(), gpuNodes+1, cores(8))
		for i := range gpuNodes {
			w.change(i, func(n *Node) { n.Room.GPUs = 2 })
		}
		// Half of each GPU node is spare, and all of the other.
		w.submit(work("ann", 1), 4*gpuNodes+8, forever)
		job := w.submit(withGPUs(work("bob", 4), 1), gpuNodes-1, forever)
		want(t, "GPU tasks that found their cores", len(job.started), gpuNodes-1)
		want(t, "cores left for the last", w.byName[fmt.Sprint("n", gpuNodes)].free().CPU, 0)
		want(t, "tasks that had no other place", len(w.submit(work("ann", 1), 4, forever).started), 4)
	}
}
