#!/bin/bash
# build.sh DIR [deb] [rpm] [tar] writes packages into DIR, for make package.
#   VERSION  what the programs call themselves, as from git describe
#   ARCH     amd64 or arm64 (default: this host's)
# It needs bin/rung, bin/rungd and bin/tools/nfpm, which run on this host.
set -euo pipefail
umask 022
mkdir -p "$1"
out=$(realpath "$1")
shift
cd "$(dirname "$0")/.."
top=$PWD
export ARCH=${ARCH:-$(go env GOHOSTARCH)}
export MAINTAINER='Rung maintainers <maintainers@users.noreply.rung.example>'

fail() {
	echo "package: $1" >&2
	exit 1
}

# One that dpkg and rpm both take, and that sorts as the commits do:
# v1.2.0-rc1-3-gabc becomes 1.2.0~rc1+3.gabc.
package_version() {
	local version=$VERSION
	[[ $version =~ ^v?[0-9]+\. ]] || version=0.0.0-$(git rev-list --count HEAD 2>/dev/null || echo 0)-g${version:-0}
	sed -E 's/^v//; s/-dirty$/+dirty/; s/-([0-9]+)-g/+\1.g/; s/-/~/g' <<<"$version"
}

# Images need cgo, which Go would silently leave out of a cross build.
stage_programs() {
	local compiler
	case $ARCH in
	"$(go env GOHOSTARCH)") compiler=$(go env CC) ;;
	amd64) compiler=x86_64-linux-gnu-gcc ;;
	arm64) compiler=aarch64-linux-gnu-gcc ;;
	*) fail "ARCH is $ARCH; use amd64 or arm64" ;;
	esac
	command -v "${compiler%% *}" >/dev/null || fail "building for $ARCH needs $compiler; on Debian, install crossbuild-essential-$ARCH"
	local build=(go build -buildvcs=false -o "$usr/bin/" -ldflags "-s -w -X $(go list -m)/internal/version.described=$VERSION")
	GOARCH=$ARCH CC=$compiler CGO_ENABLED=1 "${build[@]}" ./cmd/rungd ./cmd/rung-init
	GOARCH=$ARCH CGO_ENABLED=0 "${build[@]}" ./cmd/rung
}

put() { install -D -m 644 "$1" "$usr/$2"; }

stage_system() {
	local file
	for file in packaging/systemd/*.service; do put "$file" "lib/systemd/system/${file##*/}"; done
	for file in packaging/etc/*.yaml; do put "$file" "share/rung/etc/rung/${file##*/}"; done
	put packaging/systemd/sysusers.conf lib/sysusers.d/rung.conf
	put packaging/systemd/tmpfiles.conf lib/tmpfiles.d/rung.conf
	put packaging/etc/needrestart.conf share/rung/etc/needrestart/conf.d/rung.conf
	put packaging/prometheus/rung.rules.yml share/rung/rung.rules.yml
	put packaging/grafana/rung.grafana.json share/rung/rung.grafana.json
}

stage_help() {
	local program
	for program in rung rungd; do
		bin/$program completion bash | put /dev/stdin share/bash-completion/completions/$program
		bin/$program completion zsh | put /dev/stdin share/zsh/site-functions/_$program
		bin/$program completion fish | put /dev/stdin share/fish/vendor_completions.d/$program.fish
	done
	mkdir -p "$usr"/share/{man/man1,man/man8,doc/rung}
	bin/rung man "$usr/share/man/man1"
	bin/rungd man "$usr/share/man/man8"
	put packaging/rung-init.8 share/man/man8/rung-init.8
	gzip -9n "$usr"/share/man/man?/*
	cp -r docs "$usr/share/doc/rung/manual"
	# The manual links to its upgrade steps.
	sed 's,](docs/,](manual/,g' CHANGELOG.md | put /dev/stdin share/doc/rung/CHANGELOG.md
	# Not under doc, which minimal systems leave out: the first job that people run is here.
	tar -c --exclude='*_test.go' --exclude=demo.sh examples | tar -x --no-same-permissions -C "$usr/share/rung"
}

# The Spark plug-in's source goes too, so that a package built without Java or Spark can still yield the jar.
stage_adapters() {
	tar -c -C integrations --exclude=__pycache__ dask r snakemake spark | tar -x --no-same-permissions -C "$usr/share/rung"
	local status=0
	integrations/spark/build.sh "$usr/share/rung/rung-spark.jar" || status=$?
	((status == 0 || status == 3)) || fail "the Spark plug-in does not build"
	((status == 0)) || echo "package: rung-spark.jar is left out" >&2
}

# For clients in other languages. The agents' link and the store's records are not theirs to use.
stage_contract() {
	local file
	for file in api/*.proto; do
		[[ $file == api/link.proto || $file == api/record.proto ]] || put "$file" "share/rung/proto/${file##*/}"
	done
}

stage_licenses() {
	local module dir file
	{
		echo "Go $(go env GOROOT)"
		go list -deps -f '{{with .Module}}{{if not .Main}}{{.Path}} {{.Dir}}{{end}}{{end}}' ./cmd/... | sort -u
	} | while read -r module dir; do
		for file in "$dir"/{LICEN[CS]E,COPYING,NOTICE}*; do
			[[ -f $file ]] || continue
			printf '\n==== %s: %s\n\n' "$module" "${file##*/}"
			cat "$file"
		done
	done | gzip -9n >"$usr/share/doc/rung/third-party-licenses.gz"
	cp LICENSE "$stage"
}

stage_for_nfpm() {
	cp -r packaging/{scripts,debian} "$stage"
	printf 'rung (%s) unstable; urgency=medium\n\n  * The history is at https://%s.\n\n -- %s  %s\n' \
		"$PACKAGE_VERSION" "$(go list -m)" "$MAINTAINER" "$(date -R)" | gzip -9n >"$stage/debian/changelog.gz"
	zcat "$stage/debian/changelog.gz" | sed '1s/^rung/rung-slurm/' | gzip -9n >"$stage/debian/slurm-changelog.gz"
	GLIBC=$(grep -haoP 'GLIBC_\K2\.[0-9]+' "$usr"/bin/* | sort -V | tail -n 1)
	export GLIBC
}

# For /usr/local. It names no directory, so unpacking it changes none that exists.
write_tarball() {
	local name=rung-$PACKAGE_VERSION-linux-$ARCH
	cp -al "$usr" "$stage/$name"
	cp LICENSE "$stage/$name/share/doc/rung"
	sed -i 's,/usr/bin/rung,/usr/local/bin/rung,g' "$stage/$name"/{lib/systemd/system,share/rung/examples/*}/*.service
	(cd "$stage" && find "$name" ! -type d -print0 | sort -z | tar -cz --owner=0 --group=0 --null -T - -f "$out/$name.tar.gz")
	echo "created $out/$name.tar.gz"
}

PACKAGE_VERSION=$(package_version)
export PACKAGE_VERSION
stage=$(mktemp -d)
trap 'rm -rf "$stage"' EXIT
usr=$stage/usr

stage_programs
stage_system
stage_help
stage_adapters
stage_contract
stage_licenses
stage_for_nfpm
shopt -s nullglob
for format; do
	if [[ $format == tar ]]; then
		write_tarball
	else
		for config in nfpm.yaml nfpm-slurm.yaml; do
			(cd "$stage" && "$top/bin/tools/nfpm" package --config "$top/packaging/$config" --packager "$format" --target "$out")
		done
	fi
done
