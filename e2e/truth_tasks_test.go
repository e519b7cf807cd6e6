package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/rung/rung/api"
	"github.com/rung/rung/e2e/harness"
	"github.com/rung/rung/internal/resource"
	"github.com/rung/rung/internal/testenv"
)

func TestOnlyWhatIsKeptFromRunningIsAWait(t *testing.T) {
	t.Parallel()
	c, _ := ledgered(t, "", "n1")
	type why struct {
		Waits []struct{ Stage, Code string }
	}
	runs := c.Submit("--cleanup", "true", "--", "sleep", "600")
	c.WaitRunning(runs, 1)
	if waits := decoded[why](c, "why", runs).Waits; len(waits) > 0 {
		t.Errorf("a job that merely runs waits for %v", waits)
	}
	mustLack(t, "the status", c.Must("status", runs), "Waiting")
	limited := c.Submit("--count", "2", "--max-running", "1", "--", "sleep", "600")
	c.WaitRunning(limited, 1)
	for job, want := range map[string]string{limited: "[{main room}]", c.Submit("--after", runs, "--", "true"): "[{ jobs}]"} {
		if got := fmt.Sprint(decoded[why](c, "why", job).Waits); got != want {
			t.Errorf("job %s waits for %s, want %s", job, got, want)
		}
		mustHold(t, "the status", c.Must("status", job), "Waiting")
	}
}

func TestEachWayOfFailingIsShownOrCounted(t *testing.T) {
	t.Parallel()
	c := harness.Dev(t)
	for count, more := range map[string]string{"9": "", "12": "and 3 more tasks of main"} {
		job := c.Submit("--count", count, "--", "sh", "-c", "exit $((RUNG_INDEX + 1))")
		c.Wait(job, "failed")
		_, failures, _ := strings.Cut(c.Must("why", job), "Failures:")
		if groups := strings.Count(failures, "\n  main/"); groups != 9 || !strings.Contains(failures, more) || more == "" && strings.Contains(failures, " more") {
			t.Errorf("%s ways give %d groups:%s", count, groups, failures)
		}
	}
}

func TestOutputsAreListedWholeWithoutBeingRead(t *testing.T) {
	t.Parallel()
	c, _ := ledgered(t, "", "n1")
	job := c.Submit("--count", "3", "--", "sh", "-c", `cd $RUNG_OUT; case $RUNG_INDEX in
		0) head -c 40000000 /dev/zero >large; echo a >small; ln -s small to-small;;
		2) mkdir many; cd many; seq -w 1200 | xargs touch;; esac`)
	c.Wait(job, "succeeded")
	want := []string{"main/0/large", "main/0/small", "main/0/to-small"}
	for i := range 1200 {
		want = append(want, fmt.Sprintf("main/2/many/%04d", i+1))
	}
	type output struct {
		Path  string
		Bytes int64
		Link  bool
	}
	before := c.Daemon("rm").BytesRead()
	all := decoded[[]output](c, "outputs", job)
	if read := c.Daemon("rm").BytesRead() - before; read > 10*resource.MiB {
		t.Errorf("the RM read %s to list them", read)
	}
	if !slices.EqualFunc(all, want, func(o output, path string) bool { return o.Path == path }) || all[0].Bytes != 40e6 || all[1].Link || !all[2].Link {
		t.Fatalf("%d outputs, of which the first are %v", len(all), all[:min(len(all), 5)])
	}
	if got := decoded[[]output](c, "outputs", job, "main/*/sm*", "main/2/many/12*"); len(got) != 2 {
		t.Errorf("the globs give %v", got)
	}
	var paged []string
	for request := (&api.ListOutputsRequest{Job: 1, Limit: 3}); len(paged) < 9; {
		page, err := c.Client().ListOutputs(t.Context(), request)
		if err != nil || len(page.Outputs) != 3 {
			t.Fatalf("a page is %v (%v)", page, err)
		}
		for _, output := range page.Outputs {
			paged = append(paged, output.Path)
		}
		request.After = page.Next
	}
	if !slices.Equal(paged, want[:9]) {
		t.Errorf("pages of three give %v", paged)
	}
	none := c.Submit("--", "true")
	c.Wait(none, "succeeded")
	if said := c.Rung("outputs", none); said.Stdout != "" || !strings.Contains(said.Stderr, "no such outputs") {
		t.Errorf("with no outputs: %+v", said)
	}
}

type liveUse struct {
	CPU            float64
	MemoryBytes    int64    `json:"memory_bytes"`
	DiskBytes      int64    `json:"disk_bytes"`
	GPUs           *float64 `json:"gpus"`
	GPUMemoryBytes int64    `json:"gpu_memory_bytes"`
	Measured       int
}

func useOf(c *harness.Cluster, job string) liveUse {
	c.T.Helper()
	return decoded[struct{ Live liveUse }](c, "status", job, "--summary", "--use").Live
}

func TestStatusAndTopShowWhatTasksUseNow(t *testing.T) {
	t.Parallel()
	c, _ := ledgered(t, "", "n1", "n2")
	busy := c.Submit("--cpu", "0.1", "--node", "n1", "--", "sh", "-c", "while :; do :; done")
	idle := c.Submit("--count", "2", "--cpu", "0.5", "--node", "n2", "--", "sh", "-c",
		"head -c 5242880 /dev/zero >file; head -c 20971520 /dev/zero >/dev/shm/held; exec sleep 600")
	testenv.Eventually(t, "the busy task at its limit", func() bool {
		use := useOf(c, busy)
		return use.CPU > 0.05 && use.CPU < 0.2 && use.MemoryBytes < 10<<20 && use.GPUs == nil
	})
	testenv.Eventually(t, "the sums of the idle tasks", func() bool {
		use := useOf(c, idle)
		return use.Measured == 2 && use.CPU == 0 && use.MemoryBytes>>20 >= 40 && use.MemoryBytes>>20 < 48 && use.DiskBytes>>20 == 10
	})
	mustHold(t, "the status", c.Must("status", idle), "CPU-NOW", "0.00/0.5", "0.00/1")
	mustHold(t, "top", c.Must("top"), "MEMORY-NOW", "0.00/1", "/0.1")
	c.Daemon("n2").Kill()
	mustHold(t, "top with a node away", c.Must("top"), "0 of 2 measured", "/0.1")
}

// The GPUs and nvidia-smi are stand-ins.
func TestGPUsAreSampledOnlyWhileSomeoneLooks(t *testing.T) {
	t.Parallel()
	c := harness.New(t)
	gpus := newStandIns(c, t, 2)
	described, err := os.ReadFile(filepath.Join(gpus.cdi, "standin.yaml"))
	gpus.check(err)
	c.WriteFile("cdi/standin.yaml", strings.Replace(string(described), "example.com/gpu", "nvidia.com/gpu", 1))
	calls := filepath.Join(c.Dir, "calls")
	tool := c.WriteFile("bin/nvidia-smi", "#!/bin/sh\necho >>"+calls+"\necho '0, GPU-0, 00000000:3B:00.0, 75, 1024'\necho '1, GPU-1, 00000000:AF:00.0, 50, 512'\n")
	c.Env = append(c.Env, "PATH="+filepath.Dir(tool)+":"+os.Getenv("PATH"))
	c.StartRM("")
	agent := c.StartAgent("n1", gpus.config())
	job, _ := occupy(c, "echo up", "--gpus", "2")
	c.WaitRunning(job, 1)
	if _, err := os.Stat(calls); err == nil {
		t.Error("nvidia-smi ran while nobody looked")
	}
	both := func() bool {
		use := useOf(c, job)
		return use.GPUs != nil && *use.GPUs == 1.25 && use.GPUMemoryBytes == 1536<<20
	}
	testenv.Eventually(t, "the use of both GPUs", both)
	mustHold(t, "top", c.Must("top"), "GPUS-NOW", "1.25/2", "1.5GiB")
	agent.Kill()
	agent.Start()
	testenv.Eventually(t, "the same of an adopted task", both)
}
