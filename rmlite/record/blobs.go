package record

import (
	"encoding/hex"
	"fmt"
	"strings"
	"time"

	"github.com/rung/rung/api"
	"github.com/rung/rung/rmlite/store"
)

// ClaimBlob names the cluster whose blob store it is in, and BlobsClaimedKey stands once it has been written.
const (
	ClaimBlob       = "cluster"
	BlobsClaimedKey = "blobs-claimed"
)

// UserFiles is the prefix of the blobs that a user uploaded. Each user has their own, so knowing a hash grants nothing.
func UserFiles(user string) string { return "files/" + hex.EncodeToString([]byte(user)) + "/" }

// JobBlobs is the prefix of a job's outputs and logs.
func JobBlobs(job uint64) string { return fmt.Sprintf("jobs/%d/%d/", job/1000, job) }

// OutputBlob holds what an attempt wrote under $RUNG_OUT. It is a result only once the attempt's success is committed.
func OutputBlob(id *api.AttemptID) string { return OutputBlobs(id.GetJob()) + id.Key() }

// OutputBlobs is the prefix of a job's OutputBlobs.
func OutputBlobs(job uint64) string { return JobBlobs(job) + "out-" }

// AttemptOfOutput undoes OutputBlob. It returns nil for a blob of another kind.
func AttemptOfOutput(name string) *api.AttemptID {
	_, key, _ := strings.Cut(name, "/out-")
	if id, err := api.ParseKey(key); err == nil {
		return id
	}
	return nil
}

// JobLogs is the prefix of the keys that name the blob with an attempt's logs. They end with the serial's Number.
func JobLogs(job uint64) string { return "log/" + Number(job) }

// The prefixes of the records by which blobs are counted, backed up and removed.
const (
	// JobBlobRecords has a Blob for each output and bundle of logs.
	JobBlobRecords = "blob/"
	// UploadRecords has a Blob for each UploadID.
	UploadRecords = "upload/"
	// Offered has the Time at which a client was last told that the RM has an UploadID.
	Offered = "offered/"
	// Undecided marks the outputs of attempts that may yet commit.
	Undecided = "undecided/"
	// Trash has, for the name of a blob that nothing refers to, the Time from which it may be deleted.
	Trash = "trash/"
	// Stored has the Number of bytes that each user's blobs take.
	Stored = "stored/"
)

// BlobsOf is the prefix of the records of a job's blobs, whose keys end with their names.
func BlobsOf(job uint64) string { return JobBlobRecords + Number(job) }

// UndecidedOf is the prefix of a job's marks under Undecided, whose keys end with an attempt's Key.
func UndecidedOf(job uint64) string { return Undecided + Number(job) }

// UndecidedMark has an attempt's output removed, unless its task turns out to keep it.
func UndecidedMark(id *api.AttemptID) store.Op { return Mark(UndecidedOf(id.GetJob()) + id.Key()) }

// SuspectsOf is the prefix of the marks of a job's outputs that were found damaged or missing. They end with an attempt's Key.
func SuspectsOf(job uint64) string { return "suspect/" + Number(job) }

// UploadID names a user's upload in keys.
func UploadID(user, hash string) string { return user + "\x00" + hash }

// Uses is the prefix of the marks of the jobs that refer to an UploadID. They end with the job's Number.
func Uses(upload string) string { return "uses/" + upload }

// UseMarks keeps uploads for as long as a job is kept.
func UseMarks(job uint64, user string, hashes []string) (marks []store.Op) {
	for _, hash := range hashes {
		marks = append(marks, Mark(Uses(UploadID(user, hash))+Number(job)))
	}
	return marks
}

// Time stores a time.
func Time(key string, at time.Time) store.Op {
	return store.Op{Key: key, Value: []byte(Number(uint64(at.UnixNano())))}
}

// TimeOf decodes the value of a Time.
func TimeOf(value []byte) time.Time { return time.Unix(0, int64(LastNumber(string(value)))) }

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
