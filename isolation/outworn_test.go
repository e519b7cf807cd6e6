package isolation

import (
	"fmt"
	"testing"

	"github.com/rung/rung/internal/tasklog"
	"github.com/rung/rung/internal/testenv"
)

func TestTasksWithDifferentInputsUseAnInitAgainAndSeeOnlyTheirOwn(t *testing.T) {
	r, seen := newRig(t), map[*sandbox]bool{}
	testenv.Eventually(t, "an init to be used again", func() bool {
		name := fmt.Sprint("input", len(seen))
		spec := ofUser("ann", ofJob("j", command("ls", InDir)))
		spec.In = mkdir(t, t.TempDir(), 0o755)
		write(t, spec.In+"/"+name, "", 0o644)
		a := r.pass(spec)
		if got := r.log(a, tasklog.Stdout); got != name+"\n" {
			t.Errorf("the task with %s found %q", name, got)
		}
		again := seen[a.sandbox]
		seen[a.sandbox] = true
		return again
	})
	r.expectNothingLeft()
}
