// Package record lays the RM's state out in the store: the messages, and the keys under which they stand.
//
// Everything that a starting RM needs is under Hot, in an order in which each record follows those that it depends on.
// A job moves out of there when it ends, so that start-up does not slow as history grows.
package record

import (
	"encoding/binary"
	"fmt"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/rung/rung/api"
	"github.com/rung/rung/rmlite/store"
)

// The keys and prefixes of the hot state.
const (
	Hot         = "hot/"
	CountersKey = Hot + "counters"
	IdentityKey = Hot + "identity"
	// HotAccounts has, by name, the api.Account of each user who has one.
	HotAccounts = Hot + "account/"
	HotNodes    = Hot + "node/"
	HotJobs     = Hot + "work/"
	// RestoringKey stands while a restore is unfinished, and sorts before the others.
	RestoringKey = Hot + "!restoring"
	// RestoredKey stands from a restore until the first leader has dealt with the jobs that may have run since the backup.
	RestoredKey = Hot + "restored"
)

// Jobs is the prefix of the Job records of finished jobs.
const Jobs = "job/"

// Removing has, by Number, the user of each job that has left history and whose other records are still to go.
const Removing = "removing/"

// Alerts is the prefix of the Alert records.
const Alerts = "alert/"

// AlertKey sorts alerts by their time, and those of one moment by their place.
func AlertKey(at time.Time, place int) string {
	return Alerts + Number(uint64(at.UnixNano())) + Index(uint32(place))
}

// AlertTime is the time of an AlertKey.
func AlertTime(key string) time.Time { return time.Unix(0, int64(LastNumber(key[:len(Alerts)+8]))) }

// Usage is the prefix of the api.UsageRow records.
const Usage = "usage/"

// UsageFrom is the prefix of the usage in a period that starts at a time.
func UsageFrom(start time.Time) string { return Usage + Number(uint64(max(start.Unix(), 0))) }

// UsageKey holds what one term counted in a period. Each term has rows of its own, so that none reads before it writes.
func UsageKey(start time.Time, cluster uint32, epoch uint64, row *api.UsageRow) string {
	return UsageFrom(start) + Index(cluster) + Number(epoch) + row.GetUser() + "\x00" + row.GetQueue() + "\x00" + row.GetProject()
}

// UsageStart is the start of the period of a UsageKey.
func UsageStart(key string) time.Time { return time.Unix(int64(LastNumber(key[:len(Usage)+8])), 0) }

// The kinds of record under a job's prefix, in their order there.
const (
	PartJob   = "a" // Job; only while it is hot
	PartSpec  = "b" // api.JobSpec
	PartAdded = "c" // api.StageSpec of an added stage, by number
	PartStage = "d" // Stage, by number
	PartTask  = "e" // Task, by stage and index; only while it is unfinished
)

// Number encodes a job's number or a serial so that keys sort by it.
func Number(n uint64) string { return string(binary.BigEndian.AppendUint64(nil, n)) }

// Index encodes a stage's number or a task's index so that keys sort by it.
func Index(n uint32) string { return string(binary.BigEndian.AppendUint32(nil, n)) }

// LastNumber decodes the Number with which a key ends.
func LastNumber(key string) uint64 { return binary.BigEndian.Uint64([]byte(key[len(key)-8:])) }

// HotJob is the prefix of the parts of an unfinished job.
func HotJob(job uint64) string { return HotJobs + Number(job) }

// OldJob is the prefix of the parts of a finished job.
func OldJob(job uint64) string { return "old/" + Number(job) }

// JobKey holds the Job record of a finished job.
func JobKey(job uint64) string { return Jobs + Number(job) }

// JobTasks is the prefix of the finished tasks of a job.
func JobTasks(job uint64) string { return "task/" + Number(job) }

// StageTasks is the prefix of the finished tasks of a stage, whose keys end with their Index.
func StageTasks(job uint64, stage uint32) string { return JobTasks(job) + Index(stage) }

// RequestKey holds the Number of the job that a request made.
func RequestKey(user, request string) string { return "request/" + user + "\x00" + request }

// Users is the prefix of every ByUser.
const Users = "by-user/"

// UserOf returns the user of a key under Users.
func UserOf(key string) string { return key[len(Users) : len(key)-len("\x00")-len(Number(0))] }

// ByUser is the prefix of an index of finished jobs. The keys of every index end with the job's Number.
func ByUser(user string) string { return Users + user + "\x00" }

// ByName is the prefix of an index of finished jobs.
func ByName(name string) string { return "by-name/" + name + "\x00" }

// ByState is the prefix of an index of finished jobs.
func ByState(state api.State) string { return "by-state/" + state.Word() + "\x00" }

// ByCanceller is the prefix of an index of finished jobs: those that the end of another cancelled.
func ByCanceller(job uint64) string { return "by-canceller/" + Number(job) }

// IndexKeys are the keys by which a finished job is found.
func IndexKeys(job *api.Job) []string {
	number := Number(job.GetId())
	keys := []string{ByUser(job.GetUser()) + number, ByName(job.GetName()) + number, ByState(job.GetState()) + number}
	if job.GetCancelledBy() != 0 {
		keys = append(keys, ByCanceller(job.GetCancelledBy())+number)
	}
	return keys
}

// Put stores a message.
func Put(key string, message proto.Message) store.Op {
	value, err := proto.MarshalOptions{}.MarshalAppend([]byte{}, message)
	if err != nil {
		// Only text that is not UTF-8 fails to marshal, and gRPC lets none in.
		panic(fmt.Sprintf("record %q: %v", key, err))
	}
	return store.Op{Key: key, Value: value}
}

// Mark stores a key whose presence is all that it says.
func Mark(key string) store.Op { return store.Op{Key: key, Value: []byte{1}} }

// Delete removes a key.
func Delete(key string) store.Op { return store.Op{Key: key} }

// Decode reads a stored message.
func Decode(key string, value []byte, into proto.Message) error {
	if err := proto.Unmarshal(value, into); err != nil {
		return fmt.Errorf("the record %q is damaged; restore a backup: %w", key, err)
	}
	return nil
}
