# shellcheck shell=bash
# Slurm through srun and sbatch. The ends of batch jobs are read from its completion log,
# which is quicker than sbatch --wait and costs it nothing.

slurm_size=(--cpus-per-task 1 --mem 256M --chdir /var/tmp)

slurm_start() {
	# Slurm resolves no address on a host that has only 127.0.0.1.
	ip address add 127.0.0.2/8 dev lo
	cp slurm.conf /etc/slurm
	# The guest's one CPU stands for four, so tasks cannot be bound to cores.
	echo ConstrainRAMSpace=yes >/etc/slurm/cgroup.conf
	systemctl restart munge slurmctld slurmd
	await slurm_says idle sinfo -ho %t
}

slurm_says() {
	local text=$1
	shift
	[[ $("$@" 2>&1 | paste -sd' ') == "$text" ]] || { nap 0.5 && false; }
}

slurm_completed() {
	local lines
	mapfile lines </var/lib/slurm/completed
	((${#lines[@]} >= $1))
}

# slurm_batch COUNT COMMAND... runs a command that submits so many tasks, and waits for them all to succeed.
slurm_batch() {
	local lines count=$1
	shift
	mapfile lines </var/lib/slurm/completed
	"$@" >/dev/null
	await slurm_completed $((${#lines[@]} + count))
	mapfile -s ${#lines[@]} lines </var/lib/slurm/completed
	for line in "${lines[@]}"; do [[ $line == *JobState=COMPLETED* ]]; done
}

slurm_one() { srun --quiet "${slurm_size[@]}" /bin/true; }

slurm_array() {
	local count=$1
	shift
	slurm_batch "$count" sbatch "${slurm_size[@]}" --array "1-$count" --wrap "exec $*"
}

slurm_submit_jobs() {
	for _ in $(seq "$1"); do sbatch "${slurm_size[@]}" --wrap 'exec /bin/true' & done
}

slurm_jobs() { slurm_batch "$1" slurm_submit_jobs "$1"; }

# The cleanup is a job that depends on the work, and outranks the queue.
slurm_fill() {
	slurm_job=$(sbatch --parsable "${slurm_size[@]}" --wrap 'exec /bin/sleep 600')
	sbatch "${slurm_size[@]}" --priority TOP --dependency "afterany:$slurm_job" \
		--output "/var/tmp/cleanup-$slurm_job" --wrap 'date +%s.%6N' >/dev/null
	await slurm_says R squeue -ht R -o %t
	slurm_queue=$(sbatch --parsable "${slurm_size[@]}" --array "1-$1" --wrap 'exec /bin/sleep 600')
	await slurm_says 'R R R R' squeue -ht R -o %t
}

slurm_cancel() { scancel "$slurm_job"; }

slurm_cleanup_time() { [[ -s /var/tmp/cleanup-$slurm_job ]] && read -r started <"/var/tmp/cleanup-$slurm_job"; }

slurm_empty() {
	scancel "$slurm_queue"
	await slurm_says '' squeue -h
}
