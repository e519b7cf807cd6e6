package people

import (
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/rung/rung/rmlite/errs"
)

func TestAnAnswerIsKeptAndAMissingNameOnlyBriefly(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var c cache[int]
		asked := map[string]int{}
		get := func(name string) int {
			times, err := c.get(t.Context(), name, func(name string) (int, bool, error) {
				asked[name]++
				return asked[name], name == "ann", nil
			})
			if err != nil {
				t.Fatal(err)
			}
			return times
		}
		for _, step := range []struct {
			after        time.Duration
			ann, missing int
		}{{0, 1, 1}, {time.Second, 1, 1}, {briefly, 1, 2}, {Fresh, 2, 3}} {
			time.Sleep(step.after)
			if ann, missing := get("ann"), get("missing"); ann != step.ann || missing != step.missing {
				t.Fatalf("%s later, they were asked for %d and %d times, want %d and %d", step.after, ann, missing, step.ann, step.missing)
			}
		}
		if c.forget(); get("ann") != 3 {
			t.Error("a forgotten answer was used")
		}
	})
}

func TestAServiceThatHangsHoldsOnlyItsFirstCallersAndAFewThreads(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var c cache[string]
		var hanging atomic.Int32
		back := make(chan struct{})
		find := func(name string) (string, bool, error) {
			hanging.Add(1)
			<-back
			return name, true, nil
		}
		began := time.Now()
		for range 3 {
			if _, err := c.get(t.Context(), "ann", find); !errs.Unavailable.Has(err) || time.Since(began) != deadline {
				t.Fatalf("after %s: %v", time.Since(began), err)
			}
		}
		for i := range 100 {
			c.ask(string(rune('A'+i)), find)
		}
		if synctest.Wait(); hanging.Load() != atOnce {
			t.Errorf("%d questions hang, want %d", hanging.Load(), atOnce)
		}
		close(back)
		synctest.Wait()
		if got, err := c.get(t.Context(), "ann", find); got != "ann" || err != nil {
			t.Errorf("once the service is back: %q, %v", got, err)
		}
	})
}
