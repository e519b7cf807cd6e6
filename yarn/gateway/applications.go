package gateway

import (
	"cmp"
	"context"
	"errors"
	"math"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/rung/rung/api"
	"github.com/rung/rung/internal/resource"
	"github.com/rung/rung/yarn/app"
	"github.com/rung/rung/yarn/hadooppb"
	"github.com/rung/rung/yarn/ids"
	"github.com/rung/rung/yarn/master"
	"github.com/rung/rung/yarn/rpc"
)

// mostListed is how many applications a listing has at most, newest first. YARN remembers as many.
const mostListed = 10_000

// application returns an application's job.
func (g *Gateway) application(ctx context.Context, id ids.Application) (*api.Job, error) {
	job, err := g.client.Job(ctx, app.Job(id))
	if err != nil && status.Code(err) != codes.NotFound {
		return nil, err
	}
	if summary, ok := app.SummaryOf(job); !ok || summary.ID != id {
		return nil, rpc.ApplicationNotFound.Errorf("there is no application %s; `yarn application -list -appStates ALL` lists them", id)
	}
	return job, nil
}

func (g *Gateway) getApplicationReport(ctx context.Context, request *hadooppb.GetApplicationReportRequest) (*hadooppb.GetApplicationReportResponse, error) {
	id := ids.ApplicationOf(request.GetApplicationId())
	if sent := g.unsent(id); sent != nil {
		return &hadooppb.GetApplicationReportResponse{ApplicationReport: g.unsentReport(id, sent)}, nil
	}
	job, err := g.application(ctx, id)
	if err != nil {
		return nil, err
	}
	report := g.applicationReport(job)
	if report.AppTimeouts, err = g.lifetime(ctx, job); err != nil {
		return nil, err
	}
	report.AmRmToken = g.masters.Token(id) // It has only this user's own.
	if report.GetYarnApplicationState() == hadooppb.YarnApplicationState_ACCEPTED && report.GetDiagnostics() == "" && job.Tasks.GetPending() > 0 {
		// The report is of use without the reason, so an error is ignored.
		why, _ := g.client.WhyJob(ctx, &api.JobRef{Job: job.Id})
		report.Diagnostics = new(strings.Join(why.GetLines(), "\n"))
	}
	if report.GetYarnApplicationState() == hadooppb.YarnApplicationState_FAILED && job.User == g.user {
		report.Diagnostics = new(g.withMasterLog(ctx, job, report.GetDiagnostics()))
	}
	return &hadooppb.GetApplicationReportResponse{ApplicationReport: report}, nil
}

// withMasterLog quotes the log of the latest master that started, if that is quick to get.
func (g *Gateway) withMasterLog(ctx context.Context, job *api.Job, reason string) string {
	ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	task, err := g.client.Task(ctx, job.Id, app.MasterStage, 0)
	if err != nil {
		return reason
	}
	run := snapshot{master: task}.run(app.ReportOf(job).Attempt)
	if run == nil {
		return reason
	}
	return master.WithLogTail(ctx, g.client, run.Id, reason)
}

func (g *Gateway) unsentReport(id ids.Application, sent *sending) *hadooppb.ApplicationReport {
	report := g.applicationReport(&api.Job{User: g.user, Name: sent.submission.GetApplicationName(), Queue: sent.submission.GetQueue()})
	report.ApplicationId, report.CurrentApplicationAttemptId = id.Proto(), nil
	report.YarnApplicationState = hadooppb.YarnApplicationState_NEW_SAVING.Enum()
	select {
	case <-sent.done:
	default:
		return report
	}
	if errors.Is(sent.err, errKilled) {
		report.YarnApplicationState, report.FinalApplicationStatus = hadooppb.YarnApplicationState_KILLED.Enum(), hadooppb.FinalApplicationStatus_APP_KILLED.Enum()
	} else if sent.err != nil {
		report.YarnApplicationState, report.FinalApplicationStatus = hadooppb.YarnApplicationState_FAILED.Enum(), hadooppb.FinalApplicationStatus_APP_FAILED.Enum()
		report.Diagnostics = new(sent.err.Error())
	}
	return report
}

func (g *Gateway) applicationReport(job *api.Job) *hadooppb.ApplicationReport {
	summary, _ := app.SummaryOf(job)
	said := app.ReportOf(job)
	state, final, diagnostics := app.State(job)
	if said.Finished || job.State.Ended() {
		said.Progress = 1
	}
	if !said.Registered {
		said.Port = -1
	}
	original := cmp.Or(said.TrackingURL, app.Unknown)
	url := original // An unmanaged master is beside its client, and a finished one may name a history server.
	if state <= hadooppb.YarnApplicationState_RUNNING && job.Id != 0 && !summary.Unmanaged {
		url = "http://" + g.web() + app.PageBase(summary.ID) + "/"
	}
	return &hadooppb.ApplicationReport{
		ApplicationId: summary.ID.Proto(), CurrentApplicationAttemptId: ids.Attempt{Application: summary.ID, Number: max(said.Attempt, 1)}.Proto(),
		User: &job.User, Queue: &job.Queue, Name: &job.Name, ApplicationType: &summary.Type, ApplicationTags: summary.Tags,
		UnmanagedApplication: &summary.Unmanaged, YarnApplicationState: &state, FinalApplicationStatus: &final, Diagnostics: &diagnostics,
		Host: new(cmp.Or(said.Host, app.Unknown)), RpcPort: &said.Port, TrackingUrl: &url, OriginalTrackingUrl: &original, Progress: &said.Progress,
		SubmitTime: millis(job.SubmittedAt), StartTime: millis(job.SubmittedAt), LaunchTime: millis(job.StartedAt), FinishTime: millis(job.EndedAt),
		AppResourceUsage: usageReport(job), Priority: &hadooppb.Priority{Priority: &job.Priority},
	}
}

// usageReport gives the room in use as -1, YARN's value for unknown, while tasks run. addRoomInUse fills it in.
func usageReport(job *api.Job) *hadooppb.ApplicationResourceUsageReport {
	memory, cores := int64(job.Usage.GetMemoryByteSeconds()/float64(resource.MiB)), int64(job.Usage.GetCoreSeconds())
	used := app.Resource(nil)
	if job.Tasks.GetRunning() > 0 {
		used = &hadooppb.Resource{Memory: new(int64(-1)), VirtualCores: new(int32(-1))}
	}
	return &hadooppb.ApplicationResourceUsageReport{
		NumUsedContainers: new(int32(job.Tasks.GetRunning())), UsedResources: used, NeededResources: used, ReservedResources: app.Resource(nil),
		MemorySeconds: &memory, VcoreSeconds: &cores,
		ApplicationResourceUsageMap: []*hadooppb.StringLongMap{{Key: new(app.MemoryResource), Value: &memory}, {Key: new(app.CoresResource), Value: &cores}},
	}
}

// millis is 0 for a time that has not come.
func millis(at *timestamppb.Timestamp) *int64 {
	if at == nil {
		return new(int64(0))
	}
	return new(at.AsTime().UnixMilli())
}

func (g *Gateway) getApplications(ctx context.Context, request *hadooppb.GetApplicationsRequest) (*hadooppb.GetApplicationsResponse, error) {
	reports, err := g.list(ctx, request)
	if err != nil {
		return nil, err
	}
	return &hadooppb.GetApplicationsResponse{Applications: reports}, g.addRoomInUse(ctx, reports)
}

func (g *Gateway) list(ctx context.Context, request *hadooppb.GetApplicationsRequest) (reports []*hadooppb.ApplicationReport, err error) {
	filter := &api.ListJobsRequest{Name: request.GetName(), Limit: 500}
	if request.GetScope() == hadooppb.ApplicationsRequestScope_OWN {
		filter.User = g.user
	}
	if states := request.ApplicationStates; len(states) > 0 && slices.Max(states) <= hadooppb.YarnApplicationState_RUNNING {
		filter.States = []api.State{api.State_STATE_PENDING, api.State_STATE_RUNNING}
	}
	limit := min(cmp.Or(request.GetLimit(), mostListed), mostListed)
	for job, err := range g.client.Jobs(ctx, filter) {
		if err != nil {
			return nil, err
		}
		if int64(len(reports)) >= limit {
			break
		}
		if _, ok := app.SummaryOf(job); !ok {
			continue
		}
		if report := g.applicationReport(job); matches(request, report) {
			reports = append(reports, report)
		}
	}
	return reports, nil
}

func matches(request *hadooppb.GetApplicationsRequest, report *hadooppb.ApplicationReport) bool {
	// anyOf holds if the request names nothing, or something that the application has.
	anyOf := func(wanted []string, same func(a, b string) bool, has ...string) bool {
		return len(wanted) == 0 || slices.ContainsFunc(wanted, func(a string) bool {
			return slices.ContainsFunc(has, func(b string) bool { return same(a, b) })
		})
	}
	within := func(at, from, to int64) bool { return from <= at && at <= cmp.Or(to, math.MaxInt64) }
	return (len(request.ApplicationStates) == 0 || slices.Contains(request.ApplicationStates, report.GetYarnApplicationState())) &&
		anyOf(request.ApplicationTypes, strings.EqualFold, report.GetApplicationType()) &&
		anyOf(request.ApplicationTags, strings.EqualFold, report.ApplicationTags...) &&
		anyOf(request.Users, func(a, b string) bool { return a == b }, report.GetUser()) &&
		anyOf(request.Queues, func(a, b string) bool { return a == rootQueue || isCalled(b, a) }, report.GetQueue()) &&
		within(report.GetStartTime(), request.GetStartBegin(), request.GetStartEnd()) &&
		within(report.GetFinishTime(), request.GetFinishBegin(), request.GetFinishEnd())
}

// addRoomInUse sums the containers of the applications that have some, for `yarn top`.
func (g *Gateway) addRoomInUse(ctx context.Context, reports []*hadooppb.ApplicationReport) error {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(4)
	for _, report := range reports {
		usage := report.AppResourceUsage
		if usage.GetNumUsedContainers() == 0 {
			continue
		}
		group.Go(func() error {
			id := ids.AttemptOf(report.CurrentApplicationAttemptId)
			s, err := g.snapshot(ctx, id.Application)
			if err != nil {
				return err
			}
			containers, err := g.liveContainers(ctx, s, id)
			usage.UsedResources = app.Resource(nil)
			usage.NeededResources = usage.UsedResources
			for _, container := range containers {
				*usage.UsedResources.Memory += container.Resource.GetMemory()
				*usage.UsedResources.VirtualCores += container.Resource.GetVirtualCores()
			}
			return err
		})
	}
	return group.Wait()
}
