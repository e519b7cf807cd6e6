package rest

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/rung/rung/yarn/app"
	"github.com/rung/rung/yarn/hadooppb"
	"github.com/rung/rung/yarn/ids"
	"github.com/rung/rung/yarn/rpc"
)

type application struct {
	ID           string  `json:"id"`
	User         string  `json:"user"`
	Name         string  `json:"name"`
	Queue        string  `json:"queue"`
	Priority     int32   `json:"priority"`
	State        string  `json:"state"`
	FinalStatus  string  `json:"finalStatus"`
	Progress     float32 `json:"progress"`
	TrackingUI   string  `json:"trackingUI"`
	TrackingURL  string  `json:"trackingUrl,omitempty"`
	Diagnostics  string  `json:"diagnostics"`
	Cluster      int64   `json:"clusterId"`
	Type         string  `json:"applicationType"`
	Tags         string  `json:"applicationTags"`
	Started      int64   `json:"startedTime"`
	Launched     int64   `json:"launchTime"`
	Finished     int64   `json:"finishedTime"`
	Elapsed      int64   `json:"elapsedTime"`
	MasterLogs   string  `json:"amContainerLogs,omitempty"`
	MasterNode   string  `json:"amHostHttpAddress,omitempty"`
	Memory       int64   `json:"allocatedMB"`
	Cores        int32   `json:"allocatedVCores"`
	Containers   int32   `json:"runningContainers"`
	MemoryTime   int64   `json:"memorySeconds"`
	CoreTime     int64   `json:"vcoreSeconds"`
	Unmanaged    bool    `json:"unmanagedApplication"`
	MasterLabels string  `json:"amNodeLabelExpression"`
}

// LogsAddress is where a person reads a container's logs. host is the gateway's, which stands in for every node.
func LogsAddress(host string, id ids.Container, user string) string {
	return fmt.Sprintf("http://%s/node/containerlogs/%s/%s", host, id, user)
}

func applicationOf(report *hadooppb.ApplicationReport, host string) application {
	id, usage, state := ids.ApplicationOf(report.ApplicationId), report.AppResourceUsage, report.GetYarnApplicationState()
	info := application{
		ID: id.String(), Cluster: id.Cluster, User: report.GetUser(), Name: report.GetName(), Queue: report.GetQueue(),
		State: state.String(), FinalStatus: strings.TrimPrefix(report.GetFinalApplicationStatus().String(), "APP_"),
		Progress: 100 * report.GetProgress(), TrackingUI: "UNASSIGNED", Type: report.GetApplicationType(), Tags: strings.Join(report.ApplicationTags, ","),
		Diagnostics: report.GetDiagnostics(), Unmanaged: report.GetUnmanagedApplication(), Priority: report.Priority.GetPriority(),
		Started: report.GetStartTime(), Launched: report.GetLaunchTime(), Finished: report.GetFinishTime(),
		Memory: usage.GetUsedResources().GetMemory(), Cores: usage.GetUsedResources().GetVirtualCores(), Containers: usage.GetNumUsedContainers(),
		MemoryTime: usage.GetMemorySeconds(), CoreTime: usage.GetVcoreSeconds(),
	}
	if info.Started > 0 {
		info.Elapsed = max(0, cmp.Or(info.Finished, time.Now().UnixMilli())-info.Started)
	}
	if address := report.GetTrackingUrl(); address != app.Unknown {
		info.TrackingURL, info.TrackingUI = address, "ApplicationMaster"
		if state > hadooppb.YarnApplicationState_RUNNING {
			info.TrackingUI = "History"
		}
	}
	if info.Launched > 0 && !info.Unmanaged {
		master := app.MasterContainer(ids.AttemptOf(report.CurrentApplicationAttemptId))
		info.MasterNode, info.MasterLogs = host, LogsAddress(host, master, info.User)
	}
	return info
}

func applicationID(text string) (ids.Application, error) {
	id, err := ids.ParseApplication(text)
	if err != nil {
		return id, Errorf(http.StatusBadRequest, "%s", err)
	}
	return id, nil
}

func (a *API) report(r *http.Request) (*hadooppb.ApplicationReport, error) {
	id, err := applicationID(r.PathValue("id"))
	if err != nil {
		return nil, err
	}
	response, err := a.Report(r.Context(), &hadooppb.GetApplicationReportRequest{ApplicationId: id.Proto()})
	return response.GetApplicationReport(), err
}

func (a *API) application(r *http.Request) (application, error) {
	report, err := a.report(r)
	if err != nil {
		return application{}, err
	}
	return applicationOf(report, r.Host), nil
}

func (a *API) state(r *http.Request) (string, error) {
	info, err := a.application(r)
	return info.State, err
}

func (a *API) queue(r *http.Request) (string, error) {
	info, err := a.application(r)
	return info.Queue, err
}

func statesIn(q *query) []hadooppb.YarnApplicationState {
	return choices[hadooppb.YarnApplicationState](q, hadooppb.YarnApplicationState_value, "", "states", "state")
}

func (a *API) applications(r *http.Request) (found []application, _ error) {
	q := &query{Values: r.URL.Query()}
	request := &hadooppb.GetApplicationsRequest{
		ApplicationStates: statesIn(q), Users: q.words("user"), Queues: q.words("queue"), Name: new(q.Get("name")),
		ApplicationTypes: q.words("applicationTypes"), ApplicationTags: q.words("applicationTags"),
		StartBegin: q.number("startedTimeBegin", 0), StartEnd: q.number("startedTimeEnd", 0),
		FinishBegin: q.number("finishedTimeBegin", 0), FinishEnd: q.number("finishedTimeEnd", 0),
	}
	limit, finals := q.number("limit", 1), choices[hadooppb.FinalApplicationStatus](q, hadooppb.FinalApplicationStatus_value, "APP_", "finalStatus")
	if q.err != nil {
		return nil, q.err
	}
	if len(finals) == 0 { // The protocol has no such filter, so its limit would come too soon.
		request.Limit = limit
	}
	response, err := a.List(r.Context(), request)
	for _, report := range response.GetApplications() {
		if (len(finals) == 0 || slices.Contains(finals, report.GetFinalApplicationStatus())) && (limit == nil || int64(len(found)) < *limit) {
			found = append(found, applicationOf(report, r.Host))
		}
	}
	return found, err
}

type statistic struct {
	State string `json:"state"`
	Type  string `json:"type"`
	Count int    `json:"count"`
}

func (a *API) statistics(r *http.Request) (items []statistic, _ error) {
	q := &query{Values: r.URL.Query()}
	states, types := statesIn(q), q.words("applicationTypes")
	if len(types) > 1 {
		q.err = Errorf(http.StatusBadRequest, "applicationTypes may name only one type here; ask once for each")
	}
	if q.err != nil {
		return nil, q.err
	}
	count, err := a.countApplications(r, &hadooppb.GetApplicationsRequest{ApplicationStates: states, ApplicationTypes: types})
	if len(states) == 0 {
		for _, state := range slices.Sorted(maps.Keys(hadooppb.YarnApplicationState_name)) {
			states = append(states, hadooppb.YarnApplicationState(state))
		}
	}
	for _, state := range states {
		items = append(items, statistic{state.String(), strings.ToLower(cmp.Or(strings.Join(types, ""), "*")), count[state]})
	}
	return items, err
}

func (a *API) countApplications(r *http.Request, request *hadooppb.GetApplicationsRequest) (map[hadooppb.YarnApplicationState]int, error) {
	response, err := a.List(r.Context(), request)
	count := map[hadooppb.YarnApplicationState]int{}
	for _, report := range response.GetApplications() {
		count[report.GetYarnApplicationState()]++
	}
	return count, err
}

type attempt struct {
	Number      int32  `json:"id"`
	ID          string `json:"appAttemptId"`
	State       string `json:"appAttemptState"`
	Started     int64  `json:"startTime"`
	Finished    int64  `json:"finishedTime"`
	Container   string `json:"containerId"`
	Node        string `json:"nodeId"`
	NodeAddress string `json:"nodeHttpAddress"`
	Logs        string `json:"logsLink"`
}

func (a *API) attempts(r *http.Request) (attempts []attempt, _ error) {
	id, err := applicationID(r.PathValue("id"))
	if err != nil {
		return nil, err
	}
	response, err := a.Attempts(r.Context(), &hadooppb.GetApplicationAttemptsRequest{ApplicationId: id.Proto()})
	for _, report := range response.GetApplicationAttempts() {
		id := ids.AttemptOf(report.ApplicationAttemptId)
		info := attempt{
			Number: id.Number, ID: id.String(), State: strings.TrimPrefix(report.GetYarnApplicationAttemptState().String(), "APP_ATTEMPT_"),
			Started: report.GetStartTime(), Finished: report.GetFinishTime(),
		}
		// A master that waits, or is unmanaged, has no container.
		found, err := a.Container(r.Context(), &hadooppb.GetContainerReportRequest{ContainerId: report.AmContainerId})
		if err == nil {
			master := containerOf(found.ContainerReport)
			info.Container, info.Node, info.NodeAddress, info.Logs = master.ID, master.Node, r.Host, master.Logs
		} else if refused, ok := errors.AsType[*rpc.Error](err); !ok || refused.Class != rpc.ContainerNotFound {
			return nil, err
		}
		attempts = append(attempts, info)
	}
	return attempts, err
}

type container struct {
	ID          string `json:"containerId"`
	Memory      int64  `json:"allocatedMB"`
	Cores       int32  `json:"allocatedVCores"`
	Assigned    string `json:"assignedNodeId"`
	Node        string `json:"nodeId"`
	NodeAddress string `json:"nodeHttpAddress"`
	Started     int64  `json:"startedTime"`
	State       string `json:"containerState"`
	Logs        string `json:"logUrl"`
}

func containerOf(report *hadooppb.ContainerReport) container {
	return container{
		ID: ids.ContainerOf(report.ContainerId).String(), Memory: report.Resource.GetMemory(), Cores: report.Resource.GetVirtualCores(),
		Assigned: nodeName(report.NodeId), Node: nodeName(report.NodeId), NodeAddress: report.GetNodeHttpAddress(),
		Started: report.GetCreationTime(), State: strings.TrimPrefix(report.GetContainerState().String(), "C_"), Logs: report.GetLogUrl(),
	}
}

func (a *API) containers(r *http.Request) (containers []container, _ error) {
	id, err := ids.ParseAttempt(r.PathValue("attempt"))
	if err != nil {
		return nil, Errorf(http.StatusBadRequest, "%s", err)
	}
	response, err := a.Containers(r.Context(), &hadooppb.GetContainersRequest{ApplicationAttemptId: id.Proto()})
	for _, report := range response.GetContainers() {
		containers = append(containers, containerOf(report))
	}
	return containers, err
}
