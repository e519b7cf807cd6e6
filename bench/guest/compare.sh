#!/bin/bash
# Runs inside the guest. Each system has room for four tasks of 1 CPU and 256 MiB,
# and has a file of its own with the same functions.
set -euo pipefail
export PATH=$PWD:$PATH

array=20 jobs=8 sleeps=8 queue=100
systems=(rung slurm nomad)

# Waiting uses only builtins, since a fork costs an emulated CPU tens of milliseconds.
exec {never}<> <(:)
nap() { read -rt "$1" -u "$never" || true; }
await() {
	local deadline=$((SECONDS + 400))
	until "$@"; do
		((SECONDS < deadline)) || { echo "timed out waiting for: $*" >&2 && exit 1; }
		nap 0.05
	done
}

record() { echo "$system $1 $2" | tee -a /guest/out/samples; }
timed() {
	local figure=$1 began=$EPOCHREALTIME
	shift
	"$@"
	local ended=$EPOCHREALTIME
	record "$figure" $((${ended/./} - ${began/./}))
	nap 2 # lets the system finish tidying before the next turn
}

# From the call that cancels a job, on a full node with a deep queue, to the first instruction of its cleanup.
cleanup_delay() {
	"${system}_fill" $queue
	nap 2
	local began=$EPOCHREALTIME started
	"${system}_cancel"
	await "${system}_cleanup_time"
	record cleanup $((${started/./} - ${began/./}))
	"${system}_empty"
	nap 2
}

for system in "${systems[@]}"; do
	# shellcheck source=/dev/null
	. "./$system.sh"
	"${system}_start"
	"${system}_one" # warms it up
done
for _ in $(seq "$(<rounds)"); do
	for system in "${systems[@]}"; do
		timed idle "${system}_one"
		timed array "${system}_array" $array /bin/true
		timed jobs "${system}_jobs" $jobs
		timed sleeps "${system}_array" $sleeps /bin/sleep 0.1
		cleanup_delay
	done
done

jq -Rn --argjson counts "{\"array\": $array, \"jobs\": $jobs, \"sleeps\": $sleeps, \"queue\": $queue}" \
	--arg rung "$(rung --version)" --arg slurm "$(sinfo --version)" --arg nomad "$(nomad version | sed -n 1p)" '
	def spread: sort | {median: .[length / 2 | floor], min: .[0], max: .[-1]};
	[inputs | split(" ") | {system: .[0], figure: .[1], seconds: (.[2] | tonumber / 1e6)}]
	| group_by(.system) | map(
		def of($figure): map(select(.figure == $figure).seconds);
		{key: .[0].system, value: {
			version: $ARGS.named[.[0].system],
			tasks_per_second: of("array") | map($counts.array / .) | spread,
			jobs_per_second: of("jobs") | map($counts.jobs / .) | spread,
			idle_seconds: of("idle") | spread,
			occupancy: of("sleeps") | map($counts.sleeps * 0.1 / 4 / .) | spread,
			cleanup_seconds: of("cleanup") | spread}})
	| {cpu: "one, emulated", counts: $counts} + from_entries' /guest/out/samples | tee /guest/out/guest.json
