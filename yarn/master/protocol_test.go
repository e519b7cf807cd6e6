package master_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"google.golang.org/protobuf/proto"

	"github.com/rung/rung/api"
	"github.com/rung/rung/e2e/harness"
	"github.com/rung/rung/internal/testenv"
	"github.com/rung/rung/yarn/app"
	"github.com/rung/rung/yarn/hadooppb"
	"github.com/rung/rung/yarn/ids"
	"github.com/rung/rung/yarn/mastertest"
	"github.com/rung/rung/yarn/rpc"
)

func unmanaged(t *testing.T) (*harness.Cluster, *mastertest.Gateway, *mastertest.Master) {
	c := harness.Dev(t, "--cpu", "8", "--memory", "16GiB")
	gateway := mastertest.NewGateway(t, c.Client())
	return c, gateway, gateway.Unmanaged(t, nil)
}

func TestAsksAreAbsoluteAndRepeatsChangeNothing(t *testing.T) {
	c, _, m := unmanaged(t)
	if largest := m.Registration.MaximumCapability; largest.GetVirtualCores() != 8 || largest.GetMemory() != 16<<10 {
		t.Errorf("the largest container is %v", largest)
	}
	ask := mastertest.Ask("*", 2)
	ask.Priority, ask.AllocationRequestId = &hadooppb.Priority{Priority: proto.Int32(20)}, proto.Int64(7)
	first := heartbeat(t, m, ask, mastertest.Ask("node1", 5), mastertest.Ask("/default-rack", 5))
	if got := first.AllocatedContainers; len(got) != 2 || got[1].Priority.GetPriority() != 20 || got[1].GetAllocationRequestId() != 7 || len(first.NmTokens) != 1 {
		t.Fatalf("the reply to the ask is %v", first)
	}
	m.ResponseID--
	if again := heartbeat(t, m, ask); !proto.Equal(again, first) {
		t.Errorf("a repeated heartbeat got %v", again)
	}
	if next := heartbeat(t, m); len(next.AllocatedContainers) > 0 || next.GetNumClusterNodes() != 1 || next.Limit.GetVirtualCores() != 6 {
		t.Errorf("with nothing more asked, the reply is %v", next)
	}
	m.ResponseID += 5
	_, err := m.Allocate(&hadooppb.AllocateRequest{})
	refused(t, err, rpc.InvalidMasterRequest, "response id")
	m.ResponseID -= 5

	// Of ten, six fit. The other four are withdrawn before there is room.
	rest := heartbeat(t, m, mastertest.Ask("*", 10))
	_, err = m.Allocate(&hadooppb.AllocateRequest{Ask: []*hadooppb.ResourceRequest{mastertest.Ask("*", 0)}})
	check(t, err)
	check(t, m.Stop(first.AllocatedContainers[0]))
	ends(t, m, 1)
	if job := c.Status(m.Job()); len(rest.AllocatedContainers) != 6 || len(rest.NmTokens) > 0 || len(heartbeat(t, m).AllocatedContainers) > 0 || len(job.Tasks) > 9 {
		t.Errorf("the second ask got %d containers, and the job has %d tasks", len(rest.AllocatedContainers), len(job.Tasks))
	}
	check(t, m.Finish(hadooppb.FinalApplicationStatus_APP_SUCCEEDED, ""))
	c.Wait(m.Job(), "succeeded")
}

func TestExitStatusesAreYARNs(t *testing.T) {
	c, _, m := unmanaged(t)
	all := granted(t, m, 6)
	fine, failing, greedy, stopped, released, unused := all[0], all[1], all[2], all[3], all[4], all[5]
	check(t, m.Start(fine, mastertest.Shell("true")))
	check(t, m.Start(failing, mastertest.Shell("echo no such table > <LOG_DIR>/syslog; exit 3")))
	check(t, m.Start(greedy, mastertest.Shell("tail /dev/zero")))
	startIdle(t, c, m, stopped)
	startIdle(t, c, m, released)
	check(t, m.Stop(stopped))
	response, err := m.Allocate(&hadooppb.AllocateRequest{Release: []*hadooppb.ContainerId{released.Id, unused.Id}})
	check(t, err)
	statuses := ends(t, m, len(all)-len(response.CompletedContainerStatuses))
	for _, status := range response.CompletedContainerStatuses {
		statuses[status.ContainerId.GetId()] = status
	}
	for i, want := range []int32{0, 3, -104, -105, -100, -100} {
		if got := statuses[all[i].Id.GetId()]; got.GetExitStatus() != want || got.GetState() != hadooppb.ContainerState_C_COMPLETE {
			t.Errorf("container %d ended as %v, and not with %d", i, got, want)
		}
	}
	if got := statuses[failing.Id.GetId()].GetDiagnostics(); !strings.Contains(got, "no such table") {
		t.Errorf("the failed container's diagnostics are %q", got)
	}
	asked := &hadooppb.GetContainerStatusesResponse{}
	check(t, m.CallNode(stopped, "getContainerStatuses", &hadooppb.GetContainerStatusesRequest{ContainerId: []*hadooppb.ContainerId{stopped.Id}}, asked))
	if len(asked.Status) != 1 || asked.Status[0].GetExitStatus() != -105 {
		t.Errorf("the node says %v", asked)
	}
	check(t, m.Stop(fine))

	check(t, m.Finish(hadooppb.FinalApplicationStatus_APP_FAILED, "the input is empty\n\tat Main.main"))
	if job := c.Wait(m.Job(), "failed"); !strings.HasSuffix(job.Reason, ": the input is empty") {
		t.Errorf("the job's reason is %q", job.Reason)
	}
	if state, final, why := state(t, c, m.ID); state != hadooppb.YarnApplicationState_FINISHED || final != hadooppb.FinalApplicationStatus_APP_FAILED || !strings.Contains(why, "Main.main") {
		t.Errorf("the application is %v, %v: %s", state, final, why)
	}
}

func TestDrainedContainersAreNoFaultOfTheApplication(t *testing.T) {
	c, _, m := unmanaged(t)
	all := granted(t, m, 2)
	startIdle(t, c, m, all[0])
	c.Must("drain", "node1", "--deadline", "1ms", "--wait")
	// A failure to start would be held against the application.
	check(t, m.Start(all[1], mastertest.Shell("true")))
	statuses := ends(t, m, 2)
	if statuses[all[0].Id.GetId()].GetExitStatus() != -102 || statuses[all[1].Id.GetId()].GetExitStatus() != -100 {
		t.Errorf("the containers ended as %v", statuses)
	}
	// No heartbeat will tell of this end again.
	refused(t, m.Start(all[1], mastertest.Shell("true")), rpc.YarnException, "ended before it was started")
}

func TestOnlyTheRightTokenActs(t *testing.T) {
	c, gateway, m := unmanaged(t)
	other := gateway.Unmanaged(t, nil)
	own, others := granted(t, m, 1)[0], granted(t, other, 1)[0]

	refused(t, m.Start(others, mastertest.Shell("true")), rpc.InvalidToken, "not one that")
	refused(t, m.Stop(others), rpc.YarnException, "is not a container of")
	changed := proto.CloneOf(own)
	changed.ContainerToken.Password = others.ContainerToken.Password
	refused(t, m.Start(changed, mastertest.Shell("true")), rpc.InvalidToken, "not one that")
	_, err := m.Allocate(&hadooppb.AllocateRequest{Release: []*hadooppb.ContainerId{others.Id}})
	check(t, err)

	call := func(protocol rpc.Protocol, token *hadooppb.Token, method string) error {
		connection, err := rpc.Dial(t.Context(), gateway.Address, protocol, token)
		if err != nil {
			return err
		}
		defer connection.Close()
		return connection.Call(t.Context(), method, &hadooppb.StopContainersRequest{}, &hadooppb.StopContainersResponse{})
	}
	wrong := proto.CloneOf(m.Token)
	wrong.Password = other.Token.Password
	refused(t, call(rpc.MasterProtocol, wrong, "allocate"), rpc.InvalidToken, "password is wrong")
	refused(t, call(rpc.MasterProtocol, nil, "allocate"), rpc.AccessDenied, "only an application's token")
	refused(t, call(rpc.MasterProtocol, m.NodeToken(own), "allocate"), rpc.AccessDenied, "only an application's master")
	refused(t, call(rpc.ContainerProtocol, m.Token, "stopContainers"), rpc.AccessDenied, "token for a node")
	refused(t, call(rpc.ContainerProtocol, own.ContainerToken, "stopContainers"), rpc.InvalidToken, "not that of a running")

	// Nor does a container have Rung's own token, even in its wrapper's variables.
	check(t, m.Start(own, mastertest.Shell("! grep -aq RUNG_TOKE[N] /proc/$PPID/environ && ! "+app.Program+" cancel $RUNG_JOB")))
	if status := ends(t, m, 1)[own.Id.GetId()]; status.GetExitStatus() != 0 {
		t.Errorf("a container could act as its job: %v", status)
	}
	startIdle(t, c, other, others)

	c.Must("cancel", m.Job())
	testenv.Eventually(t, "the token to end with its job", func() bool { return gateway.Token(m.ID) == nil })
	_, err = m.Allocate(&hadooppb.AllocateRequest{})
	refused(t, err, rpc.ApplicationAttemptNotFound, "is over")

	if gateway.Idle() {
		t.Error("the host is idle while it serves a master")
	}
	c.Must("cancel", other.Job())
	testenv.Eventually(t, "the host to be idle", gateway.Idle)
}

func TestBadAsksGetOneSentenceAndLoseNothing(t *testing.T) {
	c, _, m := unmanaged(t)
	huge, labelled, gpu := mastertest.Ask("*", 1), mastertest.Ask("*", 1), mastertest.Ask("*", 1)
	huge.Capability, labelled.NodeLabelExpression = mastertest.Size(64<<10), new("fast")
	gpu.Capability.ResourceValueMap = []*hadooppb.ResourceInformation{{Key: new("yarn.io/gpu"), Value: proto.Int64(-1)}}
	for words, ask := range map[string]*hadooppb.ResourceRequest{`label "fast"`: labelled, "a plain count": gpu, "a name is": mastertest.Ask("", 1)} {
		_, err := m.Allocate(&hadooppb.AllocateRequest{Ask: []*hadooppb.ResourceRequest{ask}})
		refused(t, err, rpc.InvalidResourceRequest, words)
	}
	_, err := m.Allocate(&hadooppb.AllocateRequest{Ask: []*hadooppb.ResourceRequest{mastertest.Ask("*", 1), huge}})
	refused(t, err, rpc.InvalidResourceRequest, "16GiB")
	t.Log(err)
	if got := heartbeat(t, m).AllocatedContainers; len(got) != 1 {
		t.Errorf("the ask that went with the refused one got %v", got)
	}

	_, err = m.Allocate(&hadooppb.AllocateRequest{Ask: []*hadooppb.ResourceRequest{huge}})
	check(t, m.Finish(hadooppb.FinalApplicationStatus_APP_FAILED, "Uncaught exception"))
	if job := c.Wait(m.Job(), "failed"); err == nil || !strings.HasSuffix(job.Reason, err.Error()) {
		t.Errorf("the job's reason is %q, and the refusal was %v", job.Reason, err)
	}
}

func TestHintsAndTheBlacklistSteerContainers(t *testing.T) {
	c := harness.New(t)
	c.StartRM("")
	c.StartAgent("n1", "address: 127.0.1.1\n")
	c.StartAgent("n2", "address: 127.0.1.2\n")
	m := mastertest.NewGateway(t, c.Client()).Unmanaged(t, nil)
	var last *hadooppb.Container
	for _, node := range []string{"n2", "n1", "n2"} {
		last = heartbeat(t, m, mastertest.Ask(node, 1), mastertest.Ask("*", 1)).AllocatedContainers[0]
		if got := containerTask(t, c, last).Node; got != node {
			t.Errorf("a container that preferred %s is on %s", node, got)
		}
		heartbeat(t, m, mastertest.Ask(node, 0))
	}
	names := []string{last.NodeId.GetHost()}
	response, err := m.Allocate(&hadooppb.AllocateRequest{
		Ask: []*hadooppb.ResourceRequest{mastertest.Ask("*", 5)}, BlacklistRequest: &hadooppb.ResourceBlacklistRequest{BlacklistAdditions: names},
	})
	check(t, err)
	if len(response.AllocatedContainers) != 3 {
		t.Fatalf("with only n1's three places allowed, the master got %v", response.AllocatedContainers)
	}
	elsewhere := proto.CloneOf(last)
	elsewhere.NodeId = response.AllocatedContainers[0].NodeId
	refused(t, m.Stop(elsewhere), rpc.YarnException, "on the node 127.0.1.1")
	response, err = m.Allocate(&hadooppb.AllocateRequest{BlacklistRequest: &hadooppb.ResourceBlacklistRequest{BlacklistRemovals: names}})
	check(t, err)
	more := len(response.AllocatedContainers)
	testenv.Eventually(t, "n2 to be used again", func() bool {
		more += len(heartbeat(t, m).AllocatedContainers)
		return more == 2
	})
}

func TestContainersOutlastTheirAgentAndTheRM(t *testing.T) {
	c := harness.New(t)
	rm, agent := c.StartRM(""), c.StartAgent("n1", "")
	m := mastertest.NewGateway(t, c.Client()).Unmanaged(t, nil)
	all := granted(t, m, 2)
	startIdle(t, c, m, all[0])
	rm.Kill()
	agent.Kill()
	if response := heartbeat(t, m, mastertest.Ask("*", 1)); len(response.AllocatedContainers)+len(response.CompletedContainerStatuses) > 0 {
		t.Errorf("with no RM, the reply is %v", response)
	}
	rm.Start()
	agent.Start()
	c.WaitNode("n1", "ready")
	startIdle(t, c, m, all[1])
	testenv.Eventually(t, "the ask that was made in the outage", func() bool {
		response := heartbeat(t, m)
		if len(response.CompletedContainerStatuses) > 0 {
			t.Fatalf("a container ended: %v", response)
		}
		return len(response.AllocatedContainers) == 1
	})
}

func resourceAt(name, scheme, path string) *hadooppb.StringLocalResourceMap {
	return &hadooppb.StringLocalResourceMap{Key: &name, Value: &hadooppb.LocalResource{
		Resource: &hadooppb.URL{Scheme: &scheme, File: &path}, Type: hadooppb.LocalResourceType_FILE.Enum(),
	}}
}

func TestContainerFindsItsResourcesAndVariables(t *testing.T) {
	shown := filepath.Join(testenv.VisibleDir(t), "shown")
	private, sent := shown+"-private", filepath.Join(t.TempDir(), ".yarn-1")
	check(t, os.WriteFile(sent, []byte("sent\n"), 0o600))
	check(t, os.WriteFile(shown, []byte("shown\n"), 0o644))
	check(t, os.WriteFile(private, []byte("private\n"), 0o600))
	c := harness.Dev(t)
	shipped := resourceAt("lib/a.txt", "file", "/home/ada/a.txt")
	m := mastertest.NewGateway(t, c.Client()).Unmanaged(t, map[string]string{app.ResourceKey(shipped.Value): ".yarn-1"}, sent)
	all := granted(t, m, 2)

	launch := mastertest.Shell(`cat lib/a.txt b.txt > <LOG_DIR>/stdout; echo $CONTAINER_ID $OWN ${#LONG} >> <LOG_DIR>/stdout; test -d $LOCAL_DIRS`)
	launch.LocalResources = []*hadooppb.StringLocalResourceMap{shipped, resourceAt("b.txt", "file", shown)}
	launch.Environment = []*hadooppb.StringStringMap{
		{Key: new("OWN"), Value: new(all[0].NodeId.GetHost() + "={{NM_HOST}}")}, {Key: new("LONG"), Value: new(strings.Repeat("é", 60_000))},
	}
	check(t, m.Start(all[0], launch))

	launch = mastertest.Shell("cat c.txt")
	launch.LocalResources = []*hadooppb.StringLocalResourceMap{resourceAt("c.txt", "s3a", "/c.txt")}
	refused(t, m.Start(all[1], launch), rpc.YarnException, "was not sent with the application")
	launch.LocalResources[0] = resourceAt("../c.txt", "file", shown)
	refused(t, m.Start(all[1], launch), rpc.YarnException, "not a path inside")
	launch.LocalResources[0] = resourceAt("c.txt", "file", private)
	check(t, m.Start(all[1], launch))

	statuses := ends(t, m, 2)
	address, _, _ := strings.Cut(all[0].NodeId.GetHost(), "@")
	want := "sent\nshown\n" + ids.ContainerOf(all[0].Id).String() + " " + address + "=" + address + " 60000\n"
	if got := logOf(t, c, containerTask(t, c, all[0]), api.Stream_STREAM_STDOUT); got != want || statuses[all[0].Id.GetId()].GetExitStatus() != 0 {
		t.Errorf("the container wrote %q, and not %q; %v", got, want, statuses)
	}
	if got := statuses[all[1].Id.GetId()].GetDiagnostics(); !strings.Contains(got, "shown-private") || !strings.Contains(got, "permission denied") {
		t.Errorf("for a file that the task may not read, the diagnostics are %q", got)
	}
}

func TestSparkIsRunningOnlyFromItsMastersFirstHeartbeat(t *testing.T) {
	c, gateway, other := unmanaged(t)
	if got, _, _ := state(t, c, other.ID); got != hadooppb.YarnApplicationState_RUNNING {
		t.Errorf("another application is %v once its master has registered", got)
	}
	manifest := &app.Manifest{Submission: &hadooppb.ApplicationSubmissionContext{UnmanagedAm: new(true), ApplicationType: new("SPARK")}}
	id := mastertest.Submit(t, c.Client(), manifest)
	check(t, gateway.ServeUnmanaged(t.Context(), c.Client(), manifest))
	m := mastertest.Register(t, id, gateway.Address, gateway.Token(id))
	before, _, _ := state(t, c, id)
	heartbeat(t, m)
	if after, _, _ := state(t, c, id); before != hadooppb.YarnApplicationState_ACCEPTED || after != hadooppb.YarnApplicationState_RUNNING {
		t.Errorf("Spark is %v before its first heartbeat, and %v after", before, after)
	}
}
