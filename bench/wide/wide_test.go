// Package wide times the features that people call, through the CLI, each beside the plainest other way to do its work.
//
//	go test -run='^$' -bench=. -benchtime=1x ./bench/wide
package wide

import (
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/rung/rung/bench/measure"
	"github.com/rung/rung/bench/simnode"
	"github.com/rung/rung/e2e/harness"
	"github.com/rung/rung/internal/testenv"
)

func TestMain(m *testing.M) { testenv.MainWithNetwork(m) }

// shell times a script, whose arguments are $1 and so on.
func shell(b *testing.B, script string, args ...string) time.Duration {
	return measure.Time(func() {
		if out, err := exec.Command("sh", append([]string{"-ec", script, "sh"}, args...)...).CombinedOutput(); err != nil {
			b.Fatalf("%s: %v: %s", script, err, out)
		}
	})
}

// durableCopy times cp and sync, once all that was written before is on the disk.
func durableCopy(b *testing.B, path string) time.Duration {
	shell(b, `sync -f "$1"`, path)
	return shell(b, `cp -r --reflink=never "$1" "$2"; sync -f "$2"`, path, b.TempDir())
}

func rung(c *harness.Cluster, args ...string) time.Duration {
	return measure.Time(func() { c.Must(args...) })
}

func compare(what string, took time.Duration, baseline string, its time.Duration) {
	what = fmt.Sprintf("%s: %.0f ms, and %s %.0f ms", what, measure.Millis(took), baseline, measure.Millis(its))
	measure.Report(what, took.Seconds()/its.Seconds(), "times as long")
}

func eachSize(b *testing.B, sizes []int, run func(b *testing.B, size int)) {
	for _, size := range sizes {
		b.Run(fmt.Sprint(size), func(b *testing.B) { run(b, size) })
	}
}

// randomFiles makes a folder of files, of which no two are alike.
func randomFiles(b *testing.B, count, size int) string {
	dir, content, random := filepath.Join(b.TempDir(), "data"), make([]byte, size), rand.NewChaCha8([32]byte{})
	measure.Check(b, os.Mkdir(dir, 0o755))
	for i := range count {
		_, _ = random.Read(content) // It never fails.
		measure.Check(b, os.WriteFile(filepath.Join(dir, fmt.Sprint("part-", i)), content, 0o644))
	}
	return dir
}

// sendFiles runs a task that counts the files that it was sent.
func sendFiles(b *testing.B, count int, pattern string) {
	r, dir := measure.NewRig(b, ""), randomFiles(b, count, 1000)
	baseline := durableCopy(b, dir)
	took := rung(r.Cluster, "run", "--file", dir+pattern, "--", "sh", "-c", fmt.Sprintf(`test $(find -L . -name 'part-*' | wc -l) = %d`, count))
	compare(fmt.Sprintf("rung run --file data%s with %d files", pattern, count), took, "cp and sync", baseline)
}

func BenchmarkSentFolder(b *testing.B) {
	eachSize(b, []int{100, 10_000}, func(b *testing.B, count int) { sendFiles(b, count, "") })
}

// BenchmarkSentGlob has an upload for each file.
func BenchmarkSentGlob(b *testing.B) {
	eachSize(b, []int{10, 250}, func(b *testing.B, count int) { sendFiles(b, count, "/*") })
}

func BenchmarkEach(b *testing.B) {
	eachSize(b, []int{1000, 1_000_000}, func(b *testing.B, count int) {
		r := measure.NewRig(b, "")
		var lines strings.Builder
		for i := range count {
			fmt.Fprintf(&lines, "/data/survey/2024/part-%09d.gz\n", i)
		}
		list := r.WriteFile("list", lines.String())
		shell(b, `sync -f "$1"`, list)
		baseline := shell(b, `awk '{print NR, $0}' "$1" >"$1.copy"; sync "$1.copy"`, list)
		took := rung(r.Cluster, "submit", "--each", list, "--", "sh", "-c", `sleep 600; echo "$RUNG_ITEM"`)
		compare(fmt.Sprintf("rung submit --each with %d lines", count), took, "awk and sync", baseline)
	})
}

func BenchmarkGang(b *testing.B) {
	eachSize(b, []int{8, 256}, func(b *testing.B, count int) {
		r := measure.NewRig(b, "")
		job := []string{"--count", fmt.Sprint(count), "--cpu", "0.01", "--burst", "--memory", "16MiB", "--", measure.True}
		baseline := shell(b, `for i in $(seq "$1"); do unshare --mount --ipc --uts --pid --fork --mount-proc /bin/true & done; wait`, fmt.Sprint(count))
		compare(fmt.Sprintf("a gang of %d", count), rung(r.Cluster, append([]string{"run", "--gang"}, job...)...), "as many of unshare", baseline)
	})
}

// BenchmarkRetry has every task of an array fail, on simulated nodes.
func BenchmarkRetry(b *testing.B) {
	eachSize(b, []int{1000, 100_000}, func(b *testing.B, count int) {
		c := harness.New(b)
		c.StartRM("")
		fleet, err := simnode.Start(simnode.Config{Addr: c.Addr, Nodes: 50})
		measure.Check(b, err)
		b.Cleanup(fleet.Close)
		testenv.Eventually(b, "the nodes to link", func() bool { return fleet.Linked.Load() == 50 })
		var job string
		first := measure.Time(func() {
			job = c.Submit("--count", fmt.Sprint(count), "--", "sh", "-c", "exit 1")
			c.Rung("wait", job)
		})
		call := rung(c, "retry", job)
		again := call + measure.Time(func() { c.Rung("wait", job) })
		if started := fleet.Started.Load(); started != int64(2*count) {
			b.Fatalf("%d attempts started, want %d", started, 2*count)
		}
		compare(fmt.Sprintf("a retry of %d tasks, to its end", count), again, "their first run", first)
		measure.Report("of which `rung retry` itself", measure.Millis(call), "ms")
	})
}

// BenchmarkBackup has a sent file and an output of half the size each, in MiB, and 1,000 tasks on record.
func BenchmarkBackup(b *testing.B) {
	eachSize(b, []int{2, 512}, func(b *testing.B, size int) {
		r := measure.NewRig(b, "")
		r.Must("run", "--file", randomFiles(b, 1, size<<20/2), "--", "sh", "-c", "cp -rL data $RUNG_OUT")
		r.ArrayRate(1000)
		baseline := durableCopy(b, filepath.Join(r.RM.Dir, "state"))
		compare(fmt.Sprintf("rung backup of %d MiB", size), rung(r.Cluster, "backup", filepath.Join(b.TempDir(), "backup")), "cp and sync", baseline)
	})
}
