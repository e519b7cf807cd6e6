package client

import (
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/rung/rung/api"
	"github.com/rung/rung/internal/credential"
)

// ParseMounts reads mounts that are written PATH, PATH:ro or PATH:rw. A relative path is taken from the current directory,
// with its links followed: a node mounts nothing through one such as ~/scratch.
func ParseMounts(texts []string) []*api.Mount { return parseMountsFrom(".", texts) }

func parseMountsFrom(base string, texts []string) []*api.Mount {
	var mounts []*api.Mount
	for _, text := range texts {
		dir, writable := strings.CutSuffix(strings.TrimSuffix(text, ":ro"), ":rw")
		// What stays relative is refused with the rest of the job. No shell has expanded a ~ in a job file.
		if dir != "" && dir[0] != '~' && !filepath.IsAbs(dir) {
			if absolute, err := filepath.Abs(base); err == nil {
				dir = realPath(filepath.Join(realPath(absolute), dir))
			}
		}
		mounts = append(mounts, &api.Mount{Path: filepath.Clean(dir), Writable: writable})
	}
	return mounts
}

// realPath leaves a path as it is if this host lacks it.
func realPath(path string) string {
	if resolved, err := filepath.EvalSymlinks(path); err == nil {
		return resolved
	}
	return path
}

// noteLogin tells a job with mounts where this user's login really is, so that tasks which run as the user are kept
// from it. A link on the way there would not do, since such a task could remove it before it submits the next.
func noteLogin(spec *api.JobSpec) {
	stages := append([]*api.StageSpec{spec.Setup, spec.Cleanup}, spec.Stages...)
	if !slices.ContainsFunc(stages, func(stage *api.StageSpec) bool { return len(stage.GetMounts()) > 0 || stage.GetAllMounts() }) {
		return
	}
	path, err := credential.LoginFile()
	if err != nil {
		return
	}
	path, _ = filepath.Abs(path) // Without a current directory the login could not have been read either.
	file, dir := realPath(path), realPath(filepath.Dir(path))
	spec.LoginPath = file
	if os.Getenv("RUNG_LOGIN") == "" && (file == path || filepath.Dir(file) == dir) {
		spec.LoginPath = dir // It is Rung's own, and a cover on it outlasts a renewal.
	}
}
