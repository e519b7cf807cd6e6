"""Squares numbers in a job array, and asks each task of a job on two nodes for its rank."""

import sys

import submitit


def rank() -> tuple[int, int]:
    job = submitit.JobEnvironment()
    return job.global_rank, job.num_tasks


executor = submitit.AutoExecutor(folder="logs", cluster=sys.argv[1])
executor.update_parameters(timeout_min=10, mem_gb=0.5, slurm_array_parallelism=3)
print([job.result() for job in executor.map_array(pow, range(6), [2] * 6)])

if sys.argv[1] == "slurm":
    executor.update_parameters(nodes=2)
else:
    executor.update_parameters(tasks_per_node=2)
print(executor.submit(rank).results())
