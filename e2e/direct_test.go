package e2e

import (
	"archive/tar"
	"bytes"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/rung/rung/api"
	"github.com/rung/rung/e2e/harness"
	"github.com/rung/rung/internal/resource"
	"github.com/rung/rung/internal/testenv"
)

// storeDoor stands before a real S3, and notes the requests that come with a signed address.
type storeDoor struct {
	location string

	mu     sync.Mutex
	signed []*http.Request
	// shut hangs up on signed requests. spoil says whose replies get a wrong byte.
	shut  bool
	spoil func(*http.Request) bool
}

func isSigned(r *http.Request) bool { return r.URL.Query().Has("X-Amz-Signature") }

func newStoreDoor(t *testing.T) *storeDoor {
	location, endpoint, _ := strings.Cut(testenv.S3(t), "endpoint=http://")
	d := &storeDoor{}
	proxy := &httputil.ReverseProxy{ModifyResponse: d.reply, Rewrite: func(r *httputil.ProxyRequest) {
		r.Out.URL.Scheme, r.Out.URL.Host = "http", endpoint
	}}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		d.mu.Lock()
		shut := d.shut && isSigned(r)
		if isSigned(r) {
			d.signed = append(d.signed, r.Clone(r.Context()))
		}
		if d.mu.Unlock(); shut {
			panic(http.ErrAbortHandler)
		}
		proxy.ServeHTTP(w, r)
	}))
	t.Cleanup(server.Close)
	d.location = location + "endpoint=" + server.URL
	return d
}

func (d *storeDoor) reply(r *http.Response) error {
	d.mu.Lock()
	spoil := d.spoil
	d.mu.Unlock()
	if spoil == nil || !spoil(r.Request) {
		return nil
	}
	defer r.Body.Close()
	body, err := io.ReadAll(r.Body)
	r.Body = io.NopCloser(bytes.NewReader(bytes.ReplaceAll(body, []byte("\n123456\n"), []byte("\n654321\n"))))
	return err
}

func (d *storeDoor) set(shut bool, spoil func(*http.Request) bool) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.shut, d.spoil = shut, spoil
}

// seen returns the signed requests since it was last called.
func (d *storeDoor) seen() (signed []*http.Request) {
	d.mu.Lock()
	defer d.mu.Unlock()
	signed, d.signed = d.signed, nil
	return signed
}

const directJob = `
files: [%s]
stages:
  - name: make
    command: [sh, -c, 'cat numbers; cp numbers $RUNG_OUT/a; cp numbers $RUNG_OUT/secret; echo small > $RUNG_OUT/ab; ln -s a $RUNG_OUT/link']
  - name: part
    inputs: ["make/*/a*"]
    command: [sh, -c, 'cmp numbers $RUNG_IN/make/0/a && grep -q small $RUNG_IN/make/0/ab && ! test -e $RUNG_IN/make/0/secret']
`

// directScene is a cluster on S3 whose jobs move a large file in every way.
type directScene struct {
	*harness.Cluster
	t       *testing.T
	door    *storeDoor
	numbers string
	jobs    int
}

func newDirectScene(t *testing.T, options string) *directScene {
	s := &directScene{Cluster: harness.New(t), t: t, door: newStoreDoor(t)}
	s.StartRM("", "--blobs", s.door.location+options)
	s.StartAgent("node1", "")
	return s
}

// run takes a job with a file that the node has not cached to its end, and waits until its logs are copied.
func (s *directScene) run() (job string) {
	s.t.Helper()
	var numbers strings.Builder
	for i := s.jobs; i < 600_000; i++ {
		fmt.Fprintln(&numbers, i)
	}
	s.jobs, s.numbers = s.jobs+1, numbers.String()
	job = s.Submit(s.WriteFile("job.yaml", fmt.Sprintf(directJob, s.WriteFile("numbers", s.numbers))))
	s.Wait(job, "succeeded")
	return job
}

func (s *directScene) wantOutputs(job string, globs ...string) {
	s.t.Helper()
	out := s.t.TempDir()
	s.Must(append([]string{"get", job, out}, globs...)...)
	if got, err := os.ReadFile(filepath.Join(out, "make/0/link")); string(got) != s.numbers {
		s.t.Errorf("rung get gave %d bytes that are not the %d written: %v", len(got), len(s.numbers), err)
	}
}

// wantLogsFromTheStore reads the logs until they have been copied.
func (s *directScene) wantLogsFromTheStore(job string) {
	s.t.Helper()
	s.door.seen()
	testenv.Eventually(s.t, "logs to be read from the store", func() bool {
		if got := s.Must("logs", job, "--stage", "make"); got != s.numbers {
			s.t.Fatalf("rung logs gave %d bytes that are not the %d written", len(got), len(s.numbers))
		}
		return len(s.door.seen()) > 0
	})
}

func statusOf(t *testing.T, method string, address *url.URL, byteRange string) int {
	t.Helper()
	request, err := http.NewRequestWithContext(t.Context(), method, address.String(), nil)
	if err != nil {
		t.Fatal(err)
	}
	if byteRange != "" {
		request.Header.Set("Range", byteRange)
	}
	reply, err := http.DefaultClient.Do(request)
	if err != nil {
		t.Fatal(err)
	}
	defer reply.Body.Close()
	return reply.StatusCode
}

// wantOnlyItsRange checks that the address of a node's request opens that part of an output, and nothing else.
func wantOnlyItsRange(t *testing.T, r *http.Request, size int) {
	t.Helper()
	address, asked := *r.URL, r.Header.Get("Range")
	address.Scheme, address.Host = "http", r.Host
	var first, last int
	if _, err := fmt.Sscanf(asked, "bytes=%d-%d", &first, &last); err != nil || last-first+1 != size {
		t.Errorf("the node read %q for a file of %d bytes", asked, size)
	}
	if life, _ := strconv.Atoi(address.Query().Get("X-Amz-Expires")); life < 1 || life > 310 {
		t.Errorf("the address lasts %d seconds", life)
	}
	if got := statusOf(t, http.MethodGet, &address, asked); got != http.StatusPartialContent {
		t.Errorf("its own range gave %d", got)
	}
	other := address
	other.Path, other.RawPath = filepath.Dir(address.Path)+"/other", ""
	for what, got := range map[string]int{
		"the whole bundle": statusOf(t, http.MethodGet, &address, ""),
		"one byte more":    statusOf(t, http.MethodGet, &address, fmt.Sprintf("bytes=%d-%d", first, last+1)),
		"another blob":     statusOf(t, http.MethodGet, &other, asked),
		"a write":          statusOf(t, http.MethodPut, &address, asked),
	} {
		if got != http.StatusForbidden {
			t.Errorf("%s gave %d", what, got)
		}
	}
}

// These cannot be parallel, since S3 sets the environment.
func TestClientsAndNodesReadS3DirectlyWithNoWiderRights(t *testing.T) {
	t.Parallel()
	s := newDirectScene(t, "")
	job := s.run()
	var uploads, inputs int
	for _, r := range s.door.seen() {
		if strings.Contains(r.URL.Path, "/out-") {
			inputs++
			wantOnlyItsRange(t, r, len(s.numbers))
		} else {
			uploads++
		}
	}
	if uploads == 0 || inputs != 1 {
		t.Errorf("the node read its file in %d requests, and its inputs in %d", uploads, inputs)
	}
	s.wantLogsFromTheStore(job)

	before := s.Daemon("rm").BytesRead()
	s.wantOutputs(job, "make")
	s.wantOutputs(job, "make/0/link")
	s.wantLogsFromTheStore(job)
	if read := s.Daemon("rm").BytesRead() - before; read > resource.Bytes(len(s.numbers))/2 {
		t.Errorf("the RM read %s, to hand out a file of %d bytes four times", read, len(s.numbers))
	}
	if last := s.Must("logs", job, "--stage", "make", "--tail", "1"); last != "599999\n" {
		t.Errorf("the log's tail is %q", last)
	}

	// A caller of the first release does not ask for addresses.
	stream, err := s.Client().Download(t.Context(), &api.DownloadRequest{Job: 1, Globs: []string{"make/0/a"}})
	if err != nil {
		t.Fatal(err)
	}
	archive := tar.NewReader(api.NewChunkReader(nil, stream.Recv))
	if _, err := archive.Next(); err != nil {
		t.Fatal(err)
	}
	if got, err := io.ReadAll(archive); string(got) != s.numbers {
		t.Errorf("a plain download gave %d bytes: %v", len(got), err)
	}
}

func TestADirectReadThatFailsIsMadeThroughTheRM(t *testing.T) {
	t.Parallel()
	s := newDirectScene(t, "")
	// The job compares its inputs with its file, so one is spoilt at a time.
	for _, kind := range []string{"/out-", "/logs-", "/files/"} {
		s.door.set(false, func(r *http.Request) bool { return isSigned(r) && strings.Contains(r.URL.Path, kind) })
		job := s.run()
		s.wantOutputs(job, "make")
		s.wantOutputs(job, "make/0/link")
		s.wantLogsFromTheStore(job)
	}
	if fellBack := strings.Count(s.Daemon("node1").Log(), "through the RM"); fellBack != 2 {
		t.Errorf("the node fell back %d times, for one spoilt input and one spoilt file", fellBack)
	}

	s.door.set(false, func(*http.Request) bool { return true })
	wantTurnedAway(t, s.Rung("get", "3", t.TempDir(), "make"), "damaged")

	// Each finds out once that the store is out of reach, and remembers.
	s.door.set(true, nil)
	for round := range 2 {
		s.door.seen()
		job := s.run()
		byNode := len(s.door.seen())
		s.wantOutputs(job, "make")
		if byClient := len(s.door.seen()); (byNode > 0) != (round == 0) || (byClient > 0) != (round == 0) {
			t.Errorf("in round %d the node tried the store %d times, and the client %d", round, byNode, byClient)
		}
	}
	if log := s.Daemon("node1").Log(); strings.Contains(log, "X-Amz") {
		t.Errorf("the node logged a signed address:\n%s", log)
	}
}

func TestAnAdminCanKeepAllReadsOnTheRMsPath(t *testing.T) {
	t.Parallel()
	s := newDirectScene(t, "&direct=false")
	if s.wantOutputs(s.run(), "make"); len(s.door.seen()) > 0 {
		t.Error("a signed address was used")
	}
}
