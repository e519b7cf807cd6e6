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
