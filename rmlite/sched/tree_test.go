package sched

import (
	"fmt"
	"testing"
	"time"

	"github.com/rung/rung/internal/resource"
	"github.com/rung/rung/internal/yamlfile"
)

func parse(text string) (Config, error) {
	config := DefaultConfig()
	source, err := yamlfile.Parse("rm.yaml", text, &config)
	if err != nil {
		return config, err
	}
	return config, source.Locate(config.Validate())
}

func configured(t *testing.T, text string) Config {
	t.Helper()
	config, err := parse(text)
	want(t, "reading the settings", err, nil)
	return config
}

func (w *world) fill(user, queue string) *job {
	ask := work(user, 1)
	ask.Queue = queue
	return w.add(ask, 99, forever)
}

func (w *world) runningOf(jobs ...*job) string {
	w.schedule()
	var counts []int
	for _, j := range jobs {
		counts = append(counts, w.running(j))
	}
	return fmt.Sprint(counts)
}

func TestWeightsCountAmongTheQueuesOfOneParent(t *testing.T) {
	w := newWorld(t, configured(t, "queues: [{name: a, queues: [{name: x, weight: 3}, {name: y}]}, {name: b}]"), 2, cores(8))
	want(t, "tasks", w.runningOf(w.fill("ann", "a.x"), w.fill("bob", "a.y"), w.fill("cy", "b")), "[6 2 8]")
	var listed []string
	for _, q := range w.Queues() {
		listed = append(listed, fmt.Sprint(q.Parent, ">", q.Name, ":", q.Running))
	}
	want(t, "listed", fmt.Sprint(listed), "[>a:8 a>a.x:6 a>a.y:2 >b:8]")
}

func TestAParentsCapsCountItsChildrenTogether(t *testing.T) {
	w := newWorld(t, configured(t, "queues: [{name: a, cap_share: 0.5, user_cap: {cpu: 6}, queues: [{name: x}, {name: y}]}]"), 2, cores(8))
	x, y := w.fill("ann", "a.x"), w.fill("ann", "a.y")
	want(t, "ann's tasks", w.runningOf(x, y), "[3 3]")
	says(t, w.Explain(x.Demand, w.now), `queue "a" caps each user at 6 CPU, and its user holds 6 CPU`)
	bob := w.fill("bob", "a.x")
	want(t, "bob's, under half the cluster", w.runningOf(bob), "[2]")
	w.set(Node{Name: "new", Room: cores(16)})
	want(t, "bob's, once that has grown", w.runningOf(bob), "[6]")
	says(t, fmt.Sprint(w.CouldFit(inQueue("a.x", 7))), `queue "a" caps each user at 6 CPU`)
}

func TestMastersLeaveRoomUnderTheirUsersCap(t *testing.T) {
	w := newWorld(t, configured(t, "queues: [{name: default, user_cap: {cpu: 4}}]"), 4, cores(8))
	masters := w.submit(master("ann", 1), 9, forever)
	want(t, "masters and tasks", w.runningOf(masters, w.fill("ann", DefaultQueue)), "[2 2]")
}

func TestAChildTakesItsGuaranteeFromASiblingUnderTheirParentsCap(t *testing.T) {
	w := newWorld(t, configured(t, "queues: [{name: a, cap: {cpu: 4}, queues: [{name: x}, {name: y, guarantee: {cpu: 3}}]}, {name: b, cap: {cpu: 2}}]"), 2, cores(8))
	x, b := w.fill("ann", "a.x"), w.fill("cy", "b")
	w.schedule()
	y := w.submit(inQueue("a.y", 3), 1, forever)
	w.run(time.Minute)
	want(t, "tasks", w.runningOf(x, y, b), "[1 1 2]")
	want(t, "wait", y.start(), w.config.PreemptAfter+stopping)
}

func TestAParentsGuaranteeServesItsChildren(t *testing.T) {
	w := newWorld(t, configured(t, "queues: [{name: a, guarantee_share: 0.75, queues: [{name: x}]}, {name: b}]"), 1, cores(4))
	b := w.fill("bob", "b")
	w.schedule()
	x := w.fill("ann", "a.x")
	w.run(time.Minute)
	want(t, "tasks", w.runningOf(x, b), "[3 1]")
}

func TestWorkThatCannotBePreemptedBorrowsNoGuaranteeButAttachedRunsDo(t *testing.T) {
	w := guaranteed(t, 1, 2, 1)
	once, attached := inQueue("other", 1), inQueue("other", 1)
	once.Preemptible, attached.Attached = false, true
	fixed, watched := w.submit(once, 9, forever), w.submit(attached, 9, forever)
	want(t, "tasks", w.runningOf(fixed, watched), "[2 2]")
	says(t, w.Explain(fixed.Demand, w.now), "may not borrow room that is guaranteed to other queues")
	prod := w.fill("bob", "prod")
	w.schedule()
	w.run(time.Minute)
	want(t, "tasks once the guarantee is wanted", w.runningOf(fixed, watched, prod), "[2 0 2]")
}

func TestAGuaranteeOfGPUsGivesNoRightToCPUs(t *testing.T) {
	w := newWorld(t, configured(t, "queues: [{name: default}, {name: gpu, guarantee: {gpus: 1}}]"), 1, resource.Room{CPU: 4000, Memory: 4 * resource.GiB, GPUs: 1})
	w.submit(work("bob", 1), 4, forever)
	w.fill("ann", "gpu")
	w.schedule()
	w.run(time.Minute)
	want(t, "preempted", w.preemptions, 0)
}

func TestAQueueKeepsToItsNodes(t *testing.T) {
	w := newWorld(t, configured(t, `queues: [{name: a, nodes: ["n[1-2]", "*3"], queues: [{name: x, constraints: {disk: ssd}}]}]`), 5, cores(1))
	says(t, fmt.Sprint(w.CouldFit(inQueue("a.x", 1))), "keeps to its own nodes")
	for _, i := range []int{0, 2, 3} {
		w.change(i, func(n *Node) { n.Labels = map[string]string{"disk": "ssd"} })
	}
	j := w.submit(inQueue("a.x", 1), 5, forever)
	want(t, "nodes", fmt.Sprint(j.nodes), "[n2 n3]")
	says(t, w.Explain(j.Demand, w.now), "3 outside its queue")
}

func TestAPausedQueueStartsOnlyCleanups(t *testing.T) {
	w := newWorld(t, configured(t, "queues: [{name: a, state: Paused, queues: [{name: x, guarantee: {cpu: 1}}]}]"), 1, cores(2))
	last := cleanup("ann")
	last.Queue = "a.x"
	j, tidy := w.fill("ann", "a.x"), w.add(last, 1, forever)
	want(t, "tasks", w.runningOf(j, tidy), "[0 1]")
	says(t, w.Explain(j.Demand, w.now), "is paused")
	w.config.Queues[0].State = Closed
	w.Configure(w.config)
	want(t, "tasks of a closed queue", w.runningOf(j), "[2]")
}

func TestJobsRunOnWhenTheirQueueIsGivenChildren(t *testing.T) {
	w := newWorld(t, configured(t, "queues: [{name: a}]"), 1, cores(4))
	old := w.submit(inQueue("a", 1), 99, time.Second)
	w.config = configured(t, "queues: [{name: a, cap: {cpu: 2}, queues: [{name: x}]}]")
	w.Configure(w.config)
	recent := w.submit(inQueue("a.x", 1), 99, time.Second)
	w.run(5 * time.Second)
	want(t, "tasks", w.runningOf(old, recent), "[1 1]")
	want(t, "queues listed", len(w.Queues()), 2)
}

func TestUsersAndGroupsFindTheirQueue(t *testing.T) {
	s := New(configured(t, `
queues:
  - name: default
  - {name: lab, users: ["@lab"], default_time: 3h, queues: [{name: bio, users: [ann], max_time: 1h}, {name: misc}]}
  - {name: old, state: closed, queues: [{name: misc}]}
default_queues: [{users: [ann], queue: lab.bio}, {users: ["@lab"], queue: lab.misc}]`))
	for _, c := range [][4]string{
		{"ann", "lab", "", "lab.bio<nil>"},
		{"bob", "lab", "", "lab.misc<nil>"},
		{"cy", "", "", "default<nil>"},
		{"ann", "lab", "bio", "lab.bio<nil>"},
		{"ann", "", "bio", `may not submit to queue "lab.bio"; use one of: default`},
		{"bob", "lab", "lab", "only those take jobs; use one of: default, lab.misc"},
		{"bob", "lab", "misc", "several queues are called"},
		{"bob", "lab", "old.misc", `queue "old.misc" is closed`},
	} {
		queue, err := s.QueueFor(c[0], []string{c[1]}, c[2])
		says(t, fmt.Sprint(queue, err), c[3])
	}
	want(t, "times", fmt.Sprint(s.Times("lab.bio"))+" "+fmt.Sprint(s.Times("lab.misc")), "1h0m0s 1h0m0s 3h0m0s 0s")
}

func TestQueuesThatCannotDoWhatTheySayAreRefusedWithTheirLine(t *testing.T) {
	const two = "queues: [{name: x, guarantee: {cpu: 3}}, {name: y, queues: [{name: z, guarantee: {cpu: 2}}]}]"
	for setting, words := range map[string]string{
		"guarantee: {cpu: 4}\n  " + two:                     `the queues beneath "a" are guaranteed 5 CPU together, but it is guaranteed 4 CPU`,
		"cap: {cpu: 4}\n  " + two:                           "but it is capped at 4 CPU",
		"default_time: 2h\n  max_time: 1h":                  `is 2h0m0s, above the max_time of 1h0m0s of queue "a"`,
		"queues: [{name: x, max_time: 2h}]\n  max_time: 1h": `above the 1h0m0s of queue "a"`,
		"queues: [{name: x}, {name: x}]":                    `two queues are named "a.x"`,
		"cap_share: 50":                                     "a fraction of the cluster",
		"cap_share: 0.5\n  cap: {cpu: 1}":                   "keep one of the two",
		"guarantee_share: 0.5\n  cap_share: 0.4":            "guaranteed 50% but capped at 40%",
		"state: stopped":                                    "write open, paused",
		`nodes: ["n[4-1]"]`:                                 "cannot read",
		"preempt_users_after: 5":                            "or never",
	} {
		_, err := parse("queues:\n- name: a\n  " + setting)
		says(t, fmt.Sprint(err), "rm.yaml:3: ")
		says(t, fmt.Sprint(err), words)
	}
	_, err := parse("queues: [{name: a}]\ndefault_queues:\n- {users: ann, queue: b}")
	says(t, fmt.Sprint(err), `rm.yaml:3: default_queues.0.queue: there is no queue "b"`)
}

// The first release took any name, and had no tree: a dot in a name meant nothing.
func TestFlatQueuesMeanWhatTheyDidInTheFirstRelease(t *testing.T) {
	w := newWorld(t, configured(t, `
queues:
  - {name: a, cap: {cpu: 1}, users: [ann]}
  - {name: a.b, weight: 3, guarantee: {cpu: 400, memory: 1TiB}}
  - {name: root.default}
  - {name: "with space", cap: {memory: 2GiB}}`), 1, cores(8))
	for _, c := range [][3]string{{"ann", "", "a<nil>"}, {"bob", "", "a.b<nil>"}, {"bob", "a.b", "a.b<nil>"}, {"bob", "b", `there is no queue "b"`}} {
		queue, err := w.QueueFor(c[0], nil, c[1])
		says(t, fmt.Sprint(queue, err), c[2])
	}
	for _, queue := range []string{"a", "with space"} {
		w.fill("ann", queue)
	}
	w.schedule()
	w.Offer(w.Open(inQueue("a.b", 1), w.now), 0, 99, w.now)
	w.Schedule(w.now, 99)
	var running []int
	for _, q := range w.Queues() {
		running = append(running, q.Running)
	}
	want(t, "tasks, of which a's cap does not bound those of a.b", fmt.Sprint(running), "[1 5 0 2]")
}
