package pid1

import (
	"bytes"
	"cmp"
	"maps"
	"os"
	"slices"
	"strconv"
	"time"

	"golang.org/x/sys/unix"

	"github.com/rung/rung/isolation/internal/cgroup"
)

// On cgroup v2 a pause is the freezer. On v1 it is SIGSTOP, because there a frozen process cannot be killed, and would
// outlive an init that died before it could thaw it. A shell with job control that sees a child stopped carries on
// without it. So parents stop before their children, and go on after them.

// orderlyStop bounds the wait for parents to stop. It is well within what the RM allows for a pause.
const orderlyStop = 500 * time.Millisecond

func freeze(group cgroup.Group, state string) bool {
	return group.Unified && cgroup.Write(group.Pids+"/cgroup.freeze", state) == nil
}

// suspend pauses a group. On v1 a fork that was under way can escape it, which holdStill then catches.
func (sb *sandbox) suspend(group cgroup.Group) {
	if freeze(group, "1") {
		return
	}
	signalled := map[int]bool{}
	for deadline := time.Now().Add(orderlyStop); time.Now().Before(deadline); time.Sleep(time.Millisecond) {
		family := sb.family(group)
		maps.DeleteFunc(family, func(pid int, p relative) bool { return signalled[pid] && !p.active })
		if len(family) == 0 {
			return
		}
		for pid, p := range family {
			if _, parentRuns := family[p.parent]; !parentRuns {
				signalled[pid] = true
				_ = unix.Kill(pid, unix.SIGSTOP) // It may have ended. Every other pid in the sandbox is the task's too.
			}
		}
	}
}

func holdStill(group cgroup.Group) {
	if !freeze(group, "1") {
		group.Signal(unix.SIGSTOP)
	}
}

// wake undoes suspend.
func (sb *sandbox) wake(group cgroup.Group) {
	if freeze(group, "0") {
		return
	}
	family, depths := sb.family(group), map[int]int{}
	for pid := range family {
		for above := pid; above != 0 && depths[pid] <= len(family); above = family[above].parent {
			depths[pid]++
		}
	}
	for _, pid := range slices.SortedFunc(maps.Keys(family), func(a, b int) int { return cmp.Compare(depths[b], depths[a]) }) {
		_ = unix.Kill(pid, unix.SIGCONT) // It may have been killed.
	}
}

// relative is one of a task's processes. It is active if it runs, or sleeps in a call that a signal would end.
type relative struct {
	parent int
	active bool
}

func (sb *sandbox) family(group cgroup.Group) map[int]relative {
	family := map[int]relative{}
	for _, pid := range group.Processes() {
		state, parent := sb.stateOf(strconv.Itoa(pid))
		family[pid] = relative{parent: parent, active: state == 'R' || state == 'S'}
	}
	return family
}

// stateOf gives the kernel's letter for a process or a thread, and its parent. Both are zero for one that has ended.
func (sb *sandbox) stateOf(id string) (state byte, parent int) {
	stat, _ := os.ReadFile(sb.proc() + id + "/stat")
	// The state and the parent follow the program's name, which may hold anything.
	fields := bytes.Fields(stat[bytes.LastIndexByte(stat, ')')+1:])
	if len(fields) < 2 {
		return 0, 0
	}
	parent, _ = strconv.Atoi(string(fields[1]))
	return fields[0][0], parent
}

// bringToRest suspends a group, and waits a moment for the calls that its threads are in. An open that has emptied its
// file, and waits for the disk, has no descriptor yet.
func (sb *sandbox) bringToRest(group cgroup.Group) {
	sb.suspend(group)
	for deadline := time.Now().Add(orderlyStop); time.Now().Before(deadline); time.Sleep(time.Millisecond) {
		holdStill(group)
		if !slices.ContainsFunc(group.Processes(), sb.isBusy) {
			return
		}
	}
}

func (sb *sandbox) isBusy(pid int) bool {
	threads, _ := os.ReadDir(sb.proc() + strconv.Itoa(pid) + "/task") // The process may have ended.
	return slices.ContainsFunc(threads, func(thread os.DirEntry) bool {
		state, _ := sb.stateOf(strconv.Itoa(pid) + "/task/" + thread.Name())
		return state == 'R' || state == 'D'
	})
}
