package gateway

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"os"
	"time"

	"google.golang.org/protobuf/types/known/emptypb"

	"github.com/rung/rung/api"
	"github.com/rung/rung/client"
	"github.com/rung/rung/yarn/app"
	"github.com/rung/rung/yarn/hadooppb"
	"github.com/rung/rung/yarn/hdfs"
	"github.com/rung/rung/yarn/ids"
	"github.com/rung/rung/yarn/resources"
)

const (
	// TicketLife is how long a client may take between asking for an application's id and submitting it.
	TicketLife = time.Hour
	// replyWithin is well below the time after which Hadoop gives up on a call. A client whose files take longer to
	// send sees its application as NEW_SAVING, and waits.
	replyWithin = 20 * time.Second
)

// A ticket is an application's id that has been given out, and has no job yet.
type ticket struct {
	*api.Ticket
	made time.Time
	// sending is nil until the application is submitted.
	sending *sending
}

// A sending is a submission on its way to the RM. err may be read once done is closed.
type sending struct {
	submission *hadooppb.ApplicationSubmissionContext
	cancel     context.CancelCauseFunc
	done       chan struct{}
	err        error
}

var errKilled = errors.New("the application was killed while its files were being sent")

func (g *Gateway) getNewApplication(ctx context.Context, _ *hadooppb.GetNewApplicationRequest) (*hadooppb.GetNewApplicationResponse, error) {
	largest, err := g.largestNode(ctx)
	if err != nil {
		return nil, err
	}
	issued, err := g.client.NewTicket(ctx, &emptypb.Empty{})
	if err != nil {
		return nil, err
	}
	if issued.Job > math.MaxInt32 {
		return nil, fmt.Errorf("the cluster's jobs have reached the number %d, which YARN's ids cannot hold; use a new cluster", issued.Job)
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	maps.DeleteFunc(g.tickets, func(_ uint64, t *ticket) bool { return time.Since(t.made) > 2*TicketLife })
	g.tickets[issued.Job] = &ticket{Ticket: issued, made: time.Now()}
	id := ids.Application{Cluster: g.cluster, Number: int32(issued.Job)}
	return &hadooppb.GetNewApplicationResponse{ApplicationId: id.Proto(), MaximumCapability: app.Resource(largest)}, nil
}

// submitApplication may be repeated, as clients do after a lost reply.
func (g *Gateway) submitApplication(ctx context.Context, request *hadooppb.SubmitApplicationRequest) (*hadooppb.SubmitApplicationResponse, error) {
	id := ids.ApplicationOf(request.GetApplicationSubmissionContext().GetApplicationId())
	sent := g.startSending(id, request.GetApplicationSubmissionContext())
	if sent == nil {
		if job, err := g.application(ctx, id); err != nil || job.User != g.user {
			return nil, fmt.Errorf("this gateway has not given you the id %s, or has restarted since; submit the application again", id)
		}
		return &hadooppb.SubmitApplicationResponse{}, nil
	}
	select {
	case <-sent.done:
		return &hadooppb.SubmitApplicationResponse{}, sent.err
	case <-time.After(replyWithin):
		return &hadooppb.SubmitApplicationResponse{}, nil
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

// startSending returns nil if the id has no ticket.
func (g *Gateway) startSending(id ids.Application, submission *hadooppb.ApplicationSubmissionContext) *sending {
	g.mu.Lock()
	defer g.mu.Unlock()
	t := g.tickets[app.Job(id)]
	if t == nil || id.Cluster != g.cluster {
		return nil
	}
	if t.sending != nil {
		return t.sending
	}
	ctx, cancel := context.WithCancelCause(g.life)
	sent := &sending{submission: submission, cancel: cancel, done: make(chan struct{})}
	t.sending = sent
	g.submitting.Go(func() {
		defer close(sent.done)
		defer cancel(nil)
		if sent.err = g.send(ctx, t.Ticket, submission); sent.err == nil {
			g.mu.Lock()
			defer g.mu.Unlock()
			delete(g.tickets, t.Job)
		} else if ctx.Err() != nil {
			sent.err = context.Cause(ctx)
		}
	})
	return sent
}

// unsent returns the submission of an application that has no job, because it is on its way or has failed.
func (g *Gateway) unsent(id ids.Application) *sending {
	g.mu.Lock()
	defer g.mu.Unlock()
	if t := g.tickets[app.Job(id)]; t != nil && id.Cluster == g.cluster {
		return t.sending
	}
	return nil
}

func (g *Gateway) send(ctx context.Context, ticket *api.Ticket, submission *hadooppb.ApplicationSubmissionContext) error {
	spec, err := app.JobSpec(submission)
	if err != nil {
		return err
	}
	master, own := spec.Stages[0], g.options.Stage
	master.Image, master.Constraints = own.GetImage(), own.GetConstraints()
	client.Inherit(master, own.GetEnv(), own.GetMounts())
	manifest := &app.Manifest{Submission: submission, JavaHome: os.Getenv("JAVA_HOME"), SubmittedAt: time.Now().UnixMilli()}
	if err := g.addHosts(ctx, manifest, master); err != nil {
		return err
	}
	job := client.NewSubmission(spec)
	job.UseTicket(ticket)
	files, err := resources.NewSender(g.client, job)
	if err != nil {
		return err
	}
	defer files.Close()
	manifest.MoveTokens(spec)
	if err := g.addFiles(ctx, files, manifest); err != nil {
		return err
	}
	if err := g.client.UploadFiles(ctx, job); err != nil {
		return err
	}
	// A kill must not interrupt this call, which might still make the job. It waits for the job, and cancels that.
	if _, err = g.client.Submit(g.life, job); err != nil || !submission.GetUnmanagedAm() {
		return err
	}
	return g.masters.ServeUnmanaged(g.life, g.client, manifest)
}

func (g *Gateway) addFiles(ctx context.Context, files *resources.Sender, manifest *app.Manifest) error {
	remote, err := hdfs.NewFetcher(g.options.ConfDir, g.user)
	if err != nil {
		return err
	}
	defer remote.Close()
	if manifest.Resources, err = files.AddResources(ctx, manifest.Submission.GetAmContainerSpec().GetLocalResources(), remote); err != nil {
		return err
	}
	configuration, err := readConfiguration(g.options.ConfDir)
	if err == nil && len(configuration) > 0 {
		err = files.AddDataFolder(app.ConfFile, configuration)
	}
	if err != nil || manifest.Submission.GetUnmanagedAm() {
		return err
	}
	encoded, err := manifest.Encode()
	if err != nil {
		return err
	}
	return cmp.Or(files.AddData(app.ManifestFile, encoded), files.AddData(app.HostsFile, manifest.Hosts.Encode()))
}

// forceKillApplication says whether the application has ended. Clients call it again until it has.
func (g *Gateway) forceKillApplication(ctx context.Context, request *hadooppb.KillApplicationRequest) (*hadooppb.KillApplicationResponse, error) {
	id := ids.ApplicationOf(request.GetApplicationId())
	if sent := g.unsent(id); sent != nil {
		sent.cancel(errKilled)
		select {
		case <-sent.done:
		case <-ctx.Done():
			return nil, ctx.Err()
		}
		if sent.err != nil {
			return &hadooppb.KillApplicationResponse{IsKillCompleted: new(true)}, nil
		}
	}
	job, err := g.application(ctx, id)
	if err != nil {
		return nil, err
	}
	ended := job.State.Ended() || app.ReportOf(job).Finished
	if !ended {
		_, err = g.client.Cancel(ctx, &api.CancelRequest{Job: job.Id, Reason: app.Reason(request.GetDiagnostics())})
	}
	return &hadooppb.KillApplicationResponse{IsKillCompleted: &ended}, err
}
