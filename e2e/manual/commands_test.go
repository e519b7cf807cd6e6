package manual

import (
	"context"
	_ "embed"
	"fmt"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/rung/rung/internal/testenv"
)

//go:embed testdata/prelude.sh
var prelude string

func TestMain(m *testing.M) { testenv.Main(m) }

func TestPagesPrintWhatTheyShow(t *testing.T) {
	for _, p := range pages(t) {
		if len(p.steps) == 0 {
			continue
		}
		t.Run(strings.TrimSuffix(strings.TrimPrefix(p.name, "docs/"), ".md"), func(t *testing.T) {
			t.Parallel()
			testenv.NeedNamespaces(t)
			for _, what := range p.needs {
				need(t, what)
			}
			scratch := testenv.ShortDir(t)
			p.run(t, scratch)
			for i := range p.steps {
				p.check(t, scratch, i)
			}
		})
	}
}

// need ends the test unless the host has a program, or a file that matches an absolute pattern.
func need(t *testing.T, what string) {
	t.Helper()
	if !filepath.IsAbs(what) {
		testenv.Need(t, what)
	} else if found, _ := filepath.Glob(what); len(found) == 0 { // A bad pattern matches nothing.
		testenv.Missing(t, what+" is missing; .ci/run or `make frameworks` installs it")
	}
}

// mayFail reports whether the page goes on to show a step's exit status.
func (p page) mayFail(i int) bool {
	return i+1 < len(p.steps) && p.steps[i+1].command == "echo $?"
}

// script is the page as a program. It leaves N.output and N.status in $SCRATCH for each step, and stops at a failure.
func (p page) script() string {
	var script strings.Builder
	script.WriteString(prelude)
	for i, s := range p.steps {
		fmt.Fprintf(&script, "{\n%s\n} >>\"$SCRATCH/%d.output\" 2>&1\nended %d $?", s.command, i, i)
		if !p.mayFail(i) {
			script.WriteString(" || exit")
		}
		script.WriteString("\n")
	}
	return script.String()
}

func (p page) run(t *testing.T, scratch string) {
	t.Helper()
	for i, block := range p.blocks {
		must(t, os.WriteFile(filepath.Join(scratch, fmt.Sprint(i+1, ".block")), []byte(block), 0o644))
	}
	var registry *httptest.Server
	if len(p.images) > 0 {
		registry = newRegistry(t, scratch, p.images)
	}
	ctx, cancel := context.WithTimeout(t.Context(), 3*testenv.Patience)
	defer cancel()
	bash := exec.CommandContext(ctx, "bash", "-c", p.script())
	bash.Env = []string{
		"PATH=" + os.Getenv("PATH"), "HOME=/home/me", "USER=root", "LANG=C.UTF-8", "TZ=UTC",
		"SCRATCH=" + scratch, "SOURCE=" + testenv.Root(t), "PAGE=" + p.name, "BIN=" + testenv.Binaries(t),
		fmt.Sprint("PATIENCE=", testenv.Patience.Seconds()),
	}
	bash.SysProcAttr = &syscall.SysProcAttr{Cloneflags: syscall.CLONE_NEWPID | syscall.CLONE_NEWNS, Setsid: true}
	// On TERM it removes its cgroups.
	bash.Cancel = func() error { return syscall.Kill(-bash.Process.Pid, syscall.SIGTERM) }
	bash.WaitDelay = testenv.Patience
	var printed []byte
	var err error
	testenv.InNewNetwork(t, func() {
		if registry != nil {
			err = serveHTTPS(registry)
		}
		if err == nil {
			printed, _ = bash.CombinedOutput() // Each step's status is checked later.
		}
	})
	must(t, err)
	if len(printed) > 0 {
		t.Logf("bash printed:\n%s", printed)
	}
}

func (p page) check(t *testing.T, scratch string, i int) {
	t.Helper()
	s := p.steps[i]
	where := fmt.Sprintf("%s:%d: %s", p.name, s.line, s.command)
	printed, _ := os.ReadFile(filepath.Join(scratch, fmt.Sprint(i, ".output"))) // A step that never began has no status either.
	status, err := os.ReadFile(filepath.Join(scratch, fmt.Sprint(i, ".status")))
	if err != nil {
		t.Fatalf("%s\ndid not end, and printed:\n%s", where, printed)
	}
	if string(status) != "0\n" && !p.mayFail(i) {
		t.Fatalf("%s\nexited with %sand printed:\n%s", where, status, printed)
	}
	if shown := strings.Join(s.output, "\n"); s.shown && !matches(shown, string(printed)) {
		t.Errorf("%s\nprinted:\n%s\nand the page shows:\n%s", where, printed, shown)
	}
}
