package election

import (
	"context"
	"errors"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/rung/rung/internal/testenv"
	"github.com/rung/rung/rmlite/store"
)

func TestMain(m *testing.M) { testenv.MainWithNetwork(m) }

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantMention(t *testing.T, err error, words string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), words) {
		t.Errorf("got the error %v, want one that says %q", err, words)
	}
}

// rm campaigns for as long as the test lasts, as a real one does.
type rm struct {
	*Etcd
	term atomic.Pointer[Term]
}

func join(t testing.TB, name string, manual bool, endpoints ...string) *rm {
	t.Helper()
	e, err := JoinEtcd(t.Context(), EtcdConfig{Endpoints: endpoints}, Member{Name: name, Address: name + ":7400"}, manual)
	check(t, err)
	r := &rm{Etcd: e}
	var running sync.WaitGroup
	running.Go(func() {
		for {
			term, err := e.Campaign(context.Background())
			if err != nil {
				return
			}
			r.term.Store(term)
			<-term.Lost()
		}
	})
	t.Cleanup(func() {
		check(t, e.Close())
		running.Wait()
	})
	return r
}

func (r *rm) leads() bool {
	term := r.term.Load()
	return term != nil && term.Err() == nil
}

// wins waits for r to lead with an epoch above after, and for the others to know.
func (r *rm) wins(t testing.TB, after uint64, others ...*rm) *Term {
	t.Helper()
	testenv.Eventually(t, r.self.Name+" to lead", func() bool { return r.leads() && r.term.Load().Epoch > after })
	term := r.term.Load()
	for _, other := range others {
		testenv.Eventually(t, other.self.Name+" to follow", func() bool {
			leader, known := other.Leader()
			return known && !other.leads() && leader == Member{r.self.Name, r.self.Address, true, term.Epoch}
		})
	}
	return term
}

func (r *rm) names(t *testing.T) (names []string) {
	members, err := r.Members(t.Context())
	check(t, err)
	for _, m := range members {
		if m.Leader {
			m.Name += "*"
		}
		names = append(names, m.Name)
	}
	return names
}

// cable carries connections to a server, and holds their bytes back while it is cut.
type cable struct {
	url string
	cut sync.RWMutex
}

func (c *cable) carry(to, from net.Conn) {
	defer to.Close()
	buffer := make([]byte, 32<<10)
	for {
		n, err := from.Read(buffer)
		c.cut.RLock()
		_, failed := to.Write(buffer[:n])
		c.cut.RUnlock()
		if err != nil || failed != nil {
			return
		}
	}
}

func newCable(t testing.TB, url string) *cable {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	check(t, err)
	t.Cleanup(func() { _ = listener.Close() })
	c := &cable{url: "http://" + listener.Addr().String()}
	go func() {
		for {
			near, err := listener.Accept()
			if err != nil {
				return
			}
			far, err := net.Dial("tcp", strings.TrimPrefix(url, "http://"))
			if err != nil {
				_ = near.Close()
				continue
			}
			go c.carry(near, far)
			go c.carry(far, near)
		}
	}()
	return c
}

func TestStaticEpochsRiseAcrossRestarts(t *testing.T) {
	path := filepath.Join(t.TempDir(), "epoch")
	for want := uint64(1); want <= 11; want++ {
		var e Election = NewStatic(Member{Name: "a"}, path)
		term, err := e.Campaign(t.Context())
		check(t, err)
		if leader, known := e.Leader(); !known || leader.Epoch != want || term.Epoch != want {
			t.Fatalf("start %d has the leader %+v and epoch %d", want, leader, term.Epoch)
		}
		wantMention(t, e.Failover(t.Context(), ""), "one RM")
		check(t, e.Close())
		<-term.Lost()
	}
	check(t, os.WriteFile(path, []byte("garbage"), 0o600))
	last := uint64(11)
	for range 2 {
		term, err := NewStatic(Member{}, path).Campaign(t.Context())
		if check(t, err); term.Epoch <= last {
			t.Errorf("after damage to the file, epoch %d follows %d", term.Epoch, last)
		}
		last = term.Epoch
	}
}

func TestPlannedFailoverGoesWhereItIsTold(t *testing.T) {
	t.Parallel()
	url := testenv.Etcd(t, 1)[0].URL
	a := join(t, "a", false, url)
	term := a.wins(t, 0)
	wantMention(t, a.Failover(t.Context(), ""), "no standby")
	b, c := join(t, "b", false, url), join(t, "c", false, url)
	if got := c.names(t); !slices.Equal(got, []string{"a*", "b", "c"}) {
		t.Errorf("the members are %v", got)
	}
	wantMention(t, a.Failover(t.Context(), "d"), "there are a (a:7400), b")
	check(t, b.Failover(t.Context(), "a"))
	check(t, term.Err())

	for _, step := range []struct {
		via  *rm
		to   string
		next *rm
	}{{a, "c", c}, {a, "b:7400", b}, {b, "", a}, {c, "c", c}} {
		check(t, step.via.Failover(t.Context(), step.to))
		others := slices.DeleteFunc([]*rm{a, b, c}, func(r *rm) bool { return r == step.next })
		term = step.next.wins(t, term.Epoch, others...)
	}
	check(t, errors.Join(a.Close(), c.Close()))
	term = b.wins(t, term.Epoch)
	check(t, term.Resign(t.Context()))
	b.wins(t, term.Epoch)
}

func TestACutOffLeaderIsReplacedAndCommitsNothing(t *testing.T) {
	t.Parallel()
	url := testenv.Etcd(t, 1)[0].URL
	cable := newCable(t, url)
	a := join(t, "a", false, cable.url)
	old := a.wins(t, 0)
	// Without its Lost channel, this is a leader that has not noticed.
	s, err := store.OpenEtcd(t.Context(), a.Client(), a.Prefix(), store.Guard{Key: old.Guard.Key, Revision: old.Guard.Revision}, nil)
	check(t, err)
	defer s.Close()
	b := join(t, "b", false, url)

	cable.cut.Lock()
	term := b.wins(t, old.Epoch)
	testenv.Eventually(t, "a to give up by its own clock", func() bool { return !a.leads() })
	if got := b.names(t); !slices.Equal(got, []string{"b*"}) {
		t.Errorf("the members are %v", got)
	}
	cable.cut.Unlock()
	if err := s.Commit(t.Context(), []store.Op{{Key: "k"}}); !errors.Is(err, store.ErrNotLeader) {
		t.Errorf("the old leader's commit gave %v", err)
	}
	testenv.Eventually(t, "a to be a standby", func() bool { return slices.Equal(b.names(t), []string{"a", "b*"}) })
	check(t, b.Close())
	a.wins(t, term.Epoch)
}

func TestAStallOfEtcdDeposesNobody(t *testing.T) {
	t.Parallel()
	etcd := testenv.Etcd(t, 1)[0]
	a, b := join(t, "a", false, etcd.URL), join(t, "b", false, etcd.URL)
	for rounds := 0; rounds < 3; {
		var term *Term
		testenv.Eventually(t, "a leader and a standby", func() bool {
			if b.leads() {
				a, b = b, a
			}
			s, _ := b.look()
			term = a.term.Load()
			return a.leads() && s.steady(time.Now())
		})
		before, _ := a.look()
		etcd.Signal(syscall.SIGSTOP)
		time.Sleep(silentSeconds*time.Second + 2*beat) // The length of the fault.
		etcd.Signal(syscall.SIGCONT)
		resumed := time.Now()
		testenv.Eventually(t, "the standby to hear etcd again", func() bool {
			s, _ := b.look()
			return s.steadySince.After(before.renewed) && s.renewed.After(resumed) && s.steady(time.Now())
		})
		// If the host stalled as well, the lease may really have run out.
		if time.Since(before.renewed) < patience || term.Err() == nil {
			check(t, term.Err())
			rounds++
		}
	}
}

func TestInManualModeOnlyAPromotedRMLeads(t *testing.T) {
	t.Parallel()
	url := testenv.Etcd(t, 1)[0].URL
	a, b := join(t, "a", true, url), join(t, "b", true, url)
	nobodyLeads := func() {
		// A campaign that was allowed would be won well within a few renewals.
		from := time.Now()
		_, err := a.await(t.Context(), func(s state) bool { return s.renewed.Sub(from) > 3*beat })
		check(t, err)
		if got := a.names(t); a.leads() || b.leads() || strings.Contains(strings.Join(got, ""), "*") {
			t.Fatalf("one of %v leads unasked", got)
		}
	}
	nobodyLeads()
	check(t, b.Failover(t.Context(), "a"))
	term := a.wins(t, 0, b)
	check(t, b.Failover(t.Context(), "b"))
	term = b.wins(t, term.Epoch, a)
	check(t, b.Close())
	nobodyLeads()
	check(t, a.Failover(t.Context(), "a"))
	a.wins(t, term.Epoch)
}

func TestACancelledCampaignLeavesTheQueue(t *testing.T) {
	t.Parallel()
	url := testenv.Etcd(t, 1)[0].URL
	a := join(t, "a", false, url)
	term := a.wins(t, 0)
	b, err := JoinEtcd(t.Context(), EtcdConfig{Endpoints: []string{url}}, Member{Name: "b"}, false)
	check(t, err)
	defer b.Close()
	ctx, cancel := context.WithTimeout(t.Context(), beat)
	defer cancel()
	if _, err := b.Campaign(ctx); !errors.Is(err, context.DeadlineExceeded) {
		t.Fatalf("the campaign gave %v", err)
	}
	check(t, term.Resign(t.Context()))
	a.wins(t, term.Epoch)
}

func TestATermOutlivesAnEtcdMemberAndAnotherFollowsAnOutage(t *testing.T) {
	t.Parallel()
	cluster := testenv.Etcd(t, 3, "--heartbeat-interval", "50", "--election-timeout", "500")
	a := join(t, "a", false, cluster.Endpoints()...)
	term := a.wins(t, 0)
	b := join(t, "b", false, cluster.Endpoints()...)
	cluster.Leader(t).Kill()
	from := time.Now()
	testenv.Eventually(t, "renewals to go on", func() bool {
		s, _ := a.look()
		return s.renewed.Sub(from) > (silentSeconds+1)*time.Second
	})
	check(t, term.Err())
	check(t, b.Close())

	for _, member := range cluster {
		member.Kill()
	}
	<-term.Lost()
	wantMention(t, term.Err(), "etcd")
	if leader, known := a.Leader(); known {
		t.Errorf("without etcd, the leader is %+v", leader)
	}
	for _, member := range cluster {
		member.Start()
	}
	a.wins(t, term.Epoch)
}

// BenchmarkFailover times the gap between two terms.
func BenchmarkFailover(b *testing.B) {
	b.Run("planned", func(b *testing.B) {
		url := testenv.Etcd(b, 1)[0].URL
		rms := []*rm{join(b, "a", false, url), join(b, "b", false, url), join(b, "c", false, url)}
		for i := 0; b.Loop(); i++ {
			check(b, rms[0].Failover(b.Context(), rms[i%3].self.Name))
			rms[i%3].wins(b, 0)
		}
	})
	b.Run("death", func(b *testing.B) {
		url := testenv.Etcd(b, 1)[0].URL
		for b.Loop() {
			b.StopTimer()
			cable := newCable(b, url)
			dead := join(b, "a", false, cable.url)
			dead.wins(b, 0)
			next := join(b, "b", false, url)
			cable.cut.Lock()
			b.StartTimer()
			next.wins(b, 0)
			b.StopTimer()
			cable.cut.Unlock()
			check(b, errors.Join(dead.Close(), next.Close()))
			b.StartTimer()
		}
	})
}
