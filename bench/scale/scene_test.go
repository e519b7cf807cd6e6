// Package scale measures one real RM under simulated nodes and users, which share its cores. Every node and user has a
// certificate of its own and comes over TLS.
//
//	go test ./bench/scale -bench Throughput/bbolt/alike -benchtime 1x
//
// Throughput also has etcd for bbolt, and staggered for alike. The others are Placement, ManySizes, Restart and Listings.
package scale

import (
	"context"
	"crypto/rand"
	"crypto/tls"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"runtime/debug"
	"strings"
	"testing"
	"time"

	"github.com/shirou/gopsutil/v3/process"
	"golang.org/x/sync/errgroup"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/rung/rung/api"
	"github.com/rung/rung/bench/simnode"
	"github.com/rung/rung/client"
	"github.com/rung/rung/e2e/harness"
	"github.com/rung/rung/internal/credential"
	"github.com/rung/rung/internal/pki"
	"github.com/rung/rung/internal/resource"
	"github.com/rung/rung/internal/rmconn"
	"github.com/rung/rung/internal/testenv"
)

var (
	window = flag.Duration("window", 20*time.Second, "how long a rate is measured for")
	takes  = flag.Duration("takes", 2500*time.Millisecond, "the mean run time of Throughput's tasks, which sets the rate that the nodes ask for")
	fleet  = flag.Int("nodes", 5000, "how many nodes, and how many users")
	byCLI  = flag.Bool("cli", false, "time real runs of `rung submit`, which do not wait behind the simulated nodes in this process")
	leaves = flag.Int("queues", 0, "how many queues the users are spread over, in groups of ten under a parent; 0 is the default queue alone")
	kinds  = flag.Int("sizes", 60, "how many different sizes the users ask for")
)

func TestMain(m *testing.M) {
	debug.SetGCPercent(400) // The generator's collections would take the RM's cores.
	testenv.MainWithNetwork(m)
}

// load is the shape of a scene.
type load struct {
	nodes, users int
	// tasks wait once the nodes are full.
	tasks int
	takes time.Duration
	// staggered stages take from half of takes to one and a half times it, so that no two tasks of a node end together.
	// Otherwise those that began together share their messages.
	staggered bool
	etcd      bool
}

// full keeps about six tasks running on each node.
func full(takes time.Duration) load {
	return load{nodes: *fleet, users: *fleet, tasks: 1_000_000, takes: takes, staggered: true}
}

var sizes = []resource.Room{
	{CPU: 500, Memory: 512 * resource.MiB}, {CPU: 1000, Memory: resource.GiB}, {CPU: 1000, Memory: 4 * resource.GiB},
	{CPU: 2000, Memory: 2 * resource.GiB}, {CPU: 2000, Memory: 16 * resource.GiB}, {CPU: 4000, Memory: 8 * resource.GiB},
}

// sizeOf gives each of sizes a number of variants, a MiB apart.
func sizeOf(user int) resource.Room {
	kind := user % *kinds
	return sizes[kind%len(sizes)].Sub(resource.Room{Memory: resource.Bytes(kind/len(sizes)%500) * resource.MiB})
}

// queueSettings gives every parent a cap, and every queue beneath one a guarantee and a cap on each user.
func queueSettings() string {
	var settings strings.Builder
	settings.WriteString("scheduling:\n queues:\n - name: default\n")
	for i := range *leaves {
		if i%10 == 0 {
			fmt.Fprintf(&settings, " - name: p%d\n   cap_share: 0.9\n   queues:\n", i/10)
		}
		fmt.Fprintf(&settings, "   - {name: q%d, weight: %d, guarantee_share: %f, user_cap_share: 0.5}\n", i, 1+i%3, 0.25/float64(*leaves))
	}
	return settings.String()
}

// queueOf puts neighbours together, so that a queue's users ask for different sizes.
func queueOf(user int) string {
	if *leaves == 0 {
		return "default"
	}
	queue := user * *leaves / *fleet
	return fmt.Sprintf("p%d.q%d", queue/10, queue)
}

// scene is an RM whose nodes are full, and whose users have more waiting.
type scene struct {
	*harness.Cluster
	load
	b       *testing.B
	rm      *harness.Daemon
	address string
	keys    string
	logins  []*tls.Config
	fleet   *simnode.Fleet
}

func check(b *testing.B, err error) {
	b.Helper()
	if err != nil {
		b.Fatal(err)
	}
}

// newScene gives each user a job of spare tasks more than the load's, for those that will run.
func newScene(b *testing.B, l load, spare int) *scene {
	s := &scene{Cluster: harness.New(b), load: l, b: b, address: harness.FreeAddress(b), keys: testenv.SmallDisk(b, 128*resource.MiB)}
	nodes := simnode.Config{Addr: s.address, Nodes: l.nodes, Room: resource.Room{CPU: 8000, Memory: 32 * resource.GiB}}
	var table strings.Builder
	for i := range l.nodes {
		fmt.Fprintf(&table, "%s /rack%d\n", nodes.Name(i), i/40)
	}
	args := []string{"--listen", s.address}
	if l.etcd {
		args = append(args, "--etcd", testenv.Etcd(b, 1)[0].URL, "--blobs", filepath.Join(s.Dir, "blobs"))
	}
	s.rm = s.StartRM("racks: {table: "+s.WriteFile("racks", table.String())+"}\n"+queueSettings(), args...)
	s.Leader(0)

	token, keys := s.Token("--uses", fmt.Sprint(l.nodes)), make([]*tls.Config, l.nodes)
	s.forEach(l.nodes, func(i int) (err error) {
		keys[i], err = s.join(token, nodes.Name(i), nodes.Name(i))
		return err
	})
	admin, lastAnHour := s.Client(), durationpb.New(time.Hour)
	s.logins = make([]*tls.Config, l.users)
	s.forEach(l.users, func(i int) error {
		user := fmt.Sprint("user", i)
		made, err := admin.CreateToken(b.Context(), &api.CreateTokenRequest{Role: api.Role_ROLE_USER, User: user, Uses: 1, Ttl: lastAnHour})
		if err == nil {
			s.logins[i], err = s.join(made.Token, user, "")
		}
		return err
	})

	nodes.TLS = func(i int) *tls.Config { return keys[i] }
	var err error
	s.fleet, err = simnode.Start(nodes)
	check(b, err)
	b.Cleanup(s.fleet.Close)
	s.waitLinked(l.nodes)
	s.fill(nodes.Name(0), (l.tasks+spare)/l.users)
	return s
}

// fill has every user submit a job. They all wait on one that a drain holds back, and so begin together.
func (s *scene) fill(node string, tasks int) {
	s.Must("drain", node)
	gate, err := client.ParseJob(s.Submit("--node", node, "--", "true"))
	check(s.b, err)
	s.forEach(s.users, func(i int) error { return s.submit(s.b.Context(), i, tasks, gate) })
	s.Must("resume", node)
}

func (s *scene) forEach(n int, do func(i int) error) {
	var group errgroup.Group
	group.SetLimit(64)
	for i := range n {
		group.Go(func() error { return do(i) })
	}
	check(s.b, group.Wait())
}

func (s *scene) join(text, file, node string) (*tls.Config, error) {
	token, err := pki.ParseToken(text)
	if err != nil {
		return nil, err
	}
	joined, err := credential.Join(s.b.Context(), filepath.Join(s.keys, file), credential.Request{Token: token, Node: node, Patience: time.Minute})
	return joined.TLS(), err
}

// submit makes a connection for the one call, as `rung submit` does.
func (s *scene) submit(ctx context.Context, user, tasks int, after ...uint64) error {
	conn, err := rmconn.Dial(s.address, s.logins[user])
	if err != nil {
		return err
	}
	defer conn.Close()
	takes := s.takes.Seconds()
	if s.staggered {
		takes *= 0.5 + float64(user%101)/100
	}
	stage := &api.StageSpec{Name: "work", Count: uint32(tasks), Size: api.NewRoom(sizeOf(user)), Command: []string{"sleep", fmt.Sprintf("%.3f", takes)}}
	_, err = api.NewJobsClient(conn).Submit(ctx, &api.SubmitRequest{RequestId: rand.Text(), Spec: &api.JobSpec{After: after, Queue: queueOf(user), Stages: []*api.StageSpec{stage}}})
	return err
}

// timedSubmit is a small job of some user's.
func (s *scene) timedSubmit(user int) error {
	if !*byCLI {
		return s.submit(s.b.Context(), user, 10)
	}
	size := sizeOf(user)
	cmd := s.Command("submit", "--count", "10", "--queue", queueOf(user), "--cpu", size.CPU.String(), "--memory", size.Memory.String(), "--", "sleep", fmt.Sprint(s.takes.Seconds()))
	cmd.Env = append(cmd.Env, "RUNG_ADDR="+s.address, "RUNG_LOGIN="+filepath.Join(s.keys, fmt.Sprint("user", user)))
	if out, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("%w: %s", err, out)
	}
	return nil
}

func (s *scene) waitLinked(n int) {
	testenv.Eventually(s.b, fmt.Sprint(n, " links"), func() bool { return s.fleet.Linked.Load() == int64(n) })
}

// cpuOf is the processor time that a process has used, in seconds.
func (s *scene) cpuOf(pid int) float64 {
	times, err := (&process.Process{Pid: int32(pid)}).Times()
	check(s.b, err)
	return times.User + times.System
}

// reportMemory gives the RM's peak resident size, which includes the pages of bbolt's file that it has mapped.
func (s *scene) reportMemory() {
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", s.rm.Pid()))
	check(s.b, err)
	_, line, _ := strings.Cut(string(status), "VmHWM:")
	var kib float64
	_, err = fmt.Sscan(line, &kib)
	check(s.b, err)
	s.b.ReportMetric(kib/1024, "rm-peak-MiB")
}

// checkNoneLost fails if the RM gave up on a node or an attempt.
func (s *scene) checkNoneLost() {
	if lost, killed := strings.Count(s.rm.Log(), "is lost"), s.fleet.Killed.Load(); lost > 0 || killed > 0 {
		s.b.Errorf("%d nodes were declared lost, and %d attempts disowned", lost, killed)
	}
}
