#!/bin/bash
# Runs inside the guest. Each system has room for four tasks of 1 CPU and 256 MiB,
# and has a file of its own with the same functions.
set -euo pipefail
export PATH=$PWD:$PATH
trap '(($? == 0)) || journalctl -n 40 --no-pager >&2' EXIT

systems=(rung slurm nomad)
queue=100
# The tasks in an array, in separate jobs, and that sleep. Each of Nomad's takes seconds here, so it gets fewer.
declare -A counts=([rung]='150 12 20' [slurm]='150 12 20' [nomad]='8 4 4')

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

# record FIGURE TASKS MICROSECONDS
record() { echo "$system $*" | tee -a /guest/out/samples; }

# timed FIGURE FUNCTION TASKS [COMMAND...]
timed() {
	local figure=$1 began=$EPOCHREALTIME
	shift
	"$@"
	local ended=$EPOCHREALTIME
	record "$figure" "$2" $((${ended/./} - ${began/./}))
	nap 2 # lets the system finish tidying before the next turn
}

# From the call that cancels a job, on a full node with a deep queue, to the first instruction of its cleanup.
cleanup_delay() {
	"${system}_fill" $queue
	nap 2
	local began=$EPOCHREALTIME started
	"${system}_cancel"
	await "${system}_cleanup_time"
	record cleanup $queue $((${started/./} - ${began/./}))
	"${system}_empty"
	nap 2
}

for system in "${systems[@]}"; do
	# shellcheck source=/dev/null
	. "./$system.sh"
	echo "starting $system"
	"${system}_start"
done
for _ in $(seq "$(<rounds)"); do
	for system in "${systems[@]}"; do
		read -r array jobs sleeps <<<"${counts[$system]}"
		# The last system may still be tidying, and has pushed this one out of the emulator's cache.
		"${system}_one"
		nap 3
		for _ in 1 2 3; do timed idle "${system}_one" 1; done
		timed array "${system}_array" "$array" /bin/true
		timed jobs "${system}_jobs" "$jobs"
		timed sleeps "${system}_array" "$sleeps" /bin/sleep 0.1
		cleanup_delay
	done
done

jq -Rn --arg rung "$(rung --version)" --arg slurm "$(sinfo --version)" --arg nomad "$(nomad version | sed -n 1p)" '
	[inputs | split(" ") | {system: .[0], figure: .[1], tasks: (.[2] | tonumber), seconds: (.[3] | tonumber / 1e6)}]
	| group_by(.system) | map(
		def spread($figure; value): map(select(.figure == $figure))
			| {tasks: .[0].tasks} + (map(value) | sort | {median: .[length / 2 | floor], min: .[0], max: .[-1]});
		{key: .[0].system, value: {
			version: $ARGS.named[.[0].system],
			tasks_per_second: spread("array"; .tasks / .seconds),
			jobs_per_second: spread("jobs"; .tasks / .seconds),
			idle_seconds: spread("idle"; .seconds),
			sleeps_per_second: spread("sleeps"; .tasks / .seconds),
			cleanup_seconds: spread("cleanup"; .seconds)}})
	| {cpu: "one, emulated"} + from_entries' /guest/out/samples | tee /guest/out/guest.json
