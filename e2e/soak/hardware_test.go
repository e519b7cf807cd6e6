package soak

import (
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/rung/rung/api"
	"github.com/rung/rung/internal/resource"
	"github.com/rung/rung/internal/testenv"
)

// The nodes' room, GPUs and disks: their faults, and what must hold of them.

// nodeCPU is what the harness gives an agent.
const nodeCPU = 4 * resource.Core

// gpuStandIns are harmless devices that the tasks do not otherwise use.
var gpuStandIns = []string{"/dev/full", "/dev/random"}

// describeGPUs writes the CDI file that gives a node the first so many.
func (s *soak) describeGPUs(a *agent, name string, count int) {
	text := "cdiVersion: 0.5.0\nkind: example.com/gpu\ndevices:\n"
	for i, path := range gpuStandIns[:count] {
		text += fmt.Sprintf("- {name: '%d', containerEdits: {deviceNodes: [{path: /dev/gpu%[1]d, hostPath: %s}]}}\n", i, path)
	}
	draft := s.WriteFile(name+"-cdi/draft", text)
	a.cdiDir = filepath.Dir(draft)
	if err := os.Rename(draft, a.cdiDir+"/gpus.yaml"); err != nil {
		s.T.Fatal(err)
	}
}

// takeGPUAway does so whether or not a task has it.
func (s *soak) takeGPUAway(dice *rand.Rand) {
	a := s.anyAgent(dice)
	s.describeGPUs(a, a.Name, len(gpuStandIns)-1)
	pause(dice, 2*expiry)
	s.describeGPUs(a, a.Name, len(gpuStandIns))
}

// checkRoom holds that no GPU, and no more CPU than a node has, was in use at once (promise 5). An agent does not know
// the size of an attempt whose record was damaged, and cleanups have a reserve.
func (s *soak) checkRoom(a *agent, deeds []*deed) {
	for _, did := range deeds {
		if int64(len(did.gpus)) != did.recorded.Size.GetGpus() {
			s.T.Errorf("%v had the GPUs %v", did.recorded, did.gpus)
		}
		if len(did.gpus) > 0 {
			s.saw(gpusUsed)
		}
		var used resource.Millicores
		for _, other := range deeds {
			if !other.ranAt(did.began) {
				continue
			}
			if other.stage != "cleanup" && !slices.ContainsFunc(a.damaged, other.ranAt) {
				used += other.recorded.Size.Value().CPU
			}
			if other == did || len(did.gpus) == 0 || len(other.gpus) == 0 {
				continue
			}
			if s.saw(sharedANode); slices.Contains(other.gpus, did.gpus[0]) {
				s.T.Errorf("%v got %s, which %v still had", did.recorded, did.gpus[0], other.recorded)
			}
		}
		if used > nodeCPU {
			s.T.Errorf("when %v began, %s ran tasks of %s CPU", did.recorded, a.Name, used)
		}
	}
}

// disk is one of an agent's work_dirs.
type disk struct {
	dir, device string
	// leftOut are times in which the RM showed it so.
	leftOut []span
}

func newDisk(t *testing.T) *disk {
	dir := testenv.SmallDisk(t, 32*resource.MiB)
	var stat unix.Stat_t
	if err := unix.Stat(dir, &stat); err != nil {
		t.Fatal(err)
	}
	return &disk{dir: dir + "/rung", device: fmt.Sprint(stat.Dev)}
}

func (a *agent) workDirs() string {
	var dirs []string
	for _, d := range a.disks {
		dirs = append(dirs, d.dir)
	}
	return strings.Join(dirs, ", ")
}

func (d *disk) files() (count int) {
	_ = filepath.WalkDir(d.dir, func(_ string, entry fs.DirEntry, err error) error { // Files come and go meanwhile.
		if err == nil && entry.Type().IsRegular() {
			count++
		}
		return nil
	})
	return count
}

func (s *soak) fillWorkDisk(dice *rand.Rand) {
	a := s.anyAgent(dice)
	for len(a.disks) == 0 {
		a = s.anyAgent(dice)
	}
	d := a.disks[dice.IntN(len(a.disks))]
	s.fill(filepath.Dir(d.dir), func() {
		s.awaitNode(a, "to leave out "+d.dir, func(n *api.Node) bool {
			return slices.ContainsFunc(n.Disks, func(shown *api.Disk) bool { return shown.Dir == d.dir && shown.LeftOut != "" })
		})
		began := time.Now()
		pause(dice, expiry)
		d.leftOut = append(d.leftOut, span{began, time.Now()})
	})
}

// checkDisks holds that each task ran on one of its node's work_dirs, and that only a cleanup got one that was left out.
func (s *soak) checkDisks(a *agent, deeds []*deed) {
	for _, did := range deeds {
		if len(a.disks) > 0 && !slices.ContainsFunc(a.disks, func(d *disk) bool { return d.device == did.disk }) {
			s.T.Errorf("%v ran on none of its node's work_dirs", did.recorded)
		}
		for _, d := range a.disks {
			within := func(out span) bool {
				return out.holds(did.recorded.AssignedAt.AsTime()) && out.holds(did.recorded.StartedAt.AsTime())
			}
			if did.stage == "cleanup" || !slices.ContainsFunc(d.leftOut, within) {
				continue
			}
			if s.saw(avoidedADisk); did.disk == d.device {
				s.T.Errorf("%v ran on %s while that was left out", did.recorded, d.dir)
			}
		}
	}
}
