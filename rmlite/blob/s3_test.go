package blob

import (
	"bytes"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"runtime"
	"strconv"
	"sync/atomic"
	"testing"
	"testing/iotest"
	"time"

	"golang.org/x/sync/semaphore"
)

// cuttingS3 gives data for any name, and cuts the connection half way through as many reads as cuts says.
func cuttingS3(t *testing.T, data []byte, cuts *atomic.Int32) *s3Store {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("ETag", `"1"`)
		switch {
		case r.URL.RawQuery != "":
			_, _ = io.WriteString(w, "<ListBucketResult/>")
		case r.Method == http.MethodGet && cuts.Add(-1) >= 0:
			w.Header().Set("Last-Modified", time.Now().UTC().Format(http.TimeFormat))
			w.Header().Set("Content-Length", strconv.Itoa(len(data)))
			_, _ = w.Write(data[:len(data)/2])
		default:
			http.ServeContent(w, r, "", time.Now(), bytes.NewReader(data))
		}
	}))
	t.Cleanup(server.Close)
	t.Setenv("AWS_ACCESS_KEY_ID", "key")
	t.Setenv("AWS_SECRET_ACCESS_KEY", "secret")
	s, err := Open("s3://bucket?region=us-east-1&endpoint=" + server.URL)
	check(t, err)
	return s.(*s3Store)
}

func TestAReadThatIsCutIsRepeatedAndNeverLooksLikeTheEndOfTheBlob(t *testing.T) {
	data, cuts := noise(100_000), &atomic.Int32{}
	s := cuttingS3(t, data, cuts)
	cuts.Store(readTries - 1)
	wantBlob(t, s, "blob", data)

	cuts.Store(readTries)
	b, err := s.Get(t.Context(), "blob")
	check(t, err)
	defer b.Close()
	_, err = b.ReadAt(make([]byte, 1), 0)
	if wantMention(t, err, "connection was cut"); errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		t.Errorf("%v passes for the end of the blob", err)
	}
}

func TestManyTransfersAtOnceHoldLittleMemory(t *testing.T) {
	const transfers, size = 16, 4 << 20
	data := noise(size)
	s := cuttingS3(t, data, &atomic.Int32{})
	s.spare = semaphore.NewWeighted(size)
	heap := func() int {
		var stats runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&stats)
		return int(stats.HeapAlloc)
	}
	before := heap()
	var open []Blob
	for range transfers {
		b, err := s.Get(t.Context(), "blob")
		check(t, err)
		_, err = io.Copy(io.Discard, io.NewSectionReader(b, 0, size))
		check(t, err)
		waiting := &part{}
		t.Cleanup(waiting.close)
		check(t, waiting.fill(iotest.HalfReader(bytes.NewReader(data)), firstPartBytes))
		open = append(open, b)
	}
	if grown := heap() - before; grown > 3*size {
		t.Errorf("%d reads and writes of %d bytes hold %d", transfers, size, grown)
	}
	for _, b := range open {
		check(t, b.Close())
	}
	if !s.spare.TryAcquire(size) {
		t.Error("closed blobs keep their share of the spare memory")
	}
}
