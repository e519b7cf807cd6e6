package rpc

import (
	"context"
	"io"

	"google.golang.org/protobuf/types/known/emptypb"

	"github.com/rung/rung/api"
	"github.com/rung/rung/rmlite/auth"
	"github.com/rung/rung/rmlite/files"
	"github.com/rung/rung/rmlite/jobs"
	"github.com/rung/rung/rmlite/links"
)

// jobsService serves one call of a user, or of a task that holds its job's token.
type jobsService struct {
	api.UnimplementedJobsServer
	jobs  *jobs.Jobs
	files *files.Files
	who   auth.Caller
}

func (s jobsService) Upload(stream api.Jobs_UploadServer) error {
	first, err := stream.Recv()
	if err != nil {
		return err
	}
	if err := s.files.Upload(stream.Context(), s.who.Name, first.Hash, api.NewChunkReader(first.Bytes, api.Borrowing[api.UploadPart](stream))); err != nil {
		return err
	}
	return stream.SendAndClose(&emptypb.Empty{})
}

func (s jobsService) MissingFiles(ctx context.Context, request *api.Hashes) (*api.Hashes, error) {
	missing, err := s.files.Missing(ctx, s.who.Name, request.Hashes)
	return &api.Hashes{Hashes: missing}, err
}

func (s jobsService) NewTicket(context.Context, *emptypb.Empty) (*api.Ticket, error) {
	return s.jobs.NewTicket(s.who)
}

func (s jobsService) Submit(ctx context.Context, request *api.SubmitRequest) (*api.SubmitReply, error) {
	return s.jobs.Submit(ctx, s.who, request)
}

func (s jobsService) GetJob(ctx context.Context, request *api.JobRef) (*api.Job, error) {
	return s.jobs.Get(ctx, s.who, request.Job)
}

func (s jobsService) GetSpec(ctx context.Context, request *api.JobRef) (*api.JobSpec, error) {
	return s.jobs.Spec(ctx, s.who, request.Job)
}

func (s jobsService) WhyJob(ctx context.Context, request *api.JobRef) (*api.Explanation, error) {
	return s.jobs.Why(ctx, s.who, request.Job)
}

func (s jobsService) ListJobs(ctx context.Context, request *api.ListJobsRequest) (*api.ListJobsReply, error) {
	return s.jobs.List(ctx, request)
}

func (s jobsService) ListTasks(ctx context.Context, request *api.ListTasksRequest) (*api.ListTasksReply, error) {
	return s.jobs.ListTasks(ctx, s.who, request)
}

func (s jobsService) GetUsage(ctx context.Context, request *api.UsageRequest) (*api.UsageReply, error) {
	return s.jobs.Usage(ctx, request)
}

func (s jobsService) Cancel(ctx context.Context, request *api.CancelRequest) (*emptypb.Empty, error) {
	return &emptypb.Empty{}, s.jobs.Cancel(ctx, s.who, request)
}

func (s jobsService) Allocate(ctx context.Context, request *api.AllocateRequest) (*api.AllocateReply, error) {
	return s.jobs.Allocate(ctx, s.who, request)
}

func (s jobsService) Launch(ctx context.Context, request *api.LaunchRequest) (*emptypb.Empty, error) {
	return &emptypb.Empty{}, s.jobs.Launch(ctx, s.who, request)
}

func (s jobsService) Annotate(ctx context.Context, request *api.AnnotateRequest) (*emptypb.Empty, error) {
	return &emptypb.Empty{}, s.jobs.Annotate(ctx, s.who, request)
}

func (s jobsService) Retry(ctx context.Context, request *api.RetryRequest) (*api.Job, error) {
	return s.jobs.Retry(ctx, s.who, request)
}

func (s jobsService) Delete(ctx context.Context, request *api.JobRef) (*emptypb.Empty, error) {
	return &emptypb.Empty{}, s.jobs.Delete(ctx, s.who, request.Job)
}

func (s jobsService) ConfirmFetch(ctx context.Context, receipt *api.FetchReceipt) (*emptypb.Empty, error) {
	return &emptypb.Empty{}, s.jobs.ConfirmFetch(ctx, s.who, receipt)
}

func (s jobsService) AddStage(ctx context.Context, request *api.AddStageRequest) (*api.Stage, error) {
	return s.jobs.AddStage(ctx, s.who, request)
}

func (s jobsService) Scale(ctx context.Context, request *api.ScaleRequest) (*emptypb.Empty, error) {
	return &emptypb.Empty{}, s.jobs.Scale(ctx, s.who, request)
}

func (s jobsService) WatchJob(request *api.WatchRequest, stream api.Jobs_WatchJobServer) error {
	return s.jobs.Watch(stream.Context(), s.who, request, stream.Send)
}

func (s jobsService) Download(request *api.DownloadRequest, stream api.Jobs_DownloadServer) error {
	return sendChunks(stream, request.Direct, func(to io.Writer) error {
		return s.jobs.Download(stream.Context(), s.who, request, to)
	})
}

func (s jobsService) ListOutputs(ctx context.Context, request *api.ListOutputsRequest) (*api.ListOutputsReply, error) {
	return s.jobs.ListOutputs(ctx, s.who, request)
}

func (s jobsService) GetUse(ctx context.Context, request *api.UseRequest) (*api.UseReply, error) {
	return s.jobs.Use(ctx, s.who, request)
}

func (s jobsService) ReadLog(request *api.LogRequest, stream api.Jobs_ReadLogServer) error {
	return s.jobs.ReadLog(stream.Context(), s.who, request, stream.Send)
}

func (s jobsService) Attach(stream api.Jobs_AttachServer) error {
	first, err := stream.Recv()
	if err != nil {
		return err
	}
	return s.jobs.Attach(stream.Context(), s.who, first.GetAttach(), links.Client{Send: stream.Send, Recv: stream.Recv})
}

func (s jobsService) Exec(stream api.Jobs_ExecServer) error {
	first, err := stream.Recv()
	if err != nil {
		return err
	}
	return s.jobs.Exec(stream.Context(), s.who, first.GetExec(), links.Client{Send: stream.Send, Recv: stream.Recv})
}
