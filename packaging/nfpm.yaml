# build.sh fills in the variables, and runs nfpm in the directory where it has staged the files.
name: rung
arch: ${ARCH}
version: ${PACKAGE_VERSION}
version_schema: none
section: admin
priority: optional
maintainer: ${MAINTAINER}
homepage: https://github.com/rung/rung
license: Apache-2.0
description: |-
  batch cluster manager
  Rung runs batch jobs on a fleet of Linux hosts, each task in a sandbox of its
  own. This package holds the command line, the resource manager and the node
  agent. It starts none of them.
umask: 0o022

contents:
  - {src: usr/bin/*, dst: /usr/bin/}
  - {src: usr/lib/sysusers.d/*, dst: /usr/lib/sysusers.d/}
  - {src: usr/lib/tmpfiles.d/*, dst: /usr/lib/tmpfiles.d/}
  - {src: usr/lib/systemd/system/*, dst: /lib/systemd/system/, packager: deb}
  - {src: usr/lib/systemd/system/*, dst: /usr/lib/systemd/system/, packager: rpm}
  - {src: usr/share/man/man1/*, dst: /usr/share/man/man1/}
  - {src: usr/share/man/man8/*, dst: /usr/share/man/man8/}
  - {src: usr/share/bash-completion/completions/*, dst: /usr/share/bash-completion/completions/}
  - {src: usr/share/fish/vendor_completions.d/*, dst: /usr/share/fish/vendor_completions.d/}
  - {src: usr/share/zsh/site-functions/*, dst: /usr/share/zsh/vendor-completions/, packager: deb}
  - {src: usr/share/zsh/site-functions/*, dst: /usr/share/zsh/site-functions/, packager: rpm}
  - {src: usr/share/doc/rung, dst: /usr/share/doc/rung, type: tree}
  - {src: usr/share/rung/examples, dst: /usr/share/rung/examples, type: tree}
  - {src: usr/share/rung/dask, dst: /usr/share/rung/dask, type: tree}
  - {src: usr/share/rung/proto, dst: /usr/share/rung/proto, type: tree}
  - {src: usr/share/rung/r, dst: /usr/share/rung/r, type: tree}
  - {src: usr/share/rung/snakemake, dst: /usr/share/rung/snakemake, type: tree}
  - {src: usr/share/rung/spark, dst: /usr/share/rung/spark, type: tree}
  # The alert rules, the Grafana dashboard, and the Spark plug-in if it was built.
  - {src: usr/share/rung/rung*.*, dst: /usr/share/rung/}
  - {src: usr/share/rung/etc/rung/*, dst: /etc/rung/, type: config|noreplace}
  - {src: usr/share/rung/etc/needrestart/conf.d/*, dst: /etc/needrestart/conf.d/, type: config|noreplace, packager: deb}
  - {src: debian/copyright, dst: /usr/share/doc/rung/copyright, packager: deb}
  - {src: debian/changelog.gz, dst: /usr/share/doc/rung/changelog.gz, packager: deb}
  - {src: debian/lintian-overrides, dst: /usr/share/lintian/overrides/rung, packager: deb}
  - {src: LICENSE, dst: /usr/share/licenses/rung/LICENSE, type: license, packager: rpm}

scripts:
  postinstall: scripts/postinstall
  preremove: scripts/preremove
  postremove: scripts/postremove

overrides:
  deb:
    depends:
      - libc6 (>= ${GLIBC})
      - systemd | systemd-sysusers
      - systemd | systemd-tmpfiles
    recommends: [ca-certificates]
    # For the examples.
    suggests: [python3, r-base-core]
  rpm:
    depends:
      - glibc >= ${GLIBC}
      - systemd
