"""Counts primes with Parsl's apps, in a block of two nodes."""

import sys

import parsl
from parsl.executors import HighThroughputExecutor, ThreadPoolExecutor
from parsl.launchers import SrunLauncher
from parsl.providers import SlurmProvider


@parsl.python_app
def primes(first: int, last: int) -> int:
    return sum(all(n % d for d in range(2, int(n**0.5) + 1)) for n in range(max(first, 2), last))


if sys.argv[1] == "slurm":
    provider = SlurmProvider(nodes_per_block=2, launcher=SrunLauncher())
    executor = HighThroughputExecutor(address="127.0.0.1", max_workers_per_node=1, provider=provider)
else:
    executor = ThreadPoolExecutor()

with parsl.load(parsl.Config(executors=[executor])):
    print([count.result() for count in [primes(n, n + 1000) for n in range(0, 8000, 1000)]])
