package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/rung/rung/e2e/harness"
)

func TestABatchScriptRunsWithItsSubmittersEnvironmentAndDirectory(t *testing.T) {
	t.Parallel()
	s := newSlurmSite(t, "n1")
	s.write("job.sh", `#!/bin/bash
#SBATCH -J "my job" -c 2 --mem=200 -t 1:30 -A lab
#SBATCH -o logs/%x-%3j.out --mail-type=END
echo "$1|$MINE|$(greet)|$PWD|$(umask)"
echo "$SLURM_JOB_ID $SLURM_JOB_NAME $SLURM_CPUS_PER_TASK $SLURM_MEM_PER_NODE $SLURM_JOB_NODELIST $SLURM_JOB_PARTITION ${SLURM_NTASKS-unset}"
echo oops >&2
exit 3
`)
	result := s.try(`umask 002; MINE=mine bash -c 'greet() { echo hello; }; export -f greet; sbatch --wait job.sh "a b"'`)
	if result.Code != 3 || result.Stdout != "Submitted batch job 1\n" || result.Stderr != "sbatch: ignored as only a hint: --mail-type; job 1\n" {
		t.Errorf("got %+v", result)
	}
	s.want(`cat "logs/my job-001.out"`, "a b|mine|hello|"+s.shared.Dir+"|0002\n1 my job 2 200 n1 default unset\noops\n")
	s.want("sacct", `JobID           JobName  Partition    Account  AllocCPUS      State ExitCode 
------------ ---------- ---------- ---------- ---------- ---------- -------- 
1                my job    default        lab          2     FAILED      3:0 
1.batch           batch                   lab          2     FAILED      3:0 
`)
	s.want("sacct -nXP -j 1 -o JobIdRaw,timelimit,ReqMem,NodeList", "1|00:02:00|200M|n1\n")
	says(t, s.sh("scontrol show jobid -dd 1"), "JobId=1 JobName=my job\n", "\n   JobState=FAILED Reason=NonZeroExitCode ", " ExitCode=3:0\n",
		"StdOut="+s.shared.Dir+"/logs/my job-001.out\n")

	// rung submit does the same, and --export=NONE keeps the variable back.
	submit := s.Command("submit", "--name", "other", "job.sh", "second")
	submit.Dir, submit.Env = s.shared.Dir, append(submit.Env, "MINE=secret", "SBATCH_EXPORT=NONE", "SBATCH_OUTPUT=%x.out")
	if got := s.Run(submit); got.Stdout != "2\n" {
		t.Fatalf("got %+v", got)
	}
	s.Wait("2", "failed")
	says(t, s.sh("cat other.out"), "second|||"+s.shared.Dir, "2 other 2 200")

	refusedWith(t, s.try("sbatch --reservation=x job.sh"), "sbatch: error:", "--reservation")
	refusedWith(t, s.try("sbatch -D /var/empty job.sh"), "/var/empty/logs", "`mounts`")
	refusedWith(t, s.try("sbatch -C a100 job.sh"), "a100")
	refusedWith(t, s.try("sbatch -p nowhere job.sh"), "nowhere")
	refusedWith(t, s.try("squeue -j 99"), "Invalid job id specified")
}

func TestAJobArrayIsListedThrottledAndCancelledTaskByTask(t *testing.T) {
	t.Parallel()
	s := newSlurmSite(t, "n1")
	s.write("array.sh", "#!/bin/sh\n#SBATCH --array=1-13:3%1 -J sweep\n"+
		`echo "$SLURM_ARRAY_JOB_ID $SLURM_ARRAY_TASK_ID $SLURM_ARRAY_TASK_COUNT $SLURM_ARRAY_TASK_STEP"; echo $SLURM_JOB_ID >>numbers; `+
		harness.Gate("go")+"; test $SLURM_ARRAY_TASK_ID != 13\n")
	s.want("sbatch --parsable --hold array.sh", "1\n")
	user := strings.TrimSpace(s.sh("squeue -ho %u"))
	s.want("squeue", "             JOBID PARTITION     NAME     USER ST       TIME  NODES NODELIST(REASON)\n"+
		fmt.Sprintf("   1_[1,4,7,10,13]   default    sweep %8.8s PD       0:00      1 (JobHeldUser)\n", user))
	s.sh("scontrol release 1")
	s.await("squeue -ho '%i %t %N'", "1_[4,7,10,13] PD \n1_1 R n1")
	s.want("sinfo", "PARTITION AVAIL  TIMELIMIT  NODES  STATE NODELIST\ndefault*     up   infinite      1    mix n1\n")
	s.sh("scancel 1_[7-10]")
	s.want("squeue --me -r -h --states=PD,CF --format=%i", "1_4\n1_13\n")
	s.shared.Open("go")
	s.await("squeue -h", "")
	s.want("sacct -X -o JobID,State --parsable2 -j 1", "JobID|State\n1_1|COMPLETED\n1_4|COMPLETED\n1_[7,10]|CANCELLED\n1_13|FAILED\n")
	s.want("cat slurm-1_4.out; sort -u numbers | wc -l", "1 4 5 3\n3\n")
	s.want("sacct -nXP -o JobID -j $(tail -1 numbers)", "1_13\n")
}

func TestDependenciesHaveSlurmsMeaning(t *testing.T) {
	t.Parallel()
	s := newSlurmSite(t, "n1")
	s.sh(`set -e; sbatch -H -a 5-6 -J first --wrap 'test $SLURM_ARRAY_TASK_ID = 5'
		for kind in afterok afternotok afterany; do sbatch -d $kind:1 --wrap true; done
		sbatch -d aftercorr:1 -a 5-6 --wrap true; sbatch -d singleton -J first --wrap true`)
	s.want("squeue -h -j 3,6 -o '%i %r %E'", "3 Dependency afternotok:1(unfulfilled)\n6 Dependency afterany:1(unfulfilled)\n")
	refusedWith(t, s.try("sbatch -d aftercorr:1 -a 6-7 --wrap true"), "--array 5-6")
	s.sh("scontrol release 1")
	s.await("squeue -h", "")
	s.want("sacct -nXP -o JobID,State | tr '\n' ' '", "1_5|COMPLETED 1_6|FAILED 2|CANCELLED 3|COMPLETED 4|COMPLETED 5_5|COMPLETED 5_6|CANCELLED 6|COMPLETED ")
}

func TestAJobIsWarnedOfItsTimeLimitAndRequeuesItself(t *testing.T) {
	t.Parallel()
	s := newSlurmSite(t, "n1")
	// Task 0 of the array exits at once with an error, as submitit does, and the others must not be touched.
	s.write("job.sh", `#!/bin/bash
#SBATCH -t 1 --signal=B:USR1@57 --open-mode=append -a 0-1
trap 'scontrol requeue $SLURM_JOB_ID; exit 255' USR1
echo "start ${SLURM_RESTART_COUNT-0}"
if [ $SLURM_ARRAY_TASK_ID = 0 -a -z "$SLURM_RESTART_COUNT" ]; then sleep 100 & wait; fi
`)
	s.sh("sbatch --wait job.sh")
	s.want("grep -h start slurm-1_0.out slurm-1_1.out", "start 0\nstart 1\nstart 0\n")
	s.want("sacct -nXP -j 1 -o State,Restarts", "COMPLETED|1\nCOMPLETED|0\n")

	// Without B: a signal is for the steps, and not for the script.
	s.write("step.sh", `trap 'echo step got it; exit 0' USR2; : >ready; while :; do sleep 0.05; done`)
	s.sh(`sbatch --no-requeue --wrap 'srun sh step.sh; echo script goes on; sleep 100'`)
	s.await("ls ready; squeue -ho %t", "ready\nR")
	s.sh("scancel 2 --signal USR2")
	s.await("grep '^s' slurm-2.out", "step got it\nscript goes on")
	refusedWith(t, s.try("scontrol requeue 2"), "cannot be requeued")
	s.sh("scontrol update JobId=2 TimeLimit=1-0 && scontrol update JobId=2 TimeLimit+=30")
	s.want("squeue -ho %l", "1-00:30:00\n")
	s.sh("scancel -n wrap")
	s.await("sacct -nXP -j 2 -o State", "CANCELLED")
	says(t, s.sh("cat slurm-2.out"), "*** JOB 2 ON n1 CANCELLED AT ")
}

func TestSrunSpreadsStepsOverAJobsNodesWhileTheRMIsAway(t *testing.T) {
	t.Parallel()
	s := newSlurmSite(t, "n1", "n2")
	s.write("job.sh", `#!/bin/bash
#SBATCH -N 2 -n 3 --mem=500
echo $SLURM_TASKS_PER_NODE $SLURM_JOB_CPUS_PER_NODE $(scontrol show hostnames | sort)
# A task asks the RM about its job as it starts. This step shows that both have.
srun true
: >begun; `+harness.Gate("go")+`
export MINE=mine
srun -l sh -c 'echo $SLURM_PROCID $SLURM_LOCALID $SLURM_NODEID $RUNG_INDEX $MINE; test $SLURMD_NODENAME = $RUNG_NODE' | sort
seq 100000 | srun -n 2 cksum | uniq -c | awk '{print $1, $3}'
srun -n 2 -o 'task-%s-%t' sh -c 'echo $SLURM_PROCID; exit $((SLURM_PROCID * 7))' 2>/dev/null; echo $? $(cat task-3-0 task-3-1)
srun -n 5 true 2>&1 | grep -c 'more processors'
# Steps wait for cores, so no more than the job's four run at once.
for i in 1 2 3 4 5 6 7 8; do srun -Q -n 1 --exclusive sh -c 'echo 1 >>turns; sleep 0.2; echo -1 >>turns' & done; wait
awk '{ if ((n += $1) > 4) print "too many" } END { print NR }' turns
: >done
`)
	s.sh("sbatch job.sh")
	s.await("ls begun; squeue -ho '%D %C %t'", "begun\n2 4 R")
	s.Daemon("rm").Kill()
	s.shared.Open("go")
	s.await("ls done", "done")
	s.WaitRM(s.Daemon("rm").Start())
	s.Wait("1", "succeeded")
	s.want("cat slurm-1.out", "2,1 2(x2) n1 n2\n0: 0 0 0 0 mine\n1: 1 1 0 0 mine\n2: 2 0 1 1 mine\n2 588895\n7 0 1\n1\n16\n")
}

func TestSrunAloneIsAJobOfItsOwn(t *testing.T) {
	t.Parallel()
	s := newSlurmSite(t, "n1", "n2")
	s.want("echo in | srun -C 'a100|is-n2' sh -c 'cat; echo $RUNG_NODE $PWD'", "in\nn2 "+s.shared.Dir+"\n")
	s.want("srun -n 4 --mem-per-cpu 100 printenv SLURMD_NODENAME | sort", "n1\nn1\nn2\nn2\n")
	s.want("srun -N 2 --mem 100 printenv SLURMD_NODENAME | sort", "n1\nn2\n")
	s.want("srun -x n1 printenv RUNG_NODE; srun -x n2 printenv RUNG_NODE", "n2\nn1\n")
	if got := s.try("srun sh -c 'exit 5'"); got.Code != 5 || !strings.Contains(got.Stderr, "task 0: Exited with exit code 5") {
		t.Errorf("got %+v", got)
	}
	refusedWith(t, s.try("srun no-such-program"), "execve(): no-such-program: no such file")
	refusedWith(t, s.try("srun --mpi=pmix true"), "--mpi", "mpirun")
	refusedWith(t, s.try("srun -N 3 --mem 100 true"), "3")
}

func TestASlurmJobGetsEveryMountThatItsUserIsAllowed(t *testing.T) {
	t.Parallel()
	c := harness.New(t)
	c.StartRM(harness.OwnPorts())
	s, scratch, reference, closed, personal := &slurmSite{c, c.NewLedger()}, c.NewLedger(), c.NewLedger(), c.NewLedger(), c.NewLedger()
	c.StartAgent("n1", fmt.Sprintf(`mounts: [{path: %s, users: "*", writable: true}, {path: %s, users: "*", writable: true},
  {path: %s, users: "*"}, {path: %s, users: [someone-else], writable: true}, {path: %s, users: "*", writable: true, as_user: true}]`,
		s.shared.Dir, scratch.Dir, reference.Dir, closed.Dir, personal.Dir))
	s.sh(fmt.Sprintf(`sbatch -W --wrap 'for dir in %s %s %s %s; do touch $dir/mine; done; true'`, scratch.Dir, reference.Dir, closed.Dir, personal.Dir))
	for dir, want := range map[string]bool{scratch.Dir: true, reference.Dir: false, closed.Dir: false, personal.Dir: false} {
		if _, err := os.Stat(filepath.Join(dir, "mine")); (err == nil) != want {
			t.Errorf("in %s: %v; want the file there: %v", dir, err, want)
		}
	}
}

func TestABatchJobSubmitsTheNextAsItsUser(t *testing.T) {
	t.Parallel()
	c := harness.New(t)
	people := c.NewPeople()
	ann := people.Add("ann", 5001)
	people.StartRM("")
	c.StartAgent("n1", fmt.Sprintf(`mounts: [{path: %s, users: "*", writable: true, as_user: true}]`, people.Homes), "--cpu", "2", "--memory", "4GiB")
	const next = `echo $(id -u) $SLURM_JOB_ID ${SLURM_ARRAY_TASK_ID-none} $(squeue -h -o %u -j $SLURM_JOB_ID) >answer`
	ann.Must("slurm", "--", "sbatch", "--wait", "-a", "3", "--wrap", "sbatch -d afterok:$SLURM_ARRAY_JOB_ID --wrap '"+next+"'")
	c.Wait("2", "succeeded")
	if got, err := os.ReadFile(filepath.Join(ann.Home, "answer")); string(got) != "5001 2 none ann\n" {
		t.Errorf("got %q, %v", got, err)
	}
}

func TestAStepsTasksEachGetTheirOwnGPU(t *testing.T) {
	t.Parallel()
	c := harness.New(t)
	c.StartRM(harness.OwnPorts())
	s := &slurmSite{c, c.NewLedger()}
	c.StartAgent("n1", s.shared.Config()+newStandIns(c, t, 3).config()+"labels: {gpu: a100}\n", "--cpu", "2", "--memory", "4GiB")
	s.want("sinfo -ho '%G %f'", "gpu:3 a100\n")
	s.sh(`sbatch -W --gres gpu:a100:2 -n 2 --wrap 'echo $SLURM_GPUS_ON_NODE $(ls /dev/gpu? | wc -l); srun --gpus-per-task 1 printenv CUDA_VISIBLE_DEVICES | sort'`)
	s.want("cat slurm-1.out", "2 2\n0\n1\n")
	refusedWith(t, s.try("sbatch --gres gpu:v100 --wrap true"), "v100")
}

func TestAJobThatReachesItsTimeLimitSaysSo(t *testing.T) {
	t.Parallel()
	s := newSlurmSite(t, "n1")
	s.sh("sbatch -t 10 --wrap 'srun sleep 600'")
	s.await("squeue -ho %t", "R")
	s.Must("update", "1", "--time", "3s") // Slurm's shortest is a minute.
	s.await("sacct -nP -o State", "TIMEOUT\nCANCELLED")
	says(t, s.sh("cat slurm-1.out"), "DUE TO TIME LIMIT")
	s.want("squeue -h -t all -o '%i %t %R'", "1 TO (TimeLimit)\n")
}
