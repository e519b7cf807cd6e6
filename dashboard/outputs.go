package dashboard

import (
	"archive/tar"
	"context"
	"errors"
	"fmt"
	"io"
	"path"
	"strings"
	"time"

	"github.com/rung/rung/api"
)

// listingTime is how long a listing passes over tasks that have no outputs before it answers.
const listingTime = time.Second

// selection names outputs: all of a job's, those under STAGE/INDEX, or with File the one at STAGE/INDEX/PATH.
type selection struct {
	Job  uint64 `json:",string"`
	Path string
	File bool
	// Failed takes what failed attempts left, in place of the outputs.
	Failed bool
}

var globQuoter = strings.NewReplacer(`\`, `\\`, `*`, `\*`, `?`, `\?`, `[`, `\[`, `{`, `[{]`)

func (s selection) globs() []string {
	if s.Path == "" {
		return nil
	}
	return []string{globQuoter.Replace(s.Path)}
}

type listingRequest struct {
	selection
	After string
	Limit uint32
}

type listing struct {
	Files []listedFile `json:"files"`
	// Next is the After of the next page, or empty after the last.
	Next string `json:"next"`
}

type listedFile struct {
	Path string `json:"path"`
	Size int64  `json:"size"`
	Link bool   `json:"link"`
}

func (s *Server) outputs(ctx context.Context, request listingRequest) (listing, error) {
	list := listing{Files: []listedFile{}, Next: request.After}
	for began := time.Now(); ; {
		page, err := s.client.ListOutputs(ctx, &api.ListOutputsRequest{Job: request.Job, Globs: request.globs(), After: list.Next, Limit: request.Limit})
		if err != nil {
			return list, err
		}
		for _, output := range page.Outputs {
			list.Files = append(list.Files, listedFile{output.Path, output.Size, output.Link})
		}
		list.Next = page.Next
		if len(list.Files) > 0 || list.Next == "" || time.Since(began) > listingTime {
			return list, nil
		}
	}
}

// open returns the outputs as a tar stream.
func (s *Server) open(ctx context.Context, wanted selection) (io.Reader, error) {
	stream, err := s.client.Download(ctx, &api.DownloadRequest{Job: wanted.Job, Globs: wanted.globs(), Failed: wanted.Failed})
	if err != nil {
		return nil, err
	}
	first, err := stream.Recv()
	return api.NewChunkReader(first.GetBytes(), stream.Recv), err
}

// openFirst returns the content of the first output, and passes over folders.
func (s *Server) openFirst(ctx context.Context, wanted selection) (io.Reader, error) {
	stream, err := s.open(ctx, wanted)
	archive := tar.NewReader(stream)
	for err == nil {
		var header *tar.Header
		if header, err = archive.Next(); err == nil && header.Typeflag != tar.TypeDir {
			return archive, nil
		}
	}
	if errors.Is(err, io.EOF) {
		return nil, fmt.Errorf("job %d has no such outputs; a task keeps what it writes under `$RUNG_OUT`", wanted.Job)
	}
	return nil, err
}

func (s *Server) offerOutputs(ctx context.Context, wanted selection) (string, error) {
	if _, err := s.openFirst(ctx, wanted); err != nil {
		return "", err
	}
	name, open := path.Base(wanted.Path), s.openFirst
	if !wanted.File {
		name = strings.TrimSuffix(fmt.Sprintf("job-%d-%s", wanted.Job, strings.ReplaceAll(wanted.Path, "/", "-")), "-") + ".tar"
		open = s.open
	}
	return s.offer(name, func(ctx context.Context, w io.Writer) error {
		content, err := open(ctx, wanted)
		if err == nil {
			_, err = io.Copy(w, content)
		}
		return err
	}), nil
}
