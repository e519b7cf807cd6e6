"""Sums an array on two Dask workers: on Rung, or with the argument "local" on this host."""

import sys

import dask.array
from distributed import Client, LocalCluster

from dask_rung import RungCluster

if __name__ == "__main__":
    if sys.argv[1:] == ["local"]:
        cluster = LocalCluster(n_workers=2, threads_per_worker=1, dashboard_address=None)
    else:
        cluster = RungCluster(n_workers=2, cores=1, memory="1GiB")
    with cluster, Client(cluster) as client:
        client.wait_for_workers(2, timeout=120)
        numbers = dask.array.arange(16_000_000, chunks=4_000_000).reshape(4000, 4000)
        print((numbers + numbers.T).sum().compute(), flush=True)
