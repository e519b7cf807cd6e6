package files

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/rung/rung/api"
	"github.com/rung/rung/rmlite/record"
	"github.com/rung/rung/rmlite/store"
)

// Holding is the bytes of one job's blobs. An upload counts in full for each job that refers to it.
type Holding struct {
	Job                  uint64
	Outputs, Logs, Files int64
}

func (h Holding) total() int64 { return h.Outputs + h.Logs + h.Files }

// Holdings lists, for each of some users, their jobs that have blobs, by number. It reads the record of every blob.
func (f *Files) Holdings(ctx context.Context, users ...string) (map[string][]Holding, error) {
	found := map[string]map[uint64]Holding{}
	for _, user := range users {
		found[user] = map[uint64]Holding{}
		if err := f.addUploads(ctx, user, found[user]); err != nil {
			return nil, err
		}
	}
	err := f.scanBlobs(ctx, record.JobBlobRecords, func(b jobBlob) error {
		jobs := found[b.User]
		if jobs == nil {
			return nil
		}
		held := jobs[b.job]
		held.Job = b.job
		if b.output != nil {
			held.Outputs += b.Size
		} else {
			held.Logs += b.Size
		}
		jobs[b.job] = held
		return nil
	})
	lists := map[string][]Holding{}
	for user, jobs := range found {
		lists[user] = slices.SortedFunc(maps.Values(jobs), func(a, b Holding) int { return cmp.Compare(a.Job, b.Job) })
	}
	return lists, err
}

func (f *Files) addUploads(ctx context.Context, user string, jobs map[uint64]Holding) error {
	var id string
	var upload *record.Blob
	return f.History.Scan(ctx, store.Range{Prefix: record.Uses(record.UploadID(user, ""))}, func(key string, _ []byte) (_ bool, err error) {
		// The marks of one upload stand together.
		if next := key[len(record.Uses("")) : len(key)-len(record.Number(0))]; next != id {
			id = next
			upload, err = f.History.Blob(ctx, record.UploadRecords+id)
		}
		held := jobs[record.LastNumber(key)]
		held.Job, held.Files = record.LastNumber(key), held.Files+upload.GetSize()
		jobs[held.Job] = held
		return true, err
	})
}

// Inventory is the bytes of a job's outputs, by the number of their stage, and of the copies of its logs.
type Inventory struct {
	Outputs map[uint32]int64
	Logs    int64
}

// Inventory says which blobs a job has. A stage with no output is left out.
func (f *Files) Inventory(ctx context.Context, job uint64) (Inventory, error) {
	has := Inventory{Outputs: map[uint32]int64{}}
	err := f.scanBlobs(ctx, record.BlobsOf(job), func(b jobBlob) error {
		if b.output != nil {
			has.Outputs[b.output.Stage] += b.Size
		} else {
			has.Logs += b.Size
		}
		return nil
	})
	return has, err
}

// jobBlob is the record of an output or of a bundle of logs.
type jobBlob struct {
	*record.Blob
	key string
	job uint64
	// output is the attempt whose output it is, and nil for logs.
	output *api.AttemptID
}

func (f *Files) scanBlobs(ctx context.Context, prefix string, visit func(jobBlob) error) error {
	return f.History.Scan(ctx, store.Range{Prefix: prefix}, func(key string, value []byte) (_ bool, err error) {
		b := jobBlob{Blob: &record.Blob{}, key: key, job: record.LastNumber(key[:len(record.BlobsOf(0))])}
		if err := record.Decode(key, value, b.Blob); err != nil {
			return false, err
		}
		if attempt, isOutput := strings.CutPrefix(b.Name, record.OutputBlobs(b.job)); isOutput {
			if b.output, err = api.ParseKey(attempt); err != nil {
				return false, err
			}
		}
		return true, visit(b)
	})
}
