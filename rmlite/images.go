package rmlite

import (
	"context"
	"strings"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/rung/rung/api"
	"github.com/rung/rung/internal/jobspec"
	"github.com/rung/rung/rmlite/cluster"
)

// AgreeOnImage gives all of a job's tasks one image, even if its tag moves while they start.
func (nodesService) AgreeOnImage(ctx context.Context, offer *api.ImageDigest) (*api.ImageDigest, error) {
	if hash, found := strings.CutPrefix(offer.Digest, "sha256:"); offer.Digest != "" && (!found || !jobspec.IsHash(hash)) {
		return nil, status.Error(codes.InvalidArgument, "an image's digest is sha256: and 64 hexadecimal digits")
	}
	l, _ := callOf(ctx)
	agreed := &api.ImageDigest{}
	return agreed, l.do(func(c *cluster.Cluster, _ time.Time) (err error) {
		agreed.Digest, err = c.AgreeOnImage(nodeOf(ctx), offer.Attempt, offer.Digest)
		return err
	})
}
