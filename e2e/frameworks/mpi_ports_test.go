//go:build frameworks

package frameworks

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
)

// tasksPorts lists the TCP ports on which anyone but root listens, in the network of a process.
func (s *site) tasksPorts(process string) (ports []string) {
	const local, state, uid, listening = 1, 3, 7, "0A"
	for _, table := range []string{"net/tcp", "net/tcp6"} {
		text, err := os.ReadFile(filepath.Join(process, table))
		s.check(err)
		for line := range strings.Lines(string(text)) {
			if fields := strings.Fields(line); fields[state] == listening && fields[uid] != "0" {
				_, hex, _ := strings.Cut(fields[local], ":")
				port, err := strconv.ParseUint(hex, 16, 16)
				s.check(err)
				ports = append(ports, fmt.Sprint(port))
			}
		}
	}
	return ports
}

func TestAnotherUsersTaskIsRefusedOnEachOfMPIsPorts(t *testing.T) {
	eachOpenMPI(t, func(t *testing.T, mpi openMPI) {
		s := twoHosts(t)
		ann, bob, dir := s.as("ann"), s.as("bob"), s.allreduce(mpi)
		// Each node has room for two ranks, and then for one of Bob's tasks.
		run := ann.rungMPI(mpi, dir, "--cpu", "0.75", "./allreduce", "100").awaitLine()
		other := bob.Submit("--count", "2", "--cpu", "0.3", "--", "sleep", "600")
		s.WaitRunning(other, 2)

		var targets []string
		for _, rank := range processes("./allreduce") {
			if variable(rank, "OMPI_COMM_WORLD_RANK") != "" {
				for _, port := range s.tasksPorts(rank) {
					targets = append(targets, variable(rank, "RUNG_HOST")+"/"+port, "127.0.0.1/"+port)
				}
			}
		}
		if targets = slices.Compact(slices.Sorted(slices.Values(targets))); len(targets) < 2*4 {
			t.Fatalf("four ranks listen only on %s", targets)
		}
		t.Log("MPI listens on", targets)
		const connect = `for target; do (: <>/dev/tcp/$target) 2>&1 | grep -q 'Connection refused' || echo $target; done`
		for _, task := range []string{"0", "1"} {
			if open := bob.Must(append([]string{"exec", other, task, "--", "bash", "-c", connect, "-"}, targets...)...); open != "" {
				t.Errorf("task %s of another user was not refused at %s", task, open)
			}
		}
		if s.Status("1").Count("running") != 4 {
			t.Error("MPI ended before its ports had been tried")
		}
		bob.Must("cancel", other)
		sameAnswer(t, s.localMPI(mpi, dir, "100"), run.succeed())
		s.usedBothNodes("1", other)
	})
}
