package client

import (
	"os"
	"path/filepath"
	"strings"

	"github.com/rung/rung/api"
	"github.com/rung/rung/internal/credential"
)

// ParseMounts reads mounts that are written PATH, PATH:ro or PATH:rw. A relative path is taken from the current directory.
func ParseMounts(texts []string) []*api.Mount { return parseMountsFrom(".", texts) }

func parseMountsFrom(base string, texts []string) []*api.Mount {
	var mounts []*api.Mount
	for _, text := range texts {
		dir, writable := strings.CutSuffix(strings.TrimSuffix(text, ":ro"), ":rw")
		// What stays relative is refused with the rest of the job. No shell has expanded a ~ in a job file.
		if dir != "" && dir[0] != '~' && !filepath.IsAbs(dir) {
			if absolute, err := filepath.Abs(filepath.Join(base, dir)); err == nil {
				dir = absolute
			}
		}
		mounts = append(mounts, &api.Mount{Path: filepath.Clean(dir), Writable: writable})
	}
	return mounts
}

// noteLogin tells a job where this user's login is, if that is not in the usual place, so that tasks which run as the
// user are kept from it.
func noteLogin(spec *api.JobSpec) {
	if file := os.Getenv("RUNG_LOGIN"); file != "" {
		spec.LoginPath, _ = filepath.Abs(file) // Without a current directory the login could not have been read either.
	} else if file, err := credential.LoginFile(); err == nil && os.Getenv("XDG_CONFIG_HOME") != "" {
		spec.LoginPath = filepath.Dir(file)
	}
}
