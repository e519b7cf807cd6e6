#!/bin/bash
# Runs a script as root in a Debian 12 guest with systemd and cgroup v2, and
# exits with the script's code. See README.md.
set -euo pipefail
here=$(cd "$(dirname "$0")" && pwd)

fail() {
	echo "guest: $1" >&2
	exit 125
}
usage() { fail "usage: run.sh [-i DIR] [-o DIR] [-p PACKAGE]... [-1] [-t SECONDS] [-m MiB] SCRIPT"; }

in='' out='' packages=() seconds=900 memory=2048 unified=1
while getopts i:o:p:1t:m: flag; do
	case $flag in
	i) in=$OPTARG ;;
	o) out=$OPTARG ;;
	p) packages+=("$OPTARG") ;;
	1) unified=0 ;;
	t) seconds=$OPTARG ;;
	m) memory=$OPTARG ;;
	*) usage ;;
	esac
done
shift $((OPTIND - 1))
(($# == 1)) || usage
[[ -f $1 ]] || fail "there is no script $1"
[[ -z $in || -d $in ]] || fail "$in is not a directory"
[[ $seconds =~ ^[1-9][0-9]*$ ]] || fail "-t takes a number of seconds, not $seconds"
((EUID == 0)) || fail "needs root, to install QEMU and build the guest's image"

"$here/../../.ci/apt-install" qemu-system-x86 mmdebstrap e2fsprogs >&2 || fail "cannot install QEMU and mmdebstrap"
image=$("$here/image.sh" "${packages[@]}") || fail "cannot build the image"

tmp=$(mktemp -d)
qemu=
stop() {
	if [[ $qemu ]] && kill "$qemu" 2>/dev/null; then wait "$qemu" || true; fi
	rm -rf "$tmp"
}
trap stop EXIT

# The second disk is the only way in and out. The guest mounts it on /guest.
mkdir -m 755 "$tmp"/guest{,/bin,/in,/out}
[[ -z $in ]] || cp -a "$in/." "$tmp/guest/in"
chmod 755 "$tmp/guest/in"
install "$here"/guest-{main,reboot} "$tmp/guest/bin"
install "$1" "$tmp/guest/script"
mke2fs -q -t ext4 -d "$tmp/guest" "$tmp/disk" 4G >/dev/null
rm -rf "$tmp/guest"

# The third is blank, and slow enough that it runs out before the emulated CPU does.
truncate -s 4G "$tmp/slow"

: >"$tmp/output"

# Always emulated: on a host that is itself virtual, /dev/kvm may open and then
# hang the guest.
# With snapshot=on the image's changes outlast a reboot, but not QEMU.
TMPDIR=$tmp timeout --foreground --kill-after=10 "$seconds" qemu-system-x86_64 \
	-nodefaults -display none -nic none -accel tcg -smp 1 -m "$memory" \
	-kernel "$image/kernel" -initrd "$image/initrd" \
	-append "root=/dev/vda rw console=ttyS0 loglevel=5 panic=-1 mitigations=off fsck.mode=skip systemd.getty_auto=no systemd.unified_cgroup_hierarchy=$unified" \
	-drive "file=$image/disk,format=raw,if=virtio,snapshot=on" \
	-drive "file=$tmp/disk,format=raw,if=virtio,cache=unsafe" \
	-drive "file=$tmp/slow,format=raw,if=virtio,cache=unsafe,throttling.bps-total=$((30 << 20)),throttling.iops-total=500" \
	-device virtio-rng-pci -serial "file:$tmp/console" \
	-device virtio-serial-pci -chardev "file,id=output,path=$tmp/output" -device virtserialport,chardev=output,name=output \
	</dev/null &
qemu=$!
tail --pid=$qemu -s 0.2 -c +1 -f "$tmp/output" &
ended=0
wait $qemu || ended=$?
qemu=
wait

# A guest that was stopped leaves its last writes in the journal.
e2fsck -p -E journal_only "$tmp/disk" >/dev/null 2>&1 || true
if [[ $out ]]; then
	(cd "$tmp" && debugfs -R 'rdump out .' disk 2>/dev/null)
	mkdir -p "$out"
	cp -r "$tmp/out/." "$tmp/console" "$out"
fi
code=$(debugfs -R 'cat code' "$tmp/disk" 2>/dev/null)
[[ -z $code ]] || exit "$code"

tail -n 40 "$tmp/console" >&2 || true
((ended != 124)) || fail "stopped at its limit of $seconds s; raise it with -t"
fail "ended before the script did; the end of its console is above"
