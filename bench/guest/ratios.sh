#!/bin/bash
# Runs Rung's launch rows and a bare fork and exec on cgroup v2, in the QEMU guest, into bench/out/peers-v2.json.
#   ROUNDS  how many turns each takes (default 3)
set -euo pipefail
cd "$(dirname "$0")/../.."

tmp=$(mktemp -d)
trap 'rm -rf "$tmp"' EXIT
mkdir -p "$tmp/in" bench/out
# The benchmark writes beneath the directory that holds go.mod.
cp bin/rung{,d,-init} go.mod "$tmp/in"
go test -c -o "$tmp/in/peers.test" ./bench/peers
cat >"$tmp/script" <<END
#!/bin/bash
set -e
RUNG_TEST_BIN=\$PWD systemd-run --quiet --scope -p Delegate=yes -p TasksMax=infinity ./peers.test \\
	-test.run='^\$' -test.bench=Peers -test.benchtime=1x -only '^(fork|rung.*)\$' -rounds ${ROUNDS:-3} -array 300 -jobs 60 -samples 3
cp bench/out/peers.json /guest/out
END
chmod +x "$tmp/script"
e2e/guest/run.sh -i "$tmp/in" -o "$tmp/out" -m 3072 -t 1800 "$tmp/script"
cp "$tmp/out/peers.json" bench/out/peers-v2.json
