// Package rest answers the ResourceManager's REST API, under /ws/v1/cluster, by turning each request into calls of
// YARN's client protocol. It does not know who is calling: its server admits only one user's own programs.
package rest

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"mime"
	"net/http"
	"strings"
	"time"

	"github.com/rung/rung/internal/resource"
	"github.com/rung/rung/yarn/hadooppb"
)

const (
	// Root is the path under which the API stands.
	Root = "/ws/v1/cluster"
	// MaxBodyBytes is the same as for a request on the RPC port.
	MaxBodyBytes = 4 * resource.MiB
	// patience covers a failover of the RM, and the wait for a submission's files.
	patience = time.Minute
)

// An API has the calls of the client protocol that the requests become.
type API struct {
	// Cluster is the first number of every new application's id.
	Cluster int64
	Began   time.Time

	NewApplication func(context.Context, *hadooppb.GetNewApplicationRequest) (*hadooppb.GetNewApplicationResponse, error)
	Submit         func(context.Context, *hadooppb.SubmitApplicationRequest) (*hadooppb.SubmitApplicationResponse, error)
	Kill           func(context.Context, *hadooppb.KillApplicationRequest) (*hadooppb.KillApplicationResponse, error)
	Move           func(context.Context, *hadooppb.MoveApplicationAcrossQueuesRequest) (*hadooppb.MoveApplicationAcrossQueuesResponse, error)
	SetPriority    func(context.Context, *hadooppb.UpdateApplicationPriorityRequest) (*hadooppb.UpdateApplicationPriorityResponse, error)
	SetTimeouts    func(context.Context, *hadooppb.UpdateApplicationTimeoutsRequest) (*hadooppb.UpdateApplicationTimeoutsResponse, error)
	Report         func(context.Context, *hadooppb.GetApplicationReportRequest) (*hadooppb.GetApplicationReportResponse, error)
	List           func(context.Context, *hadooppb.GetApplicationsRequest) (*hadooppb.GetApplicationsResponse, error)
	Attempts       func(context.Context, *hadooppb.GetApplicationAttemptsRequest) (*hadooppb.GetApplicationAttemptsResponse, error)
	Container      func(context.Context, *hadooppb.GetContainerReportRequest) (*hadooppb.GetContainerReportResponse, error)
	Containers     func(context.Context, *hadooppb.GetContainersRequest) (*hadooppb.GetContainersResponse, error)
	Nodes          func(context.Context, *hadooppb.GetClusterNodesRequest) (*hadooppb.GetClusterNodesResponse, error)
	Queue          func(context.Context, *hadooppb.GetQueueInfoRequest) (*hadooppb.GetQueueInfoResponse, error)
}

// Handle adds the API's paths.
func (a *API) Handle(mux *http.ServeMux) {
	add := func(method, path string, handler http.Handler) {
		mux.Handle(method+" "+Root+path, handler)
		mux.Handle(method+" "+Root+path+"/{$}", handler)
	}
	add("GET", "", Object("clusterInfo", a.info))
	add("GET", "/info", Object("clusterInfo", a.info))
	add("GET", "/metrics", Object("clusterMetrics", a.metrics))
	add("GET", "/scheduler", Object("scheduler", a.scheduler))
	add("GET", "/nodes", Object("nodes", list("node", a.nodes)))
	add("GET", "/nodes/{node}", Object("node", a.node))
	add("GET", "/apps", Object("apps", list("app", a.applications)))
	add("GET", "/appstatistics", Object("appStatInfo", list("statItem", a.statistics)))
	add("GET", "/apps/{id}", Object("app", a.application))
	add("GET", "/apps/{id}/appattempts", Object("appAttempts", list("appAttempt", a.attempts)))
	add("GET", "/apps/{id}/appattempts/{attempt}/containers", Object("containers", list("container", a.containers)))
	add("GET", "/apps/{id}/state", Object("state", a.state))
	add("GET", "/apps/{id}/queue", Object("queue", a.queue))
	add("GET", "/apps/{id}/priority", Object("priority", a.priority))
	add("GET", "/apps/{id}/timeouts", Object("timeouts", list("timeout", a.timeouts)))
	add("GET", "/apps/{id}/timeouts/{type}", Object("timeout", a.timeout))
	add("POST", "/apps/new-application", call(a.newApplication))
	add("POST", "/apps", call(a.submit))
	add("PUT", "/apps/{id}/state", call(a.kill))
	add("PUT", "/apps/{id}/queue", changing(Object("queue", a.queue), a.move))
	add("PUT", "/apps/{id}/priority", changing(Object("priority", a.priority), a.setPriority))
	add("PUT", "/apps/{id}/timeout", changing(Object("timeout", a.timeout), a.setTimeout))
}

// A call is a handler that speaks JSON, and leaves it to its caller to answer an error.
type call func(http.ResponseWriter, *http.Request) error

func (c call) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	ctx, cancel := context.WithTimeout(r.Context(), patience)
	defer cancel()
	if accept := r.Header.Get("Accept"); strings.Contains(accept, "xml") && !strings.Contains(accept, "json") && !strings.Contains(accept, "*/*") {
		Fail(w, Errorf(http.StatusNotAcceptable, "Rung answers only in JSON; send the header Accept: application/json"))
	} else if err := c(w, r.WithContext(ctx)); err != nil {
		Fail(w, err)
	}
}

// Object answers as Hadoop does, with a JSON object whose one key names the value.
func Object[T any](key string, value func(*http.Request) (T, error)) http.Handler {
	return call(func(w http.ResponseWriter, r *http.Request) error {
		got, err := value(r)
		if err == nil {
			reply(w, http.StatusOK, map[string]T{key: got})
		}
		return err
	})
}

// list puts items under a key. No items are an empty array.
func list[T any](key string, items func(*http.Request) ([]T, error)) func(*http.Request) (map[string][]T, error) {
	return func(r *http.Request) (map[string][]T, error) {
		got, err := items(r)
		return map[string][]T{key: append([]T{}, got...)}, err
	}
}

func reply[T any](w http.ResponseWriter, status int, value T) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(value) // The client may have gone.
}

// read insists on JSON's content type, which no web page can send to another origin without asking first.
func read[T any](w http.ResponseWriter, r *http.Request) (value T, _ error) {
	if kind, _, _ := mime.ParseMediaType(r.Header.Get("Content-Type")); kind != "application/json" {
		return value, Errorf(http.StatusUnsupportedMediaType, "Rung reads only JSON; send that, with the header Content-Type: application/json")
	}
	tooLarge := Errorf(http.StatusRequestEntityTooLarge, "the request's body is larger than the limit of %s; move long values into resources", MaxBodyBytes)
	if r.ContentLength > int64(MaxBodyBytes) {
		return value, tooLarge
	}
	_ = http.NewResponseController(w).SetReadDeadline(time.Now().Add(patience)) // The next read would fail too.
	body, err := io.ReadAll(http.MaxBytesReader(w, r.Body, int64(MaxBodyBytes)))
	if _, over := errors.AsType[*http.MaxBytesError](err); over {
		return value, tooLarge
	}
	if err == nil {
		err = json.Unmarshal([]byte(strings.TrimPrefix(string(body), "\uFEFF")), &value)
	}
	if err != nil {
		return value, Errorf(http.StatusBadRequest, "the request's body cannot be read: %.300s", err)
	}
	return value, nil
}
