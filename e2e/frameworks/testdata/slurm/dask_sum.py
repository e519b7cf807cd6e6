"""Sums squares on two of Dask's workers."""

import sys

from dask_jobqueue import SLURMCluster
from distributed import Client, LocalCluster

if __name__ == "__main__":
    if sys.argv[1] == "slurm":
        cluster = SLURMCluster(n_workers=2, cores=1, memory="1GiB", scheduler_options={"host": "127.0.0.1"})
    else:
        cluster = LocalCluster(n_workers=2, processes=False)
    with cluster, Client(cluster) as client:
        client.wait_for_workers(2, timeout=300)
        print(client.submit(sum, client.map(pow, range(100), [2] * 100)).result())
