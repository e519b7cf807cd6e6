package files_test

import (
	"bytes"
	"errors"
	"io"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/rung/rung/api"
	"github.com/rung/rung/internal/resource"
	"github.com/rung/rung/rmlite/errs"
	"github.com/rung/rung/rmlite/internal/rmtest"
)

func TestATaskHoldsOnlyItsLatestFailedFilesAndNoneOnceItSucceeds(t *testing.T) {
	r := rmtest.Start(t)
	node, spec := r.Join("n1"), rmtest.Spec()
	spec.Stages[0].Retries = 2
	job := r.Submit(rmtest.Ann, spec)
	holds := func(text string) {
		t.Helper()
		r.Must(errors.Join(r.Files.DropUnused(t.Context()), r.Files.EmptyTrash(t.Context())))
		if held := r.Files.Held()["ann"]; len(r.Blobs()) != 1 || held != int64(len(r.Bundle(text))) {
			t.Errorf("after %q the blobs are %v, and ann holds %d bytes", text, r.Blobs(), held)
		}
	}
	for _, text := range []string{"first", "the second"} {
		id := node.Take()
		r.Must(r.Files.StoreFailedFiles(t.Context(), "n1", id, bytes.NewReader(r.Bundle(text))))
		node.End(id, &api.Result{Cause: api.Cause_CAUSE_EXITED, ExitCode: 1, FailedFilesBytes: 1})
		if holds(text); r.Download(job) != "" {
			t.Errorf("%q passes for a result", text)
		}
	}
	node.Finish("and at last the result", 0)
	holds("and at last the result")
}

func TestFailedFilesLeaveRoomForResultsAndNeverWait(t *testing.T) {
	r := rmtest.Start(t)
	node := r.Join("n1")
	r.Submit(rmtest.Ann, rmtest.Spec())
	id, bundle := node.Take(), r.Bundle(strings.Repeat("x", 100))
	store := func() error { return r.Files.StoreFailedFiles(t.Context(), "n1", id, bytes.NewReader(bundle)) }

	obstacle := filepath.Join(r.BlobDir, "jobs")
	r.Must(os.WriteFile(obstacle, nil, 0o600))
	r.Refused(errs.Exhausted, store())
	r.Must(os.Remove(obstacle))

	r.Limits.StoredBytes = resource.Bytes(len(bundle) + 1)
	r.Refused(errs.Exhausted, store())
	r.Must(r.Files.StoreOutput(t.Context(), "n1", id, bytes.NewReader(bundle)))
}

// endless is an upload that cancels its job, and goes on.
type endless struct{ cancel func() }

func (e endless) Read(p []byte) (int, error) {
	e.cancel()
	time.Sleep(time.Millisecond) // Or it would fill the disk.
	return min(1, len(p)), nil
}

func TestACancelEndsTheUploadOfFailedFiles(t *testing.T) {
	r := rmtest.Start(t)
	node := r.Join("n1")
	job := r.Submit(rmtest.Ann, rmtest.Spec())
	id := node.Take()
	var upload io.Reader = endless{sync.OnceFunc(func() { r.Must(r.Jobs.Cancel(t.Context(), rmtest.Ann, &api.CancelRequest{Job: job})) })}
	r.Refused(errs.Precondition, r.Files.StoreFailedFiles(t.Context(), "n1", id, upload))
	if len(r.Blobs()) > 0 {
		t.Errorf("the blobs are %v", r.Blobs())
	}
}
