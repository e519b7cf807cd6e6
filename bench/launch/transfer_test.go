package launch

import (
	"crypto/rand"
	"crypto/sha256"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/rung/rung/api"
	"github.com/rung/rung/bench/measure"
	"github.com/rung/rung/client"
	"github.com/rung/rung/internal/testenv"
)

var warm = flag.Bool("warm", false, "before each step of a transfer, cp included, have the kernel use and free as much memory as it will need")

// warmMemory is for a virtual machine that gives its free pages back to its host. There the first use of a page costs
// several times as much as copying it, and which step meets such pages is chance.
func warmMemory(t testing.TB, size int) {
	if *warm {
		pages, err := unix.Mmap(-1, 0, size, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANONYMOUS|unix.MAP_POPULATE)
		measure.Check(t, err)
		measure.Check(t, unix.Munmap(pages))
	}
}

// sample is a folder of random files, and the times that cp takes for it.
type sample struct {
	dir        string
	cp, synced time.Duration
}

func newSample(b *testing.B, count, size int) sample {
	s := sample{dir: filepath.Join(b.TempDir(), "data")}
	content := make([]byte, size)
	for i := range count {
		name := filepath.Join(s.dir, fmt.Sprint(i/1000), fmt.Sprint(i))
		rand.Read(content)
		measure.Check(b, os.MkdirAll(filepath.Dir(name), 0o755))
		measure.Check(b, os.WriteFile(name, content, 0o644))
	}
	run := func(name string, args ...string) time.Duration {
		return measure.Time(func() { measure.Check(b, exec.Command(name, args...).Run()) })
	}
	run("sync", "-f", s.dir)
	warmMemory(b, 2*count*size)
	s.cp = run("cp", "-r", "--reflink=never", s.dir, b.TempDir())
	s.synced = s.cp + run("sync", "-f", s.dir)
	hashing := measure.Time(func() {
		for range count {
			sha256.Sum256(content)
		}
	})
	fmt.Printf("  %d files of %d bytes: cp takes %.0f ms, and %.0f ms with a sync; one SHA-256 of them in memory takes %.0f ms\n",
		count, size, measure.Millis(s.cp), measure.Millis(s.synced), measure.Millis(hashing))
	return s
}

func (s sample) report(what string, took time.Duration, targets ...measure.Target) {
	measure.Report(fmt.Sprintf("%s (%.0f ms)", what, measure.Millis(took)), s.cp.Seconds()/took.Seconds(), "of cp", targets...)
}

// reportDurable is for a step that ends on the disk, as cp does only with a sync.
func (s sample) reportDurable(what string, took time.Duration) {
	what = fmt.Sprintf("%s, until it is durable (%.0f ms)", what, measure.Millis(took))
	measure.Report(what, s.synced.Seconds()/took.Seconds(), "of cp and sync", measure.AtLeast(0.5))
}

// transfer follows a folder to the RM, to the node, back as an output, and out to the user.
func transfer(b *testing.B, count, size int) {
	r, s := measure.NewRig(b, ""), newSample(b, count, size)
	submission := client.NewSubmission(measure.Job(measure.Stage(1, "sh", "-c", "cp -r data $RUNG_OUT")))
	warmMemory(b, 2*count*size)
	s.reportDurable("an upload", measure.Time(func() {
		measure.Check(b, submission.AddFile(s.dir))
		measure.Check(b, r.API.UploadFiles(b.Context(), submission))
	}))
	warmMemory(b, 6*count*size) // for the fetch, the task's copy and the output
	reply, err := r.API.Submit(b.Context(), submission)
	measure.Check(b, err)
	r.Await(reply.Job, api.State_STATE_SUCCEEDED)
	durable, attempt := time.Now(), r.Attempt(reply.Job, "main")
	s.report("the node's fetch of it", attempt.StartedAt.AsTime().Sub(attempt.AssignedAt.AsTime()))
	s.reportDurable("an output", durable.Sub(attempt.Result.EndedAt.AsTime()))
	got := b.TempDir()
	warmMemory(b, 2*count*size)
	s.report("rung get", measure.Time(func() { measure.Check(b, r.API.Get(b.Context(), reply.Job, got)) }))
	measure.Check(b, exec.Command("diff", "-r", s.dir, got+"/main/0/data").Run())
}

func BenchmarkLargeFile(b *testing.B)  { transfer(b, 1, 256<<20) }
func BenchmarkSmallFiles(b *testing.B) { transfer(b, 10_000, 1000) }

// readLogs times `rung logs` into a file, which must then hold at least size bytes.
func readLogs(r *measure.Rig, job uint64, size int) time.Duration {
	file, err := os.Create(filepath.Join(r.T.TempDir(), "logs"))
	measure.Check(r.T, err)
	defer file.Close()
	cmd := r.Command("logs", fmt.Sprint(job))
	cmd.Stdout = file
	warmMemory(r.T, 2*size)
	took := measure.Time(func() { measure.Check(r.T, cmd.Run()) })
	info, err := file.Stat()
	if measure.Check(r.T, err); info.Size() < int64(size) {
		r.T.Fatalf("read %d bytes of logs, want %d", info.Size(), size)
	}
	return took
}

func BenchmarkLargeLog(b *testing.B) {
	const size = 256 << 20
	r, s := measure.NewRig(b, "log_cap: 1GiB"), newSample(b, 1, size)
	submission := client.NewSubmission(measure.Job(measure.Stage(1, "cat", "data/0/0")))
	measure.Check(b, submission.AddFile(s.dir))
	reply, err := r.API.Submit(b.Context(), submission)
	measure.Check(b, err)
	s.report("a task's writing of it to its log", r.Await(reply.Job, api.State_STATE_SUCCEEDED).Usage.WallTime.AsDuration())
	s.report("rung logs, from the node", readLogs(r, reply.Job, size), measure.AtLeast(0.25))
	testenv.Eventually(b, "the log's copy", func() bool {
		copies, _ := filepath.Glob(filepath.Join(r.RM.Dir, "state", "blobs", "jobs", "*", "*", "logs-*"))
		return len(copies) > 0
	})
	r.Agent.Stop()
	s.report("rung logs, from the RM's copy", readLogs(r, reply.Job, size), measure.AtLeast(0.25))
	read := r.RM.BytesRead()
	measure.Report("rung logs --tail 10, from the copy", measure.Millis(measure.Time(func() { r.Must("logs", fmt.Sprint(reply.Job), "--tail", "10") })), "ms")
	measure.Report("what the RM read for it", float64(r.RM.BytesRead()-read)/1e6, "MB")
}

func BenchmarkSmallLogs(b *testing.B) {
	const count, size = 10_000, 1000
	r, s := measure.NewRig(b, ""), newSample(b, count, size)
	var job *api.Job
	took := measure.Time(func() { job = r.Complete(measure.Job(measure.Stage(count, "printf", `%0999d\n`, "0"))) })
	measure.Report("an array whose tasks each write such a log", count/took.Seconds(), "a second")
	s.report("rung logs", readLogs(r, job.Id, count*size))
}
