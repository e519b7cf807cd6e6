#!/bin/bash
# Builds test binaries on the host and runs them in the guest, for make test-vm.
#   PACKAGES  Go package patterns (default: isolation, the agent and e2e)
#   RUN       a pattern for the tests' names (default: all)
set -euo pipefail
cd "$(dirname "$0")/../.."
read -ra patterns <<<"${PACKAGES:-./isolation/... ./agent/... ./e2e/...}"

tmp=$(mktemp -d)
trap 'rm -rf "$tmp"' EXIT

# Tests read testdata and examples from the source tree.
git ls-files -z --cached --others --exclude-standard | tar -c --null --ignore-failed-read -T - | tar -x -C "$tmp"
mkdir "$tmp/bin"
cp bin/rung* "$tmp/bin"
printf %s "${RUN:-}" >"$tmp/bin/run-pattern"

dirs=$(go list -f '{{if or .TestGoFiles .XTestGoFiles}}{{.Dir}}{{end}}' "${patterns[@]}")
[[ $dirs ]] || { echo "there are no tests in ${patterns[*]}" >&2; exit 1; }
while read -r dir; do
	go test -c -o "$tmp/$(realpath --relative-to=. "$dir")/package.test" "$dir"
done <<<"$dirs"

e2e/guest/run.sh -i "$tmp" -t 2400 -m 3072 -p etcd-server e2e/guest/guest-tests
