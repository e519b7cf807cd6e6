package main

import (
	"testing"
	"time"
)

// The full comparison takes minutes. This one is small enough to run with the tests.
func TestRungWastesLessThanHadoopAndBarsNoHealthyNode(t *testing.T) {
	var wasted, hadoopWasted, hadoopBarred int
	for _, s := range scenarios {
		c := compare(s, size{nodes: 8, length: 24 * time.Hour, seeds: 1}, firstTuningSeed)
		t.Logf("%s: %s", s.name, c)
		if c.rung.healthyBarred > 0 {
			t.Errorf("%s: Rung barred a healthy node", s.name)
		}
		wasted, hadoopWasted, hadoopBarred = wasted+c.rung.wasted, hadoopWasted+c.hadoop.wasted, hadoopBarred+c.hadoop.healthyBarred
	}
	if wasted == 0 || wasted >= hadoopWasted {
		t.Errorf("Rung wasted %d attempts and Hadoop %d", wasted, hadoopWasted)
	}
	if hadoopBarred == 0 {
		t.Error("the traces no longer tempt even Hadoop's rule to bar a healthy node")
	}
}
