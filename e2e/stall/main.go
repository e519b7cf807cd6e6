// Stall runs a command as if on a host that stalls: at seeded moments it stops every process for 2 to 4 s.
// It must be PID 1 of a PID namespace with a /proc of its own, so that it can reach nothing else. See `make test-stalls`.
package main

import (
	"bytes"
	"flag"
	"fmt"
	"log"
	"math/rand/v2"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"time"

	"golang.org/x/sys/unix"
)

const shortest, longest = 2 * time.Second, 4 * time.Second

func main() {
	seed := flag.Uint64("seed", 1, "chooses the moments and the lengths of the stalls")
	every := flag.Duration("every", 10*time.Second, "the mean time between two stalls")
	flag.Parse()
	log.SetPrefix("stall: ")
	if self, _ := os.Readlink("/proc/self"); os.Getpid() != 1 || self != "1" || flag.NArg() == 0 || *every < time.Second {
		log.Fatal("usage: unshare --pid --fork --mount-proc stall [-seed N] [-every DURATION] COMMAND...")
	}
	cmd := exec.Command(flag.Arg(0), flag.Args()[1:]...)
	cmd.Stdout, cmd.Stderr = os.Stdout, os.Stderr
	if err := cmd.Start(); err != nil {
		log.Fatal(err)
	}
	go func() {
		random := rand.New(rand.NewPCG(*seed, 0))
		upTo := func(most time.Duration) time.Duration { return time.Duration(random.Int64N(int64(most))) }
		for time.Sleep(upTo(*every / 2)); ; time.Sleep(*every/2 + upTo(*every)) {
			stall(shortest + upTo(longest-shortest))
		}
	}()
	for { // PID 1 reaps the orphans too.
		var status unix.WaitStatus
		if pid, _ := unix.Wait4(-1, &status, 0, nil); pid == cmd.Process.Pid {
			os.Exit(status.ExitStatus())
		}
	}
}

// stall stops a process only once its parent has stopped, and continues it first, so that no shell sees its job stop.
// A process that a test has stopped stays stopped.
func stall(length time.Duration) {
	var stopped []int
	for active := activeParents(); len(active) > 0; active = activeParents() {
		for pid, parent := range active {
			if _, parentRuns := active[parent]; !parentRuns && unix.Kill(pid, unix.SIGSTOP) == nil && !slices.Contains(stopped, pid) {
				stopped = append(stopped, pid)
			}
		}
		time.Sleep(time.Millisecond)
	}
	log.Printf("stopped %d processes for %s", len(stopped), length.Round(time.Millisecond))
	time.Sleep(length)
	for _, pid := range slices.Backward(stopped) {
		_ = unix.Kill(pid, unix.SIGCONT) // It may have been about to exit.
	}
}

// activeParents gives the parent of each other process that runs, or that sleeps and could wake.
func activeParents() map[int]int {
	entries, err := os.ReadDir("/proc")
	if err != nil {
		log.Fatal(err)
	}
	parents := map[int]int{}
	for _, entry := range entries {
		pid, err := strconv.Atoi(entry.Name())
		if err != nil || pid == 1 {
			continue
		}
		stat, _ := os.ReadFile("/proc/" + entry.Name() + "/stat") // It may have just ended.
		var state string
		var parent int
		_, _ = fmt.Sscan(string(stat[bytes.LastIndexByte(stat, ')')+1:]), &state, &parent)
		if state == "R" || state == "S" {
			parents[pid] = parent
		}
	}
	return parents
}
