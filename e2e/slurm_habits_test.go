package e2e

import "testing"

func TestABatchScriptForALoginShellHasSlurmsCommands(t *testing.T) {
	t.Parallel()
	s := newSlurmSite(t, "n1")
	s.write(".profile", "PATH=/usr/bin:/bin; export PROFILE=read\n")
	for _, first := range []string{"#!/bin/bash -l", "#!/bin/bash --login", "#!/bin/sh -el", "#!/usr/bin/env -S bash -l"} {
		s.write("job.sh", first+"\n#SBATCH -o out\necho $PROFILE $# \"$1\" $(head -n 2 $0 | tail -n 1)\nenv srun printenv SLURM_LAUNCH_NODE_IPADDR\nexit 3\n")
		s.want(`HOME=$PWD sbatch -QW job.sh "a b"; echo $?; tail -n 2 out`, "3\nread 1 a b #SBATCH -o out\n127.0.0.1\n")
	}
}

func TestScancelWithAnEmptyVariableCancelsNothing(t *testing.T) {
	t.Parallel()
	s := newSlurmSite(t, "n1")
	s.sh("sbatch --hold --wrap true")
	for _, rest := range []string{`--name "$UNSET"`, `--state=$UNSET`, `-p "$UNSET"`, `"$UNSET"`} {
		refusedWith(t, s.try("scancel --me "+rest), "is empty")
	}
	s.want("squeue -ho %t", "PD\n")
}

func TestAJobThatABatchJobSubmitsHasThreadsForItsOwnCores(t *testing.T) {
	t.Parallel()
	s := newHomesScene(t)
	s.shell(s.ann, `printf '#!/bin/sh\necho $OMP_NUM_THREADS $PYTHON_CPU_COUNT $GOMAXPROCS >threads\n' >next.sh`)
	s.ann.Must("slurm", "--", "sbatch", "--wait", "--mem", "100", "--wrap", "GOMAXPROCS=7 sbatch --wait --mem 100 -c 2 next.sh")
	s.shell(s.ann, `cat threads; [ "$(cat threads)" = "2 2 7" ]`)
}

func TestAStepThatWaitsForRoomSaysWhy(t *testing.T) {
	t.Parallel()
	s := newSlurmSite(t, "n1")
	s.sh("sbatch --wrap 'srun srun true'")
	s.await("grep -c 'waits until.*--overlap' slurm-1.out", "1")
}
