package client

import (
	"context"
	"crypto/rand"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sync/semaphore"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"github.com/rung/rung/api"
	"github.com/rung/rung/internal/bundle"
	"github.com/rung/rung/internal/jobspec"
	"github.com/rung/rung/internal/sidehash"
	"github.com/rung/rung/internal/yamlfile"
)

// A small upload spends most of its time waiting for the RM's disk to sync, and one sync can serve many. So up to 32
// small uploads run at once, or 4 large ones.
const (
	uploadWeights = 32
	largeWeight   = 8
	largeUpload   = 1 << 20
)

// Submission is a job with the files that go with it. Submitting one twice makes one job.
type Submission struct {
	Spec *api.JobSpec

	request string
	// uploads holds the bundles that the RM may lack, by hash.
	uploads map[string]upload
	source  *yamlfile.Source
	// dir is the job file's folder, or empty for the current one.
	dir string
}

// An upload can write its bundle again and again, so that it need not be held in memory.
type upload struct {
	what string
	pack func(io.Writer) error
	// size is known once the bundle has been hashed.
	size int64
}

// NewSubmission returns a submission of spec, with no files yet.
func NewSubmission(spec *api.JobSpec) *Submission {
	return &Submission{Spec: spec, request: rand.Text(), uploads: map[string]upload{}}
}

// add reads a bundle through, to learn its hash.
func (s *Submission) add(u upload) (string, error) {
	hash, err := u.hash()
	if err == nil {
		s.uploads[hash] = u
	}
	return hash, err
}

func (u *upload) hash() (string, error) {
	sum := sidehash.New()
	err := u.pack(sum)
	u.size = sum.Len()
	return hex.EncodeToString(sum.Sum()), err
}

// AddFile sends files or folders with the job. Tasks find each in their work directory under its own name.
// "." stands for all that the current folder holds, and a glob for all that it matches.
// A link to something that the same call sends stays a link, and any other is replaced by what it points to.
func (s *Submission) AddFile(paths ...string) error {
	return s.addFiles(".", paths, func(_ int, err error) error { return err })
}

// addFiles passes an error through cite, with the index of its pattern.
func (s *Submission) addFiles(dir string, patterns []string, cite func(int, error) error) (err error) {
	shipment, sources := &bundle.Shipment{}, make([][]bundle.Source, len(patterns))
	for i, pattern := range patterns {
		if sources[i], err = findSources(shipment, dir, pattern); err != nil {
			return cite(i, err)
		}
	}
	for i := range patterns {
		if err := s.addSources(shipment, sources[i]); err != nil {
			return cite(i, err)
		}
	}
	return nil
}

var errTooManyFiles = fmt.Errorf("the job has more than %d files at its top level; send the folder that holds them", jobspec.MaxFiles)

// findSources adds to the shipment all that a pattern matches.
func findSources(shipment *bundle.Shipment, dir, pattern string) ([]bundle.Source, error) {
	paths, err := expand(dir, pattern)
	if err != nil {
		return nil, err
	}
	if len(paths) > jobspec.MaxFiles {
		return nil, errTooManyFiles
	}
	sources := make([]bundle.Source, len(paths))
	for i, path := range paths {
		absolute, err := filepath.Abs(path)
		if err != nil {
			return nil, err
		}
		sources[i] = bundle.Source{Path: path, Name: filepath.Base(absolute)}
		if err := shipment.Add(sources[i]); err != nil {
			return nil, err
		}
	}
	return sources, nil
}

func (s *Submission) addSources(shipment *bundle.Shipment, sources []bundle.Source) error {
	if len(s.Spec.Files)+len(sources) > jobspec.MaxFiles {
		return errTooManyFiles
	}
	for _, source := range sources {
		var content bundle.Summary
		hash, err := s.add(upload{what: source.Path, pack: func(w io.Writer) (err error) {
			content, err = shipment.Pack(w, source, bundle.Limits{Bytes: jobspec.MaxUploadBytes})
			return err
		}})
		if err != nil {
			return err
		}
		if !slices.ContainsFunc(s.Spec.Files, func(f *api.File) bool { return f.Hash == hash }) {
			s.Spec.Files = append(s.Spec.Files, &api.File{Name: source.Name, Hash: hash, Bytes: int64(content.Bytes)})
		}
	}
	return nil
}

func within(dir, path string) string {
	if filepath.IsAbs(path) {
		return path
	}
	return filepath.Join(dir, path)
}

func expand(dir, pattern string) ([]string, error) {
	if pattern == "" {
		return nil, errors.New("a file's name is empty")
	}
	path := within(dir, pattern)
	if filepath.Clean(pattern) == "." {
		pattern = "*"
	} else if _, err := os.Lstat(path); !errors.Is(err, fs.ErrNotExist) {
		return []string{path}, nil
	}
	// Wildcards in the folder's own name are taken literally.
	escaped := strings.NewReplacer(`\`, `\\`, `*`, `\*`, `?`, `\?`, `[`, `\[`).Replace(dir)
	if paths, err := filepath.Glob(within(escaped, pattern)); err == nil && len(paths) > 0 {
		return paths, nil
	}
	return nil, fmt.Errorf("no such file or folder: %q; check the path", path)
}

// Check fills in the job's defaults and checks all that can be checked without a cluster. It also adds the archives
// and layouts that stages name as their images by a relative path, unless they are among the job's files.
func (s *Submission) Check() error {
	if err := s.addImagesBeside(); err != nil {
		return err
	}
	return s.locate(jobspec.Normalize(s.Spec))
}

// locate puts the job file's name and line in front of an error about one of its keys.
func (s *Submission) locate(err error) error {
	if fault, ok := errors.AsType[*jobspec.Fault](err); ok {
		return s.source.Cite(strings.Join(fault.Path, "."), err)
	}
	if refusal, ok := errors.AsType[*Error](err); ok && len(refusal.Path) > 0 {
		return s.source.Cite(strings.Join(refusal.Path, "."), err)
	}
	return err
}

// Submit checks a job, uploads what the RM lacks of its files, and submits it. The reply means that it is durable.
func (c *Client) Submit(ctx context.Context, s *Submission) (*api.SubmitReply, error) {
	if err := s.Check(); err != nil {
		return nil, err
	}
	if err := c.UploadFiles(ctx, s); err != nil {
		return nil, err
	}
	noteLogin(s.Spec)
	reply, err := c.JobsClient.Submit(ctx, &api.SubmitRequest{RequestId: s.request, Spec: s.Spec})
	return reply, s.locate(err)
}

// Start submits a job that has no files, and returns its number.
func (c *Client) Start(ctx context.Context, spec *api.JobSpec) (uint64, error) {
	reply, err := c.Submit(ctx, NewSubmission(spec))
	return reply.GetJob(), err
}

// Add adds a stage to a master's job. items may be nil. Adding a name that the job has changes nothing,
// and returns that stage as it stands.
func (c *Client) Add(ctx context.Context, job uint64, stage *api.StageSpec, items *Items) (*api.Stage, error) {
	s := NewSubmission(nil)
	if items != nil {
		if err := s.SetItems(stage, items); err != nil {
			return nil, err
		}
	}
	if err := jobspec.NormalizeStage(stage); err != nil {
		return nil, err
	}
	if err := c.UploadFiles(ctx, s); err != nil {
		return nil, err
	}
	return c.AddStage(ctx, &api.AddStageRequest{Job: job, Stage: stage})
}

// Rerun reopens a failed or cancelled job, so that what did not succeed runs again with the request's new limits.
// files are paths as for AddFile, and take the place of the job's files of the same names.
func (c *Client) Rerun(ctx context.Context, request *api.RetryRequest, files ...string) (*api.Job, error) {
	s := NewSubmission(&api.JobSpec{})
	if err := s.AddFile(files...); err != nil {
		return nil, err
	}
	for i, file := range s.Spec.Files {
		if slices.ContainsFunc(s.Spec.Files[:i], func(earlier *api.File) bool { return earlier.Name == file.Name }) {
			return nil, fmt.Errorf("two files would both be named %q in the work directory; rename one", file.Name)
		}
	}
	if err := c.UploadFiles(ctx, s); err != nil {
		return nil, err
	}
	request = proto.CloneOf(request)
	request.RequestId, request.Files = s.request, s.Spec.Files
	return c.Retry(ctx, request)
}

// UploadFiles sends the files that the RM lacks. Submit does so itself.
func (c *Client) UploadFiles(ctx context.Context, s *Submission) error {
	if err := c.addImagesOffTheNodes(ctx, s); err != nil {
		return err
	}
	if len(s.uploads) == 0 {
		return nil
	}
	missing, err := c.MissingFiles(ctx, &api.Hashes{Hashes: slices.Collect(maps.Keys(s.uploads))})
	if err != nil {
		return err
	}
	group, ctx := errgroup.WithContext(ctx)
	room := semaphore.NewWeighted(uploadWeights)
	for hash, u := range s.uploads {
		if slices.Contains(missing.Hashes, hash) {
			group.Go(func() error {
				weight := int64(1)
				if u.size > largeUpload {
					weight = largeWeight
				}
				if err := room.Acquire(ctx, weight); err != nil {
					return err
				}
				defer room.Release(weight)
				return c.retry(ctx, longPatience, func(func()) error { return c.send(ctx, hash, u) })
			})
		}
	}
	if err := group.Wait(); err != nil {
		return err
	}
	clear(s.uploads)
	return nil
}

func (c *Client) send(ctx context.Context, hash string, u upload) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	stream, err := c.Upload(ctx)
	if err != nil {
		return err
	}
	part := &api.UploadPart{Hash: hash}
	var refused error
	out := api.NewChunkWriter(func(bytes []byte) error {
		part.Bytes = bytes
		refused = stream.Send(part)
		part = &api.UploadPart{}
		return refused
	})
	if err = u.pack(out); err == nil {
		err = out.Flush()
	}
	if err != nil && refused == nil { // After a refusal, the receive below says why.
		return err
	}
	// The RM checks the hash, so it is taken again only to explain a failure.
	if _, err = stream.CloseAndRecv(); status.Code(err) == codes.InvalidArgument {
		if now, _ := u.hash(); now != hash {
			return fmt.Errorf("%q changed while it was being sent; submit again when nothing writes to it", u.what)
		}
	}
	return err
}
