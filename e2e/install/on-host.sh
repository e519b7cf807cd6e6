#!/bin/bash
# Checks the packages and `go install` without installing either, for make test-package.
# It needs root, lintian and rpm.
set -Eeuo pipefail
trap 'echo "FAIL: line $LINENO: $BASH_COMMAND" >&2' ERR

# No process or mount outlives the script.
(($$ == 1)) || exec unshare --mount --pid --fork --kill-child --mount-proc "$0"
cd "$(dirname "$0")/../.."
top=$PWD module=$(go list -m) version=v0.7.0-rc1
tmp=$(mktemp -d /var/tmp/rung-package.XXXXXX)
trap 'rm -rf --one-file-system "$tmp"' EXIT

step() { printf '== %s (at %ds)\n' "$1" "$SECONDS"; }

# count_words BIN EXAMPLE runs the word count where the checkout cannot be seen.
count_words() {
	local program
	for program in rung rungd; do
		[[ $("$1/$program" --version) == "$program version $version" ]]
	done
	cp -r "$2" "$tmp/example"
	install "$top/examples/wordcount/demo.sh" "$tmp/example"
	(cd / && RUNG_BIN=$1 TOP=1 unshare --mount sh -ec 'mount -t tmpfs none "$0"; exec "$1"' "$top" "$tmp/example/demo.sh") 2>"$tmp/log" | grep -E '^ *[0-9]{4,} the$' ||
		{ cat "$tmp/log"; false; }
	rm -r "$tmp/example"
}

step "building"
VERSION=$version packaging/build.sh "$tmp" deb rpm tar
deb=$(echo "$tmp"/rung_*.deb) rpm=$(echo "$tmp"/rung-[0-9]*.rpm)

step "lintian"
lintian --allow-root --fail-on error --tag-display-limit 2 "$deb" "$tmp"/rung-slurm_*.deb

step "contents"
[[ $(dpkg-deb --field "$deb" Version) == 0.7.0~rc1 && $(rpm -qp --qf '%{VERSION}' "$rpm") == 0.7.0~rc1 ]]
dpkg-deb --raw-extract "$deb" "$tmp/deb"
(cd "$tmp/deb" && find . -type f) >"$tmp/deb.list"
rpm -qpl "$rpm" >"$tmp/rpm.list"
tar -tzf "$tmp"/*.tar.gz >"$tmp/tar.list"
for file in bin/rung{,d,-init} lib/systemd/system/rung-{rm,agent,tasks,yarn}.service lib/{sysusers,tmpfiles}.d/rung.conf \
	etc/rung/{rm,agent}.yaml man1/rung{,-run}.1.gz man8/rungd{,-agent}.8.gz completions/rung{,d} _rung rung.fish \
	rung.rules.yml manual/{guides/install,reference/settings,tutorials/admin,how/security}.md nightly/nightly-report.timer third-party-licenses.gz; do
	for format in deb rpm tar; do
		grep -q "/$file\$" "$tmp/$format.list" || { echo "the $format lacks $file" >&2; false; }
	done
done
diff <(grep /etc/rung/ "$tmp/deb/DEBIAN/conffiles" | sort) <(rpm -qpc "$rpm" | sort)
[[ $(rpm -qp --scripts "$rpm") == *try-restart* ]]

step "Slurm's commands"
dpkg-deb --extract "$tmp"/rung-slurm_*.deb "$tmp/deb"
for program in sbatch srun squeue sacct scancel sinfo scontrol; do
	[[ $("$tmp/deb/usr/bin/$program" --version) == "slurm "*"(Rung $version)" ]]
	[[ $(rpm -qpl "$tmp"/rung-slurm-*.rpm) == */usr/bin/$program* ]]
done

step "the word count from the deb"
# The packaged .proto files need no other.
(cd "$tmp/deb/usr/share/rung/proto" && test -f jobs.proto && sed -n 's/^import "\([a-z]*\.proto\)";/\1/p' ./*.proto | xargs ls >/dev/null)
count_words "$tmp/deb/usr/bin" "$tmp/deb/usr/share/rung/examples/wordcount"

step "the word count from go install"
# Go's build cache remembers what a version's files import, so no two commits may share a version.
version=$version.g$(git rev-parse --short=12 HEAD)
git init -q --bare "$tmp/rung.git"
git -C "$tmp/rung.git" fetch -q --depth 1 "$top" "HEAD:refs/tags/$version"
git -C "$tmp/rung.git" update-ref refs/heads/main "$version"
git -C "$tmp/rung.git" symbolic-ref HEAD refs/heads/main
# The made-up release must not stay in the module cache. The rest of the cache is kept, for its compiled packages.
cache=$(go env GOMODCACHE)
for dir in "$cache"/{"${module%/*}","cache/download/${module%/*}",cache/vcs}; do
	mkdir -p "$dir"
	mount -t tmpfs none "$dir"
done
(cd / && GOBIN=$tmp/gobin GONOPROXY=$module GOSUMDB=off \
	GIT_CONFIG_COUNT=1 GIT_CONFIG_KEY_0="url.file://$tmp/rung.git.insteadOf" GIT_CONFIG_VALUE_0="https://$module" \
	go install "$module"/cmd/{rung,rungd,rung-init}@$version)
count_words "$tmp/gobin" "$top/examples/wordcount"

step passed
