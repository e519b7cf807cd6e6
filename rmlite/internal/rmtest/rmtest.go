// Package rmtest runs the RM's parts for their tests: on a real store and real blobs, with no network.
package rmtest

import (
	"archive/tar"
	"bytes"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/rung/rung/api"
	"github.com/rung/rung/internal/bundle"
	"github.com/rung/rung/internal/resource"
	"github.com/rung/rung/rmlite/auth"
	"github.com/rung/rung/rmlite/catalog"
	"github.com/rung/rung/rmlite/cluster"
	"github.com/rung/rung/rmlite/errs"
	"github.com/rung/rung/rmlite/files"
	"github.com/rung/rung/rmlite/history"
	"github.com/rung/rung/rmlite/issuer"
	"github.com/rung/rung/rmlite/jobs"
	"github.com/rung/rung/rmlite/links"
	"github.com/rung/rung/rmlite/loop"
	"github.com/rung/rung/rmlite/people"
	"github.com/rung/rung/rmlite/record"
	"github.com/rung/rung/rmlite/store"
	"github.com/rung/rung/rmlite/trust"
)

// Term is the parts of one term.
type Term struct {
	T testing.TB
	// Dir holds the store, and the blobs in BlobDir.
	Dir, BlobDir string
	Loop         *loop.Loop
	History      history.History
	Catalog      *catalog.Catalog
	Files        *files.Files
	Links        *links.Links
	Jobs         *jobs.Jobs
	Ledger       *trust.Ledger
	Authority    *issuer.Authority
	// Limits may be changed while no call is in progress.
	Limits files.Limits
	// Stop ends the term, and closes the store.
	Stop func()
}

// Callers for tests.
var (
	Ann  = auth.Caller{Roles: auth.User, Name: "ann"}
	Bob  = auth.Caller{Roles: auth.User, Name: "bob"}
	Root = auth.Caller{Roles: auth.User | auth.Admin | auth.Node, Name: "root"}
)

// Start runs a new cluster until the test ends.
func Start(t testing.TB) *Term { return StartIn(t, t.TempDir()) }

// StartIn runs the cluster that a directory holds, or a new one.
func StartIn(t testing.TB, dir string) *Term {
	ctx := t.Context()
	r := &Term{T: t, Dir: dir, BlobDir: filepath.Join(dir, "blobs"), Limits: files.Limits{StoredBytes: resource.GiB, KeepUnused: time.Hour}}
	st, err := store.OpenBolt(filepath.Join(dir, "rung.db"))
	r.Must(err)
	state, err := cluster.Load(cluster.DefaultConfig(), 1, record.NewIdentity(), func(visit func(string, []byte) bool) error {
		return st.Scan(ctx, store.Range{Prefix: record.Hot}, visit)
	}, time.Now())
	r.Must(err)
	allow := func() error { return nil }
	r.Authority = &issuer.Authority{Peek: st.Get, MayFound: func(context.Context) error { return nil }}
	r.Ledger, err = r.Authority.Load(ctx, st)
	r.Must(err)
	blobs, err := files.OpenBlobs(r.BlobDir)
	r.Must(err)
	r.Must(blobs.Claim(ctx, st))

	term, endTerm := context.WithCancel(ctx)
	r.Loop, r.History = loop.New(term, state, st), history.History{Store: st}
	r.Catalog = catalog.New(r.Loop, r.History)
	r.Files, err = files.Load(ctx, files.Options{
		Blobs: blobs, Loop: r.Loop, History: r.History, Catalog: r.Catalog, Limits: func() files.Limits { return r.Limits }, CheckRoom: allow,
	})
	r.Must(err)
	r.Links = links.New(links.Options{
		Loop: r.Loop, Boot: Boot, Rack: func(context.Context, string, string) string { return "/rack" }, Reported: func(int) {},
	}, state)
	r.Jobs = &jobs.Jobs{Loop: r.Loop, History: r.History, Catalog: r.Catalog, Files: r.Files, Links: r.Links, People: new(people.Directory)}
	ended := make(chan error)
	go func() {
		ended <- r.Loop.Run(loop.Outlets{Deliver: r.Links.Deliver, Announce: func(cluster.Effects) {}, Committed: func(time.Duration) {}})
	}()
	r.Stop = sync.OnceFunc(func() {
		endTerm()
		if why := <-ended; !errors.Is(why, context.Canceled) {
			t.Errorf("the term ended early: %v", why)
		}
		r.Must(st.Close())
	})
	t.Cleanup(r.Stop)
	return r
}

// Must fails the test on an error.
func (r *Term) Must(err error) {
	r.T.Helper()
	if err != nil {
		r.T.Fatal(err)
	}
}

// Refused fails the test unless an error is of a class.
func (r *Term) Refused(class errs.Class, err error) {
	r.T.Helper()
	if !class.Has(err) {
		r.T.Fatalf("got %v, of class %d; want class %d", err, errs.ClassOf(err), class)
	}
}

// Spec is a job of one task, in a stage named main.
func Spec(files ...*api.File) *api.JobSpec {
	return &api.JobSpec{Files: files, Stages: []*api.StageSpec{{Name: "main", Command: []string{"true"}}}}
}

// Submit submits a job, and returns its number.
func (r *Term) Submit(who auth.Caller, spec *api.JobSpec) uint64 {
	r.T.Helper()
	reply, err := r.Jobs.Submit(r.T.Context(), who, &api.SubmitRequest{RequestId: rand.Text(), Spec: spec})
	r.Must(err)
	return reply.Job
}

// Cancel cancels a job. One that no node holds has ended on return.
func (r *Term) Cancel(job uint64) {
	r.T.Helper()
	r.Must(r.Jobs.Cancel(r.T.Context(), Root, &api.CancelRequest{Job: job}))
}

// Bundle packs one file, named f.
func (r *Term) Bundle(content string) []byte {
	var packed bytes.Buffer
	w := bundle.NewWriter(&packed, bundle.Limits{})
	r.Must(w.Add("f", strings.NewReader(content)))
	_, err := w.Close()
	r.Must(err)
	return packed.Bytes()
}

// Hash names an upload.
func Hash(content []byte) string { return fmt.Sprintf("%x", sha256.Sum256(content)) }

// Upload stores the Bundle of some content as a user's.
func (r *Term) Upload(user, content string) *api.File {
	r.T.Helper()
	packed := r.Bundle(content)
	r.Must(r.Files.Upload(r.T.Context(), user, Hash(packed), bytes.NewReader(packed)))
	return &api.File{Name: "f", Hash: Hash(packed)}
}

// Download returns the contents of a job's outputs, joined.
func (r *Term) Download(job uint64) string {
	r.T.Helper()
	var stream bytes.Buffer
	r.Must(r.Jobs.Download(r.T.Context(), Root, &api.DownloadRequest{Job: job}, &stream))
	return r.Untar(&stream)
}

// Untar returns the contents of a tar stream's files, joined.
func (r *Term) Untar(stream io.Reader) string {
	r.T.Helper()
	var all strings.Builder
	for entries := tar.NewReader(stream); ; {
		_, err := entries.Next()
		if errors.Is(err, io.EOF) {
			return all.String()
		}
		r.Must(err)
		_, err = io.Copy(&all, entries)
		r.Must(err)
	}
}

// Blobs lists the files of the blob store, but for the cluster's claim.
func (r *Term) Blobs() (paths []string) {
	r.Must(filepath.WalkDir(r.BlobDir, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() && entry.Name() != record.ClaimBlob {
			paths = append(paths, path)
		}
		return err
	}))
	return paths
}
