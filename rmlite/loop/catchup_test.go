package loop

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/rung/rung/rmlite/cluster"
)

func TestCatchingUpWaitsForEarlierStepsButNotForACommit(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l, st := start(t)
		ran := false
		l.Post(func(*cluster.Cluster, time.Time) { ran = true })
		if l.CatchUp(); !ran {
			t.Error("an earlier step had not run")
		}
		st.outcomes <- nil
	})
}
