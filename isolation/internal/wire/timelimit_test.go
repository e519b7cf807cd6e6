package wire

import (
	"errors"
	"path/filepath"
	"testing"
	"time"
)

// An agent that restarts would otherwise take a task that has been given more time for one that is stuck.
func TestARecordIsReadWithItsLatestTimeLimit(t *testing.T) {
	path := filepath.Join(t.TempDir(), "record")
	if err := CreateRecord(path, path+".draft", Record{Sandbox: "box", TimeLimit: time.Minute}); err != nil {
		t.Fatal(err)
	}
	for _, limit := range []time.Duration{time.Hour, 0} {
		appended := errors.Join(Append(path, Entry{TimeLimit: &limit}), Append(path, Entry{OverDisk: true}))
		if record, _, err := ReadRecord(path); errors.Join(appended, err) != nil || record.TimeLimit != limit {
			t.Errorf("the limit is %s (%v, %v), want %s", record.TimeLimit, appended, err, limit)
		}
	}
}
