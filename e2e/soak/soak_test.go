// Package soak runs the real binaries under mixed jobs and random faults, inside PID, mount and network namespaces of
// their own. Tasks write what they really do to a ledger, which is then held against what the RM acknowledged.
// `make soak` runs it.
package soak

import (
	"context"
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/rung/rung/client"
	"github.com/rung/rung/e2e/harness"
	"github.com/rung/rung/internal/resource"
	"github.com/rung/rung/internal/testenv"
)

func TestMain(m *testing.M) { testenv.MainWithNetwork(m) }

var (
	length = flag.Duration("for", 10*time.Second, "how long faults go on")
	seed   = flag.Uint64("seed", 1, "chooses the jobs and the faults, though not their timing")
)

const (
	// expiry is also the length of a lease.
	expiry = 5 * time.Second
	// A run of this length must meet all of the hardCases.
	longRun = 5 * time.Minute
)

// hardCases are what the checks are there for.
const (
	containersRan     = "containers that ran"
	roomHeld          = "containers that started in room held over several heartbeats"
	roomReleased      = "containers released unused"
	applicationsEnded = "applications that succeeded"
	gpusUsed          = "attempts with a GPU"
	sharedANode       = "attempts with a GPU beside another"
	avoidedADisk      = "attempts that avoided a disk that was left out"
	heldJobs          = "holds"
	limited           = "attempts that ran under an updated max_running"
	retimed           = "attempts that an updated time limit ended"
	paused            = "attempts that stood still for seconds and went on"
	replacedAWriter   = "attempts that replaced a writer on a silent node"
	outlivedOutage    = "attempts that outlived a cut-off RM"
)

var hardCases = []string{
	containersRan, roomHeld, roomReleased, applicationsEnded, gpusUsed, sharedANode, avoidedADisk, heldJobs, limited, retimed,
	paused, replacedAWriter, outlivedOutage,
}

type soak struct {
	*harness.Cluster
	client *client.Client
	ledger harness.Ledger
	rm     *harness.Daemon
	agents []*agent
	// jobs is written only by the goroutine that submits.
	jobs []*job
	// masters are the goroutines that play those of applications.
	masters sync.WaitGroup
	// outages, and the agents' notes of faults, are written only by the goroutine that injects them.
	outages []span

	mu sync.Mutex
	// seen counts faults and hardCases.
	seen map[string]int
}

// agent is a node, with what was done to it.
type agent struct {
	*harness.Daemon
	wire   *wire
	cdiDir string
	// disks are its work_dirs, if it has any.
	disks []*disk
	// damaged has the uptimes at which it lost a record.
	damaged []float64
}

// span is a time on the host's clock, which is the RM's too.
type span struct{ from, to time.Time }

func (s span) holds(at time.Time) bool { return at.After(s.from) && at.Before(s.to) }

func (s *soak) saw(what string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.seen[what]++
}

func start(t *testing.T) *soak {
	testenv.NeedRoot(t)
	// The disks outlast the cluster, whose cleanup is registered after theirs.
	disks := make([]string, 4)
	for i := range disks {
		disks[i] = testenv.SmallDisk(t, 256*resource.MiB)
	}
	workDisks := [][]*disk{{newDisk(t), newDisk(t)}, {newDisk(t), newDisk(t)}, nil}
	s := &soak{Cluster: harness.New(t), seen: map[string]int{}}
	s.ledger = s.NewLedger()
	s.rm = s.NewRM("rm", "node_expiry: "+expiry.String()+"\ntask_lease: "+expiry.String(), "--dir", disks[0])
	s.rm.Dir = disks[0]
	s.Addr = s.rm.Socket()
	s.WaitRM(s.rm.Start())
	for i, name := range []string{"n1", "n2", "n3"} {
		a := &agent{wire: newWire(t, s.Dir+"/"+name+".sock", s.Addr), disks: workDisks[i]}
		s.describeGPUs(a, name, len(gpuStandIns))
		config := fmt.Sprintf("%scdi_dirs: [%s]\nwork_dirs: [%s]\n", s.ledger.Config(), a.cdiDir, a.workDirs())
		a.Daemon = s.NewAgent(name, config, "--dir", disks[i+1], "--rm", a.wire.path)
		a.Dir = disks[i+1]
		a.Start()
		s.agents = append(s.agents, a)
	}
	for _, a := range s.agents {
		s.WaitNode(a.Name, "ready")
	}
	s.client = s.Client()
	return s
}

// work submits jobs for a time, under faults if any are given, and then waits for them all to end.
func (s *soak) work(length time.Duration, dice *rand.Rand, faults []fault) {
	ctx, cancel := context.WithTimeout(context.Background(), length)
	defer cancel()
	var submitting sync.WaitGroup
	jobDice := rand.New(rand.NewPCG(dice.Uint64(), 0))
	submitting.Go(func() { s.submitUntil(ctx, jobDice) })
	for deck := []fault(nil); len(faults) > 0 && ctx.Err() == nil; deck = deck[1:] {
		if len(deck) == 0 { // Each comes once before any comes again.
			deck = slices.Clone(faults)
			dice.Shuffle(len(deck), func(i, j int) { deck[i], deck[j] = deck[j], deck[i] })
		}
		f := deck[0]
		s.saw(f.name)
		f.inject(s, dice)
		pause(dice, 3*time.Second)
	}
	submitting.Wait()
	s.WaitRM(s.rm) // The last fault may have restarted it.
	for _, agent := range s.agents {
		// Faults are evidence against a node, and rightly so. Its admin knows that they are over.
		s.Must("pardon", agent.Name)
	}
	s.awaitJobs()
	s.masters.Wait()
}

func pause(dice *rand.Rand, most time.Duration) { time.Sleep(time.Duration(dice.Int64N(int64(most)))) }

func TestPromisesHoldThroughRandomFaults(t *testing.T) {
	s, dice := start(t), rand.New(rand.NewPCG(*seed, 0))
	s.work(3*time.Second, dice, nil)
	before := s.footprint()
	// A restart would hide a leak, so the last third has none.
	s.work(*length*2/3, dice, append(restarts, disturbances...))
	s.work(*length/3, dice, disturbances)
	attempts := s.check()
	s.awaitFootprint(before)
	t.Logf("%d jobs started %d attempts", len(s.jobs), attempts)
	for _, what := range slices.Sorted(maps.Keys(s.seen)) {
		t.Logf("%6d %s", s.seen[what], what)
	}
	for _, what := range hardCases {
		if *length >= longRun && s.seen[what] == 0 {
			t.Errorf("there were no %s, so the faults are too mild", what)
		}
	}
}
