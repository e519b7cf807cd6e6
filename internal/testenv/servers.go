package testenv

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"
)

// Server is a process that a test started, and that ends with the test.
type Server struct {
	// URL is where its clients reach it, on loopback.
	URL string

	t    testing.TB
	dir  string
	argv []string
	env  []string
	cmd  *exec.Cmd
}

func newServer(t testing.TB, url, dir string, env []string, argv ...string) *Server {
	t.Helper()
	s := &Server{URL: url, t: t, dir: dir, argv: argv, env: env}
	t.Cleanup(func() {
		s.Kill()
		if log, err := os.ReadFile(filepath.Join(dir, "log")); err == nil && t.Failed() {
			t.Logf("the end of the log of %s at %s:\n%s", argv[0], url, log[max(0, len(log)-1500):])
		}
	})
	s.Start()
	return s
}

// Start starts the server again after Kill, with the data that it had and any
// further flags. It does not wait for it to answer.
func (s *Server) Start(flags ...string) {
	s.t.Helper()
	log, err := os.OpenFile(filepath.Join(s.dir, "log"), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		s.t.Fatal(err)
	}
	defer log.Close()
	cmd := exec.Command(s.argv[0], slices.Concat(s.argv[1:], flags)...)
	cmd.Dir, cmd.Stdout, cmd.Stderr = s.dir, log, log
	cmd.Env = append([]string{"HOME=" + s.dir, "TMPDIR=" + s.dir}, s.env...)
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	if err := cmd.Start(); err != nil {
		s.t.Fatal(err)
	}
	s.cmd = cmd
}

// Kill ends the server as a crash would.
func (s *Server) Kill() {
	if s.cmd != nil {
		_ = s.cmd.Process.Kill()
		_ = s.cmd.Wait()
		s.cmd = nil
	}
}

// Signal sends the server a signal, such as SIGSTOP to freeze it.
func (s *Server) Signal(signal syscall.Signal) {
	s.t.Helper()
	if err := s.cmd.Process.Signal(signal); err != nil {
		s.t.Fatal(err)
	}
}

// Ask sends the server a request with no body, and returns the reply's body if
// it was a success.
func (s *Server) Ask(method, path string) (body string, ok bool) {
	ctx, cancel := context.WithTimeout(context.Background(), 5*time.Second)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, method, s.URL+path, nil)
	if err != nil {
		return "", false
	}
	request.Close = true
	reply, err := http.DefaultClient.Do(request)
	if err != nil {
		return "", false
	}
	defer reply.Body.Close()
	text, err := io.ReadAll(reply.Body)
	return string(text), err == nil && reply.StatusCode == http.StatusOK
}

const firstPort, portCount = 10000, 10000

var (
	portSeed = rand.Uint32N(portCount)
	lastPort atomic.Uint32
)

// FreePort returns a loopback port on which nothing listens, and which this
// process has not been given before. It is below the ports that the kernel and
// the RM give out, so under MainWithNetwork it stays free until it is used, and
// while its server is down.
func FreePort(t testing.TB) string {
	t.Helper()
	// A child that was forked meanwhile would hold the port until its exec.
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	for range portCount {
		port := fmt.Sprint(firstPort + (portSeed+lastPort.Add(1))%portCount)
		if listener, err := net.Listen("tcp", "127.0.0.1:"+port); err == nil && listener.Close() == nil {
			return port
		}
	}
	t.Fatal("no port is free")
	return ""
}

func freePorts(t testing.TB, n int) []string {
	t.Helper()
	ports := make([]string, n)
	for i := range ports {
		ports[i] = FreePort(t)
	}
	return ports
}

// EtcdCluster is the members of a real etcd.
type EtcdCluster []*Server

// Etcd starts an etcd of some members, each with any extra flags, and waits
// until all of them serve.
func Etcd(t testing.TB, members int, flags ...string) EtcdCluster {
	t.Helper()
	program, ports := Need(t, "etcd"), freePorts(t, 2*members)
	url := func(i int) string { return "http://127.0.0.1:" + ports[i] }
	var peers []string
	for i := range members {
		peers = append(peers, fmt.Sprintf("m%d=%s", i, url(members+i)))
	}
	var cluster EtcdCluster
	for i := range members {
		argv := []string{
			program, "--name", fmt.Sprintf("m%d", i), "--data-dir", "data",
			"--listen-client-urls", url(i), "--advertise-client-urls", url(i),
			"--listen-peer-urls", url(members + i), "--initial-advertise-peer-urls", url(members + i),
			"--initial-cluster", strings.Join(peers, ","),
			// Without it, a member that lags can spoil one election after another. It is the default from etcd 3.5.
			"--pre-vote",
		}
		if members == 1 {
			// A lone member waits out an election before it serves.
			argv = append(argv, "--heartbeat-interval", "20", "--election-timeout", "100")
		}
		env := []string{"ETCD_UNSUPPORTED_ARCH=" + runtime.GOARCH}
		cluster = append(cluster, newServer(t, url(i), ShortDir(t), env, append(argv, flags...)...))
	}
	for _, member := range cluster {
		Eventually(t, "etcd to serve", func() bool {
			_, ok := member.Ask(http.MethodGet, "/health")
			return ok
		})
	}
	return cluster
}

// Endpoints returns the members' URLs.
func (c EtcdCluster) Endpoints() []string {
	var urls []string
	for _, member := range c {
		urls = append(urls, member.URL)
	}
	return urls
}

// Leader waits for a member to lead etcd itself, and returns it.
func (c EtcdCluster) Leader(t testing.TB) (leader *Server) {
	t.Helper()
	Eventually(t, "etcd to have a leader", func() bool {
		for _, leader = range c {
			if metrics, _ := leader.Ask(http.MethodGet, "/metrics"); strings.Contains(metrics, "\netcd_server_is_leader 1") {
				return true
			}
		}
		return false
	})
	return leader
}

// S3 starts a real S3 server with one bucket, and returns a blob store's
// location in it. The credentials, which are the same for every such server,
// stay in the process's environment.
func S3(t testing.TB) (location string) {
	t.Helper()
	const key, secret, bucket = "rung-test", "rung-test-secret", "rung"
	program, dir := Need(t, "weed"), ShortDir(t)
	argv := []string{
		program, "server", "-dir=" + dir, "-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-master.telemetry=false",
		"-master.peers=none", "-master.volumeSizeLimitMB=256", "-volume.max=32", "-volume.minFreeSpace=0",
		"-filer", "-filer.localSocket=" + dir + "/filer.sock",
		"-s3", "-s3.localSocket=" + dir + "/s3.sock", "-s3.port.iceberg=0",
	}
	ports := freePorts(t, 8)
	for i, part := range []string{"s3", "master", "volume", "filer"} {
		argv = append(argv, "-"+part+".port="+ports[2*i], "-"+part+".port.grpc="+ports[2*i+1])
		// No flag moves these sockets.
		t.Cleanup(func() { _ = os.Remove("/tmp/seaweedfs-" + part + "-grpc-" + ports[2*i+1] + ".sock") })
	}
	err := errors.Join(os.Setenv("AWS_ACCESS_KEY_ID", key), os.Setenv("AWS_SECRET_ACCESS_KEY", secret), os.Unsetenv("AWS_SESSION_TOKEN"))
	if err != nil {
		t.Fatal(err)
	}
	env := []string{"AWS_ACCESS_KEY_ID=" + key, "AWS_SECRET_ACCESS_KEY=" + secret}
	server := newServer(t, "http://127.0.0.1:"+ports[0], dir, env, argv...)
	// A bucket is a directory in the server's own file system, which needs no signature.
	filer := Server{URL: "http://127.0.0.1:" + ports[6]}
	Eventually(t, "the S3 server to serve", func() bool {
		filer.Ask(http.MethodPost, "/buckets/"+bucket+"/")
		_, made := filer.Ask(http.MethodGet, "/buckets/"+bucket+"/")
		_, up := server.Ask(http.MethodGet, "/status")
		return made && up
	})
	// In its first 15 s, the server holds any write for which it has no volume yet.
	master := Server{URL: "http://127.0.0.1:" + ports[2]}
	Eventually(t, "the S3 server to make a volume", func() bool {
		_, made := master.Ask(http.MethodPost, "/vol/grow?count=4&collection="+bucket)
		return made
	})
	return "s3://" + bucket + "/blobs?region=us-east-1&endpoint=" + server.URL
}
