package record

import (
	"encoding/hex"
	"fmt"

	"github.com/rung/rung/api"
)

// UserFiles is the prefix of the blobs that a user uploaded. Each user has their own, so knowing a hash grants nothing.
func UserFiles(user string) string { return "files/" + hex.EncodeToString([]byte(user)) + "/" }

// JobBlobs is the prefix of a job's outputs and logs.
func JobBlobs(job uint64) string { return fmt.Sprintf("jobs/%d/%d/", job/1000, job) }

// OutputBlob holds what an attempt wrote under $RUNG_OUT. It counts only once the attempt's success is committed.
func OutputBlob(id *api.AttemptID) string { return JobBlobs(id.GetJob()) + "out-" + id.Key() }

// JobLogs is the prefix of the keys that name the blob with an attempt's logs. They end with the serial's Number.
func JobLogs(job uint64) string { return "log/" + Number(job) }

// Uploads lists the hashes of the bundles that a job's files and stages refer to.
func Uploads(files []*api.File, stages ...*api.StageSpec) []string {
	var hashes []string
	for _, file := range files {
		hashes = append(hashes, file.GetHash())
	}
	for _, stage := range stages {
		if stage.GetItems() != "" {
			hashes = append(hashes, stage.GetItems())
		}
	}
	return hashes
}
