package e2e

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/rung/rung/e2e/harness"
)

// says fails the test unless text holds each of the parts.
func says(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("want %q in:\n%.3000s", part, text)
		}
	}
}

func TestBadInputGetsOneMessageAndMakesNoJob(t *testing.T) {
	t.Parallel()
	c := harness.Dev(t)
	const start = "name: bad\nstages:\n  - name: map\n    command: 'true'\n"
	aliases := "setup: &a {command: x}\ncleanup: {<<: [" + strings.Repeat("*a,", 100_000) + "]}\n"
	for text, want := range map[string][]string{
		start + "    memroy: 1GiB\n":                       {"job.yaml:5:", `"memroy"`, `did you mean "memory"`},
		start + "    retries: [1]\n":                       {"job.yaml:5:", "retries", "a list"},
		start + "    count: 1.5\n":                         {"job.yaml:5:", "whole number"},
		start + "    count: 10000001\n":                    {"job.yaml:5:", "10000000"},
		start + "    memory: lots\n":                       {"job.yaml:5:", "512MiB"},
		start + "    memory: 512\n":                        {"job.yaml:5:", "ambiguous"},
		start + "    memory: 64GiB\n":                      {"job.yaml:5:", `stage "map" asks for 64GiB`, "8GiB"},
		start + "files: [absent.sh]\n":                     {"job.yaml:5:", "absent.sh"},
		start + "queue: absent\n":                          {"job.yaml:5:", "default"},
		start + "  - {command: x, inputs: [mop/*/part]}\n": {"job.yaml:5:", "mop/*/part", "map"},
		start + strings.Repeat("#\n", 1<<20):               {"job.yaml:", "limit of 1MiB"},
		aliases:                                            {"job.yaml:2:", "aliases"},
	} {
		result := c.Rung("submit", c.WriteFile("job.yaml", text))
		if says(t, result.Stderr, want...); result.Code != 1 || result.Stdout != "" || strings.Count(result.Stderr, "\n") != 1 {
			t.Errorf("%.100q: got %+v", text, result)
		}
	}
	for args, want := range map[string]string{
		"--memory 512 -- true":               "ambiguous",
		"--count 1.5 -- true":                "whole number",
		"--count 0 -- true":                  "more than 0",
		"--time 10 -- true":                  "ambiguous",
		"--cpu 64 -- true":                   "largest node",
		"--file absent -- true":              `"absent"`,
		"--each absent -- true":              "absent",
		"--each / -- true":                   "is a folder",
		"--env 1A=b -- true":                 "cannot name a variable",
		"--mem 1g -- true":                   "did you mean --memory",
		c.WriteFile("sim.py", "print(1)"):    "does not begin with #!",
		"echo hello":                         "put -- before",
		"--cpu 2 " + c.WriteFile("f", start): "set it in the file",
	} {
		result := c.Rung(append([]string{"submit"}, strings.Fields(args)...)...)
		if says(t, result.Stderr, want); result.Code == 0 || result.Stdout != "" {
			t.Errorf("%s: got %+v", args, result)
		}
	}
	if jobs := c.Must("jobs", "--json"); jobs != "[]\n" {
		t.Errorf("jobs were made: %s", jobs)
	}
}

func TestFaultsThatOnlyANodeCanFindFailTheJobWithTheirCause(t *testing.T) {
	t.Parallel()
	c := harness.Dev(t)
	result := c.Rung("run", "--", "no-such-program")
	if says(t, result.Stderr, "no-such-program", "not found"); result.Code != 127 {
		t.Errorf("got %+v", result)
	}
	says(t, c.Rung("run", "--pids", "4", "--", "sh", "-c", "for i in 1 2 3 4 5 6; do sleep 60 & done").Stderr, "limit of 4 processes")
	for args, hinted := range map[string]bool{"-- cat data/in": true, "--each list -- false": true, "--file data -- grep absent data/in": false} {
		c.WriteFile("data/in", "")
		cmd := c.Command(append([]string{"run"}, strings.Fields(args)...)...)
		cmd.Dir = filepath.Dir(c.WriteFile("list", "data/in"))
		if result = c.Run(cmd); strings.Contains(result.Stderr, "--file data") != hinted {
			t.Errorf("%s: got %+v", args, result)
		}
	}
	says(t, c.Rung("run", "--count", "2", "--", "touch", "/etc/x").Stderr, "$RUNG_OUT")
	says(t, c.Rung("submit", "--", "echo", "$RUNG_INDEX").Stderr, "sh -c")
	result = c.Rung("run", c.WriteFile("job.yaml", "stages:\n- {name: a, command: 'touch $RUNG_OUT/x'}\n- {command: 'true', inputs: [a/*/y]}\n"))
	if says(t, result.Stderr, "a/*/y", "match"); result.Code != 1 {
		t.Errorf("got %+v", result)
	}
}

func TestARetryRefusesTwoFilesOfOneName(t *testing.T) {
	t.Parallel()
	c := harness.Dev(t)
	job := c.Submit("--", "cat", "data")
	c.Wait(job, "failed")
	result := c.Rung("retry", job, "--file", c.WriteFile("a/data", "a"), "--file", c.WriteFile("b/data", "b"))
	if says(t, result.Stderr, `both be named "data"`); result.Code != 1 || c.Status(job).State != "failed" {
		t.Errorf("got %+v", result)
	}
}

func TestWithoutAnRMCommandsSaySoOrNeedNone(t *testing.T) {
	t.Parallel()
	c := harness.New(t)
	c.Addr = filepath.Join(c.Dir, "none.sock")
	for args, code := range map[string]int{"jobs": 1, "submit -- true": 1, "run -- true": 125, "wait 1": 125, "logs -f 1": 1} {
		result := c.Rung(strings.Fields(args)...)
		if says(t, result.Stderr, "cannot reach the RM at "+c.Addr, "--addr"); result.Code != code || strings.Count(result.Stderr, "\n") != 1 {
			t.Errorf("%s: got %+v", args, result)
		}
	}
	slip := c.Rung("stauts")
	if says(t, slip.Stderr, "status"); slip.Code != 2 {
		t.Errorf("got %+v", slip)
	}
	says(t, c.Must("validate", c.WriteFile("job.yaml", "stages: [{command: x, count: 3, memory: 1.5 GB}]")), "is valid", "3 tasks", "1.5GiB")
	says(t, c.Must("racks", "--table", c.WriteFile("racks", "a /r1\r\n"), "a", "b"), "a /r1\nb /default-rack\n")
	says(t, c.Must("schema"), `"max_running"`)
	says(t, c.Must("completion", "bash"), "__complete")
	c.Must("man", filepath.Join(c.Dir, "man"))
	if pages, _ := filepath.Glob(filepath.Join(c.Dir, "man", "rung-run.1")); len(pages) != 1 {
		t.Error("run has no manual page")
	}
}
