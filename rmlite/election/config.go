package election

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net/url"
	"strings"
	"time"

	"go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/client/pkg/v3/transport"
	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"
	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/status"

	"github.com/rung/rung/internal/resource"
	"github.com/rung/rung/internal/textfile"
)

// connectTimeout is how long an RM that starts waits for etcd.
const connectTimeout = 10 * time.Second

// EtcdConfig says how to reach etcd.
type EtcdConfig struct {
	// Endpoints are the members' URLs, all http:// or all https://.
	Endpoints []string `yaml:"endpoints"`
	// Prefix starts every key. Clusters that share an etcd each need their own.
	// The default is /rung/.
	Prefix string `yaml:"prefix"`
	// CAFile holds the certificates that vouch for etcd. The default is the host's.
	CAFile string `yaml:"ca_file"`
	// CertFile and KeyFile are the RM's own, for an etcd that asks for them.
	CertFile string `yaml:"cert_file"`
	KeyFile  string `yaml:"key_file"`
	// Username and PasswordFile are for etcd's own authentication.
	Username     string `yaml:"username"`
	PasswordFile string `yaml:"password_file"`
	// Compact says whether the RM compacts etcd's history. Unset, it does so while etcd holds no other keys.
	Compact *bool `yaml:"compact"`
}

func (c EtcdConfig) prefix() string {
	return strings.TrimSuffix(cmp.Or(c.Prefix, "/rung"), "/") + "/"
}

func (c EtcdConfig) secure() bool { return strings.HasPrefix(c.Endpoints[0], "https://") }

// Validate reports the first setting that cannot work. It reads no file.
func (c EtcdConfig) Validate() error {
	if len(c.Endpoints) == 0 {
		return errors.New("etcd has no endpoints: give at least one URL, such as https://etcd1:2379")
	}
	for _, endpoint := range c.Endpoints {
		u, err := url.Parse(endpoint)
		switch {
		case err == nil && u.User != nil:
			return fmt.Errorf("the etcd endpoint %s holds credentials: use username and password_file", u.Redacted())
		case err != nil || u.Port() == "" || !strings.HasPrefix(endpoint, "http://") && !strings.HasPrefix(endpoint, "https://"):
			return fmt.Errorf("the etcd endpoint %q is not a URL with a port, such as https://etcd1:2379", endpoint)
		case c.secure() != (u.Scheme == "https"):
			return errors.New("etcd's endpoints mix http:// and https://: use one for all")
		}
	}
	switch {
	case !c.secure() && c.CAFile+c.CertFile+c.KeyFile != "":
		return errors.New("etcd has TLS files but http:// endpoints: write https://")
	case (c.Username == "") != (c.PasswordFile == ""):
		return errors.New("etcd's username and password_file go together: give both or neither")
	}
	return nil
}

// tls checks the settings, and returns nil if the endpoints are plain.
func (c EtcdConfig) tls() (*tls.Config, error) {
	if err := c.Validate(); err != nil || !c.secure() {
		return nil, err
	}
	// These read the RM's certificate afresh for each connection, so it can be renewed.
	config, err := transport.TLSInfo{TrustedCAFile: c.CAFile, CertFile: c.CertFile, KeyFile: c.KeyFile}.ClientConfig()
	if err != nil {
		return nil, fmt.Errorf("etcd's ca_file, cert_file and key_file: %w", err)
	}
	return config, nil
}

func (c EtcdConfig) password() (string, error) {
	if c.Username == "" {
		return "", nil
	}
	text, err := textfile.Read(c.PasswordFile, 64*resource.KiB)
	if err != nil {
		return "", fmt.Errorf("etcd's password_file: %w", err)
	}
	return strings.TrimRight(text, "\r\n"), nil
}

func (c EtcdConfig) connect(ctx context.Context) (*clientv3.Client, error) {
	secure, err := c.tls()
	if err != nil {
		return nil, err
	}
	password, err := c.password()
	if err != nil {
		return nil, err
	}
	config := clientv3.Config{
		Endpoints: c.Endpoints,
		TLS:       secure,
		Logger:    zap.NewNop(),
		// This drops a member that froze. gRPC allows no shorter interval.
		DialKeepAliveTime:    10 * time.Second,
		DialKeepAliveTimeout: 3 * time.Second,
		// gRPC's own wait grows to two minutes, and the RM would be down that long after etcd.
		DialOptions: []grpc.DialOption{grpc.WithConnectParams(grpc.ConnectParams{
			Backoff:           backoff.Config{BaseDelay: 100 * time.Millisecond, Multiplier: 1.6, Jitter: 0.2, MaxDelay: time.Second},
			MinConnectTimeout: 5 * time.Second,
		})},
	}
	if err := probe(ctx, config); err != nil {
		return nil, fmt.Errorf("cannot reach etcd at %s: %w; check that it runs, and its URL and TLS files", strings.Join(c.Endpoints, ","), err)
	}
	config.Username, config.Password, config.DialTimeout = c.Username, password, connectTimeout
	client, err := clientv3.New(config)
	if err != nil {
		return nil, fmt.Errorf("logging in to etcd as %q: %w", c.Username, err)
	}
	return client, nil
}

// probe waits for any member to answer. It goes round etcd's client, which
// reports a refused connection and a bad certificate alike as a timeout.
func probe(ctx context.Context, config clientv3.Config) error {
	client, err := clientv3.New(config)
	if err != nil {
		return err
	}
	defer client.Close()
	_, err = etcdserverpb.NewMaintenanceClient(client.ActiveConnection()).Status(ctx, &etcdserverpb.StatusRequest{}, grpc.WaitForReady(true))
	if err != nil && ctx.Err() != nil {
		return errors.New(strings.TrimPrefix(status.Convert(err).Message(), "latest balancer error: "))
	}
	return nil // even a refusal is an answer
}
