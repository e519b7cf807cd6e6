package e2e

import (
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/rung/rung/e2e/harness"
)

func TestAScriptAsItWasSavedRunsOrIsRefusedWithTheCause(t *testing.T) {
	t.Parallel()
	c := harness.Dev(t)
	for text, want := range map[string]string{
		"#!/bin/sh\r\necho ran >$RUNG_OUT/result\r\n":  "dos2unix",
		"#!/usr/bin/env bash\recho ran\r":              "mac2unix",
		"\uFEFF#!/bin/sh\necho ran\n":                  "byte order mark",
		"#!/bin/sh\n#SBATCH\u00a0--mem=2G\necho ran\n": "invalid directive",
		"#!/bin/sh\n#SBATCH \u2013mem=2G\necho ran\n":  "invalid directive",
	} {
		result := c.Rung("run", c.WriteFile("job", text))
		if says(t, result.Stderr, want); result.Code == 0 {
			t.Errorf("%q: got %+v", text, result)
		}
	}
	for text, want := range map[string]string{
		"#!/bin/sh\t-e\necho ran\n":  "ran\n",
		"#! /bin/sh  -e\necho ran\n": "ran\n",
		"#!/bin/cat\r\nno shell\r\n": "#!/bin/cat\r\nno shell\r\n",
	} {
		wantPrinted(t, text, c.Must("run", c.WriteFile("job", text)), want)
	}
}

func TestUsersWhoseNamesRunTogetherAreRefused(t *testing.T) {
	t.Parallel()
	c := harness.New(t)
	const queue, mount = "scheduling:\n  queues:\n  - name: a\n    users: ", "mounts:\n- path: /usr\n  users: "
	for _, file := range []struct{ name, text, refusal string }{
		{"rm.yaml", queue + "ann, bob", "is one item"},
		{"rm.yaml", queue + "ann,bob", `rm.yaml:4: scheduling.queues.0.users.0: "ann,bob" is not one user`},
		{"rm.yaml", queue + "\n      -ann\n      -bob", "is not one user"},
		{"rm.yaml", "admins: [ann bob]", "is not one user"},
		{"rm.yaml", `admins: ["%wheel"]`, "@staff"},
		{"rm.yaml", "admins: [ann,\u00a0bob]", "is not one user"},
		{"rm.yaml", `admins: ["ann smith", 'CORP\bob', carl@example.org]`, ""},
		{"site.yaml", "admins: [ann,\u00a0bob]", "suits neither daemon"},
		{"agent.yaml", mount + "ann;bob", "is not one user"},
		{"agent.yaml", mount + "“*”", "curly quotes"},
		{"agent.yaml", mount + `"ann smith"`, ""},
		{"agent.yaml", `images: {credentials: [{repository: "*", users: "@root"}]}`, "cannot name a group"},
	} {
		result := c.Run(exec.Command(filepath.Join(c.Bin, "rungd"), "check-config", c.WriteFile(file.name, file.text)))
		if says(t, result.Stderr, file.refusal); (result.Code == 0) != (file.refusal == "") {
			t.Errorf("%q: got %+v", file.text, result)
		}
	}
}
