# shellcheck shell=bash
# Rung with its default settings, through its command line.

export RUNG_ADDR=/var/lib/rung/rm/rm.sock
rung_size=(--cpu 1 --memory 256MiB)

rung_start() {
	systemd-run --quiet "$PWD/rungd" rm --dir /var/lib/rung/rm
	systemd-run --quiet -p Delegate=yes "$PWD/rungd" agent --dir /var/lib/rung/agent --rm $RUNG_ADDR --cpu 4 --memory 1GiB
	await rung_says ready nodes
}

rung_says() {
	local text=$1
	shift
	[[ $(rung "$@" 2>&1) == *"$text"* ]] || { nap 0.5 && false; }
}

rung_one() { rung run "${rung_size[@]}" -- /bin/true; }

rung_array() {
	local count=$1
	shift
	rung wait "$(rung submit "${rung_size[@]}" --count "$count" -- "$@")" 2>/dev/null
}

rung_jobs() {
	local pid pids=()
	for _ in $(seq "$1"); do
		rung_one &
		pids+=($!)
	done
	for pid in "${pids[@]}"; do wait "$pid"; done
}

rung_fill() {
	rung_job=$(rung submit "${rung_size[@]}" --cleanup 'date +%s.%6N' -- /bin/sleep 600)
	await rung_says '1 running' why "$rung_job"
	rung_queue=$(rung submit "${rung_size[@]}" --count "$1" -- /bin/sleep 600)
	await rung_says '3 running' why "$rung_queue"
}

rung_cancel() { rung cancel "$rung_job" >/dev/null 2>&1; }

rung_cleanup_time() {
	rung wait "$rung_job" >/dev/null 2>&1 || true
	started=$(rung logs --stage cleanup "$rung_job")
}

rung_empty() {
	rung cancel "$rung_queue" >/dev/null 2>&1
	rung wait "$rung_queue" >/dev/null 2>&1 || true
}
