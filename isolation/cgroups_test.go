package isolation

import (
	"os"
	"strings"
	"testing"

	"github.com/rung/rung/isolation/internal/cgroup"
)

func TestSwapThatNoLimitCoversIsRefused(t *testing.T) {
	dir := t.TempDir()
	n, heading := node{cgroup.Group{Unified: true, Memory: dir}}, "Filename Type Size Used Priority\n"
	write(t, dir+"/off", heading, 0o600)
	write(t, dir+"/on", heading+"/dev/sda2 partition 1000 0 -2\n", 0o600)
	if must(t, n.checkSwap(dir+"/off")); n.checkSwap(dir+"/on") == nil {
		t.Error("swap was allowed with no accounting")
	}
	write(t, dir+"/memory.swap.max", "max\n", 0o600)
	must(t, n.checkSwap(dir+"/on"))
}

func TestTasksDoNotInheritADisabledOOMKiller(t *testing.T) {
	r := newRig(t)
	if r.node.Unified {
		t.Skip("only cgroup v1 can disable it")
	}
	must(t, cgroup.Write(r.node.Memory+"/memory.oom_control", "1"))
	beneath := node{r.node.Child("beneath")}
	must(t, beneath.make())
	control, err := os.ReadFile(beneath.pool(false).Memory + "/memory.oom_control")
	if must(t, err); !strings.Contains(string(control), "oom_kill_disable 0") {
		t.Errorf("the tasks' parent has %q", control)
	}
}
