// Package mpi turns a stage into a gang that runs its command under Open MPI.
package mpi

import (
	_ "embed"
	"fmt"

	"github.com/rung/rung/api"
	"github.com/rung/rung/internal/resource"
)

//go:embed member.sh
var member string

// Adapt makes the stage run its command, which may begin with mpirun's options, on ranks ranks with slots to a task.
func Adapt(stage *api.StageSpec, ranks, slots uint32) {
	slots = min(slots, ranks)
	stage.Name, stage.Gang, stage.Leader, stage.Count = "mpi", true, true, (ranks-1)/slots+1
	stage.Command = append([]string{"/bin/sh", "-c", member, "rung-mpirun", fmt.Sprint(ranks), fmt.Sprint(slots)}, stage.Command...)
	if _, chosen := stage.Env["OMP_NUM_THREADS"]; !chosen {
		if stage.Env == nil {
			stage.Env = map[string]string{}
		}
		stage.Env["OMP_NUM_THREADS"] = fmt.Sprint(max(1, int64(stage.Size.Value().CPU/resource.Core)/int64(slots)))
	}
}
