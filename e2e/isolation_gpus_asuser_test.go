package e2e

import "testing"

func TestATaskWithAGPURunsAsItsUserWhereItsMountSaysSo(t *testing.T) {
	t.Parallel()
	s := newHomes(t)
	gpus := newStandIns(s.Cluster, t, 1)
	s.rm = s.people.StartRM("")
	s.StartAgent("node1", gpus.config()+s.mounts())
	s.Must("run", "--", "true") // The node now has spare sandboxes of the shared account.
	run := s.ann.Command("run", "--gpus", "1", "--mount", s.ann.Home, "--", "sh", "-ec", "true <>/dev/gpu0; id -u")
	if result := s.Run(run); result.Stdout != "5001\n" {
		t.Errorf("it ran as %+v", result)
	}
}
