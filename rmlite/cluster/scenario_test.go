package cluster_test

import (
	"flag"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/rung/rung/api"
	"github.com/rung/rung/client"
	"github.com/rung/rung/internal/jobspec"
	"github.com/rung/rung/internal/resource"
	"github.com/rung/rung/rmlite/cluster"
)

var update = flag.Bool("update", false, "write the effects that the scenarios have now into their files")

// Each file in testdata is a story. A line that begins with ">" is an event, which is one case of story.play. The
// indented lines after it are all of its effects that leave the RM. Other lines are remarks.
func TestScenarios(t *testing.T) {
	files, err := filepath.Glob("testdata/*.txt")
	if err != nil || len(files) == 0 {
		t.Fatalf("no scenarios: %v", err)
	}
	for _, file := range files {
		t.Run(filepath.Base(file), func(t *testing.T) {
			s := newStory(t)
			text, err := os.ReadFile(file)
			s.must(err)
			for line := range strings.Lines(string(text)) {
				if !strings.HasPrefix(line, "    ") {
					s.told.WriteString(line)
				}
				if event, ok := strings.CutPrefix(line, ">"); ok {
					s.play(strings.Fields(event))
					s.flush()
				}
			}
			if *update {
				s.must(os.WriteFile(file, []byte(s.told.String()), 0o644))
			} else if s.told.String() != string(text) {
				t.Errorf("the story went otherwise; if that is right, run the test with -update:\n%s", &s.told)
			}
		})
	}
}

// story is a cluster of several nodes, which do only what the script says, and send heartbeats while they are linked.
type story struct {
	*scene
	nodes    map[string]*storyNode
	attempts map[uint64]*storyAttempt // by serial, until they are reported to have ended
	master   api.AllocateRequest
	told     strings.Builder
}

type storyNode struct {
	link     cluster.LinkID // 0 while it is cut off
	cpu      resource.Millicores
	features []string
	boots    int
	jobDirs  map[string]*api.KeptDir
}

type storyAttempt struct {
	id         *api.AttemptID
	task, node string
	started    *timestamppb.Timestamp
	jobDir     *api.JobDirID
}

func newStory(t *testing.T) *story {
	s := &story{scene: &scene{t: t, now: time.Unix(1e9, 0), store: map[string][]byte{}}, nodes: map[string]*storyNode{}, attempts: map[uint64]*storyAttempt{}}
	s.restartRM()
	return s
}

func (s *story) say(format string, args ...any) { fmt.Fprintf(&s.told, "    "+format+"\n", args...) }

func (s *story) number(word string) uint64 {
	n, err := strconv.ParseUint(word, 10, 32)
	s.must(err)
	return n
}

func (s *story) play(words []string) {
	var err error
	switch event, args := words[0], words[1:]; event {
	case "node": // NAME CORES [old]
		n := &storyNode{cpu: resource.Millicores(s.number(args[1])) * resource.Core, jobDirs: map[string]*api.KeptDir{}}
		if !slices.Contains(args, "old") {
			n.features = api.Features()
		}
		s.nodes[args[0]] = n
		s.join(args[0])
	case "upgrade": // NODE
		s.nodes[args[0]].features = api.Features()
		s.join(args[0])
	case "cut": // NODE
		s.Disconnect(s.nodes[args[0]].link, s.now)
		s.nodes[args[0]].link = 0
	case "return": // NODE
		s.join(args[0])
	case "reboot": // NODE
		maps.DeleteFunc(s.attempts, func(_ uint64, a *storyAttempt) bool { return a.node == args[0] })
		s.nodes[args[0]].boots++
		s.join(args[0])
	case "forget": // NODE
		err = s.Forget(args[0])
	case "restart-rm":
		s.restartRM()
		for _, name := range slices.Sorted(maps.Keys(s.nodes)) {
			if s.nodes[name].link != 0 {
				s.join(name)
			}
		}
	case "pass": // DURATION
		s.wait(args[0])
	case "submit": // A job file on one line.
		err = s.submitFile(strings.Join(args, " "))
	case "start": // TASK...
		for _, task := range args {
			a := s.attempt(task)
			a.started = timestamppb.New(s.now)
			s.Report(s.nodes[a.node].link, &api.Report{Started: []*api.Held{{Id: a.id, StartedAt: a.started}}}, s.now)
		}
	case "end": // TASK, an exit code or a cause, and "dropped" if it left files that were not stored
		s.endAttempt(s.attempt(args[0]), args[1], slices.Contains(args, "dropped"))
	case "cancel": // JOB
		err = s.Cancel(s.number(args[0]), "", "ada", s.now)
	case "scale": // JOB COUNT
		err = s.Scale(s.number(args[0]), "", uint32(s.number(args[1])), s.now)
	case "drain", "force", "maintain", "resume", "unplan":
		err = s.playDrain(event, args[0], args[1:])
	case "hold", "admin-hold", "release", "update", "admin-update", "cancel-tasks":
		err = s.playChange(event, s.number(args[0]), args[1:])
	case "want", "allocate", "launch", "stop":
		err = s.playMaster(event, args)
	case "keep", "keep-stray", "overflow", "removed", "kept":
		s.playJobDirs(event, args[0], args[1:])
	case "why": // JOB
		for _, line := range s.Why(s.number(args[0]), s.now).GetLines() {
			s.say("%s", line)
		}
	default:
		s.t.Fatalf("there is no event %q", event)
	}
	if err != nil {
		s.say("refused: %v", err)
	}
}

func (s *story) join(name string) {
	n := s.nodes[name]
	hello := s.hello()
	hello.Node, hello.Address, hello.Features, hello.Offer = name, name, n.features, s.offerOf(n)
	hello.BootId = fmt.Sprint("boot ", n.boots)
	for _, serial := range slices.Sorted(maps.Keys(s.attempts)) {
		if a := s.attempts[serial]; a.node == name {
			hello.Held = append(hello.Held, &api.Held{Id: a.id, StartedAt: a.started})
		}
	}
	s.link++
	n.link = s.link
	s.must(s.Connect(n.link, hello, "/rack", s.now))
}

func (s *story) wait(text string) {
	wait, err := time.ParseDuration(text)
	s.must(err)
	for end := s.now.Add(wait); s.now.Before(end); s.flush() {
		s.now = s.now.Add(time.Second)
		for _, name := range slices.Sorted(maps.Keys(s.nodes)) {
			s.Report(s.nodes[name].link, &api.Report{}, s.now)
		}
	}
}

func (s *story) submitFile(text string) error {
	file := filepath.Join(s.t.TempDir(), "job.yaml")
	s.must(os.WriteFile(file, []byte(text), 0o644))
	job, err := client.Load(file)
	s.must(err)
	s.must(jobspec.Normalize(job.Spec))
	_, err = s.Submit(cluster.Submission{User: "ada", RequestID: text, Spec: job.Spec}, s.now)
	return err
}

// attempt is the oldest of a task's attempts that has not been reported to have ended.
func (s *story) attempt(task string) *storyAttempt {
	for _, serial := range slices.Sorted(maps.Keys(s.attempts)) {
		if a := s.attempts[serial]; a.task == task && s.nodes[a.node].link != 0 {
			return a
		}
	}
	s.t.Fatalf("no linked node holds %s:\n%s", task, &s.told)
	return nil
}

func (s *story) endAttempt(a *storyAttempt, how string, dropped bool) {
	result := &api.Result{Cause: api.Cause(api.Cause_value["CAUSE_"+strings.ToUpper(how)]), ExitCode: api.NoExitCode, Reason: how}
	if result.Cause == api.Cause_CAUSE_UNSPECIFIED {
		result = &api.Result{Cause: api.Cause_CAUSE_EXITED, ExitCode: int32(s.number(how)), Reason: "exit code " + how}
	}
	result.OutputDropped = dropped
	delete(s.attempts, a.id.Serial)
	s.Report(s.nodes[a.node].link, &api.Report{Ended: []*api.Ended{{Id: a.id, StartedAt: a.started, Result: result}}}, s.now)
}

func (s *story) flush() {
	effects := s.Flush(s.now)
	s.commit(effects)
	for _, sent := range effects.Orders {
		for name, n := range s.nodes {
			if n.link == sent.Link {
				s.tell(name, sent.Orders)
			}
		}
	}
	for _, alert := range effects.Alerts {
		s.say("alert: %s is %s", alert.Subject, alert.State)
	}
	for _, job := range effects.Ended {
		s.say("%s", strings.TrimSuffix(fmt.Sprintf("job %d %s: %s", job.Id, job.State.Word(), job.Reason), ": "))
	}
}

func (s *story) tell(node string, orders *api.Orders) {
	for _, assignment := range orders.Assignments {
		text := ""
		for _, peer := range assignment.Peers {
			text += " " + peer.Address
		}
		if text != "" {
			text = ", in a gang on" + text
		}
		if assignment.JobDir != nil {
			text += fmt.Sprintf(", with the directory %s of %s", assignment.JobDir.Key(), resource.Bytes(assignment.JobDirBytes))
		}
		for _, order := range assignment.Attempts {
			task := fmt.Sprintf("%s/%d", assignment.Stage.Name, order.Id.Index)
			s.attempts[order.Id.Serial] = &storyAttempt{id: order.Id, task: task, node: node, jobDir: assignment.JobDir}
			s.say("%s: run %s, attempt %d%s", node, task, order.Number, text)
		}
	}
	for _, limit := range orders.TimeLimits {
		s.say("%s: limit %s to %s", node, s.attempts[limit.Id.Serial].task, limit.Length.AsDuration())
	}
	for _, id := range orders.RemoveJobDirs {
		s.say("%s: remove the directory %s", node, id.Key())
	}
	for i, ids := range [][]*api.AttemptID{orders.Recall, orders.Stop, orders.Kill} {
		for _, id := range ids {
			order := []string{"give back", "stop", "kill"}[i]
			if slices.Contains(orders.Dismiss, id) {
				order = "dismiss"
			}
			s.say("%s: %s %s", node, order, s.attempts[id.Serial].task)
		}
	}
}
