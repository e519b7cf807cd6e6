package agent

import (
	"path"
	"strings"

	"github.com/rung/rung/api"
	"github.com/rung/rung/isolation"
)

// makeFilesWritable has the task itself copy the job's files before its command begins. The copies then belong to
// its account and count against its own limits, and root writes nothing where a task can.
func makeFilesWritable(spec *isolation.Spec) {
	moved := false
	for i, file := range spec.Files {
		if file.Name != hostsFile && !strings.HasPrefix(file.Name, isolation.Beside) {
			spec.Files[i].Name, moved = isolation.Beside+path.Join(isolation.OriginalsName, file.Name), true
		}
	}
	if !moved {
		return
	}
	// A directory among the copies does not exist until they do.
	dir := "."
	if !path.IsAbs(spec.Dir) || strings.HasPrefix(path.Clean(spec.Dir), isolation.WorkDir+"/") {
		dir, spec.Dir = path.Clean(spec.Dir), ""
	}
	copier := []string{api.RungInTask, api.CopyFilesTask, path.Join(isolation.TaskDir, isolation.OriginalsName), isolation.WorkDir, dir}
	spec.Argv = append(copier, spec.Argv...)
}
