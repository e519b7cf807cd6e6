package fuzz

import (
	"bytes"
	"errors"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/rung/rung/api"
	"github.com/rung/rung/internal/backupfile"
	"github.com/rung/rung/internal/tasklog"
	"github.com/rung/rung/rmlite/blacklist"
	"github.com/rung/rung/rmlite/record"
)

func FuzzBackupFile(f *testing.F) {
	var whole bytes.Buffer
	w, err := backupfile.NewWriter(&whole, time.Unix(1e9, 0))
	must(f, errors.Join(err, w.Record("key", []byte("value")), w.Blob("a/b", strings.NewReader("blob"), 4), w.Lost("gone"), w.Close()))
	f.Add(whole.Bytes())
	f.Fuzz(func(t *testing.T, data []byte) {
		_, err := backupfile.Read(bytes.NewReader(data), func(_ backupfile.Kind, _ string, content io.Reader) error {
			_, err := io.ReadAll(content)
			return err
		})
		if (err == nil) != bytes.Equal(data, whole.Bytes()) {
			t.Errorf("only the backup as it was written is sound, and this gave %v", err)
		}
	})
}

func FuzzTaskLog(f *testing.F) {
	dir := f.TempDir()
	w := tasklog.NewWriter(dir, tasklog.Stdout, tasklog.MinCap)
	_, err := w.Write(bytes.Repeat([]byte("line\n"), 300))
	must(f, errors.Join(err, w.Close()))
	path := filepath.Join(dir, "stdout.ring")
	ring, err := os.ReadFile(path)
	must(f, err)
	f.Add(ring, int64(0))
	f.Add(ring[:60], int64(1400))
	f.Fuzz(func(t *testing.T, ring []byte, offset int64) {
		must(t, errors.Join(os.Remove(path), os.WriteFile(path, ring, 0o600)))
		for range 20 {
			chunk, err := tasklog.Read(dir, tasklog.Stdout, offset, make([]byte, 100))
			if err != nil {
				return
			}
			if len(chunk.Data) == 0 || chunk.Dropped < 0 || chunk.Offset != offset+chunk.Dropped {
				t.Fatalf("a read from %d gave %+v", offset, chunk)
			}
			offset = chunk.Next()
		}
	})
}

func FuzzJobRecords(f *testing.F) {
	task := &record.Task{Summary: &api.Task{Index: 3}}
	f.Add(record.PartTask+record.Index(0)+record.Index(3), record.Put("", task).Value)
	f.Add(record.PartSpec, record.Put("", &api.JobSpec{Stages: []*api.StageSpec{{}}}).Value)
	f.Add(record.PartTask, []byte{})
	f.Add("", []byte{})
	f.Fuzz(func(t *testing.T, key string, value []byte) {
		parts := &record.Parts{}
		err := parts.Add(key, value)
		if err == nil {
			err = parts.Check(1)
		}
		if err == nil || !strings.Contains(err.Error(), "restore a backup") {
			t.Errorf("one record is no whole job, and gave %v", err)
		}
	})
}

func FuzzBlacklistRecord(f *testing.F) {
	now := time.Unix(1e9, 0)
	fail := func(list *blacklist.List) {
		list.Record(blacklist.Result{Job: 1, User: "ann", Node: "good", Kind: blacklist.Succeeded}, now)
		list.Record(blacklist.Result{Job: 1, User: "ann", Node: "bad", Kind: blacklist.NodeFault}, now)
	}
	newList := func() *blacklist.List {
		list := blacklist.New(blacklist.DefaultConfig())
		list.AddNode("good")
		list.AddNode("bad")
		return list
	}
	list := newList()
	for range 8 {
		fail(list)
		list.Tick(now)
		f.Add(list.Save("bad"))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		list := newList()
		if list.Load("bad", data) != nil {
			return
		}
		fail(list)
		list.Tick(now.Add(2 * time.Hour))
		list.Verdict("bad")
		must(t, newList().Load("bad", list.Save("bad")))
	})
}
