package master

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/rung/rung/yarn/app"
	"github.com/rung/rung/yarn/hadooppb"
)

func TestEachHostIsDealtToAsManyContainersAsItsCountSays(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 17))
	for range 2000 {
		counts := map[string]int32{anywhere: 1 + random.Int32N(20)}
		var hosts []string
		for i := range random.IntN(8) {
			hosts = append(hosts, fmt.Sprint("n", i))
			counts[hosts[i]] = 1 + random.Int32N(25)
		}
		got, keys := map[string]int64{}, map[string]bool{}
		batches := deal(counts, hosts)
		for _, b := range batches {
			keys[b.key()] = true
			for _, place := range append(b.hosts, anywhere) {
				got[place] += b.count
			}
		}
		for place, count := range counts {
			if got[place] != int64(min(count, counts[anywhere])) || len(keys) != len(batches) {
				t.Fatalf("%v was dealt as %v", counts, batches)
			}
		}
	}
}

func TestAMastersHostsBecomeNodesAndComeBackUnderItsOwnNames(t *testing.T) {
	a := newAsks()
	a.addAll([]app.Node{{Name: "n1", Address: "10.0.0.1"}, {Name: "n2.example.com", Address: "10.0.0.2"}, {Name: "n3", Address: "10.0.0.3"}})
	for place, count := range map[string]int32{anywhere: 6, "N1.example.com": 3, "n2": 1, "storage": 2, "/rack9": 2} {
		if err := a.update([]*hadooppb.ResourceRequest{{ResourceName: &place, NumContainers: &count}}); err != nil {
			t.Fatal(err)
		}
	}
	want := func(lines ...string) {
		t.Helper()
		var got []string
		for _, w := range a.wants() {
			if _, err := parseShape(w.Key); err != nil {
				t.Error(err)
			}
			got = append(got, fmt.Sprint(w.Count, w.PreferHosts, w.PreferRacks))
		}
		if !slices.Equal(got, lines) {
			t.Errorf("the wants are %q, want %q", got, lines)
		}
	}
	want("3 [n1] []", "1 [n2.example.com] []", "2 [] [/rack9]")
	a.granted(shapeOf(nil), "n2.example.com", "10.0.0.2")
	want("3 [n1] []", "2 [] [/rack9]")
	if first, third := a.nameOf("n1", "10.0.0.1"), a.nameOf("n3", "10.0.0.3"); first != "N1.example.com" || third != "10.0.0.3" {
		t.Errorf("the master gets the hosts %q and %q", first, third)
	}
}
