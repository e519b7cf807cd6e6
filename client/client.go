// Package client submits and follows Rung's jobs. The CLI, the dashboard and application masters all use it.
//
// Every call finds the leading RM and carries on across a restart or a failover. An error that the RM gave is an
// *Error, whose text is fit to show a person.
package client

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"hash/crc32"
	"os"
	"path/filepath"
	"strconv"
	"sync/atomic"

	"github.com/rung/rung/api"
	"github.com/rung/rung/internal/direct"
	"github.com/rung/rung/internal/rmconn"
)

// Options say how to reach the RM. The zero value suits the RM's own host and the inside of a task.
type Options struct {
	// Addr is a socket's path or HOST:PORT, or several with commas between.
	// If it is empty, RUNG_ADDR serves, then the saved login, and then api.DefaultSocket.
	Addr string
	// Token makes calls as a job. If it is empty, RUNG_TOKEN serves.
	Token string
	// TLS is for HOST:PORT. If it is nil, the saved login serves.
	TLS *tls.Config
	// Waiting, if set, is told once when calls have been held up for a few seconds, and why.
	Waiting func(error)
}

// Client is a connection to a cluster. It is safe for concurrent use.
// The embedded clients give the contract's plain calls, such as GetJob, Cancel and Drain, with retries.
type Client struct {
	api.JobsClient
	api.ClusterClient
	api.TrustClient

	conn         *rmconn.Conn
	options      Options
	stopRenewing func()
	store        direct.Store
	// reached says that an RM has taken a call, so its absence is an outage and not a wrong address.
	reached atomic.Bool
	warned  atomic.Bool
}

// Dial returns a client. It connects at the first call.
func Dial(options Options) (*Client, error) {
	options, login, err := resolve(options)
	if err != nil {
		return nil, err
	}
	var metadata []string
	if options.Token != "" {
		metadata = []string{api.TokenKey, options.Token}
	}
	c := &Client{options: options}
	if cache, err := os.UserCacheDir(); err == nil {
		c.store.Mark = filepath.Join(cache, "rung", fmt.Sprintf("store-out-of-reach-%08x", crc32.ChecksumIEEE([]byte(options.Addr))))
	}
	if c.conn, err = rmconn.Dial(options.Addr, options.TLS, metadata...); err != nil {
		return nil, err
	}
	if login != nil {
		c.conn.Learn(func(alive []string) { saveRMs(login, alive) })
	}
	c.JobsClient, c.ClusterClient = api.NewJobsClient(retrying{c}), api.NewClusterClient(retrying{c})
	c.TrustClient, c.stopRenewing = api.NewTrustClient(retrying{c}), keepRenewed(login, options.Addr)
	return c, nil
}

// Close ends all calls.
func (c *Client) Close() error {
	c.stopRenewing()
	return c.conn.Close()
}

// Addr is the address, or the list of them, that the client uses.
func (c *Client) Addr() string { return c.options.Addr }

// OwnJob returns the job of the task in which this program runs.
func OwnJob() (uint64, error) {
	text, set := os.LookupEnv("RUNG_JOB")
	if !set {
		return 0, errors.New("this is not a task, since RUNG_JOB is not set; name a job")
	}
	return ParseJob(text)
}

// ParseJob reads a job's number.
func ParseJob(text string) (uint64, error) {
	job, err := strconv.ParseUint(text, 10, 64)
	if err != nil || job == 0 {
		return 0, fmt.Errorf("%.60q is not a job's number; `rung jobs` lists them", text)
	}
	return job, nil
}

// Job returns a job's summary.
func (c *Client) Job(ctx context.Context, job uint64) (*api.Job, error) {
	return c.GetJob(ctx, &api.JobRef{Job: job})
}
