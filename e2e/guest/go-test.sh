#!/bin/bash
# Builds test binaries on the host and runs them in the guest, for make test-vm.
#   PACKAGES  Go package patterns (default: isolation, the agent and e2e)
#   RUN       a pattern for the tests' names (default: see tests_in)
set -euo pipefail
cd "$(dirname "$0")/../.."
read -ra patterns <<<"${PACKAGES:-./isolation/... ./agent/... ./e2e/...}"

# The pattern for a package's tests, or nothing to leave it out. Of e2e, only
# files with isolation, recovery, disks or gang_ports in their path depend on the kernel.
tests_in() {
	if [[ ${RUN:-} || ${PACKAGES:-} || $1 != e2e* ]]; then
		echo "${RUN:-.}"
	else
		find "$1" -maxdepth 1 -regex '.*\(isolation\|recovery\|disks\|gang_ports\).*_test\.go' \
			-exec sed -n 's/^func \(Test[[:alnum:]_]*\)(t .*/^\1$/p' {} + | paste -sd'|'
	fi
}

tmp=$(mktemp -d)
trap 'rm -rf "$tmp"' EXIT

# Tests read testdata and examples from the source tree.
git ls-files -z --cached --others --exclude-standard | tar -c --null --ignore-failed-read -T - | tar -x -C "$tmp"
mkdir "$tmp/bin"
cp bin/rung* "$tmp/bin"
CGO_ENABLED=0 go build -o "$tmp/bin" ./e2e/testdata/caller

dirs=$(go list -f '{{if or .TestGoFiles .XTestGoFiles}}{{.Dir}}{{end}}' "${patterns[@]}")
[[ $dirs ]] || { echo "there are no tests in ${patterns[*]}" >&2; exit 1; }
while read -r dir; do
	dir=$(realpath --relative-to=. "$dir")
	pattern=$(tests_in "$dir")
	[[ $pattern ]] || continue
	echo "$pattern" >"$tmp/$dir/package.run"
	go test -c -o "$tmp/$dir/package.test" "./$dir"
done <<<"$dirs"

e2e/guest/run.sh -p autofs -p nfs-kernel-server -p e2fsprogs -p xfsprogs -i "$tmp" -t 2400 -m 3072 e2e/guest/guest-tests
