//go:build frameworks

package frameworks

import (
	"bufio"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func (s *site) dask(args ...string) *process {
	return s.start("", append([]string{"PYTHONPATH=" + s.source("integrations/dask"), `DASK_JOBQUEUE__RUNG__SCHEDULER_OPTIONS={"host": "127.0.0.1"}`,
		python + "/bin/python"}, args...)...).succeed()
}

func TestDaskArraySum(t *testing.T) {
	s := newSite(t, "1")
	script := s.source("examples/dask/array_sum.py")
	compare(t, s.dask(script, "local"), s.dask(script))
	s.usedBothNodes("1", "2")
	nothingLeft(t, "dask_worker")
}

func TestDaskAdmitsOnlyThoseWithItsKey(t *testing.T) {
	s := newSite(t, "1")
	run := s.dask("-c", `
from distributed import Client, Security
from dask_rung import RungCluster
with RungCluster(cores=1, memory="1GiB") as cluster:
    other, address = Security.temporary(), cluster.scheduler_address
    other.tls_ca_file = cluster.security.tls_ca_file
    for to, security in (address, cluster.security), (address, other), (address.replace("tls:", "tcp:"), None):
        try:
            Client(to, security=security, timeout=3).close()
            print("in")
        except Exception:
            print("out")
`)
	if got := strings.Join(run.lines, " "); got != "in out out" {
		t.Errorf("got %q", got)
	}
}

func (s *site) rOnRung(program, launch string) *process {
	return s.start("", "rung", "run", "--gang", "--leader", "--count", "4", "--ports", "1", "--file", s.source("integrations/r/rung.R"), "--file", program,
		"--", "sh", "-c", launch+"Rscript rung.R "+filepath.Base(program)).succeed()
}

func TestRParLapply(t *testing.T) {
	s := newSite(t, "2")
	program := s.source("examples/r/primes.R")
	local := s.start("", "Rscript", program).succeed()
	compare(t, local, s.rOnRung(program, ""))
	s.usedBothNodes("1")

	// Each worker first calls with a wrong secret, and must be turned away.
	sameAnswer(t, local, s.rOnRung(program, `[ $RUNG_INDEX = 0 ] || ! RUNG_SECRET=$(echo $RUNG_SECRET | sed 's/^./x/') Rscript rung.R x && `))
	tasks := s.rOnRung(s.WriteFile("where.R", `cat(sort(unlist(parallel::clusterCall(makeCluster(2), Sys.getenv, "RUNG_INDEX"))), "\n")`), "")
	if got := strings.Join(tasks.lines, ""); got != "1 2 3 " {
		t.Errorf("the workers are tasks %q", got)
	}
}

func TestSnakemakeWorkflow(t *testing.T) {
	s := newSite(t, "1")
	run := func(name, options string) *process {
		dir := s.newDir(name)
		s.check(os.CopyFS(dir, os.DirFS(s.source("examples/snakemake"))))
		return s.start(dir, "sh", "-c", `snakemake $0 >&2 && cat total.txt`, options).succeed()
	}
	compare(t, run("local", "--cores 2"), run("rung", "--profile "+s.source("integrations/snakemake")))
	s.usedBothNodes("1", "2", "3", "4", "5")
}

func TestStreamingWithPythonAndROver200MB(t *testing.T) {
	s := newSite(t, "1")
	dir := s.newDir("logs")
	s.check(os.CopyFS(dir, os.DirFS(s.source("examples/streaming"))))
	s.check(writeLog(filepath.Join(dir, "access.log"), 210e6))
	local := s.start(dir, "sh", "-c", "./status_bytes.py <access.log | LC_ALL=C sort | ./sum.R | LC_ALL=C sort").succeed()
	const job = `rung streaming -input access.log -output $0 -mapper status_bytes.py -reducer sum.R -files status_bytes.py,sum.R -numReduceTasks 2 "$@" &&
		LC_ALL=C sort $0/part-*`
	t.Log("read in place, with a combiner")
	compare(t, local, s.start(dir, "sh", "-c", job, "mounted", "--mount", s.shared.Dir, "-combiner", "sum.R").succeed())
	t.Log("sent with the job")
	compare(t, local, s.start(dir, "sh", "-c", job, "sent").succeed())
	s.usedBothNodes("1")

	// One task sorts it all, in a third of its size.
	sameAnswer(t, s.start(dir, "sh", "-c", "LC_ALL=C sort access.log | cksum").succeed(),
		s.start(dir, "sh", "-c", "rung streaming -input access.log -output sorted -mapper cat -reducer cksum --split 1GiB --memory 64MiB --mount $0 && cat sorted/part-*",
			s.shared.Dir).succeed())
}

func writeLog(path string, size int) error {
	file, err := os.Create(path)
	if err != nil {
		return err
	}
	out, random := bufio.NewWriter(file), rand.New(rand.NewPCG(1, 2))
	for size > 0 && err == nil {
		var n int
		n, err = fmt.Fprintf(out, "10.0.%d.%d - - [01/Mar/2025:12:00:00 +0000] \"GET /page/%d HTTP/1.1\" %d %d\n",
			random.IntN(256), random.IntN(256), random.IntN(5000), 200+100*random.IntN(4), random.IntN(100_000))
		size -= n
	}
	return errors.Join(err, out.Flush(), file.Close())
}
