# shellcheck shell=bash
# Nomad's exec driver through its HTTP API, which spares it the start-up of its large command.

nomad_number=0

nomad_call() {
	local socket body=${3:-}
	exec {socket}<>/dev/tcp/127.0.0.1/4646 || return
	printf '%s /v1/%s HTTP/1.0\r\nContent-Length: %d\r\n\r\n%s' "$1" "$2" ${#body} "$body" >&$socket
	read -rd '' nomad_reply <&$socket || true
	exec {socket}>&-
	[[ $nomad_reply == 'HTTP/1.0 200'* ]] || { echo "$nomad_reply" >&2 && false; }
}

# nomad_says TEXT PATH is a blocking query, so that waiting makes no work for the server.
nomad_says() {
	nomad_call GET "$2?index=${nomad_index:-0}&wait=2s" || return
	if [[ $nomad_reply =~ X-Nomad-Index:\ ([0-9]+) ]]; then nomad_index=${BASH_REMATCH[1]}; fi
	[[ $nomad_reply != *'"Failed":'[1-9]* ]] || { journalctl -n 30 >&2 && echo "a task failed: $nomad_reply" >&2 && exit 1; }
	[[ $nomad_reply == *"$1"* ]] && nomad_index=0
}

nomad_start() {
	systemd-run --quiet -p Delegate=yes -p TasksMax=infinity "$PWD/nomad" agent -config "$PWD/nomad.hcl"
	await nomad_says '"Status":"ready"' nodes 2>/dev/null
}

# nomad_task NAME FURTHER-JSON COMMAND [ARGUMENT] sets $task.
nomad_task() {
	printf -v task '{"Name": "%s", "Driver": "exec", %s "Config": {"command": "%s", "args": [%s]}, "Resources": {"CPU": 1000, "MemoryMB": 256}}' \
		"$1" "$2" "$3" "${4:+\"$4\"}"
}

# nomad_submit COUNT TASKS-JSON sets $nomad_id.
nomad_submit() {
	nomad_id=job$((nomad_number += 1))
	nomad_call POST jobs '{"Job": {"ID": "'$nomad_id'", "Type": "batch", "Datacenters": ["dc1"],
		"TaskGroups": [{"Name": "g", "Count": '"$1"', "RestartPolicy": {"Attempts": 0}, "Tasks": ['"$2"']}]}}'
}

nomad_array() {
	local task count=$1
	shift
	nomad_task work '' "$@"
	nomad_submit "$count" "$task"
	await nomad_says "\"Complete\":$count," "job/$nomad_id/summary"
}

nomad_one() { nomad_array 1 /bin/true; }

nomad_jobs() {
	local task id ids=()
	nomad_task work '' /bin/true
	for _ in $(seq "$1"); do
		nomad_submit 1 "$task"
		ids+=("$nomad_id")
	done
	for id in "${ids[@]}"; do await nomad_says '"Complete":1,' "job/$id/summary"; done
}

# The cleanup is a poststop task, which runs in the room that the work held.
nomad_fill() {
	local task work
	nomad_task work '' /bin/sleep 600
	work=$task
	nomad_task "cleanup$((nomad_number + 1))" '"Lifecycle": {"Hook": "poststop"},' /bin/date +%s.%6N
	nomad_submit 1 "$work, $task"
	nomad_job=$nomad_id
	await nomad_says '"Running":1,' "job/$nomad_job/summary"
	nomad_submit "$1" "$work"
	nomad_queue=$nomad_id
	await nomad_says '"Running":3,' "job/$nomad_queue/summary"
}

nomad_cancel() { nomad_call DELETE "job/$nomad_job"; }

nomad_cleanup_time() {
	local logs=(/var/lib/nomad/alloc/*/alloc/logs/"cleanup${nomad_job#job}".stdout.0)
	[[ -s ${logs[0]} ]] && read -r started <"${logs[0]}" || { nap 0.5 && false; }
}

nomad_empty() {
	nomad_call DELETE "job/$nomad_queue"
	await nomad_says '"Running":0,"Starting":0' "job/$nomad_queue/summary"
}
