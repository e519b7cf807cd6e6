# What runs before a page's commands, as PID 1 of the page's namespaces. $SCRATCH is an empty directory, $SOURCE the
# source tree and $BIN the programs. Any of them may lie beneath a directory that is about to be covered.
set -e
mount -t proc proc /proc
mount -t tmpfs -o mode=755,size=64m tmpfs /run
mkdir -p /run/manual/{scratch,source,bin,upper,work} /run/rung
mount --bind "$SCRATCH" /run/manual/scratch
mount --bind -o ro "$SOURCE" /run/manual/source
mount --bind "$BIN" /run/manual/bin
export SCRATCH=/run/manual/scratch SOURCE=/run/manual/source PATH=/run/manual/bin:$PATH
mount -t overlay -o lowerdir=/etc,upperdir=/run/manual/upper,workdir=/run/manual/work overlay /etc
for dir in /tmp /var/tmp /var/lib /srv /mnt /home; do
	mkdir -p "$SCRATCH/root$dir"
	mount --bind "$SCRATCH/root$dir" "$dir"
done
chmod 1777 /tmp /var/tmp
rm -rf /etc/rung
mkdir -p /etc/rung /var/lib/rung "$HOME"
if [[ -d $SCRATCH/certs.d ]]; then # The page has a registry.
	rm -rf /etc/docker
	mkdir /etc/docker
	cp -r "$SCRATCH/certs.d" /etc/docker
	hosts=$(cat /etc/hosts)
	rm /etc/hosts # It may be a link that leads out of /etc.
	printf '%s\n127.0.0.1 %s\n' "$hosts" "$(ls /etc/docker/certs.d | xargs)" >/etc/hosts
fi
cd "$HOME"
set +e

await() {
	local give_up=$((SECONDS + PATIENCE))
	until eval "$1"; do
		((SECONDS < give_up)) || return 1
		sleep 0.05
	done
}

# terminal COMMANDS runs commands that end in "sudo rungd dev" beside the page, and waits for the cluster.
terminal() {
	: >"$SCRATCH/dev.log"
	(
		sudo() { exec "$@"; }
		eval "$1"
	) >>"$SCRATCH/dev.log" 2>&1 &
	await 'grep -q "is ready" "$SCRATCH/dev.log"' || { cat "$SCRATCH/dev.log"; false; }
}

dev() { terminal "sudo rungd dev --cpu 4 --memory 8GiB ${*@Q}"; }

# The programs are built already, so make need only know the target.
in_source_tree() {
	ln -s /run/manual/bin bin
	make() { command make --dry-run -C "$SOURCE" "$@" >/dev/null || exit; }
}

# A block that the page lacks is a command that fails.
block() { cat "$SCRATCH/$1.block" || echo false; }

# The end of the namespace kills every process, but only Rung removes the cgroups that it made.
finish() {
	local job identity
	for job in $(jobs -p); do kill "$job"; done
	wait
	find "$SCRATCH/root" -name node.json -printf '/%P\n' | while read -r identity; do
		rungd stop-tasks --dir "${identity%/*}"
	done
} >/dev/null 2>&1
trap finish EXIT
trap exit TERM

# ended STEP STATUS records how a step ended, and keeps its status for the next.
ended() {
	echo "$2" >"$SCRATCH/$1.status"
	return "$2"
}
