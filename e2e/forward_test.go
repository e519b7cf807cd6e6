package e2e

import (
	"bufio"
	"crypto/rand"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os/exec"
	"strings"
	"syscall"
	"testing"

	"github.com/rung/rung/e2e/harness"
	"github.com/rung/rung/internal/testenv"
)

// startForward runs `rung forward`, and returns the first address that it prints.
func startForward(t *testing.T, c *harness.Cluster, args ...string) (cmd *exec.Cmd, address string) {
	t.Helper()
	cmd = c.Command(append([]string{"forward"}, args...)...)
	stdout, err := cmd.StdoutPipe()
	if err == nil {
		err = cmd.Start()
	}
	if err == nil {
		address, err = bufio.NewReader(stdout).ReadString('\n')
	}
	if err != nil || !strings.HasPrefix(address, "127.0.0.1:") {
		t.Fatalf("rung forward printed %q: %v", address, err)
	}
	return cmd, strings.TrimSpace(address)
}

// exchange says that it has no more to send before it reads, as `nc -N` does.
func exchange(address, request string) (string, error) {
	conn, err := net.Dial("tcp", address)
	if err != nil {
		return "", err
	}
	defer conn.Close()
	if _, err := io.WriteString(conn, request); err != nil {
		return "", err
	}
	if err := conn.(*net.TCPConn).CloseWrite(); err != nil {
		return "", err
	}
	answer, err := io.ReadAll(conn)
	return string(answer), err
}

func TestForwardReachesATasksOwnServerAndNoOther(t *testing.T) {
	t.Parallel()
	busybox := testenv.Need(t, "busybox")
	c := harness.New(t)
	c.StartRM(harness.OwnPorts())
	c.StartAgent("node1", "")
	text := strings.Repeat(rand.Text(), 100_000)
	job := c.Submit("--ports", "1", "--file", c.WriteFile("big", text), "--", "sh", "-c", "exec "+busybox+" httpd -f -p 127.0.0.1:$RUNG_PORT")
	forward, address := startForward(t, c, job)
	for range 3 {
		if answer, err := exchange(address, "GET /big HTTP/1.0\r\n\r\n"); err != nil || !strings.HasSuffix(answer, "\r\n\r\n"+text) {
			t.Fatalf("got %d bytes: %v", len(answer), err)
		}
	}

	owner := exec.Command(busybox, "wget", "-qO/dev/null", "http://"+address+"/big")
	if out, err := owner.CombinedOutput(); err != nil {
		t.Errorf("the owner's wget: %v: %s", err, out)
	}
	stranger := exec.Command(owner.Path, owner.Args[1:]...)
	stranger.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: 4321, Gid: 4321}}
	if out, err := stranger.CombinedOutput(); err == nil || stranger.ProcessState == nil {
		t.Errorf("another user's wget: %v: %s", err, out)
	}

	// The node is this host, so this server stands for one of the node's own.
	service := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { t.Error("the node's own service was reached") }))
	defer service.Close()
	_, port, _ := net.SplitHostPort(service.Listener.Addr().String())
	_, address = startForward(t, c, job, "0:"+port)
	if answer, err := exchange(address, "GET / HTTP/1.0\r\n\r\n"); err == nil {
		t.Errorf("got %q, and no reset", answer)
	}
	says(t, c.Rung("forward", job, "80:http").Stderr, "is no port")
	says(t, c.Rung("forward", job, "--task", "7").Stderr, `has no task "7"`)

	c.Must("cancel", job)
	if err := forward.Wait(); err != nil {
		t.Errorf("at the job's end: %v", err)
	}
	says(t, c.Rung("forward", job).Stderr, "has ended")
}

func TestOnlyItsOwnerForwardsAJobsPorts(t *testing.T) {
	t.Parallel()
	c := harness.New(t)
	people := c.NewPeople()
	ann, bob := people.Add("ann", 4321), people.Add("bob", 4322)
	people.StartRM("")
	job := strings.TrimSpace(ann.Must("submit", "--hold", "--", "true"))
	says(t, bob.Rung("forward", job).Stderr, "only its owner")
	says(t, c.Rung("forward", job).Stderr, "only its owner")
}
