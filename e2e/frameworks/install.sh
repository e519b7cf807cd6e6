#!/bin/bash
# Installs the frameworks that these tests run, as root on Debian 12, where the tasks' account can read them.
set -euo pipefail
cd "$(dirname "$0")/../.."

.ci/apt-install default-jdk-headless iproute2 libopenmpi-dev openmpi-bin r-base-core snakemake
python=/opt/rung-test/python
if [[ ! -x $python/bin/spark-submit ]]; then
	umask 022
	micromamba create -q -y -p "$python" -c conda-forge python=3.12 pyspark=4.1.2 dask-core distributed dask-jobqueue numpy cryptography
fi
# Debian has Open MPI 4.
if [[ ! -x /opt/rung-test/openmpi5/bin/mpirun ]]; then
	umask 022
	micromamba create -q -y -p /opt/rung-test/openmpi5 -c conda-forge openmpi=5
fi
# For the guide to notebooks.
if [[ ! -x /opt/rung-test/jupyter/bin/jupyter-lab ]]; then
	umask 022
	micromamba create -q -y -p /opt/rung-test/jupyter -c conda-forge python=3.12 jupyterlab
fi
# These call Slurm's commands.
if [[ ! -x /opt/rung-test/slurm-tools/bin/Rscript ]]; then
	umask 022
	micromamba create -q -y -p /opt/rung-test/slurm-tools -c conda-forge python=3.12 submitit parsl dask-jobqueue r-batchtools
fi
