package client

import (
	"context"
	"iter"

	"github.com/rung/rung/api"
)

// ListedOutputs yields the names and sizes of a job's committed outputs that match the globs, or of all.
func (c *Client) ListedOutputs(ctx context.Context, job uint64, globs ...string) iter.Seq2[*api.Output, error] {
	return func(yield func(*api.Output, error) bool) {
		request := &api.ListOutputsRequest{Job: job, Globs: globs}
		pages(ctx, yield, func(ctx context.Context) ([]*api.Output, bool, error) {
			reply, err := c.ListOutputs(ctx, request)
			request.After = reply.GetNext()
			return reply.GetOutputs(), request.After != "", err
		})
	}
}
