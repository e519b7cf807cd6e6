package gateway

import (
	"cmp"
	"context"
	"slices"

	"github.com/rung/rung/api"
	"github.com/rung/rung/client"
	"github.com/rung/rung/yarn/app"
	"github.com/rung/rung/yarn/hadooppb"
	"github.com/rung/rung/yarn/ids"
	"github.com/rung/rung/yarn/rest"
	"github.com/rung/rung/yarn/rpc"
)

func (g *Gateway) handleContainers(server *rpc.Server) {
	handle(server, "getApplicationAttempts", g.getApplicationAttempts)
	handle(server, "getApplicationAttemptReport", g.getApplicationAttemptReport)
	handle(server, "getContainers", g.getContainers)
	handle(server, "getContainerReport", g.getContainerReport)
}

// A snapshot is an application's job and its master's task, from which the reports of its attempts and containers are made.
type snapshot struct {
	id     ids.Application
	job    *api.Job
	master *api.Task
	// whole is the application's own report. web is the gateway's web address, which plays every NodeManager's.
	whole *hadooppb.ApplicationReport
	web   string
}

func (g *Gateway) snapshot(ctx context.Context, id ids.Application) (s snapshot, err error) {
	s.id, s.web, s.master = id, g.web(), &api.Task{}
	if s.job, err = g.application(ctx, id); err != nil {
		return s, err
	}
	s.whole = g.applicationReport(s.job)
	if !s.whole.GetUnmanagedApplication() { // An unmanaged master has no task.
		s.master, err = g.client.Task(ctx, s.job.Id, app.MasterStage, 0)
	}
	return s, err
}

// run returns the attempt of the master's task with that number, or nil if there has been none.
func (s snapshot) run(number int32) *api.Attempt {
	for _, attempt := range s.master.Attempts {
		if int32(attempt.Number) == number {
			return attempt
		}
	}
	return nil
}

// attempts has the first one even before a node has had it, as YARN does.
func (s snapshot) attempts() []*hadooppb.ApplicationAttemptReport {
	if len(s.master.Attempts) == 0 {
		return []*hadooppb.ApplicationAttemptReport{s.attemptReport(1, nil)}
	}
	var reports []*hadooppb.ApplicationAttemptReport
	for _, run := range s.master.Attempts {
		reports = append(reports, s.attemptReport(int32(run.Number), run))
	}
	return reports
}

var attemptStates = map[hadooppb.YarnApplicationState]hadooppb.YarnApplicationAttemptState{
	hadooppb.YarnApplicationState_ACCEPTED: hadooppb.YarnApplicationAttemptState_APP_ATTEMPT_LAUNCHED,
	hadooppb.YarnApplicationState_RUNNING:  hadooppb.YarnApplicationAttemptState_APP_ATTEMPT_RUNNING,
	hadooppb.YarnApplicationState_FINISHED: hadooppb.YarnApplicationAttemptState_APP_ATTEMPT_FINISHED,
	hadooppb.YarnApplicationState_FAILED:   hadooppb.YarnApplicationAttemptState_APP_ATTEMPT_FAILED,
	hadooppb.YarnApplicationState_KILLED:   hadooppb.YarnApplicationAttemptState_APP_ATTEMPT_KILLED,
}

func (s snapshot) attemptReport(number int32, run *api.Attempt) *hadooppb.ApplicationAttemptReport {
	id, whole := ids.Attempt{Application: s.id, Number: number}, s.whole
	report := &hadooppb.ApplicationAttemptReport{
		ApplicationAttemptId: id.Proto(), AmContainerId: app.MasterContainer(id).Proto(),
		Host: whole.Host, RpcPort: whole.RpcPort, TrackingUrl: whole.TrackingUrl, OriginalTrackingUrl: whole.OriginalTrackingUrl,
		YarnApplicationAttemptState: attemptStates[whole.GetYarnApplicationState()].Enum(), Diagnostics: whole.Diagnostics,
		StartTime: millis(cmp.Or(run.GetAssignedAt(), s.job.SubmittedAt)), FinishTime: millis(run.GetResult().GetEndedAt()),
	}
	switch over := whole.GetYarnApplicationState() > hadooppb.YarnApplicationState_RUNNING; {
	case run.GetResult() != nil && (run != client.Latest(s.master) || !over):
		report.YarnApplicationAttemptState, report.Diagnostics = hadooppb.YarnApplicationAttemptState_APP_ATTEMPT_FAILED.Enum(), new(s.whyEnded(run))
		report.Host, report.RpcPort, report.TrackingUrl, report.OriginalTrackingUrl = &run.Node, new(int32(-1)), new(app.Unknown), new(app.Unknown)
	case run == nil && whole.GetYarnApplicationState() == hadooppb.YarnApplicationState_ACCEPTED && !whole.GetUnmanagedApplication():
		report.YarnApplicationAttemptState = hadooppb.YarnApplicationAttemptState_APP_ATTEMPT_SCHEDULED.Enum()
	}
	return report
}

func (s snapshot) attempt(id ids.Attempt) (*hadooppb.ApplicationAttemptReport, error) {
	for _, report := range s.attempts() {
		if ids.AttemptOf(report.ApplicationAttemptId) == id {
			return report, nil
		}
	}
	return nil, rpc.ApplicationAttemptNotFound.Errorf("there is no attempt %s; `yarn applicationattempt -list %s` lists them", id, s.id)
}

func (g *Gateway) getApplicationAttempts(ctx context.Context, request *hadooppb.GetApplicationAttemptsRequest) (*hadooppb.GetApplicationAttemptsResponse, error) {
	s, err := g.snapshot(ctx, ids.ApplicationOf(request.GetApplicationId()))
	if err != nil {
		return nil, err
	}
	return &hadooppb.GetApplicationAttemptsResponse{ApplicationAttempts: s.attempts()}, nil
}

func (g *Gateway) getApplicationAttemptReport(ctx context.Context, request *hadooppb.GetApplicationAttemptReportRequest) (*hadooppb.GetApplicationAttemptReportResponse, error) {
	id := ids.AttemptOf(request.GetApplicationAttemptId())
	s, err := g.snapshot(ctx, id.Application)
	if err != nil {
		return nil, err
	}
	report, err := s.attempt(id)
	return &hadooppb.GetApplicationAttemptReportResponse{ApplicationAttemptReport: report}, err
}

// getContainers lists only those that have not ended, as YARN's RM does.
func (g *Gateway) getContainers(ctx context.Context, request *hadooppb.GetContainersRequest) (*hadooppb.GetContainersResponse, error) {
	id := ids.AttemptOf(request.GetApplicationAttemptId())
	s, err := g.snapshot(ctx, id.Application)
	if err == nil {
		_, err = s.attempt(id)
	}
	if err != nil {
		return nil, err
	}
	containers, err := g.liveContainers(ctx, s, id)
	return &hadooppb.GetContainersResponse{Containers: containers}, err
}

func (g *Gateway) liveContainers(ctx context.Context, s snapshot, id ids.Attempt) (containers []*hadooppb.ContainerReport, err error) {
	if master := s.masterContainer(id); master != nil && master.GetContainerState() != hadooppb.ContainerState_C_COMPLETE {
		containers = append(containers, master)
	}
	stage := s.stage(app.ContainerStage(id.Number))
	if stage == nil {
		return containers, nil
	}
	live := []api.State{api.State_STATE_PENDING, api.State_STATE_RUNNING}
	for task, err := range g.client.Tasks(ctx, &api.ListTasksRequest{Job: s.job.Id, Stage: stage.Name, States: live, Attempted: true}) {
		if err != nil {
			return nil, err
		}
		containers = append(containers, s.containerReport(app.Container(id, task.Index), task.Size, client.Latest(task)))
	}
	return containers, nil
}

func (s snapshot) stage(name string) *api.Stage {
	if at := slices.IndexFunc(s.job.Stages, func(stage *api.Stage) bool { return stage.Name == name }); at >= 0 {
		return s.job.Stages[at]
	}
	return nil
}

// masterContainer is nil if the master has none, as an unmanaged one does not.
func (s snapshot) masterContainer(id ids.Attempt) *hadooppb.ContainerReport {
	run := s.run(id.Number)
	if run == nil {
		return nil
	}
	report := s.containerReport(app.MasterContainer(id), s.stage(app.MasterStage).GetSize(), run)
	report.DiagnosticsInfo = new(s.whyEnded(run))
	return report
}

// whyEnded prefers the master's own diagnostics to its task's. The job keeps only the latest attempt's.
func (s snapshot) whyEnded(run *api.Attempt) string {
	if said := app.ReportOf(s.job); said.Attempt == int32(run.Number) && said.Diagnostics != "" {
		return said.Diagnostics
	}
	return run.Result.GetReason()
}

func (g *Gateway) getContainerReport(ctx context.Context, request *hadooppb.GetContainerReportRequest) (*hadooppb.GetContainerReportResponse, error) {
	report, _, err := g.container(ctx, ids.ContainerOf(request.GetContainerId()))
	return &hadooppb.GetContainerReportResponse{ContainerReport: report}, err
}

// container returns a container's report, and the attempt that it is, if it has had one.
func (g *Gateway) container(ctx context.Context, id ids.Container) (*hadooppb.ContainerReport, *api.Attempt, error) {
	s, err := g.snapshot(ctx, id.Attempt.Application)
	if err != nil {
		return nil, nil, err
	}
	stage := s.stage(app.ContainerStage(id.Attempt.Number))
	if index, ok := app.Index(id); ok && index < stage.GetCount() {
		task, err := g.client.Task(ctx, s.job.Id, stage.Name, index)
		if err != nil {
			return nil, nil, err
		}
		return s.containerReport(id, task.Size, client.Latest(task)), client.Latest(task), nil
	}
	if report := s.masterContainer(id.Attempt); report != nil && id == app.MasterContainer(id.Attempt) {
		return report, s.run(id.Attempt.Number), nil
	}
	return nil, nil, rpc.ContainerNotFound.Errorf("there is no container %s; `yarn container -list %s` lists those that run", id, id.Attempt)
}

func (s snapshot) containerReport(id ids.Container, size *api.Room, run *api.Attempt) *hadooppb.ContainerReport {
	result, state := run.GetResult(), hadooppb.ContainerState_C_RUNNING
	if result != nil {
		state = hadooppb.ContainerState_C_COMPLETE
	} else if run.GetStartedAt() == nil {
		state = hadooppb.ContainerState_C_NEW
	}
	return &hadooppb.ContainerReport{
		ContainerId: id.Proto(), Resource: app.Resource(size), NodeId: nodeID(run.GetNode()), Priority: &hadooppb.Priority{},
		CreationTime: millis(run.GetAssignedAt()), FinishTime: millis(result.GetEndedAt()), ContainerState: &state,
		ContainerExitStatus: new(app.ExitStatus(result)), DiagnosticsInfo: new(result.GetReason()),
		LogUrl: new(rest.LogsAddress(s.web, id, s.job.User)), NodeHttpAddress: new("http://" + s.web),
	}
}
