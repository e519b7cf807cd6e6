"""Adds numbers up. On a cluster it stalls halfway until it is warned of its time limit, and goes on from its checkpoint."""

import os
import sys
import time

import submitit


class Sum(submitit.helpers.Checkpointable):
    def __init__(self) -> None:
        self.next, self.total = 0, 0

    def __call__(self) -> int:
        first_run = "SLURM_JOB_ID" in os.environ and "SLURM_RESTART_COUNT" not in os.environ
        assert self.next == (50 if "SLURM_RESTART_COUNT" in os.environ else 0)
        while self.next < 100:
            if first_run and self.next == 50:
                time.sleep(600)
            self.next, self.total = self.next + 1, self.total + self.next
        return self.total


executor = submitit.AutoExecutor(folder="logs", cluster=sys.argv[1])
executor.update_parameters(timeout_min=1, slurm_signal_delay_s=40)
print(executor.submit(Sum()).result())
