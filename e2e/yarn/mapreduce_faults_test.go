//go:build yarn

package yarn

import (
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/rung/rung/e2e/harness"
	"github.com/rung/rung/yarn/app"
)

// hold makes the maps of some files wait, and returns what lets them go.
func (u *hadoopUser) hold(files ...string) (setting string, release func()) {
	for _, file := range files {
		u.put("gates/"+file, []byte("shut"))
	}
	return "gates=gates", func() { check(u.T, u.hdfs.files.RemoveAll("/user/"+u.name+"/gates")) }
}

// containers lists those of one attempt of a job's master.
func (s *site) containers(job string, attempt int32) []harness.Task {
	return slices.DeleteFunc(s.Status(job).Tasks, func(t harness.Task) bool { return t.Stage != app.ContainerStage(attempt) })
}

// awaitMaps waits until the master has noted the end of so many tasks.
func (s *site) awaitMaps(job string, count int) {
	s.T.Helper()
	s.await(job, strconv.Itoa(count)+" maps to finish", func() bool {
		return strings.Contains(s.Rung("logs", job, app.MasterStage).Stderr, "Num completed Tasks: "+strconv.Itoa(count))
	})
}

func TestASecondMasterRepeatsNoFinishedMap(t *testing.T) {
	s := newHadoopSite(t, hadoopSettings{settings: settings{cores: 4}})
	ada, words := s.user("ada"), tally{}
	ada.putOn("n1", "in", words.texts("a", "c"))
	ada.putOn("n2", "in", words.texts("b", "d"))
	gates, release := ada.hold("c", "d")
	run := ada.mapReduce(hadoop27, "WordCount", "out", gates, "mapreduce.job.reduce.slowstart.completedmaps=1")
	job := run.startedBy()
	s.awaitMaps(job, 2)
	s.await(job, "the master's history to have both", func() bool {
		staged := "/user/ada/.staging/"
		folders, err := s.files.ReadDir(staged)
		check(t, err)
		history, _ := s.files.ReadFile(staged + folders[0].Name() + "/" + folders[0].Name() + "_1.jhist")
		return strings.Count(string(history), `{"type":"TASK_FINISHED"`) == 2
	})
	s.killJava(job, app.MasterStage+"/0")
	s.await(job, "a second attempt", func() bool { return len(s.containers(job, 2)) > 0 })
	release()
	run.succeed()
	ada.counted("out", words)
	if second := s.containers(job, 2); len(second) != 3 {
		t.Errorf("the second attempt had two maps and a reducer to run, and ran %+v", second)
	}
}

func TestRestartsInTheShuffleRepeatNoTask(t *testing.T) {
	workDirs := "work_dirs: [" + t.TempDir() + ", " + t.TempDir() + "]\n"
	s := newHadoopSite(t, hadoopSettings{standby: true, settings: settings{agent: workDirs}})
	ada := s.user("ada")
	want := ada.putRecords(64, 4)
	// A slow port keeps a transfer going for long enough to be cut.
	for node := range nodeAddresses {
		for _, device := range []string{"eth0", "lo"} {
			shell(t, `tc -n $0 qdisc add dev $1 root handle 1: htb; tc -n $0 class add dev $1 parent 1: classid 1:1 htb rate 40mbit quantum 65536
				tc -n $0 filter add dev $1 parent 1: protocol ip u32 match ip sport 13563 0xffff flowid 1:1`, node, device)
		}
	}
	run := ada.mapReduce(hadoop27, "Sort", "out", "mapreduce.job.reduces=2")
	job := run.startedBy()
	var sender string
	s.await(job, "a transfer", func() bool {
		for sender = range nodeAddresses {
			if queues := strings.Fields(s.shuffleSockets(sender, "established")); len(queues) > 1 && queues[1] != "0" {
				return true
			}
		}
		return false
	})
	s.restart(sender)
	leader, epoch := s.Leader(0)
	leader.Kill()
	s.Leader(epoch)
	run.succeed()
	ada.sorted("out", 2, want)
	if maps, reducers := run.counter("TOTAL_LAUNCHED_MAPS"), run.counter("TOTAL_LAUNCHED_REDUCES"); maps != 4 || reducers != 2 || len(s.containers(job, 2)) > 0 {
		t.Errorf("%d maps and %d reducers were launched: %+v", maps, reducers, s.Status(job).Tasks)
	}
	s.holds(s.Rung("logs", job).Stderr, "Shuffle output from")
}

func TestMapReduceSurvivesTheLossOfANode(t *testing.T) {
	s := newHadoopSite(t, hadoopSettings{settings: settings{cores: 4, rm: "node_expiry: 10s\n"}})
	ada, words := s.user("ada"), tally{}
	ada.putOn("n1", "in", words.texts("a", "held"))
	ada.putOn("n2", "in", words.texts("b"))
	gates, release := ada.hold("held")
	run := ada.mapReduce(hadoop27, "WordCount", "out", gates, "mapreduce.job.reduce.slowstart.completedmaps=1")
	job := run.startedBy()
	s.awaitMaps(job, 2)
	// The node without the master goes, with a map's output that no reducer has fetched. Its DataNode stays.
	lost := s.Daemon(map[string]string{"n1": "n2", "n2": "n1"}[s.Status(job).Tasks[0].Attempts[0].Node])
	lost.Kill()
	check(t, exec.Command(s.Bin+"/rungd", "stop-tasks", "--dir", lost.Dir).Run())
	s.WaitNode(lost.Name, "lost")
	release()
	run.succeed()
	ada.counted("out", words)
	s.holds(s.Rung("logs", job, app.MasterStage).Stderr, "because it ran on unusable node")
}
