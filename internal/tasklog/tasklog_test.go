package tasklog

import (
	"errors"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

// pattern is the bytes of a stream in which every offset can be told from its neighbours.
func pattern(offset int64, n int) []byte {
	data := make([]byte, n)
	for i := range data {
		data[i] = byte((offset + int64(i)) % 251)
	}
	return data
}

// readOn checks every byte from offset to the present end, and returns that end and how many were dropped.
func readOn(t rapid.TB, dir string, stream Stream, offset int64, buf []byte) (end, dropped int64) {
	for {
		chunk, err := Read(dir, stream, offset, buf)
		if errors.Is(err, io.EOF) {
			return offset, dropped
		}
		if err != nil || chunk.Offset != offset+chunk.Dropped || string(chunk.Data) != string(pattern(chunk.Offset, len(chunk.Data))) {
			t.Fatalf("at %d got %+v, %v", offset, chunk, err)
		}
		offset, dropped = chunk.Next(), dropped+chunk.Dropped
	}
}

func TestTheCapHoldsAndTheStartAndEndAreKept(t *testing.T) {
	top := t.TempDir()
	rapid.Check(t, func(t *rapid.T) {
		dir := filepath.Join(top, "log")
		defer os.RemoveAll(dir)
		logCap := rapid.Int64Range(MinCap, 4*MinCap).Draw(t, "cap")
		writers := [2]*Writer{NewWriter(dir, Stdout, logCap), NewWriter(dir, Stderr, logCap)}
		defer writers[0].Close()
		defer writers[1].Close()
		buf := make([]byte, rapid.IntRange(50, 2000).Draw(t, "buffer"))
		for range rapid.IntRange(1, 12).Draw(t, "writes") {
			stream := Stream(rapid.IntRange(0, 1).Draw(t, "stream"))
			w := writers[stream]
			if _, err := w.Write(pattern(w.Size(), rapid.IntRange(0, 3000).Draw(t, "length"))); err != nil {
				t.Fatal(err)
			}
			end, dropped := readOn(t, dir, stream, 0, buf)
			size, err := Size(dir, stream)
			if want := max(0, w.Size()-logCap/4-w.header.Ring); end != w.Size() || size != end || err != nil || dropped != want {
				t.Fatalf("of %d bytes read to %d and dropped %d, not %d; size %d, %v", w.Size(), end, dropped, want, size, err)
			}
			var onDisk int64
			entries, _ := os.ReadDir(dir)
			for _, entry := range entries {
				info, _ := entry.Info()
				onDisk += info.Size()
			}
			if onDisk > logCap {
				t.Fatalf("%d bytes are on disk", onDisk)
			}
		}
	})
}

func TestAReaderBesideTheWriterNeverSeesAWrongByte(t *testing.T) {
	const total = 2 << 20
	dir := filepath.Join(t.TempDir(), "log")
	failed := make(chan error, 1)
	go func() {
		w := NewWriter(dir, Stdout, 4096)
		var err error
		for w.Size() < total && err == nil {
			_, err = w.Write(pattern(w.Size(), 256))
		}
		failed <- errors.Join(err, w.Close())
	}()
	var offset int64
	for ended := false; !ended; {
		ended = len(failed) > 0
		offset, _ = readOn(t, dir, Stdout, offset, make([]byte, 1024))
	}
	if err := <-failed; err != nil || offset != total {
		t.Errorf("read to %d: %v", offset, err)
	}
}

func TestASilentTaskMakesNoEntry(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "log")
	w := NewWriter(dir, Stdout, MinCap)
	_, err := w.Write(nil)
	if _, absent := os.Stat(dir); errors.Join(err, w.Close()) != nil || absent == nil {
		t.Errorf("got %v; the directory: %v", err, absent)
	}
}

func TestANewerOrDamagedRingIsRefused(t *testing.T) {
	for want, header := range map[string]ringHeader{"upgrade": {Version: version + 1}, "damaged": {Version: version}} {
		dir := t.TempDir()
		ring, err := create(Stdout.ringPath(dir))
		if err != nil || errors.Join(header.write(ring), ring.Close()) != nil {
			t.Fatal(err)
		}
		if _, err := Read(dir, Stdout, 0, make([]byte, 1)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v; want %q", err, want)
		}
	}
}
