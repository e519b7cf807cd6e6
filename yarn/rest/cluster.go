package rest

import (
	"fmt"
	"net/http"
	"strings"

	"github.com/rung/rung/internal/version"
	"github.com/rung/rung/yarn/hadooppb"
)

type clusterInfo struct {
	ID        int64  `json:"id"`
	StartedOn int64  `json:"startedOn"`
	State     string `json:"state"`
	HAState   string `json:"haState"`
	Version   string `json:"resourceManagerVersion"`
}

// info is always active, since the gateway finds the RM that leads.
func (a *API) info(*http.Request) (clusterInfo, error) {
	return clusterInfo{ID: a.Cluster, StartedOn: a.Began.UnixMilli(), State: "STARTED", HAState: "ACTIVE", Version: "Rung " + version.String()}, nil
}

type room struct {
	Memory int64 `json:"memory"`
	Cores  int64 `json:"vCores"`
}

func roomOf(size *hadooppb.Resource) room {
	return room{size.GetMemory(), int64(size.GetVirtualCores())}
}

type node struct {
	ID           string `json:"id"`
	Host         string `json:"nodeHostName"`
	Address      string `json:"nodeHTTPAddress"`
	Rack         string `json:"rack"`
	State        string `json:"state"`
	HealthReport string `json:"healthReport"`
	HealthAt     int64  `json:"lastHealthUpdate"`
	Containers   int32  `json:"numContainers"`
	UsedMemory   int64  `json:"usedMemoryMB"`
	FreeMemory   int64  `json:"availMemoryMB"`
	UsedCores    int64  `json:"usedVirtualCores"`
	FreeCores    int64  `json:"availableVirtualCores"`
	Total        room   `json:"totalResource"`
}

func nodeName(id *hadooppb.NodeId) string { return fmt.Sprintf("%s:%d", id.GetHost(), id.GetPort()) }

func (a *API) listNodes(r *http.Request, states ...hadooppb.NodeState) (nodes []node, _ error) {
	response, err := a.Nodes(r.Context(), &hadooppb.GetClusterNodesRequest{NodeStates: states})
	for _, report := range response.GetNodeReports() {
		total, used := roomOf(report.Capability), roomOf(report.Used)
		nodes = append(nodes, node{
			ID: nodeName(report.NodeId), Host: report.NodeId.GetHost(), Address: r.Host, Rack: report.GetRackName(),
			State: strings.TrimPrefix(report.GetNodeState().String(), "NS_"), HealthReport: report.GetHealthReport(),
			HealthAt: report.GetLastHealthReportTime(), Containers: report.GetNumContainers(), Total: total,
			UsedMemory: used.Memory, FreeMemory: max(0, total.Memory-used.Memory), UsedCores: used.Cores, FreeCores: max(0, total.Cores-used.Cores),
		})
	}
	return nodes, err
}

func (a *API) nodes(r *http.Request) ([]node, error) {
	q := &query{Values: r.URL.Query()}
	states := choices[hadooppb.NodeState](q, hadooppb.NodeState_value, "NS_", "states", "state")
	if q.err != nil {
		return nil, q.err
	}
	return a.listNodes(r, states...)
}

func (a *API) node(r *http.Request) (node, error) {
	nodes, err := a.listNodes(r)
	for _, one := range nodes {
		if one.ID == r.PathValue("node") {
			return one, nil
		}
	}
	if err == nil {
		err = Errorf(http.StatusNotFound, "there is no node %.300q; %s/nodes lists them", r.PathValue("node"), Root)
	}
	return node{}, err
}

// metrics are all whole numbers. Rung reserves nothing in YARN's sense, and has no state for some of its kinds of node.
func (a *API) metrics(r *http.Request) (map[string]int64, error) {
	nodes, err := a.listNodes(r)
	if err != nil {
		return nil, err
	}
	root, err := a.rootQueue(r)
	if err != nil {
		return nil, err
	}
	count, err := a.countApplications(r, &hadooppb.GetApplicationsRequest{})
	metrics := map[string]int64{
		"appsPending": int64(count[hadooppb.YarnApplicationState_ACCEPTED]), "appsRunning": int64(count[hadooppb.YarnApplicationState_RUNNING]),
		"appsCompleted": int64(count[hadooppb.YarnApplicationState_FINISHED]), "appsFailed": int64(count[hadooppb.YarnApplicationState_FAILED]),
		"appsKilled": int64(count[hadooppb.YarnApplicationState_KILLED]), "appsSubmitted": 0,
		"containersAllocated": root.QueueStatistics.GetAllocatedContainers(), "containersPending": root.QueueStatistics.GetPendingContainers(),
		"containersReserved": 0, "reservedMB": 0, "reservedVirtualCores": 0, "decommissioningNodes": 0, "rebootedNodes": 0, "shutdownNodes": 0,
	}
	for _, n := range count {
		metrics["appsSubmitted"] += int64(n)
	}
	var used, free room
	inState := map[string]int64{}
	for _, one := range nodes {
		inState[one.State]++
		used = room{used.Memory + one.UsedMemory, used.Cores + one.UsedCores}
		if one.State == "RUNNING" {
			free = room{free.Memory + one.FreeMemory, free.Cores + one.FreeCores}
		}
	}
	metrics["allocatedMB"], metrics["availableMB"], metrics["totalMB"] = used.Memory, free.Memory, used.Memory+free.Memory
	metrics["allocatedVirtualCores"], metrics["availableVirtualCores"], metrics["totalVirtualCores"] = used.Cores, free.Cores, used.Cores+free.Cores
	metrics["totalNodes"], metrics["activeNodes"], metrics["lostNodes"] = int64(len(nodes)), inState["RUNNING"], inState["LOST"]
	metrics["unhealthyNodes"], metrics["decommissionedNodes"] = inState["UNHEALTHY"], inState["DECOMMISSIONED"]
	return metrics, err
}

func (a *API) rootQueue(r *http.Request) (*hadooppb.QueueInfo, error) {
	response, err := a.Queue(r.Context(), &hadooppb.GetQueueInfoRequest{IncludeChildQueues: new(true), Recursive: new(true)})
	return response.GetQueueInfo(), err
}

// A queue is as the capacity scheduler describes one. Its capacities are percentages.
type queue struct {
	Type         string             `json:"type,omitempty"`
	Name         string             `json:"queueName"`
	State        string             `json:"state"`
	Capacity     float32            `json:"capacity"`
	Used         float32            `json:"usedCapacity"`
	Most         float32            `json:"maxCapacity"`
	OfAll        float32            `json:"absoluteCapacity"`
	UsedOfAll    float32            `json:"absoluteUsedCapacity"`
	MostOfAll    float32            `json:"absoluteMaxCapacity"`
	Applications int64              `json:"numApplications"`
	Active       int64              `json:"numActiveApplications"`
	Pending      int64              `json:"numPendingApplications"`
	Containers   int64              `json:"numContainers"`
	Allocated    int64              `json:"allocatedContainers"`
	Waiting      int64              `json:"pendingContainers"`
	Room         room               `json:"resourcesUsed"`
	Queues       map[string][]queue `json:"queues,omitempty"`
}

// queueOf describes a queue and those beneath it. Its parent's capacity is that part of the cluster.
func queueOf(info *hadooppb.QueueInfo, parent float32) queue {
	capacity, most, stats := 100*info.GetCapacity(), 100*info.GetMaximumCapacity(), info.GetQueueStatistics()
	described := queue{
		Type: "capacitySchedulerLeafQueueInfo", Name: info.GetQueueName(), State: strings.TrimPrefix(info.GetState().String(), "Q_"),
		Capacity: capacity, Used: 100 * info.GetCurrentCapacity(), Most: most, OfAll: parent * capacity,
		UsedOfAll: parent * capacity * info.GetCurrentCapacity(), MostOfAll: most,
		Applications: stats.GetNumAppsRunning() + stats.GetNumAppsPending(), Active: stats.GetNumAppsRunning(), Pending: stats.GetNumAppsPending(),
		Containers: stats.GetAllocatedContainers(), Allocated: stats.GetAllocatedContainers(), Waiting: stats.GetPendingContainers(),
		Room: room{stats.GetAllocatedMemoryMb(), stats.GetAllocatedVcores()},
	}
	var children []queue
	for _, child := range info.GetChildQueues() {
		children = append(children, queueOf(child, parent*info.GetCapacity()))
	}
	if len(children) > 0 {
		described.Type, described.Queues = "", map[string][]queue{"queue": children}
	}
	return described
}

func (a *API) scheduler(r *http.Request) (map[string]queue, error) {
	info, err := a.rootQueue(r)
	root := queueOf(info, 1)
	root.Type = "capacityScheduler"
	return map[string]queue{"schedulerInfo": root}, err
}
