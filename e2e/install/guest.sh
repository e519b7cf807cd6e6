#!/bin/bash
# Builds two releases and runs in-guest.sh on them, for make test-install.
#   CGROUP  1 boots the guest with cgroup v1
set -euo pipefail
cd "$(dirname "$0")/../.."

tmp=$(mktemp -d)
trap 'rm -rf "$tmp"' EXIT
VERSION=v0.1.0 packaging/build.sh "$tmp/old" deb tar
VERSION=v0.2.0 packaging/build.sh "$tmp/new" deb
cp docs/guides/{install,access,maintenance,backup,monitoring}.md "$tmp"

flags=()
[[ ${CGROUP:-} != 1 ]] || flags=(-1)
e2e/guest/run.sh "${flags[@]}" -i "$tmp" -t 1500 e2e/install/in-guest.sh
