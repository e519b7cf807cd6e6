package files

import (
	"bytes"
	"io"
	"math/rand/v2"
	"testing"

	"golang.org/x/sync/semaphore"

	"github.com/rung/rung/api"
	"github.com/rung/rung/internal/ranged"
	"github.com/rung/rung/rmlite/flow"
)

func TestAnInterleavedCopyArrivesWholeForFewRequestsToS3(t *testing.T) {
	const size = 1 << 20
	stored, requests := make([]byte, 2*size), 0
	_, _ = rand.NewChaCha8([32]byte{}).Read(stored)
	remote := ranged.New(2*size, semaphore.NewWeighted(0), func(window []byte, offset int64) error {
		requests++
		copy(window, stored[offset:])
		return nil
	})
	streams := []runs{
		{{stream: api.Stream_STREAM_STDOUT, size: size, content: io.NewSectionReader(remote, 0, size)}},
		{{stream: api.Stream_STREAM_STDERR, size: size, content: io.NewSectionReader(remote, size, size)}},
	}
	window := new(flow.Budget).Open("ann")
	defer window.Close()
	got := map[api.Stream][]byte{}
	for mark := int64(100); mark < size+100; mark += 100 {
		for i := range streams {
			err := streams[i].sendUpTo(mark, func(frame *api.Frame) error {
				data := frame.GetData()
				if data.Offset != int64(len(got[data.Stream])) || data.Offset+int64(len(data.Bytes)) > mark {
					t.Fatalf("before the mark %d came %d bytes at %d", mark, len(data.Bytes), data.Offset)
				}
				got[data.Stream] = append(got[data.Stream], data.Bytes...)
				return nil
			}, window)
			if err != nil {
				t.Fatal(err)
			}
		}
	}
	if !bytes.Equal(got[api.Stream_STREAM_STDOUT], stored[:size]) || !bytes.Equal(got[api.Stream_STREAM_STDERR], stored[size:]) {
		t.Error("the streams differ from what was stored")
	}
	if requests > 20 {
		t.Errorf("2MiB took %d requests", requests)
	}
}
