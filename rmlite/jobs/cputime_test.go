package jobs

import (
	"testing"
	"time"

	"github.com/rung/rung/internal/testenv"
)

func TestCPUTimeCountsWorkAndNotWaiting(t *testing.T) {
	const work, wait = 10 * time.Millisecond, 500 * time.Millisecond
	took := cpuTime(func(used func() time.Duration) {
		time.Sleep(wait)
		for began := time.Now(); used() < work; {
			if time.Since(began) > testenv.Patience {
				t.Fatal("the clock stands still")
			}
		}
	})
	if took < work || took >= wait {
		t.Errorf("%v of work and %v of waiting count as %v", work, wait, took)
	}
}
