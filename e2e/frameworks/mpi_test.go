//go:build frameworks

package frameworks

import (
	"strings"
	"testing"
)

// allreduce builds the example, and returns its directory.
func (s *site) allreduce() string {
	dir := s.T.TempDir()
	s.start(dir, "mpicc", "-O2", "-o", "allreduce", s.source("examples/mpi/allreduce.c")).succeed()
	return dir
}

func (s *site) localMPI(dir, rounds string) *process {
	return s.start(dir, "mpirun", "--allow-run-as-root", "--oversubscribe", "-np", "4", "./allreduce", rounds).succeed()
}

func TestMPIAllReduce(t *testing.T) {
	s := newSite(t, "2")
	dir := s.allreduce()
	local := s.localMPI(dir, "1")
	sameAnswer(t, local, s.start(dir, "rung", "mpirun", "-np", "4", "./allreduce").succeed())
	s.usedBothNodes("1")
	sameAnswer(t, local, s.start(dir, "rung", "mpirun", "-n", "4", "--slots", "2", "--cpu", "2", "./allreduce").succeed())
	s.usedBothNodes("2")
}

func TestMPIOutlivesTheRMAndAnAgent(t *testing.T) {
	s := newSite(t, "2")
	dir := s.allreduce()
	run := s.start(dir, "rung", "mpirun", "-np", "4", "./allreduce", "40").awaitLine()
	s.restart("rm")
	s.restart("n2")
	run.succeed()
	sameAnswer(t, s.localMPI(dir, "40"), run)
}

func TestARankThatDiesEndsItsJobWithNothingLeft(t *testing.T) {
	s := newSite(t, "2")
	run := s.start(s.allreduce(), "rung", "mpirun", "-np", "4", "./allreduce", "3000").awaitLine()
	for _, dir := range processes("./allreduce") {
		if variable(dir, "OMPI_COMM_WORLD_RANK") == "2" {
			s.kill(dir)
		}
	}
	if err := run.wait(); err == nil || !strings.Contains(run.messages(), "rank 2") {
		t.Errorf("got %v, want a failure that names the rank", err)
	}
	s.Wait("1", "failed")
	nothingLeft(t, "allreduce", "orted", "sleep")
}
