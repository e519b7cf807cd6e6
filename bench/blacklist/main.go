// Command blacklist runs Rung's real blacklist and Hadoop's rule over the same simulated traces.
//
//	go run ./bench/blacklist            # the report's 30 seeds; exits 1 if a target is missed
//	go run ./bench/blacklist -tune      # the only seeds to look at while changing the blacklist
//
// The targets: Rung wastes at most a fifth as many attempts on bad nodes, and bars no healthy node.
package main

import (
	"cmp"
	"flag"
	"fmt"
	"os"
	"runtime"
	"runtime/debug"
	"text/tabwriter"
	"time"

	"golang.org/x/sync/errgroup"
)

const week = 7 * 24 * time.Hour

const firstTuningSeed, firstReportSeed = 1, 270101

// size is a cluster, and how long and how often it is simulated.
type size struct {
	nodes  int
	length time.Duration
	seeds  int
}

var sizes = []size{{nodes: 3, length: week}, {nodes: 100, length: week}, {nodes: 4500, length: 6 * time.Hour}}

func main() {
	tune := flag.Bool("tune", false, "use the tuning seeds")
	only := flag.Int("nodes", 0, "simulate only the cluster of this size: 3, 100 or 4500")
	length := flag.Duration("length", 0, "the length of each trace, in place of a week (6h on 4,500 nodes)")
	seed := flag.Uint64("seed", firstReportSeed, "the first seed, to check a result on others")
	seeds := flag.Int("seeds", 30, "how many seeds")
	named := flag.String("trace", "", "simulate only the trace with this name")
	flag.Parse()
	if *seeds < 1 {
		fmt.Fprintln(os.Stderr, "-seeds must be at least 1")
		os.Exit(2)
	}
	debug.SetGCPercent(400)
	firstSeed := *seed
	if *tune {
		firstSeed = firstTuningSeed
	}
	table := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', tabwriter.AlignRight)
	fmt.Fprintln(table, "Each pair is Rung/Hadoop.")
	fmt.Fprintln(table, "nodes\thours\ttrace\tattempts\twasted\tratio\thealthy barred\thealthy barred for a job\tjobs failed\thealthy throttled\ttarget\t")
	met, ran := true, false
	for _, size := range sizes {
		if *only != 0 && *only != size.nodes {
			continue
		}
		size.length, size.seeds = cmp.Or(*length, size.length), *seeds
		for _, s := range scenarios {
			if *named != "" && *named != s.name {
				continue
			}
			c := compare(s, size, firstSeed)
			fmt.Fprintf(table, "%d\t%.0f\t%s\t%s\n", size.nodes, size.length.Hours(), s.name, c)
			met, ran = met && c.met(), true
		}
	}
	if !ran {
		fmt.Fprintln(os.Stderr, "-nodes must be 3, 100 or 4500, and -trace one of dead, 'dead, restarted', flaky, buggy, outage and all")
		os.Exit(2)
	}
	if table.Flush() != nil || !met {
		os.Exit(1)
	}
}

// total sums the scores of several seeds.
type total struct {
	attempts, wasted, jobsFailed, healthyBarred, healthyJobBars int
	throttledHours, nodeHours                                   float64
}

func (t *total) add(s score) {
	t.attempts += s.attempts
	t.wasted += s.wasted
	t.jobsFailed += s.jobsFailed
	t.healthyBarred += len(s.healthyBarred)
	t.healthyJobBars += s.healthyJobBars
	t.throttledHours += s.healthyThrottled.Hours()
	t.nodeHours += s.nodeTime.Hours()
}

type comparison struct{ rung, hadoop total }

func compare(s scenario, size size, firstSeed uint64) comparison {
	var c comparison
	scores := make([][2]score, size.seeds)
	var group errgroup.Group
	group.SetLimit(runtime.GOMAXPROCS(0))
	for i := range scores {
		group.Go(func() error {
			t := newTrace(s, size.nodes, size.length, firstSeed+uint64(i))
			scores[i] = [2]score{simulate(&t, newRung), simulate(&t, newHadoop)}
			return nil
		})
	}
	_ = group.Wait() // No simulation fails.
	for _, pair := range scores {
		c.rung.add(pair[0])
		c.hadoop.add(pair[1])
	}
	return c
}

func (c comparison) met() bool {
	return 5*c.rung.wasted <= c.hadoop.wasted && c.rung.healthyBarred == 0
}

func (c comparison) String() string {
	r, h, ratio, target := c.rung, c.hadoop, "-", "met"
	if h.wasted > 0 {
		ratio = fmt.Sprintf("%.3f", float64(r.wasted)/float64(h.wasted))
	}
	if !c.met() {
		target = "MISSED"
	}
	return fmt.Sprintf("%d\t%d/%d\t%s\t%d/%d\t%d/%d\t%d/%d\t%.3f%%\t%s\t", r.attempts, r.wasted, h.wasted, ratio,
		r.healthyBarred, h.healthyBarred, r.healthyJobBars, h.healthyJobBars, r.jobsFailed, h.jobsFailed,
		100*r.throttledHours/r.nodeHours, target)
}
