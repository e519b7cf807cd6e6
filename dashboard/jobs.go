package dashboard

import (
	"cmp"
	"context"
	"errors"
	"strconv"
	"strings"

	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/rung/rung/api"
)

// blueprint returns the job that a form's fields are written over: an empty one, or a copy of another.
func (s *Server) blueprint(ctx context.Context, job uint64) (*api.JobSpec, error) {
	if job == 0 {
		return &api.JobSpec{Stages: []*api.StageSpec{{Size: &api.Room{}}}}, nil
	}
	spec, err := s.client.GetSpec(ctx, &api.JobRef{Job: job})
	if err != nil {
		return nil, err
	}
	// These belong to that one run.
	spec.After, spec.Depends, spec.Annotations, spec.Attached, spec.Hold = nil, nil, nil, false, false
	return spec, nil
}

// submit takes the fields for the job's first stage.
func (s *Server) submit(ctx context.Context, f form) (job uint64, err error) {
	spec, err := s.blueprint(ctx, f.Job)
	if err != nil {
		return 0, err
	}
	stage := spec.Stages[0]
	if command, given := f.Fields["command"]; given {
		if strings.TrimSpace(command) == "" {
			return 0, errors.New("the command is blank; say what to run")
		}
		stage.Command = []string{"/bin/sh", "-c", command}
	}
	read(&f, "name", &spec.Name, verbatim)
	read(&f, "queue", &spec.Queue, verbatim)
	read(&f, "priority", &spec.Priority, whole[int32])
	read(&f, "tasks", &stage.Count, count)
	read(&f, "retries", &stage.Retries, whole[uint32])
	read(&f, "image", &stage.Image, verbatim)
	f.readLimits(stage.Size, &stage.DiskBytes, &stage.TimeLimit)
	if f.refusal != nil {
		return 0, f.refusal
	}
	reply, err := s.client.JobsClient.Submit(ctx, &api.SubmitRequest{RequestId: f.requestID(), Spec: spec})
	return reply.GetJob(), err
}

func (s *Server) retry(ctx context.Context, f form) (struct{}, error) {
	request := &api.RetryRequest{Job: f.Job, RequestId: f.requestID(), Size: &api.Room{}}
	f.readLimits(request.Size, &request.DiskBytes, &request.TimeLimit)
	if f.refusal != nil {
		return struct{}{}, f.refusal
	}
	job, err := s.client.Job(ctx, f.Job)
	if err != nil {
		return struct{}{}, err
	}
	if err := s.checkRetry(job); err != nil {
		return struct{}{}, err
	}
	_, err = s.client.Retry(ctx, request)
	return struct{}{}, err
}

// update takes a field that was made blank for no limit.
func (s *Server) update(ctx context.Context, f form) (struct{}, error) {
	request := &api.UpdateRequest{
		Job:        f.Job,
		MaxRunning: optional(&f, "at once", count),
		Priority:   optional(&f, "priority", whole[int32]),
		Front:      optional(&f, "front", strconv.ParseBool),
	}
	read(&f, "queue", &request.Queue, verbatim)
	if limit := optional(&f, "time", length); limit != nil {
		request.TimeLimit = cmp.Or(*limit, &durationpb.Duration{})
	}
	if f.refusal != nil {
		return struct{}{}, f.refusal
	}
	_, err := s.client.Update(ctx, request)
	return struct{}{}, err
}

// optional is nil if the form lacks the field.
func optional[T any](f *form, name string, parse func(string) (T, error)) *T {
	if _, given := f.Fields[name]; !given {
		return nil
	}
	var value T
	read(f, name, &value, parse)
	return &value
}
