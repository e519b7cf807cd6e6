package api

// SlurmTask is the command of the node's own rung that runs a task of sbatch or srun. Its number rises whenever an
// older rung could not read what a newer one hands it.
const SlurmTask = "slurm-task-1"

func runsSlurmTask(_ *JobSpec, stage *StageSpec) bool {
	command := stage.GetCommand()
	return stage.GetAllMounts() || len(command) > 1 && command[1] == SlurmTask
}
