package slurm

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/rung/rung/api"
	"github.com/rung/rung/internal/hostlist"
	"github.com/rung/rung/internal/resource"
)

func readText(t *testing.T, script string, args ...string) (*Batch, error) {
	t.Helper()
	path := filepath.Join(t.TempDir(), "job.sh")
	if err := os.WriteFile(path, []byte(script), 0o644); err != nil {
		t.Fatal(err)
	}
	return ReadBatch(append(args, path))
}

func mustRead(t *testing.T, directives string, args ...string) *request {
	t.Helper()
	b, err := readText(t, "#!/bin/sh\n"+directives+"\n", args...)
	if err != nil {
		t.Fatal(err)
	}
	return b.request
}

func TestTimesAndSizesHaveSlurmsUnits(t *testing.T) {
	for text, want := range map[string]time.Duration{
		"90": 90 * time.Minute, "1:30": 2 * time.Minute, "10:00": 10 * time.Minute, "1:30:00": 90 * time.Minute, "0:0:1": time.Minute,
		"2-0": 48 * time.Hour, "1-12": 36 * time.Hour, "0-48:30": 48*time.Hour + 30*time.Minute, "1-0:0:1": 24*time.Hour + time.Minute,
		"0": 0, "unlimited": 0,
	} {
		if got, err := parseLimit(text); got != want || err != nil {
			t.Errorf("--time %s: got %v, %v; want %v", text, got, err, want)
		}
	}
	for _, text := range []string{"", "2h", "1.5", "1:2:3:4", "1-", "-5", "1-2-3", "4000000000-0"} {
		if got, err := parseLimit(text); err == nil {
			t.Errorf("--time %q: got %v", text, got)
		}
	}
	for text, want := range map[string]resource.Bytes{"500": 500, "2G": 2048, "2gb": 2048, "100Mb": 100, "1T": 1 << 20, "1025K": 2, "0": 0} {
		if got, err := parseSize(text); got != want*resource.MiB || err != nil {
			t.Errorf("--mem %s: got %v, %v; want %d MiB", text, got, err, int64(want))
		}
	}
	for _, text := range []string{"", "1.5G", "G", "4X", "4B", "-1", "99999999999T"} {
		if got, err := parseSize(text); err == nil {
			t.Errorf("--mem %q: got %v", text, got)
		}
	}
	for d, want := range map[time.Duration]string{
		0: "0:00 00:00:00", 5 * time.Second: "0:05 00:00:05", 10 * time.Minute: "10:00 00:10:00", time.Hour: "1:00:00 01:00:00",
		10 * time.Hour: "10:00:00 10:00:00", 24*time.Hour + time.Second: "1-00:00:01 1-00:00:01",
	} {
		if got := shortClock(d) + " " + clock(d); got != want {
			t.Errorf("%v is shown as %q, want %q", d, got, want)
		}
	}
}

func TestDirectivesAreReadAsSlurmReadsThem(t *testing.T) {
	t.Setenv("SBATCH_PARTITION", "from-variable")
	t.Setenv("SBATCH_TIMELIMIT", "7")
	r := mustRead(t, `
# A comment.
##SBATCH --mem=1T
#SBATCH -J "two words" --comment=a\ b   # and a comment
#SBATCH	-N1 -c 4 --time 5 -p from-script
#SBATCH --out=$HOME/%j.out --mail-type=END --mail-type=FAIL --cores=1
 #SBATCH --mem=2T
echo begun
#SBATCH --mem=3T`, "-t", "9")
	got := fmt.Sprint(r.name, "|", r.comment, "|", r.minNodes, r.cpusPerTask, r.limit, "|", r.partition, "|", r.Output, "|", int64(r.memory))
	if want := "two words|a b|1 4 9m0s|from-variable|$HOME/%j.out|0"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
	if remarks := r.remarks(); len(remarks) != 3 || remarks[2] != "ignored as only a hint: --mail-type, --cores-per-socket" {
		t.Errorf("the remarks are %q", remarks)
	}
}

func TestWhatIsNotServedIsRefusedByName(t *testing.T) {
	for script, want := range map[string]string{
		"#!/bin/sh\n#SBATCH --reservation=x\n":     "job.sh:2: Rung does not serve --reservation",
		"#!/bin/sh\n\n#SBATCH --begin=16:00\n":     `job.sh:3: invalid --begin "16:00"`,
		"#!/bin/sh\n#SBATCH --me=4\n":              "ambiguous",
		"#!/bin/sh\n#SBATCH --walltime=4\n":        "unrecognized option '--walltime'",
		"#!/bin/sh\n#SBATCH \u2013n 4\n":           `invalid directive "\u2013n"`,
		"#!/bin/sh\n#SBATCH --mem = 4G\n":          `invalid directive "4G"`,
		"#!/bin/sh\n#SBATCH -J 'open\n":            "never closed",
		"#!/bin/sh\n#SBATCH hetjob\n":              "heterogeneous",
		"#!/bin/sh\n#SBATCH --time\n":              "requires an argument",
		"#!/bin/sh\n#SBATCH -a 0-99999999\n":       "at most 10000000 tasks",
		"#!/bin/sh\n#PBS -l nodes=2\n":             "--ignore-pbs",
		"#!/bin/sh\r\n#SBATCH -n 1\r\n":            "DOS",
		"\uFEFF#!/bin/sh\n#SBATCH -n 1\n":          "byte order mark",
		"#SBATCH -n 1\n":                           "first line must be #!",
		"#!/bin/sh\n" + strings.Repeat("#", 5<<20): "larger than 4MiB",
	} {
		if _, err := readText(t, script); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.60q: got %v, want %q", script, err, want)
		}
	}
}

func TestAJobIsLaidOutOnTheFewestNodesThatHoldIt(t *testing.T) {
	node := func(cores int64) *api.Room {
		return &api.Room{Millicores: cores * 1000, MemoryBytes: 2 * cores << 30, Gpus: 4}
	}
	rooms := []*api.Room{node(16), node(8), node(8), node(8)}
	// Nodes, tasks, and each node's cores, GPUs and MiB.
	for options, want := range map[string]string{
		"":                                     "{1 1 1 0} 1024",
		"-n 16":                                "{1 16 16 0} 16384",
		"-n 20 --mem-per-cpu 100":              "{3 20 7 0} 700",
		"-n 20 -L ansys:3 --mem 1G":            "{3 20 7 0} 1024",
		"-N 2":                                 "{2 2 1 0} 1024",
		"-N 2 -n 5 -c 2 --mem 3G":              "{2 5 6 0} 3072",
		"-N 4 -n 2":                            "{2 2 1 0} 1024",
		"-N 2-4 --ntasks-per-node 3":           "{2 6 3 0} 3072",
		"-n 6 --ntasks-per-node 2":             "{3 6 2 0} 2048",
		"--exclusive":                          "{1 1 16 4} 32768",
		"--exclusive -N 2 --mem 1G":            "{2 2 8 4} 1024",
		"--exclusive --gres gpu:1":             "{1 1 16 4} 32768",
		"--mem 0":                              "{1 1 1 0} 32768",
		"--gres gpu:2 --cpus-per-gpu 3":        "{1 1 6 2} 6144",
		"-G 8 --mem-per-gpu 1G":                "{2 2 1 4} 4096",
		"-n 2 --gpus-per-task 2":               "{1 2 2 4} 2048",
		"--gpus-per-node 4 --ntasks-per-gpu 1": "{1 4 4 4} 4096",
		"-n 100 -O":                            "{1 100 1 0} 1024",
	} {
		l, room, err := mustRead(t, "#SBATCH "+options).layOut(rooms)
		if got := fmt.Sprint(l, room.GetMemoryBytes()>>20); got != want || err != nil {
			t.Errorf("%s: got %s, %v; want %s", options, got, err, want)
		}
	}
}

func TestAnArraysIDsSurviveTheirAnnotation(t *testing.T) {
	a, limit, err := parseArray("7,1-10:4,5%2")
	if !slices.Equal(a.ids(), []uint32{1, 5, 7, 9}) || limit != 2 || err != nil {
		t.Errorf("got %v, %d, %v", a.ids(), limit, err)
	}
	rapid.Check(t, func(t *rapid.T) {
		ids := slices.Sorted(slices.Values(rapid.SliceOfNDistinct(rapid.Uint32Range(0, 30), 1, 12, rapid.ID).Draw(t, "ids")))
		again, _, err := parseArray(arrayOf(ids, true).String())
		if err != nil || int(again.count()) != len(ids) {
			t.Fatalf("%v became %v, %v", ids, again, err)
		}
		for index, id := range ids {
			own, err := parseTarget(itoa(taskNumber(12, uint32(index))))
			if again.id(uint32(index)) != id || err != nil || own.job != 12 || !own.covers(again, uint32(index)) || own.covers(again, uint32(index+1)) {
				t.Fatalf("task %d of %v is not found again", index, again)
			}
		}
	})
}

func TestFoldedHostsExpandToTheSame(t *testing.T) {
	if got := foldHosts([]string{"n08", "n09", "n10", "n12", "gpu", "m1"}); got != "n[08-10,12],gpu,m1" {
		t.Errorf("got %s", got)
	}
	rapid.Check(t, func(t *rapid.T) {
		hosts := rapid.SliceOfN(rapid.StringMatching(`[ab][0189]{0,2}`), 1, 8).Draw(t, "hosts")
		if again, err := hostlist.Expand(foldHosts(hosts)); !slices.Equal(again, hosts) {
			t.Fatalf("%v became %s, and then %v, %v", hosts, foldHosts(hosts), again, err)
		}
	})
}

func TestOutputPatterns(t *testing.T) {
	names := namesOf([]string{"SLURM_JOB_ID=128", "SLURM_STEP_ID=0", "SLURM_PROCID=1", "SLURM_JOB_NAME=a%j", "SLURMD_NODENAME=n1.lab"})
	for pattern, want := range map[string]string{
		"job%J.out": "job128.0.out", "job%4j.out": "job0128.out", "job%2j-%2t.out": "job128-01.out", "%A_%a": "128_4294967294",
		"%9x@%N": "a%j@n1", "100%%j": "100%j", `\%j`: "%j", "%q%": "%q%", "%99t": "0000000001",
	} {
		if got := names.fill(pattern); got != want {
			t.Errorf("%s: got %s, want %s", pattern, got, want)
		}
	}
}

func TestExportChoosesVariables(t *testing.T) {
	for export, want := range map[string]string{
		"": "map[A:1 B:2 K:3]", "NONE": "map[K:3]", "A,C=x": "map[A:1 C:x K:3]", "ALL,A=9,C='x,y'": "map[A:9 B:2 C:x,y K:3]",
	} {
		if got := fmt.Sprint(exported([]string{"A=1", "B=2", "K=3"}, export, func(name string) bool { return name == "K" })); got != want {
			t.Errorf("--export=%s: got %s, want %s", export, got, want)
		}
	}
}

func FuzzDirectives(f *testing.F) {
	f.Add("#SBATCH -N2-3 -n7 --gres=gpu:a:2 -a 1-9:2%3 --signal=B:USR1@5 -o '%x.%3j' -x n[1-3] -d afterok:1:2,singleton")
	f.Fuzz(func(t *testing.T, text string) {
		r := newRequest()
		if r.readDirectives([]byte(text), sbatchOptions(), true) != nil {
			return
		}
		namesOf(nil).fill(r.Output)
		_, _, _ = parseDependency(r.dependency)
		if l, _, err := r.layOut(nil); err == nil && (l.Nodes < 1 || l.Tasks < 1 || l.CPUs < 1) {
			t.Errorf("%q is laid out as %+v", text, l)
		}
	})
}
