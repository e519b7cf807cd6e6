package cli

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/rung/rung/api"
)

func TestAProgramOfTheActivePythonEnvironmentGetsAHint(t *testing.T) {
	root := filepath.Join(t.TempDir(), ".venv")
	if err := os.MkdirAll(root+"/bin", 0o755); err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile(root+"/bin/python3", nil, 0o755); err != nil {
		t.Fatal(err)
	}
	t.Setenv("VIRTUAL_ENV", root)
	t.Setenv("PATH", root+"/bin:/bin")
	python := []string{"python3", "train.py"}
	if got := hintCommand(&api.StageSpec{Command: python}, nil, false); !strings.Contains(got, "--file "+root+" -- .venv/bin/python") {
		t.Errorf("got %q", got)
	}
	for _, stage := range []*api.StageSpec{
		{Command: python, Image: "python:3.12"},
		{Command: python, Env: map[string]string{"PATH": root + "/bin"}},
		{Command: []string{root + "/bin/python3"}},
		{Command: []string{"sh", "train.sh"}},
	} {
		if got := hintCommand(stage, nil, false); got != "" {
			t.Errorf("%v: got %q", stage, got)
		}
	}
}
