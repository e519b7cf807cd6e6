package retention

import (
	"strings"
	"testing"
	"time"

	"github.com/rung/rung/api"
	"github.com/rung/rung/rmlite/auth"
	"github.com/rung/rung/rmlite/history"
	"github.com/rung/rung/rmlite/internal/rmtest"
)

func TestTheHistoryThatGoesIsThatOfWhoeverHoldsMost(t *testing.T) {
	for name, flood := range map[string]struct{ jobs, commandBytes int }{"many jobs": {30, 1}, "large jobs": {3, 30_000}} {
		t.Run(name, func(t *testing.T) {
			s := newScene(t)
			finish := func(who auth.Caller, commandBytes int) uint64 {
				spec := rmtest.Spec()
				spec.Stages[0].Command = []string{strings.Repeat("x", commandBytes)}
				job := s.Submit(who, spec)
				s.node.End(s.node.Take(), &api.Result{Cause: api.Cause_CAUSE_EXITED})
				return job
			}
			var modest []uint64
			for range 5 {
				modest = append(modest, finish(rmtest.Bob, 1))
			}
			for range flood.jobs {
				finish(rmtest.Ann, flood.commandBytes)
			}
			rules := Rules{MaxAge: history.Day, MinAge: time.Hour}
			keeper := keeperOf(s.Term, rules)
			held, err := keeper.recordsByUser(t.Context())
			s.Must(err)
			for user, excess := range excessRecords(held, held["ann"].bytes/2) {
				s.Must(keeper.makeRoom(t.Context(), rules, rules.forRecords(user, excess, held[user], s.later()), s.later()))
			}
			left, err := keeper.recordsByUser(t.Context())
			if s.Must(err); left["ann"].bytes > held["ann"].bytes*3/5 || left["bob"] != held["bob"] {
				t.Errorf("of %v, %v is left", held, left)
			}
			for _, job := range modest {
				s.wantLost(job)
			}
		})
	}
}
