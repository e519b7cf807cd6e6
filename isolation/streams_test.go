package isolation

import (
	"bufio"
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"io"
	"strings"
	"testing"
	"time"

	"github.com/rung/rung/internal/resource"
	"github.com/rung/rung/internal/tasklog"
	"github.com/rung/rung/internal/testenv"
)

func attached(spec Spec) Spec {
	spec.Attached, spec.LogCap = true, resource.KiB
	return spec
}

func TestALongLogKeepsItsStartAndEnd(t *testing.T) {
	r := newRig(t)
	spec := command("seq", "200000")
	spec.LogCap = 16 * resource.KiB
	a := r.launch(spec)
	r.wait(a)
	got := r.log(a, tasklog.Stdout)
	if !strings.HasPrefix(got, "1\n2\n") || !strings.HasSuffix(got, "\n200000\n") || !strings.Contains(got, "bytes dropped") || len(got) > 16<<10 {
		t.Errorf("got %d bytes: %.20q", len(got), got)
	}
}

func TestAFullLogDiskIsReportedAndDoesNotHangTheTask(t *testing.T) {
	r := newRig(t, func(cfg *Config) { cfg.LogDir = testenv.SmallDisk(t, resource.MiB) + "/logs" })
	if o := r.wait(r.launch(command("head", "-c", "4M", "/dev/zero"))); o.ExitCode != 0 || !strings.Contains(o.LogError, "no space") {
		t.Errorf("got %+v", o)
	}
}

func TestAnAttachedTaskWaitsForItsReaderAndLosesNothing(t *testing.T) {
	const size, window = 24 << 20, 4 << 20
	r := newRig(t)
	a := r.launch(attached(command("head", "-c", "24M", "/dev/zero")))
	written := func() int64 { n, _ := tasklog.Size(a.logDir(), tasklog.Stdout); return n }
	testenv.Eventually(t, "the window to fill", func() bool { return written() >= window })
	ctx, buf := r.ctx(), make([]byte, 1<<20)
	var offset int64
	for {
		if ahead := written() - offset; ahead > window+256<<10 {
			t.Fatalf("the task is %d bytes ahead of its reader", ahead)
		}
		chunk, err := a.Follow(ctx, tasklog.Stdout, offset, buf)
		if errors.Is(err, io.EOF) {
			break
		} else if err != nil || chunk.Dropped != 0 {
			t.Fatalf("at %d: %d dropped, %v", offset, chunk.Dropped, err)
		}
		offset = chunk.Next()
		a.Ack(tasklog.Stdout, offset)
	}
	if offset != size {
		t.Errorf("got %d bytes", offset)
	}
}

func TestAnAttachedTaskWithNoReaderCanBeStopped(t *testing.T) {
	r := newRig(t)
	a := r.launch(attached(command("yes")))
	testenv.Eventually(t, "the window to fill", func() bool { n, _ := tasklog.Size(a.logDir(), 0); return n >= 4<<20 })
	a.Stop("the reader has gone")
	r.expectEnd(a, Stopped, 143, "")
}

func TestInputArrivesOnceAcrossResendsAndRestarts(t *testing.T) {
	r := newRig(t)
	data := make([]byte, 300<<10)
	_, _ = rand.Read(data)
	a := r.launch(attached(command("cat")))
	send := func(from, to int, want int64) {
		t.Helper()
		if got, err := a.WriteStdin(r.ctx(), int64(from), data[from:to]); got != want || err != nil {
			t.Fatalf("after %d to %d it has had %d (%v); want %d", from, to, got, err, want)
		}
	}
	send(0, 1000, 1000)
	send(2000, 3000, 1000)
	a = r.restart().Attempts[0]
	send(0, 0, 1000)
	send(500, len(data), int64(len(data)))
	must(t, a.CloseStdin(r.ctx()))
	if got := r.log(a, tasklog.Stdout); !bytes.Equal([]byte(got), data) {
		t.Errorf("got %d bytes that differ from the %d sent", len(got), len(data))
	}
	if _, err := a.WriteStdin(r.ctx(), 0, data); !errors.Is(err, ErrEnded) {
		t.Errorf("after the end: %v", err)
	}
}

func TestInputWaitsForATaskThatDoesNotRead(t *testing.T) {
	r := newRig(t)
	a := r.ready(attached(shell("echo ready; sleep 1000")))
	ctx, cancel := context.WithTimeout(context.Background(), 200*time.Millisecond)
	defer cancel()
	if _, err := a.WriteStdin(ctx, 0, make([]byte, 256<<10)); !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("got %v", err)
	}
	a.Stop("enough")
	r.expectEnd(a, Stopped, 143, "")
}

func (r *rig) exec(a *Attempt, spec ExecSpec) *Process {
	r.t.Helper()
	p, err := a.Exec(r.ctx(), spec)
	must(r.t, err)
	r.t.Cleanup(func() { p.Close() })
	return p
}

func TestExecRunsInTheAttemptsSandboxAndCgroup(t *testing.T) {
	eachRuntime(t, func(t *testing.T, r *rig, in func(Spec) Spec) {
		a := r.ready(in(shell("grep -E 'memory|^0::' /proc/self/cgroup >/dev/shm/group; echo ready; exec sleep 1000")))
		p := r.exec(a, ExecSpec{Env: []string{"X=y"}, Argv: []string{"sh", "-c",
			"cat; grep -E 'memory|^0::' /proc/self/cgroup | cmp - /dev/shm/group && echo $X >&2; exit 9"}})
		_, err := io.WriteString(p.Stdin, "typed")
		must(t, errors.Join(err, p.Stdin.Close()))
		stdout, _ := io.ReadAll(p.Stdout)
		stderr, _ := io.ReadAll(p.Stderr)
		if code, err := p.Wait(); code != 9 || string(stdout) != "typed" || string(stderr) != "y\n" {
			t.Errorf("got %d, %v, %q, %q", code, err, stdout, stderr)
		}
		if _, err := a.Exec(r.ctx(), ExecSpec{Argv: []string{"nosuch"}}); err == nil || !strings.Contains(err.Error(), "not found") {
			t.Errorf("got %v", err)
		}

		must(t, r.exec(a, ExecSpec{Argv: []string{"sleep", "1000"}}).Close())
		testenv.Eventually(t, "a command to end with its caller", func() bool { return len(a.group().Processes()) == 1 })

		p = r.exec(a, ExecSpec{Argv: []string{"sleep", "1000"}})
		a.Kill("enough")
		if code, err := p.Wait(); code != 137 {
			t.Errorf("at the attempt's end: %d, %v", code, err)
		}
		r.wait(a)
		if _, err := a.Exec(r.ctx(), ExecSpec{Argv: []string{"true"}}); !errors.Is(err, ErrEnded) {
			t.Errorf("got %v", err)
		}
	})
}

func TestExecGivesATerminalThatResizesAndInterrupts(t *testing.T) {
	eachRuntime(t, func(t *testing.T, r *rig, in func(Spec) Spec) {
		a := r.ready(in(shell("echo ready; sleep 1000")))
		p := r.exec(a, ExecSpec{Terminal: true, Rows: 24, Cols: 80, Argv: []string{"sh", "-c", "stty -echo; stty size; read x; stty size; read x"}})
		lines := bufio.NewReader(p.Stdout)
		exchange := func(want, typed string, rows uint16) {
			if got, err := lines.ReadString('\n'); got != want {
				t.Fatalf("got %q, %v; want %q", got, err, want)
			}
			must(t, p.Resize(rows, 100))
			_, err := io.WriteString(p.Stdin, typed)
			must(t, err)
		}
		exchange("24 80\r\n", "\n", 50)
		exchange("50 100\r\n", "\x03", 50)
		_, err := io.ReadAll(lines)
		if code, _ := p.Wait(); code != 130 || err != nil {
			t.Errorf("after Ctrl-C: %d, %v", code, err)
		}
	})
}
