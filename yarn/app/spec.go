package app

import (
	"cmp"
	"errors"
	"fmt"
	"strings"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/rung/rung/api"
	"github.com/rung/rung/internal/jobspec"
	"github.com/rung/rung/internal/resource"
	"github.com/rung/rung/yarn/hadooppb"
	"github.com/rung/rung/yarn/ids"
)

const (
	// Program is where every task finds the rung command.
	Program = api.RungInTask
	// DefaultAttempts is YARN's own default.
	DefaultAttempts = 2
	// disk is far above Rung's default, since YARN has no such limit and programs spill whole shuffles to disk.
	disk = resource.TiB
)

// JobSpec returns the job for a submission, without its files. Containers get the master stage's mounts, image,
// variables, constraints and limits other than its size and time, so the caller may add those.
func JobSpec(submission *hadooppb.ApplicationSubmissionContext) (*api.JobSpec, error) {
	master, err := masterStage(submission)
	if err != nil {
		return nil, err
	}
	summary := Summary{
		ID: ids.ApplicationOf(submission.GetApplicationId()), Type: submission.GetApplicationType(),
		Tags: submission.GetApplicationTags(), Unmanaged: submission.GetUnmanagedAm(),
	}
	annotations, err := summary.annotations()
	if err != nil {
		return nil, err
	}
	return &api.JobSpec{
		Name:        Shorten(submission.GetApplicationName(), jobspec.MaxNameBytes),
		Queue:       Queue(submission.GetQueue()),
		Priority:    Priority(submission.GetPriority()),
		Attached:    submission.GetUnmanagedAm(),
		Stages:      []*api.StageSpec{master},
		Annotations: annotations,
	}, nil
}

func masterStage(submission *hadooppb.ApplicationSubmissionContext) (*api.StageSpec, error) {
	// As in YARN, cores are a share and not a cap.
	stage := &api.StageSpec{Name: MasterStage, Master: true, Command: []string{Program, api.YARNMaster}, Burst: true, DiskBytes: int64(disk)}
	size, label := submission.GetResource(), submission.GetNodeLabelExpression()
	for _, ask := range submission.GetAmContainerResourceRequest() {
		size, label = cmp.Or(ask.GetCapability(), size), cmp.Or(ask.GetNodeLabelExpression(), label)
	}
	if err := CheckLabel(label); err != nil {
		return nil, err
	}
	if submission.GetUnmanagedAm() {
		stage.Size = api.NewRoom(resource.Room{CPU: jobspec.MinCPU, Memory: jobspec.MinMemory})
		return stage, nil
	}
	if len(submission.GetAmContainerSpec().GetCommand()) == 0 {
		return nil, errors.New("the application's master has no command")
	}
	var err error
	if stage.Size, err = Room(size); err != nil {
		return nil, err
	}
	stage.Retries = uint32(MaxAttempts(submission) - 1)
	if submission.GetAttemptFailuresValidityInterval() > 0 {
		stage.Retries = jobspec.MaxRetries // Only recent failures count, and the sidecar counts them.
	}
	if lifetime := Lifetime(submission); lifetime > 0 {
		stage.TimeLimit = durationpb.New(lifetime)
	}
	return stage, nil
}

// Lifetime is how long the application may run, or 0 if it has no limit.
func Lifetime(submission *hadooppb.ApplicationSubmissionContext) time.Duration {
	for _, timeout := range submission.GetApplicationTimeouts() {
		if seconds := min(timeout.GetTimeout(), int64(jobspec.MaxTimeLimit/time.Second)); seconds > 0 {
			return time.Duration(seconds) * time.Second
		}
	}
	return 0
}

// MaxAttempts is how often a master may fail before its application does.
func MaxAttempts(submission *hadooppb.ApplicationSubmissionContext) int {
	if asked := int(submission.GetMaxAppAttempts()); asked > 0 {
		return min(asked, jobspec.MaxRetries+1)
	}
	return DefaultAttempts
}

// Queue returns the Rung queue that a YARN queue's name stands for. Empty is the user's default.
func Queue(name string) string {
	if name = strings.TrimPrefix(name, "root."); name == "default" {
		return ""
	}
	return name
}

// CheckLabel refuses a node label, since to ignore one would put containers on the wrong nodes.
func CheckLabel(expression string) error {
	if strings.TrimSpace(expression) != "" {
		return fmt.Errorf("the application asks for the node label %.100q, but Rung has none of YARN's node labels; remove that setting", expression)
	}
	return nil
}

// Reason shortens text to what the RM accepts as the reason for ending a job.
func Reason(text string) string {
	const maxBytes = 1024
	return Shorten(text, maxBytes)
}

// Shorten returns text as valid UTF-8 of at most that many bytes, with a mark where it was cut.
func Shorten(text string, most int) string {
	const mark = "..."
	text = strings.ToValidUTF8(strings.ReplaceAll(text, "\x00", ""), "?")
	if len(text) <= most {
		return text
	}
	return strings.ToValidUTF8(text[:most-len(mark)], "") + mark
}
