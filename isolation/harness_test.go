package isolation

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/rung/rung/internal/resource"
	"github.com/rung/rung/internal/tasklog"
	"github.com/rung/rung/internal/testenv"
)

// rig is a real Host, which a test may restart.
type rig struct {
	*Host
	t   testing.TB
	cfg Config
}

func newRig(t testing.TB, changes ...func(*Config)) *rig {
	t.Helper()
	testenv.NeedNamespaces(t)
	dir := testenv.ShortDir(t)
	r := &rig{t: t, cfg: Config{
		Dir: filepath.Join(dir, "state"), LogDir: filepath.Join(dir, "logs"),
		InitPath: filepath.Join(testenv.Binaries(t, "rung-init"), "rung-init"),
		Room:     resource.Room{CPU: 4 * resource.Core, Memory: 2 * resource.GiB},
		Reserve:  resource.Room{CPU: 500, Memory: 512 * resource.MiB},
	}}
	for _, change := range changes {
		change(&r.cfg)
	}
	r.reopen()
	t.Cleanup(func() {
		must(t, r.Destroy())
		for _, dir := range append(r.node.Dirs(), r.cfg.Dir) {
			if exists(dir) {
				t.Errorf("%s is left after Destroy", dir)
			}
		}
	})
	return r
}

func (r *rig) reopen() Recovery {
	r.t.Helper()
	host, recovery, err := Open(r.cfg)
	must(r.t, err)
	r.Host = host
	return recovery
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}

var keys atomic.Int64

func command(argv ...string) Spec {
	return Spec{
		Key: fmt.Sprint("a", keys.Add(1)), Argv: argv, Env: []string{"PATH=/usr/bin:/bin"},
		Room: resource.Room{CPU: resource.Core, Memory: 256 * resource.MiB}, Grace: time.Hour,
	}
}

func shell(script string) Spec { return command("sh", "-c", script) }

func (r *rig) launch(spec Spec) *Attempt {
	r.t.Helper()
	a, err := r.Start(spec)
	must(r.t, err)
	return a
}

// ready launches a script that prints "ready" first, and waits for that.
func (r *rig) ready(spec Spec) *Attempt {
	r.t.Helper()
	a := r.launch(spec)
	chunk, err := a.Follow(r.ctx(), tasklog.Stdout, 0, make([]byte, 5))
	if string(chunk.Data) != "ready" {
		r.t.Fatalf("got %q, %v; %+v; stderr %q", chunk.Data, err, r.wait(a), r.log(a, tasklog.Stderr))
	}
	return a
}

func (r *rig) ctx() context.Context {
	ctx, cancel := context.WithTimeout(context.Background(), testenv.Patience)
	r.t.Cleanup(cancel)
	return ctx
}

func (r *rig) wait(a *Attempt) Outcome {
	r.t.Helper()
	select {
	case <-a.Done():
	case <-time.After(testenv.Patience):
		r.t.Fatalf("%s has not ended", a.Key)
	}
	return a.Outcome()
}

// log returns a whole stream, waiting for its end.
func (r *rig) log(a *Attempt, stream tasklog.Stream) string {
	r.t.Helper()
	var text strings.Builder
	ctx, buf := r.ctx(), make([]byte, 64<<10)
	for offset := int64(0); ; {
		chunk, err := a.Follow(ctx, stream, offset, buf)
		if errors.Is(err, io.EOF) {
			return text.String()
		}
		must(r.t, err)
		if chunk.Dropped > 0 {
			text.WriteString(tasklog.GapMark(chunk.Dropped))
		}
		text.Write(chunk.Data)
		offset = chunk.Next()
	}
}

// output runs an attempt that must succeed, forgets it, and returns what it printed.
func (r *rig) output(spec Spec) string {
	r.t.Helper()
	a := r.launch(spec)
	if outcome := r.wait(a); !outcome.Succeeded() {
		r.t.Fatalf("%q: %+v\n%s%s", spec.Argv, outcome, r.log(a, tasklog.Stdout), r.log(a, tasklog.Stderr))
	}
	must(r.t, a.Forget())
	return strings.TrimSpace(r.log(a, tasklog.Stdout))
}

func (r *rig) expect(spec Spec, want string) {
	r.t.Helper()
	if got := r.output(spec); got != want {
		r.t.Errorf("%q printed\n%s\nwant\n%s", spec.Argv, got, want)
	}
}

func (r *rig) expectEnd(a *Attempt, cause Cause, code int, reason string) Outcome {
	r.t.Helper()
	o := r.wait(a)
	if o.Cause != cause || o.ExitCode != code || !strings.Contains(o.Reason, reason) {
		r.t.Errorf("got %+v; want %s, code %d, %q; stderr %q", o, cause, code, reason, r.log(a, tasklog.Stderr))
	}
	return o
}
