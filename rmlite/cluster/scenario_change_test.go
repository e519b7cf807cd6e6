package cluster_test

import (
	"strings"
	"time"

	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/rung/rung/api"
	"github.com/rung/rung/internal/indexes"
)

func (s *story) in(text string) *timestamppb.Timestamp {
	wait, err := time.ParseDuration(text)
	s.must(err)
	return timestamppb.New(s.now.Add(wait))
}

func (s *story) playDrain(event, node string, args []string) error {
	drain := &api.Drain{By: "root", Force: event == "force"}
	switch {
	case event == "resume", event == "unplan": // NODE
		return s.Resume([]string{node}, event == "unplan", s.now)
	case event == "maintain": // NODE START END
		drain.Start, drain.Deadline, drain.End = s.in(args[0]), s.in(args[0]), s.in(args[1])
	case len(args) > 0: // NODE [DEADLINE [REASON...]]
		drain.Deadline, drain.Reason = s.in(args[0]), strings.Join(args[1:], " ")
	}
	met, err := s.Drain([]string{node}, drain, false, s.now)
	for _, earlier := range met {
		s.say("it had a drain already: %q", earlier.Drain.Reason)
	}
	return err
}

func (s *story) playChange(event string, job uint64, args []string) error {
	event, admin := strings.CutPrefix(event, "admin-")
	switch event {
	case "hold": // JOB [REASON...]
		by := map[bool]string{false: "ada", true: "root"}[admin]
		return s.Hold(job, &api.Hold{By: by, Reason: strings.Join(args, " "), Admin: admin}, s.now)
	case "release": // JOB ["as-admin"]
		return s.Release(job, len(args) > 0, s.now)
	case "update": // JOB and the request in JSON
		request := &api.UpdateRequest{}
		s.must(protojson.Unmarshal([]byte(strings.Join(args, " ")), request))
		request.Job = job
		return s.Update(request, admin, s.now)
	default: // JOB INDEXES
		chosen, err := indexes.Parse(args[0])
		s.must(err)
		return s.CancelTasks(job, "", chosen, "ada", s.now)
	}
}
