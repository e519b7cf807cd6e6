package blacklist

import (
	"fmt"
	"testing"
	"time"
)

// failConfined offers a job's tasks for half a minute to the first nodes, fails each, and counts them.
func (w *world) failConfined(nodes, choices int) (failed int) {
	for range 30 {
		for i := range 4 * nodes {
			if name := fmt.Sprint("n", i%nodes); w.Verdict(name).Open() {
				failed++
				w.record(Result{Job: 1, User: "user1", Node: name, Kind: Failed, Choices: choices})
			}
		}
		w.wait(time.Second)
	}
	return failed
}

func TestABuggyJobThatSuitsFewNodesPausesNoneOfThemForLong(t *testing.T) {
	for _, suited := range []int{2, 3, 8, 50} {
		w := newWorld(t, 100)
		w.failConfined(suited, min(suited, ManyChoices))
		for name := range w.nodes {
			if v := w.Verdict(name); !v.Open() {
				t.Errorf("of %d nodes, %s is %s", suited, name, v.Reason)
				break
			}
		}
	}
}

func TestDeadNodesAmongTheFewThatSuitAJobAreStillThrottled(t *testing.T) {
	for _, each := range [][2]int{{2, 1}, {3, 2}, {8, 3}, {ManyChoices, ManyChoices}} {
		suited, dead := each[0], each[1]
		if failed := newWorld(t, 1000).failConfined(dead, suited); failed > 12*dead {
			t.Errorf("%d dead nodes of %d swallowed %d tasks", dead, suited, failed)
		}
	}
}
