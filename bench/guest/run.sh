#!/bin/bash
# Compares Rung with Slurm and Nomad in the QEMU guest, into bench/out/guest.json.
# Those two manage a whole host's cgroups, so they never run on this one.
#   ROUNDS  how many turns each system takes (default 5)
set -euo pipefail
cd "$(dirname "$0")/../.."

nomad=/opt/rung-nomad
[[ -x $nomad/bin/nomad ]] || micromamba create -y -q -p $nomad -c conda-forge nomad

tmp=$(mktemp -d)
trap 'rm -rf "$tmp"' EXIT
mkdir -p "$tmp/in" bench/out
cp bin/rung{,d,-init} $nomad/bin/nomad bench/guest/* "$tmp/in"
echo "${ROUNDS:-5}" >"$tmp/in/rounds"
e2e/guest/run.sh -i "$tmp/in" -o "$tmp/out" -m 6144 -t 3600 -p slurmctld -p slurmd -p slurm-client -p munge bench/guest/compare.sh
cp "$tmp/out/guest.json" bench/out
