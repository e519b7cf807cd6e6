#!/bin/bash
# image.sh [PACKAGE...] prints the directory of a Debian 12 guest's kernel,
# initrd and disk, and builds them first if they are not cached.
set -euo pipefail

packages=$(printf '%s\n' linux-image-cloud-amd64 systemd-sysv udev dbus \
	busybox-static curl iproute2 jq nftables procps "$@" | sort -u | paste -sd,)
cache=${XDG_CACHE_HOME:-$HOME/.cache}/rung-guest
image=$cache/$({ echo "$packages"; cat "$0"; } | sha256sum | cut -c1-16)

configure() {
	echo guest >"$1/etc/hostname"
	echo '127.0.0.1 localhost guest' >"$1/etc/hosts"
	: >"$1/etc/resolv.conf"
	mkdir "$1/guest"
	# On a busy host, udev can take longer than systemd would wait for a disk.
	echo '/dev/vdb /guest ext4 x-systemd.device-timeout=0 0 0' >"$1/etc/fstab"
	cat >"$1/etc/systemd/system/guest.service" <<-'UNIT'
		[Unit]
		Description=The script that this guest was started for
		After=multi-user.target
		RequiresMountsFor=/guest

		[Service]
		ExecStart=/guest/bin/guest-main
		User=root
		Delegate=yes
		TasksMax=infinity
		OOMPolicy=continue

		[Install]
		WantedBy=multi-user.target
	UNIT
	chroot "$1" systemctl --quiet enable guest.service
	# Under emulation these only take time from the script.
	chroot "$1" systemctl --quiet mask getty.target apt-daily.timer apt-daily-upgrade.timer \
		dpkg-db-backup.timer e2scrub_all.timer e2scrub_reap.service fstrim.timer
}

build() {
	echo "guest: building an image in $image, which takes a minute or two" >&2
	trap 'rm -rf --one-file-system "$image.new"' EXIT
	rm -rf --one-file-system "$image.new"
	mkdir "$image.new"
	cd "$image.new"
	# In namespaces, so that no mount or daemon of a package's scripts is left.
	unshare --mount --pid --fork --kill-child --mount-proc \
		mmdebstrap --quiet --mode=root --variant=apt --architectures=amd64 --include="$packages" bookworm root
	configure root
	cp root/boot/vmlinuz-* kernel
	cp root/boot/initrd.img-* initrd
	mke2fs -q -t ext4 -d root disk 8G
	rm -rf --one-file-system root
	mv "$image.new" "$image"
}

mkdir -p "$cache"
exec 9>"$cache/lock"
flock 9
[[ -d $image ]] || build >&2
echo "$image"
