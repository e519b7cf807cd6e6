#!/bin/bash
# demo.sh [DIR] runs the word count on a cluster that lasts only as long as
# this script, and prints the commonest words.
#   TOP       how many words to print (default 10)
#   RUNG_BIN  the directory of rung, rungd and rung-init (default: the checkout's bin)
set -euo pipefail

here=$(cd "$(dirname "$0")" && pwd)
input=${1:-$here/corpus}
bin=${RUNG_BIN:-$here/../../bin}

fail() {
	echo "demo: $1" >&2
	exit 1
}
rung() { "$bin/rung" --addr "$tmp/rm.sock" "$@"; }

((EUID == 0)) || fail 'needs root, to give each task its own namespaces and cgroup: run sudo env "PATH=$PATH" make demo'
[[ -d $input ]] || fail "$input is not a directory: give a folder of text files"

# Not under TMPDIR, which may be memory, or too long a path for a unix socket.
tmp=$(mktemp -d /var/tmp/rung-demo.XXXXXX)
daemon=
stop() {
	if [[ $daemon ]] && kill "$daemon" 2>/dev/null; then wait "$daemon" || cat "$tmp/rungd.log" >&2; fi
	rm -rf "$tmp"
}
trap stop EXIT

# The job file names its files relative to itself.
mkdir "$tmp/job"
cp "$here"/{job.yaml,map.sh,reduce.sh} "$tmp/job"
ln -s "$(realpath -- "$input")" "$tmp/job/corpus"

"$bin/rungd" dev --dir "$tmp" --cpu 4 --memory 4GiB --health off >"$tmp/rungd.log" 2>&1 &
daemon=$!
until [[ $(rung nodes --json 2>/dev/null) == *'"ready"'* ]]; do
	if ! kill -0 "$daemon" 2>/dev/null || ((SECONDS > 60)); then
		cat "$tmp/rungd.log" >&2
		fail "the cluster did not start"
	fi
	sleep 0.05
done

job=$(rung submit "$tmp/job/job.yaml")
if ! rung wait "$job" >&2; then
	rung logs "$job" >&2
	fail "the job failed"
fi
rung status "$job" >&2
rung get "$job" "$tmp/out" >&2

printf '\nThe commonest words in %s:\n' "$input" >&2
LC_ALL=C sort -k1,1nr -k2 "$tmp"/out/reduce/*/counts | awk -v top="${TOP:-10}" 'NR <= top { printf "%8s %s\n", $1, $2 }'
