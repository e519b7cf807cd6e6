package cli

import (
	"fmt"
	"sync"

	"github.com/rung/rung/api"
	"github.com/rung/rung/client"
)

// flaws notes what keeps the stdout that was shown from being each task's, once and whole.
type flaws struct {
	mu sync.Mutex
	// dropped counts the bytes that the log cap took.
	dropped int64
	// spoke has, for each stage by number, a bit for each task whose stdout was shown.
	spoke map[uint32][]byte
	// repeated names a task that spoke in two attempts.
	repeated string
}

func (f *flaws) note(stage *api.Stage, task *api.Task, stdout client.Output) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.dropped += stdout.Dropped; stdout.Offset == 0 || stage.Kind != api.StageKind_STAGE_KIND_WORK {
		return
	}
	if f.spoke == nil {
		f.spoke = map[uint32][]byte{}
	}
	bits, at, bit := f.spoke[stage.Number], int(task.Index/8), byte(1)<<(task.Index%8)
	bits = append(bits, make([]byte, max(0, at+1-len(bits)))...)
	if bits[at]&bit != 0 {
		f.repeated = taskName(task.Stage, task.Index)
	}
	bits[at] |= bit
	f.spoke[stage.Number] = bits
}

// check is for a job that succeeded. Whoever asks for retries has asked for each attempt's output.
func (f *flaws) check(job uint64, retries bool) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	switch {
	case f.dropped > 0:
		return fmt.Errorf("job %d succeeded, but the log cap dropped %d bytes of its stdout, so what was passed on is not whole; "+
			"write large results under $RUNG_OUT, and fetch them with `rung get`", job, f.dropped)
	case f.repeated != "" && !retries:
		return fmt.Errorf("job %d succeeded, but %s had to run again, so some of its stdout was passed on twice; "+
			"`rung logs %[1]d --stdout` gives each task's once", job, f.repeated)
	}
	return nil
}
