#!/bin/bash
# Runs inside the guest: an admin's life with the packages, under real systemd.
# Every sh block of the guides that guest.sh copies in is run as it is written.
set -Eeuo pipefail
export DEBIAN_FRONTEND=noninteractive SYSTEMD_PAGER=
[[ -e /guest/boots ]] || { echo "this installs packages and reboots; run make test-install" >&2; exit 1; }
cd old

step() { printf '\n== %s (at %ds of boot %d)\n' "$1" "$SECONDS" "$GUEST_BOOT"; }

fail() {
	echo "FAIL: $1" >&2
	journalctl -b -n 60 -u 'rung*' -o short-monotonic >&2
	exit 1
}
trap 'fail "line $LINENO: $BASH_COMMAND"' ERR

# A wrong value fails the run at its end, since a run is slow and the later steps tell more.
same() { [[ $2 == "$3" ]] || echo "FAIL: $1 is '$2', and should be '$3'" | tee -a /guest/out/failures; }

eventually() {
	local deadline=$((SECONDS + 180))
	until "$@" >/dev/null 2>&1; do
		((SECONDS < deadline)) || fail "timed out waiting for: $*"
		sleep 1
	done
}

# manual PAGE HEADING [N] runs the Nth block of commands under a heading.
manual() {
	local block
	block=$(awk -v heading="## $2" -v want="${3:-1}" '
		/^## / { here = $0 == heading }
		/^```$/ { inside = 0 }
		inside { print }
		/^```sh$/ && here && ++n == want { inside = 1 }' "/guest/in/$1.md")
	[[ $block ]] || fail "$1.md has no block ${3:-1} under $2"
	timeout 400 bash -exc "$block" </dev/null
	echo "$1 $2 ${3:-1}" >>/guest/out/blocks
}

show() { systemctl show --value -p "$1" "$2"; }
states() { systemctl is-active rung-rm rung-agent rung-tasks | paste -sd' ' || true; }
units_are() { [[ $(states) == "$1" ]]; }
node_is() { [[ $(rung nodes --json | jq -r '.[].state') == "$1" ]]; }
attempts() { rung status --json "$1" | jq -c "[.tasks[0].attempts[] | $2]"; }
replaced() { [[ $(show MainPID "$1") != @(0|"$2") && $(show ActiveState "$1") == active ]]; }
task_pid() { pgrep -o -u rung-task -f /srv/gate; }
leftovers() { pgrep -u "$1" || pgrep -x rung-init || true; }
no_task() { ! pgrep -u rung-task; }

# Starts a job that waits for a gate, and then exits with a code.
start_job() {
	rm -f /srv/gate
	sync
	job=$(rung submit --memory 128MiB -- sh -c "echo before; until [ -e /srv/gate ]; do sleep 2; done; /run/rung/bin/rung version; exit $1")
	eventually task_pid
}

finish_job() {
	touch /srv/gate
	timeout 300 rung wait "$job" || true
}

install_on_one_host() {
	step "installing starts nothing"
	echo node1 | tee /etc/hostname >/proc/sys/kernel/hostname
	useradd --create-home alice
	dpkg -i rung_*.deb
	same "the state of the units" "$(states)" "inactive inactive inactive"
	same "what starts at boot" "$(systemctl is-enabled rung-rm rung-agent | paste -sd' ' || true)" "disabled disabled"
	# The guest is smaller and far slower than a real host.
	printf 'cpu: 4\nmemory: 4GiB\n' >>/etc/rung/agent.yaml
	echo 'node_expiry: 10m' >>/etc/rung/rm.yaml

	step "one host"
	manual install "One host"
	manual install "One host" 2
	rung get 1 /tmp/counts
	grep -q ' the$' /tmp/counts/reduce/*/counts
	manual monitoring Look
	rung health
	curl -fsS http://127.0.0.1:{8042,8043}/healthz
}

check_accounts() {
	step "accounts and rights"
	same "the RM's account" "$(ps -o user= -p "$(show MainPID rung-rm)")" rung
	same "a task's account, and what it sees of Rung" \
		"$(runuser -u alice -- rung run -- sh -c 'whoami; find /etc/rung /var/lib/rung -type f 2>/dev/null; true')" rung-task
	same "a user's drain" "$(runuser -u alice -- rung drain node1 2>&1 | grep -c admin || true)" 1
	systemd-analyze security --threshold=20 rung-rm | tail -n 1
}

# survives WHAT checks that the task is the same process, within the same limits.
survives() {
	eventually node_is ready
	same "after $1, the task's process" "$(task_pid)" "$pid"
	same "after $1, the task's cgroup" "$(<"/proc/$pid/cgroup")" "$cgroup"
}

disturb_a_running_task() {
	local unit old
	start_job 42
	pid=$(task_pid)
	cgroup=$(<"/proc/$pid/cgroup")
	echo "$cgroup"

	step "reload and restart"
	manual maintenance "Change settings"
	echo 'nonsense: 1' >>/etc/rung/rm.yaml
	same "a reload of a bad file" "$(systemctl reload rung-rm 2>/dev/null || echo refused)" refused
	sed -i '$d' /etc/rung/rm.yaml
	manual maintenance "Change settings" 2
	survives "a restart"

	step "kill -9"
	for unit in rung-rm rung-agent; do
		old=$(show MainPID $unit)
		kill -KILL "$old"
		eventually replaced $unit "$old"
	done
	survives "kill -9"

	step "the watchdog replaces a frozen agent"
	old=$(show MainPID rung-agent)
	kill -STOP "$old"
	eventually replaced rung-agent "$old"
	survives "the watchdog"

	step "the end of the process that holds the tasks' unit"
	kill "$(show MainPID rung-tasks)"
	if [[ ! -e /sys/fs/cgroup/cgroup.controllers ]]; then
		# On v1 systemd counts no task as that unit's, and so ends it and stops the agent.
		eventually units_are "active inactive inactive"
		systemctl start rung-agent
	fi
	survives "the holder's end"

	step "an upgrade, while short tasks keep starting"
	local stream
	stream=$(rung submit --count 100000 --max-running 1 --memory 64MiB -- sleep 1)
	(cd ../new && manual maintenance Upgrade)
	survives "an upgrade"
	same "the agent's version" "$(rung nodes | grep -c v0.2.0 || true)" 1
	same "the RM's program" "$(readlink "/proc/$(show MainPID rung-rm)/exe")" /usr/bin/rungd
	rung status "$stream"
	same "the stream of tasks" "$(rung jobs --json | jq -r ".[] | select(.id == $stream) | .state")" running
	rung cancel "$stream"

	step "the task ends while both daemons are down"
	systemctl stop rung-agent rung-rm
	touch /srv/gate
	eventually no_task
	systemctl start rung-rm rung-agent
	finish_job
	same "the exit codes" "$(attempts "$job" .exit_code)" "[42]"
	same "the log" "$(rung logs "$job" | paste -sd' ')" "before rung version v0.2.0"
}

# was_lost_and_ran_again REASON
was_lost_and_ran_again() {
	finish_job
	attempts "$job" .reason
	same "which attempts were lost" "$(attempts "$job" "(.reason // \"\" | test(\"$1\"))")" "[true,false]"
	same "the job's state" "$(rung status --json "$job" | jq -r .state)" succeeded
}

stop_tasks() {
	step "one command stops a node's tasks"
	start_job 0
	manual maintenance "Stop a node's tasks"
	same "the state of the units" "$(states)" "active inactive inactive"
	same "what is left" "$(leftovers rung-task; find /sys/fs/cgroup -path '*rung-tasks.service/*' -type d; find /var/lib/rung/agent -path '*/sandboxes/*')" ""
	manual maintenance "Stop a node's tasks" 2
	was_lost_and_ran_again lost
}

back_up_and_restore() {
	step "maintenance, backup and restore"
	rung drain node1 --deadline 30m --wait
	node_is draining
	rung resume node1
	mkdir -p /mnt
	rung backup /mnt/rung.backup
	manual backup Restore
	rung get 1 /tmp/restored
	diff -r /tmp/counts /tmp/restored
	timeout 200 rung run -- true
}

run_the_timer() {
	step "the example timer's job"
	cp -r /usr/share/rung/examples/nightly ~/nightly
	systemctl link ~/nightly/nightly-report.service
	systemctl enable --now ~/nightly/nightly-report.timer
	same "the hour of the next run" "$(show NextElapseUSecRealtime nightly-report.timer | cut -d' ' -f3)" 02:00:00
	systemctl start nightly-report.service
	timeout 200 rung wait "$(rung jobs --json --name nightly-report | jq '.[0].id')"
	systemctl disable --now nightly-report.timer
}

rejoin_over_tls() {
	step "retiring the node"
	manual maintenance "Retire a node"
	sed -i 's/^node_expiry: 10m/node_expiry: 1s/' /etc/rung/rm.yaml
	systemctl reload rung-rm
	eventually node_is lost
	manual maintenance "Retire a node" 2
	sed -i 's/^node_expiry: 1s/node_expiry: 10m/' /etc/rung/rm.yaml

	step "an upgrade starts nothing that was stopped"
	dpkg -i ../new/rung_*.deb
	same "the state of the units" "$(states)" "active inactive inactive"

	step "joining over TLS"
	ip link add eth0 type veth peer name eth1
	ip address add 10.0.0.1/24 dev eth0
	ip link set eth0 up
	ip link set eth1 up
	cd ../new
	manual install "More hosts"
	manual install "More hosts" 2
	manual access People
	RUNG_LOGIN=/root/alice.json manual access People 2
	ss -Htnp state established dport 8040 | grep "pid=$(show MainPID rung-agent),"
}

remove_and_unpack() {
	step "removing stops everything, and keeps the data"
	start_job 0
	manual install Removing
	same "the state of the units" "$(states)" "inactive inactive inactive"
	same "what still runs" "$(leftovers rung-task,rung)" ""
	dpkg --purge rung

	step "the tarball, on the same data"
	hash -r
	cd ../old
	manual install "From the tarball"
	rung get 1 /tmp/kept
	diff -r /tmp/counts /tmp/kept
	same "the state of the units" "$(states)" "active active active"
}

echo "Linux $(uname -r), $(stat -fc %T /sys/fs/cgroup), $(systemctl --version | sed -n 1p)"
if ((GUEST_BOOT == 1)); then
	install_on_one_host
	check_accounts
	disturb_a_running_task
	stop_tasks
	step "a reboot under a running task"
	start_job 0
	echo "$job" >/guest/out/job
	cp -r /tmp/counts /guest/out
	guest-reboot
fi

job=$(</guest/out/job)
cp -r /guest/out/counts /tmp
eventually node_is ready
was_lost_and_ran_again reboot
back_up_and_restore
run_the_timer
rejoin_over_tls
remove_and_unpack
same "the number of blocks that were run" "$(sort -u /guest/out/blocks | wc -l)" "$(cat /guest/in/*.md | grep -c '^```sh$')"
if [[ -s /guest/out/failures ]]; then
	cat /guest/out/failures
	exit 1
fi
step passed
