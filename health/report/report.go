// Package report is what a daemon's health endpoint says: the JSON, how to fetch it, and how to print it.
// It imports only the standard library, so that the CLI stays small.
package report

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"time"
)

// Where the endpoints listen unless they are told otherwise.
const (
	AgentAddr = "127.0.0.1:8042"
	RMAddr    = "127.0.0.1:8043"
)

// State says how one check is doing.
type State string

// The states of a check. Only Failing stops work.
const (
	Pending State = "pending"
	OK      State = "ok"
	Warning State = "warning"
	Failing State = "failing"
)

// Report is the body of /health.
type Report struct {
	// Daemon is "agent" or "rm".
	Daemon  string    `json:"daemon"`
	Name    string    `json:"name"`
	Version string    `json:"version"`
	Healthy bool      `json:"healthy"`
	Since   time.Time `json:"since"`
	Reason  string    `json:"reason,omitempty"`
	Checks  []Check   `json:"checks"`
	Disks   []Disk    `json:"disks,omitempty"`
	Lanes   []Lane    `json:"lanes,omitempty"`
	// Restrictions are what the RM last said of the node.
	Restrictions []Restriction `json:"restrictions,omitempty"`
}

// Restriction is something that the RM or an admin has decided about a node, such as a drain.
type Restriction struct {
	// Code is drained, maintenance, blacklisted, probation or throttled.
	Code   string `json:"code"`
	Text   string `json:"text"`
	Advice string `json:"advice,omitempty"`
}

// Check is the latest result of one check.
type Check struct {
	// Code is stable, and with Mount or Disk it tells checks apart.
	Code string `json:"code"`
	// Mount is set on the check of an allowed mount. Its failure stops only the tasks that need that mount.
	Mount string `json:"mount,omitempty"`
	// Disk is set on a check of one of the work_dirs. Its failure leaves only that disk out.
	Disk string `json:"disk,omitempty"`
	// Devices is set on the check of the node's devices. Its failure leaves out only those that it names.
	Devices   bool   `json:"devices,omitempty"`
	State     State  `json:"state"`
	Value     string `json:"value"`
	Threshold string `json:"threshold"`
	// Since is when State last changed.
	Since time.Time `json:"since"`
	// Message says what is wrong, and Advice what to do. Both are empty while all is well.
	Message string `json:"message,omitempty"`
	Advice  string `json:"advice,omitempty"`
}

// Lane is the queue of one lane on a node.
type Lane struct {
	Name    string `json:"name"`
	Depth   int    `json:"depth"`
	Running int    `json:"running"`
	// WaitSeconds is how long the oldest attempt in the queue has waited.
	WaitSeconds float64 `json:"wait_seconds"`
}

// Fetch asks the endpoint at addr, which is HOST:PORT, for its report.
func Fetch(ctx context.Context, addr string) (Report, error) {
	const (
		patience = 10 * time.Second
		maxSize  = 4 << 20
	)
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+strings.TrimPrefix(addr, "http://")+"/health", nil)
	if err != nil {
		return Report{}, fmt.Errorf("cannot read %q as an address; write it like %s", addr, AgentAddr)
	}
	client := http.Client{Timeout: patience, Transport: &http.Transport{DisableKeepAlives: true}}
	response, err := client.Do(request)
	if err != nil {
		if cause, ok := errors.AsType[*url.Error](err); ok {
			err = cause.Err
		}
		return Report{}, fmt.Errorf("no health endpoint answers at %s (%w); start the daemon, or give the address in its health.listen", addr, err)
	}
	defer response.Body.Close()
	var report Report
	if err := json.NewDecoder(io.LimitReader(response.Body, maxSize)).Decode(&report); err != nil || report.Daemon == "" {
		return Report{}, fmt.Errorf("what answers at %s is not Rung; set health.listen to a free port, and give that address", addr)
	}
	return report, nil
}
