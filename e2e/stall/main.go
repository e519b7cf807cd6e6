// Stall runs a command as if on a host that stalls: at seeded moments it stops every process for 2 to 4 s.
// It must be PID 1 of a PID namespace with a /proc of its own, so that it can reach nothing else. See `make test-stalls`.
package main

import (
	"cmp"
	"flag"
	"fmt"
	"log"
	"math/rand/v2"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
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

// stall stops parents before their children, and continues them after, so that no shell sees its job stop.
// A process that a test has stopped stays stopped.
func stall(length time.Duration) {
	var stopped []int
	for before := -1; len(stopped) > before; { // Some have forked meanwhile.
		before = len(stopped)
		for _, pid := range oldestFirst() {
			if state, _ := stat(pid); state != "T" && !slices.Contains(stopped, pid) && unix.Kill(pid, unix.SIGSTOP) == nil {
				stopped = append(stopped, pid)
			}
		}
	}
	log.Printf("stopped %d processes for %s", len(stopped), length.Round(time.Millisecond))
	time.Sleep(length)
	for _, pid := range slices.Backward(stopped) {
		_ = unix.Kill(pid, unix.SIGCONT) // It may have been about to exit.
	}
}

// oldestFirst lists the other processes of the namespace.
func oldestFirst() (pids []int) {
	entries, err := os.ReadDir("/proc")
	if err != nil {
		log.Fatal(err)
	}
	started := map[int]int{}
	for _, entry := range entries {
		if pid, err := strconv.Atoi(entry.Name()); err == nil && pid > 1 {
			_, started[pid] = stat(pid)
			pids = append(pids, pid)
		}
	}
	slices.SortFunc(pids, func(a, b int) int { return cmp.Or(started[a]-started[b], a-b) })
	return pids
}

// stat returns a process's state and when it started, or zeros if it has gone.
func stat(pid int) (state string, started int) {
	text, _ := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	if fields := strings.Fields(string(text[strings.LastIndexByte(string(text), ')')+1:])); len(fields) > 19 {
		state = fields[0]
		started, _ = strconv.Atoi(fields[19])
	}
	return state, started
}
