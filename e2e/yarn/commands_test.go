//go:build yarn

package yarn

import (
	"fmt"
	"strings"
	"testing"

	"google.golang.org/protobuf/types/known/emptypb"

	"github.com/rung/rung/internal/testenv"
	"github.com/rung/rung/yarn/app"
	"github.com/rung/rung/yarn/hadooppb"
	"github.com/rung/rung/yarn/ids"
	"github.com/rung/rung/yarn/mastertest"
	"github.com/rung/rung/yarn/rpc"
)

func (u *user) yarnCommand(r release, command string, args ...string) *process {
	u.T.Helper()
	return u.yarn(u.yarnScript(r, command, args...)...)
}

func TestTheYarnCommands(t *testing.T) {
	for name, r := range map[string]release{"3.4": spark4, "2.7": spark24} {
		t.Run(name, func(t *testing.T) {
			s := newSiteWith(t, settings{rm: "scheduling: {queues: [{name: default, weight: 3}, {name: nightly, weight: 1}]}"})
			ada := s.user("ada").gateway()
			says := func(args string, texts ...string) string {
				t.Helper()
				words := strings.Fields(args)
				output := ada.yarnCommand(r, words[0], words[1:]...).succeed().output()
				s.holds(output, texts...)
				return output
			}
			s.Submit("--name", "plain job", "--", "true")
			twice := ada.application("gives up", "exit 3")
			twice.MaxAppAttempts = new(int32(2))
			failed, job := ada.launch(twice)
			s.Wait(job, "failed")
			waiting := ada.application("sleeper", "echo began; exec sleep 600")
			waiting.Queue, waiting.ApplicationType = new("root.nightly"), new("SHELL")
			id, job := ada.launch(waiting)
			s.awaitOutput(job, "began")
			attempt := ids.Attempt{Application: id, Number: 1}
			master, node := app.MasterContainer(attempt), s.Status(job).Tasks[0].Attempts[0].Node+":0"

			says("application -list", "):1 ", id.String()+" sleeper SHELL ada nightly ACCEPTED UNDEFINED")
			says("application -list -appStates ALL -appTypes yarn", "):1 ", failed.String()+" gives up YARN ada default FAILED FAILED")
			says("application -status "+failed.String(), "State : FAILED", "code 3")
			says("applicationattempt -list "+failed.String(), "attempts :2", ids.Attempt{Application: failed, Number: 2}.String()+" FAILED")
			says("applicationattempt -status "+attempt.String(), "State : LAUNCHED", master.String())
			says("container -list "+attempt.String(), "containers :1", master.String(), "RUNNING "+node)
			says("container -status "+app.MasterContainer(ids.Attempt{Application: failed, Number: 2}).String(), "State : COMPLETE", "code 3")
			says("node -list", "Total Nodes:2", node+" RUNNING")
			says("node -status "+node, "Containers : 1", "Memory-Used : 1024MB", "Memory-Capacity : 6144MB", "CPU-Capacity : 2 vcores")
			says("queue -status nightly", "State : RUNNING", "Capacity : 25.0")
			says("cluster --list-node-labels", "Node Labels:")
			ada.yarnCommand(r, "queue", "-status", "weekly").fail("queueName = weekly")
			ada.yarnCommand(r, "application", "-status", "application_1_0001").fail("doesn't exist")
			ada.yarnCommand(r, "application", "-movetoqueue", id.String(), "-queue", "weekly").fail(`there is no queue "weekly"`)
			says("application -movetoqueue "+id.String()+" -queue root.default", "Successfully completed move")
			if name == "3.4" { // Hadoop 2.7 has no such flags.
				says("application -appId "+id.String()+" -updatePriority 5", "Successfully updated")
				says("application -appId "+id.String()+" -updateLifetime 3600", "Successfully updated LIFETIME")
				says("application -status "+id.String(), "Queue : default", "Application Priority : 5", "RemainingTime : 35")
			}
			says("application -kill " + id.String())
			s.Wait(job, "cancelled")
			says("application -status "+id.String(), "State : KILLED", "Final-State : KILLED")
		})
	}
}

func TestShortAnApplicationsContainersAreListedAndCounted(t *testing.T) {
	ada := newSite(t).user("ada").gateway()
	submission := ada.application("unmanaged", "")
	submission.UnmanagedAm = new(true)
	id, job := ada.launch(submission)
	m := mastertest.Register(t, id, ada.address, ada.report(id).AmRmToken)
	granted, err := m.Allocate(&hadooppb.AllocateRequest{Ask: []*hadooppb.ResourceRequest{mastertest.Ask("*", 3)}})
	check(t, err)
	for i, script := range []string{"exit 7", "echo second; exec sleep 600", "echo third; exec sleep 600"} {
		check(t, m.Start(granted.AllocatedContainers[i], mastertest.Shell(script)))
	}
	ada.awaitOutput(job, "second")
	ada.awaitOutput(job, "third")
	var first hadooppb.GetContainerReportResponse
	testenv.Eventually(t, "the first container to end", func() bool {
		check(t, ada.call("getContainerReport", &hadooppb.GetContainerReportRequest{ContainerId: granted.AllocatedContainers[0].Id}, &first))
		return first.ContainerReport.GetContainerState() == hadooppb.ContainerState_C_COMPLETE
	})
	var listed hadooppb.GetApplicationsResponse
	check(t, ada.call("getApplications", &hadooppb.GetApplicationsRequest{}, &listed))
	if used := listed.Applications[0].AppResourceUsage; first.ContainerReport.GetContainerExitStatus() != 7 ||
		used.GetNumUsedContainers() != 2 || used.UsedResources.GetMemory() != 2048 {
		t.Errorf("the first container is %v, and the application uses %v", &first, used)
	}
	attempt := ids.Attempt{Application: id, Number: 1}
	ada.holds(ada.yarnCommand(spark24, "container", "-list", attempt.String()).succeed().output(),
		"containers :2", app.Container(attempt, 1).String(), app.Container(attempt, 2).String())
	ada.refused(ada.call("getContainerReport", &hadooppb.GetContainerReportRequest{ContainerId: app.Container(attempt, 3).Proto()}, &first), "there is no container")

	asUser, err := rpc.Dial(t.Context(), ada.address, rpc.ClientProtocol, m.Token)
	check(t, err)
	defer asUser.Close()
	ada.refused(asUser.Call(t.Context(), "getNewApplication", &emptypb.Empty{}, &emptypb.Empty{}), "only a user may make")

	check(t, m.Finish(hadooppb.FinalApplicationStatus_APP_FAILED, "the input is empty"))
	ada.Wait(job, "failed")
	ada.holds(ada.Must("status", job), "yarn.final_status: FAILED", "yarn.diagnostics: the input is empty")
}

// Only Spark 3.0 brings the classes of `yarn top`.
func TestYarnTop(t *testing.T) {
	ada := newSite(t).user("ada").gateway()
	submission := ada.application("sleeper", "echo began; exec sleep 600")
	submission.Resource.Memory = new(int64(2048))
	id, job := ada.launch(submission)
	ada.awaitOutput(job, "began")
	words := ada.yarnScript(spark30, "top", "-cols", "200", "-rows", "30")
	top := ada.yarn(append([]string{"TERM=xterm", "bash", "-c", `exec timeout 40 "$@" < <(sleep 40 2>&-)`, "-"}, words...)...)
	for !strings.Contains(top.awaitLine(), id.String()) {
	}
	ada.holds(top.output(), "up 0d, 0:0", "2 total, 2 active", "1 submitted", "10 available, 2 allocated", id.String()+" ada yarn default 0 1 0 1 0 2G")
}

func TestShortAnApplicationShowsAsAJob(t *testing.T) {
	ada := newSite(t).user("ada").gateway()
	id, job := ada.launch(ada.application("nightly <report>\x1b[2J", "exit 3"))
	ada.Wait(job, "failed")
	ada.holds(ada.Must("jobs", "--annotations"), `nightly <report> [2J ada default failed`, "yarn.id="+id.String())
	ada.holds(ada.Must("status", job), "yarn.id: "+id.String(), "code 3")
	ada.holds(ada.Must("jobs", "--json"), fmt.Sprintf(`"yarn.id":%q`, id))
}
