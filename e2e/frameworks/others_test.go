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
	return s.start("", append([]string{"PYTHONPATH=" + s.source("integrations/dask"), `DASK_JOBQUEUE__RUNG__SCHEDULER_OPTIONS={"host": "` + s.edge + `"}`,
		python + "/bin/python"}, args...)...).succeed()
}

func TestDaskArraySum(t *testing.T) {
	s := newSite(t, "1")
	script := s.source("examples/dask/array_sum.py")
	sameAnswer(t, s.dask(script, "local"), s.dask(script))
	s.usedBothNodes("1", "2")
	nothingLeft(t, "dask_worker")
}

func TestDaskServesNoPagesAndAdmitsOnlyThoseWithItsKey(t *testing.T) {
	s := newSite(t, "1")
	run := s.dask("-c", `
from distributed import Client, Security
from dask_rung import RungCluster
from http.client import HTTPConnection
def status(port, path):
    connection = HTTPConnection("127.0.0.1", port)
    connection.request("GET", path)
    return connection.getresponse().status
with RungCluster(cores=1, memory="1GiB", scheduler_options={"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}) as cluster:
    print(status(cluster.scheduler.http_server.port, "/health"))
with RungCluster(n_workers=1, cores=1, memory="1GiB") as cluster:
    with Client(cluster) as client:
        client.wait_for_workers(1, timeout=120)
        for port in cluster.scheduler.http_server.port, *client.run(lambda dask_worker: dask_worker.http_server.port).values():
            print(status(port, "/health"))
    other, address = Security.temporary(), cluster.scheduler_address
    other.tls_ca_file = cluster.security.tls_ca_file
    for to, security in (address, cluster.security), (address, other), (address.replace("tls:", "tcp:"), None):
        try:
            Client(to, security=security, timeout=3).close()
            print("in")
        except Exception:
            print("out")
`)
	if got := strings.Join(run.lines, " "); got != "200 404 404 in out out" {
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
	sameAnswer(t, local, s.rOnRung(program, ""))
	s.usedBothNodes("1")

	// Each worker first calls with a wrong secret, and must be turned away.
	sameAnswer(t, local, s.rOnRung(program, `[ $RUNG_INDEX = 0 ] || ! RUNG_SECRET=$(echo $RUNG_SECRET | sed 's/^./x/') Rscript rung.R x && `))
	tasks := s.rOnRung(s.WriteFile("where.R", `parallel::stopCluster(parallel::makeCluster(2))
cat(sort(unlist(parallel::clusterCall(parallel::makeCluster(2), Sys.getenv, "RUNG_INDEX"))), "\n")`), "")
	if got := strings.Join(tasks.lines, ""); got != "1 2 3 " {
		t.Errorf("the workers are tasks %q", got)
	}
}

// snakemake runs the example in a new copy. CI=true shortens Snakemake 7's pause between looks at its jobs.
func (s *site) snakemake(ci string, options ...string) *process {
	dir := s.newDir()
	s.check(os.CopyFS(dir, os.DirFS(s.source("examples/snakemake"))))
	return s.start(dir, append([]string{"CI=" + ci, "sh", "-c", `snakemake "$@" >&2 && cat total.txt`, "-"}, options...)...)
}

func (s *site) profile() string { return "--profile=" + s.source("integrations/snakemake") }

func TestSnakemakeWorkflow(t *testing.T) {
	s := newSite(t, "1")
	sameAnswer(t, s.snakemake("", "--cores=2").succeed(), s.snakemake("true", s.profile()).succeed())
	s.usedBothNodes("1", "2", "3", "4", "5")

	failing := s.snakemake("true", s.profile(), "--snakefile", s.WriteFile("Snakefile", "rule bad:\n    output: 'x'\n    shell: 'false'\n"), "--directory=.")
	if err := failing.wait(); err == nil || !strings.Contains(failing.messages(), "Error in rule bad") {
		t.Errorf("got %v, want a failure that names the rule", err)
	}
	status := func(job string) string {
		return strings.Join(s.start("", s.source("integrations/snakemake/rung-status"), job).succeed().lines, "")
	}
	got := []string{status("1"), status("6"), status("999"), status(s.Submit("--", "sleep", "600"))}
	s.Daemon("rm").Stop()
	if got := strings.Join(append(got, status("7")), " "); got != "success failed failed running running" {
		t.Errorf("jobs that succeeded, failed, are unknown, run, and run without an RM are: %s", got)
	}
}

// accessLog makes a directory with the streaming example and its input.
func (s *site) accessLog() string {
	dir := s.newDir()
	s.check(os.CopyFS(dir, os.DirFS(s.source("examples/streaming"))))
	s.check(writeLog(filepath.Join(dir, "access.log"), 210e6))
	return dir
}

func (s *site) localStreaming(dir string) *process {
	return s.start(dir, "sh", "-c", "./status_bytes.py <access.log | LC_ALL=C sort | ./sum.R | LC_ALL=C sort").succeed()
}

func (s *site) rungStreaming(dir string, options ...string) *process {
	const job = `rung streaming -input access.log -output $0 -mapper status_bytes.py -reducer sum.R -files status_bytes.py,sum.R -numReduceTasks 2 "$@" &&
		LC_ALL=C sort $0/part-*`
	return s.start(dir, append([]string{"sh", "-c", job, filepath.Join(s.newDir(), "out")}, options...)...).succeed()
}

func TestStreamingWithPythonAndROver200MB(t *testing.T) {
	s := newSite(t, "1")
	dir := s.accessLog()
	local := s.localStreaming(dir)
	sameAnswer(t, local, s.rungStreaming(dir, "--mount", s.shared.Dir, "-combiner", "sum.R"))
	sameAnswer(t, local, s.rungStreaming(dir))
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
	out, random := bufio.NewWriter(file), rand.New(rand.NewPCG(rand.Uint64(), 0))
	for size > 0 && err == nil {
		var n int
		n, err = fmt.Fprintf(out, "10.0.%d.%d - - [01/Mar/2025:12:00:00 +0000] \"GET /page/%d HTTP/1.1\" %d %d\n",
			random.IntN(256), random.IntN(256), random.IntN(5000), 200+100*random.IntN(4), random.IntN(100_000))
		size -= n
	}
	return errors.Join(err, out.Flush(), file.Close())
}
