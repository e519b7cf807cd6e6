//go:build frameworks

package frameworks

import (
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/rung/rung/e2e/harness"
	"github.com/rung/rung/internal/testenv"
)

// slurmTools is where install.sh puts the programs that call Slurm's commands.
const slurmTools = "/opt/rung-test/slurm-tools/bin"

const programs = "e2e/frameworks/testdata/slurm"

// A campus is two nodes that share the users' homes, and a user whose home is private and whom the nodes do not know.
type campus struct {
	*harness.Cluster
	ann *harness.Person
}

func newCampus(t *testing.T) *campus {
	c := harness.New(t)
	people := c.NewPeople()
	ann := people.Add("ann", 5001)
	people.StartRM("")
	for _, node := range []string{"n1", "n2"} {
		c.StartAgent(node, fmt.Sprintf("mounts: [{path: %q, users: '*', writable: true, as_user: true}]\naddress: 127.0.0.1\n", people.Homes),
			"--cpu", "2", "--memory", "4GiB")
	}
	return &campus{c, ann}
}

// run copies files to a new directory in the user's home, and runs a line of shell there with Slurm's commands.
func (c *campus) run(name, files, path, line string) string {
	c.T.Helper()
	dir := filepath.Join(c.ann.Home, name)
	if err := os.CopyFS(dir, os.DirFS(filepath.Join(testenv.Root(c.T), files))); err != nil {
		c.T.Fatal(err)
	}
	if out, err := exec.Command("chown", "-R", fmt.Sprintf("%d:%[1]d", c.ann.UID), dir).CombinedOutput(); err != nil {
		c.T.Fatalf("%v: %s", err, out)
	}
	cmd := c.ann.Command("slurm", "--", "sh", "-c", "umask 077; "+line)
	// CI=true shortens Snakemake 7's pause between looks at its jobs.
	cmd.Dir, cmd.Env = dir, append(cmd.Env, "PATH="+path, "TMPDIR="+c.ann.Home, "PYTHONDONTWRITEBYTECODE=1", "CI=true")
	result := c.Run(cmd)
	if result.Code != 0 || result.Stdout == "" {
		logs, _ := exec.Command("sh", "-c", `find "$0" -type f -regex '.*\(out\|err\|log.*\)' | xargs tail -n 15`, dir).Output()
		c.T.Fatalf("%s: exit %d\n%s%s\n%s", line, result.Code, result.Stdout, tail(result.Stderr), tail(string(logs)))
	}
	return result.Stdout
}

// agree runs a program of testdata/slurm locally and on the cluster, and compares the answers.
func (c *campus) agree(line string) {
	c.T.Helper()
	const path = slurmTools + ":/usr/bin:/bin"
	c.same(c.run("local", programs, path, line+" local"), c.run("slurm", programs, path, line+" slurm"))
}

// same also checks that the jobs have ended, and that all their files are the user's.
func (c *campus) same(local, onRung string) {
	c.T.Helper()
	if local != onRung {
		c.T.Errorf("locally:\n%s\non Rung:\n%s", local, onRung)
	}
	testenv.Eventually(c.T, "the jobs to end", func() bool { return c.ann.Must("slurm", "--", "squeue", "-h") == "" })
	err := filepath.Walk(c.ann.Home, func(path string, info fs.FileInfo, err error) error {
		if err == nil && info.Sys().(*syscall.Stat_t).Uid != c.ann.UID {
			c.T.Errorf("%s is not its user's", path)
		}
		return err
	})
	if err != nil {
		c.T.Error(err)
	}
}

// ran checks what sacct says of the user's jobs.
func (c *campus) ran(fields, want string) {
	c.T.Helper()
	if got := strings.Join(strings.Fields(c.ann.Must("slurm", "--", "sacct", "-nXP", "-S", "now-1day", "-o", fields)), " "); got != want {
		c.T.Errorf("sacct gives %q, want %q", got, want)
	}
}

func TestSlurmSubmititRunsAnArrayAndAJobOnTwoNodes(t *testing.T) {
	c := newCampus(t)
	c.agree("python submitit_array.py")
	c.ran("JobID,State,NNodes", "1_0|COMPLETED|1 1_1|COMPLETED|1 1_2|COMPLETED|1 1_3|COMPLETED|1 1_4|COMPLETED|1 1_5|COMPLETED|1 2|COMPLETED|2")
}

func TestSlurmSubmititRequeuesAJobAtItsTimeLimit(t *testing.T) {
	c := newCampus(t)
	c.agree("python submitit_requeue.py")
	c.ran("JobID,State,Restarts", "1|COMPLETED|1")
}

func TestSlurmParsl(t *testing.T) {
	c := newCampus(t)
	c.agree("python parsl_primes.py")
	c.ran("JobID,NNodes,AllocCPUS", "1|2|4")
}

func TestSlurmDaskJobqueue(t *testing.T) {
	c := newCampus(t)
	c.agree("python dask_sum.py")
	c.ran("JobName", "dask-worker dask-worker")
}

func TestSlurmBatchtools(t *testing.T) {
	c := newCampus(t)
	c.agree("Rscript batchtools.R")
	c.ran("JobID,State", "1|COMPLETED 2|COMPLETED 3_1|COMPLETED 3_2|COMPLETED 3_3|COMPLETED")
}

func TestSlurmSnakemake(t *testing.T) {
	c := newCampus(t)
	run := func(name, options string) string {
		return c.run(name, programs, "/usr/bin:/bin", "snakemake "+options+" >&2 && cat total.txt")
	}
	c.same(run("local", "--cores 2"), run("slurm", "--slurm --jobs 4 --default-resources"))
	c.ran("State,AllocCPUS,Timelimit", "COMPLETED|1|UNLIMITED COMPLETED|2|00:05:00")
}

func TestSlurmJobsRunOpenMPIThroughMpirun(t *testing.T) {
	eachOpenMPI(t, func(t *testing.T, mpi openMPI) {
		c, path := newCampus(t), string(mpi)+":/usr/bin:/bin"
		const build = "OMPI_CC=gcc mpicc -O2 -o allreduce allreduce.c && "
		// The nodes are one host, so its ranks must meet on loopback and not in shared memory.
		const oneHost = "OMPI_MCA_btl=self,tcp OMPI_MCA_btl_tcp_if_include=lo OMPI_MCA_oob_tcp_if_include=lo "
		c.same(c.run("local", "examples/mpi", path, build+"mpirun --oversubscribe -np 4 ./allreduce 1"),
			c.run("slurm", "examples/mpi", path, build+oneHost+"sbatch -QW -N 2 -n 4 -o out -e err --wrap 'mpirun ./allreduce 1' && cat out"))
		if result := c.Run(c.ann.Command("slurm", "--", "srun", "-n", "2", "slurm/allreduce")); result.Code == 0 || !strings.Contains(result.Stderr, "write mpirun") {
			t.Errorf("srun of an MPI program: got %+v", result)
		}
	})
}
