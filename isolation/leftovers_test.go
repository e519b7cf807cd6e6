package isolation

import (
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/rung/rung/internal/resource"
	"github.com/rung/rung/internal/tasklog"
)

// holdMapping writes an output through a mapping, with no descriptor open, and never ends.
func holdMapping() error {
	fd, err := unix.Open(OutDir+"/mapped", unix.O_RDWR|unix.O_CREAT, 0o644)
	if err == nil {
		_, err = unix.Mmap(fd, 0, os.Getpagesize(), unix.PROT_WRITE, unix.MAP_SHARED)
	}
	if err == nil {
		unix.Close(fd)
		fmt.Println("ready")
		time.Sleep(time.Hour)
	}
	return err
}

func TestWhatACommandLeavesMayFinishAndFailsItOnlyByCuttingAnOutput(t *testing.T) {
	eachRuntime(t, func(t *testing.T, r *rig, in func(Spec) Spec) {
		start := func(script string) *Attempt { return r.launch(in(shell("cd " + OutDir + "; " + script))) }
		mapping := selfSpec(t, "map")
		mapping.Argv = []string{"sh", "-c", "(./self &) | head -1"}
		late, mapped := start("(sleep 0.2; echo late) &"), r.launch(in(mapping))
		idle := start("echo >f; exec 3<f 4>/tmp/log; sleep 1000 &")
		writing := start("mkdir d; exec 3>d/f; sleep 1000 &")
		linked := start("exec 3>/tmp/f; ln -s /usr .; ln -s . again; ln -s /tmp link; sleep 1000 &")
		failed := start("exec 3>f; sleep 1000 & exit 3")

		if o := r.wait(late); !o.Succeeded() || o.Reason != "" || r.log(late, tasklog.Stdout) != "late\n" {
			t.Errorf("got %+v and %q", o, r.log(late, tasklog.Stdout))
		}
		r.expectEnd(idle, Exited, 0, "were killed after 2s (s")
		r.expectEnd(writing, OutputCut, 0, "$RUNG_OUT/d/f open for writing")
		r.expectEnd(linked, OutputCut, 0, "$RUNG_OUT/link/f open for writing")
		r.expectEnd(mapped, OutputCut, 0, "self still had $RUNG_OUT/mapped")
		r.expectEnd(failed, Exited, 3, "exited with code 3; processes that the command left")
	})
}

func TestALeftoverProcessDoesNotWaitForASlowReader(t *testing.T) {
	r := newRig(t)
	const size = 5 << 20 // A little more than an attached task may run ahead.
	spec := shell(fmt.Sprintf("head -c %d /dev/zero; head -c %d /dev/zero &", size-1<<20, 1<<20))
	spec.Attached = true
	if o := r.wait(r.launch(spec)); !o.Succeeded() || o.Written[tasklog.Stdout] != size {
		t.Errorf("got %+v", o)
	}
}

func TestADismissedAttemptIsWholeUnlessAnOutputIsCut(t *testing.T) {
	eachRuntime(t, func(t *testing.T, r *rig, in func(Spec) Spec) {
		dismiss := func(grace time.Duration, script string) *Attempt {
			spec := in(shell("cd " + OutDir + "; " + script))
			spec.Grace = grace
			a := r.ready(spec)
			a.Dismiss()
			return a
		}
		idle := dismiss(time.Hour, "echo >f; echo ready; exec sleep 1000")
		nearlyDone := dismiss(time.Hour, "exec 3>f; echo ready; sleep 0.3; echo whole; exec sleep 1000 3>&-")
		tidy := dismiss(time.Hour, "trap 'exit 0' TERM; exec 3>f; echo ready; while :; do sleep 0.1 3>&-; done")
		likeJava := dismiss(time.Hour, "trap 'exit 143' TERM; exec 3>f; echo ready; while :; do sleep 0.1 3>&-; done")
		childCut := dismiss(time.Hour, "trap 'exit 0' TERM; (exec 3>f; echo ready; exec sleep 1000) & wait")
		cut := dismiss(time.Hour, "exec 3>f; echo ready; exec sleep 1000")
		stubborn := dismiss(time.Millisecond, "trap '' TERM; exec 3>f; echo ready; exec sleep 1000")

		r.expectEnd(idle, Dismissed, 143, "")
		if r.expectEnd(nearlyDone, Dismissed, 143, ""); !strings.Contains(r.log(nearlyDone, tasklog.Stdout), "whole") {
			t.Error("a writer had no time to finish")
		}
		r.expectEnd(tidy, Dismissed, 0, "")
		r.expectEnd(likeJava, OutputCut, 143, "sh still had $RUNG_OUT/f open for writing")
		r.expectEnd(childCut, OutputCut, 0, "sleep still had $RUNG_OUT/f open for writing")
		r.expectEnd(cut, OutputCut, 143, "$RUNG_OUT/f open for writing")
		r.expectEnd(stubborn, OutputCut, 137, "$RUNG_OUT/f open for writing")
	})
}

func TestADismissalCutsNoFileThatIsOpenedAsItComes(t *testing.T) {
	r := newRig(t)
	for range 10 {
		// Half of its time it has the file open, and empty.
		a := r.ready(shell(`spin() { i=0; while [ $i -lt 100 ]; do i=$((i+1)); done; }
			echo whole >` + OutDir + `/f; echo ready; while :; do spin; { spin; echo whole; } >` + OutDir + `/f; done`))
		a.Dismiss()
		if o := r.wait(a); o.Cause == OutputCut {
			continue
		}
		if text, err := os.ReadFile(a.Writable()[OutDir] + "/f"); string(text) != "whole\n" {
			t.Fatalf("the output counts as whole, and is %q (%v)", text, err)
		}
	}
}

func TestThePeakCountsWhatATaskNeedsAndNoCache(t *testing.T) {
	eachRuntime(t, func(t *testing.T, r *rig, in func(Spec) Spec) {
		const holder = "dd if=/dev/zero bs=30M count=1 2>/dev/null | for i in $(seq 20); do sleep 0.1; done"
		for script, want := range map[string][2]resource.Bytes{
			"dd if=/dev/zero of=f bs=1M count=150":          {1, 60},
			"dd if=/dev/zero of=/dev/null bs=100M count=1":  {100, 130},
			"dd if=/dev/zero of=/dev/shm/f bs=1M count=100": {95, 130},
			strings.Repeat(holder+" & ", 3) + "wait":        {85, 130},
		} {
			o := r.expectEnd(r.launch(in(shell(script))), Exited, 0, "")
			if o.PeakMemory < want[0]*resource.MiB || o.PeakMemory > want[1]*resource.MiB {
				t.Errorf("%q had a peak of %s, want %d to %d MiB", script, o.PeakMemory, int(want[0]), int(want[1]))
			}
		}
	})
}
