package master

import (
	"cmp"
	"context"
	"errors"
	"math"
	"strings"
	"sync"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/rung/rung/api"
	"github.com/rung/rung/client"
	"github.com/rung/rung/yarn/app"
	"github.com/rung/rung/yarn/hadooppb"
	"github.com/rung/rung/yarn/ids"
	"github.com/rung/rung/yarn/rpc"
)

const (
	// maxSilence is how long a master may go without a call before it counts as hung, as in YARN.
	maxSilence = 10 * time.Minute
	// progressEvery spares the RM a write for each heartbeat.
	progressEvery = 5 * time.Second
)

var errSilent = errors.New("the master made no call for " + maxSilence.String())

// An attempt is one run of an application's master.
type attempt struct {
	id       ids.Attempt
	host     *Host
	rm       *client.Client
	manifest *app.Manifest
	user     string
	queue    string
	// onFinish, unless it is nil, is called when the master says that it is done, until it has succeeded once.
	onFinish func(context.Context) error
	silence  *time.Timer

	// turn is held across each exchange with the RM, and guards the fields that follow it.
	turn sync.Mutex
	// report is what the master has said, and published what the RM has stored of that.
	report, published app.Report
	publishedAt       time.Time
	// last is the response to the latest heartbeat, and lastReply the RM's latest reply.
	last      *hadooppb.AllocateResponse
	lastReply *api.AllocateReply
	// refused says why the asks of the latest heartbeat were refused, if they were.
	refused string
	// hasToken has the hosts, as named in node ids, for which the master has been sent a node token.
	hasToken map[string]bool
	// idsOf has the ids under which the master knows each node, until it is told that the node is lost.
	idsOf map[string][]*hadooppb.NodeId

	// mu is held only briefly, so that containers start while a heartbeat waits.
	mu     sync.Mutex
	ledger *ledger
}

// newAttempt returns an attempt that calls hung if its master falls silent.
func (h *Host) newAttempt(rm *client.Client, manifest *app.Manifest, number int32, hung func(error)) *attempt {
	id := ids.Attempt{Application: ids.ApplicationOf(manifest.Submission.GetApplicationId()), Number: number}
	return &attempt{
		id: id, host: h, rm: rm, manifest: manifest,
		silence: time.AfterFunc(maxSilence, func() { hung(errSilent) }),
		report:  app.Report{Attempt: number}, last: &hadooppb.AllocateResponse{}, ledger: newLedger(id),
		hasToken: map[string]bool{}, idsOf: map[string][]*hadooppb.NodeId{},
	}
}

func (a *attempt) job() uint64 { return app.Job(a.id.Application) }

func (a *attempt) stage() string { return app.ContainerStage(a.id.Number) }

// open stops the containers of earlier attempts, adds the stage for this one's, and admits the master.
func (a *attempt) open(ctx context.Context, job *api.Job) error {
	a.user, a.queue = job.User, job.Queue
	a.ledger.addAll(a.manifest.Hosts.Nodes)
	for _, stage := range job.Stages {
		if stage.Kind == api.StageKind_STAGE_KIND_ADDED && !stage.State.Ended() {
			if err := a.stopContainers(ctx, stage.Name); err != nil {
				return err
			}
		}
	}
	spec, err := a.rm.GetSpec(ctx, &api.JobRef{Job: a.job()})
	if err != nil {
		return err
	}
	own := spec.Stages[0]
	containers := &api.StageSpec{
		Name: a.stage(), OnDemand: true, Burst: own.Burst, DiskBytes: own.DiskBytes, Pids: own.Pids, Grace: own.Grace,
		Env: own.Env, Image: own.Image, Mounts: own.Mounts, Constraints: own.Constraints,
	}
	if a.manifest.ShufflePort != 0 {
		containers.JobDirBytes = own.DiskBytes
	}
	if _, err := a.rm.Add(ctx, a.job(), containers, nil); err != nil {
		return err
	}
	if err := a.publish(ctx, a.report); err != nil {
		return err
	}
	a.host.admit(a)
	return nil
}

// close refuses the master's further calls.
func (a *attempt) close() {
	a.silence.Stop()
	a.host.dismiss(a)
}

func (a *attempt) stopContainers(ctx context.Context, stage string) error {
	_, err := a.rm.Cancel(ctx, &api.CancelRequest{Job: a.job(), Stage: stage})
	return err
}

// publish stores a report in the job's annotations. If that fails, the attempt keeps its earlier report.
func (a *attempt) publish(ctx context.Context, report app.Report) error {
	if _, err := a.rm.Annotate(ctx, &api.AnnotateRequest{Job: a.job(), Annotations: report.Annotations()}); err != nil {
		return err
	}
	a.report, a.published, a.publishedAt = report, report, time.Now()
	return nil
}

// takeTurn locks turn for a call of the master protocol, and returns the function that unlocks it.
// The silence timer is stopped meanwhile, since a master that waits for the RM has not hung.
func (a *attempt) takeTurn() (done func()) {
	a.turn.Lock()
	running := a.silence.Stop()
	return func() {
		if running {
			a.silence.Reset(maxSilence)
		}
		a.turn.Unlock()
	}
}

// exception turns the error of a call to the RM into the exception that the master expects.
func exception(err error) error {
	switch status.Code(err) {
	case codes.FailedPrecondition, codes.Unauthenticated, codes.NotFound:
		return errAttemptOver
	case codes.Unavailable, codes.ResourceExhausted:
		return rpc.Retriable.Errorf("%v", err)
	default:
		return err
	}
}

var errNotRegistered = rpc.MasterNotRegistered.Errorf("the master has not registered; it must call registerApplicationMaster first")

func (a *attempt) register(ctx context.Context, request *hadooppb.RegisterApplicationMasterRequest) (*hadooppb.RegisterApplicationMasterResponse, error) {
	defer a.takeTurn()()
	report := a.report
	report.Registered, report.Host, report.Port, report.TrackingURL = true, request.GetHost(), request.GetRpcPort(), request.GetTrackingUrl()
	reply, err := a.exchange(ctx)
	if err == nil && a.manifest.Submission.GetApplicationType() == "SPARK" {
		// Publish this at the first heartbeat. Spark's driver starts its web handlers as soon as it sees RUNNING, and
		// crashes if its master is adding a filter to them just then. The master has done that by its first heartbeat.
		a.report = report
	} else if err == nil {
		err = a.publish(ctx, report)
	}
	if err != nil {
		return nil, exception(err)
	}
	return &hadooppb.RegisterApplicationMasterResponse{
		MaximumCapability: app.Resource(reply.Largest), Queue: &a.queue,
		SchedulerResourceTypes: []hadooppb.SchedulerResourceTypes{hadooppb.SchedulerResourceTypes_MEMORY, hadooppb.SchedulerResourceTypes_CPU},
	}, nil
}

func (a *attempt) finish(ctx context.Context, request *hadooppb.FinishApplicationMasterRequest) (*hadooppb.FinishApplicationMasterResponse, error) {
	defer a.takeTurn()()
	if !a.report.Registered {
		return nil, errNotRegistered
	}
	if report := a.report; !report.Finished {
		report.Finished, report.Final, report.Progress = true, request.GetFinalApplicationStatus(), 1
		report.TrackingURL, report.Diagnostics = request.GetTrackingUrl(), request.GetDiagnostics()
		if a.refused != "" && report.Final != hadooppb.FinalApplicationStatus_APP_SUCCEEDED {
			report.Diagnostics = a.refused // Masters bury it in a stack trace, or leave it out.
		}
		if err := a.publish(ctx, report); err != nil {
			return nil, exception(err)
		}
		a.mu.Lock()
		a.ledger.asks = newAsks()
		a.mu.Unlock()
	}
	if a.onFinish != nil {
		if err := a.onFinish(ctx); err != nil {
			return nil, exception(err)
		}
		a.onFinish = nil
	}
	return &hadooppb.FinishApplicationMasterResponse{IsUnregistered: new(true)}, nil
}

// noteProgress takes the progress and the tracking URL from a heartbeat. A master sends a new URL only once.
func (a *attempt) noteProgress(request *hadooppb.AllocateRequest) {
	if progress := request.GetProgress(); !math.IsNaN(float64(progress)) {
		a.report.Progress = min(max(progress, 0), 1)
	}
	a.report.TrackingURL = cmp.Or(request.GetTrackingUrl(), a.report.TrackingURL)
}

// publishChanges publishes the report if it has changed. A change of the progress alone waits for progressEvery.
func (a *attempt) publishChanges(ctx context.Context) {
	compared := a.report
	if time.Since(a.publishedAt) < progressEvery {
		compared.Progress = a.published.Progress
	}
	if compared != a.published {
		ctx, cancel := context.WithTimeout(ctx, rmPatience)
		defer cancel()
		_ = a.publish(ctx, a.report) // The next heartbeat tries again.
	}
}

// endJob fails or cancels the job of a master that has finished with any final status but SUCCEEDED.
func endJob(ctx context.Context, rm *client.Client, job uint64, report app.Report) (ended bool, err error) {
	reason := "its master reported that the application failed"
	switch report.Final {
	case hadooppb.FinalApplicationStatus_APP_SUCCEEDED:
		return false, nil
	case hadooppb.FinalApplicationStatus_APP_KILLED:
		reason = "its master reported that the application was killed"
	case hadooppb.FinalApplicationStatus_APP_UNDEFINED:
		reason = "its master finished without saying that the application succeeded"
	}
	if first, _, _ := strings.Cut(strings.TrimSpace(report.Diagnostics), "\n"); first != "" {
		reason += ": " + first
	}
	_, err = rm.Cancel(ctx, &api.CancelRequest{
		Job: job, Reason: app.Reason(reason), Failed: report.Final != hadooppb.FinalApplicationStatus_APP_KILLED,
	})
	return true, err
}
