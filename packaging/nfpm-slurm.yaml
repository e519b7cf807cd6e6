# Slurm's commands for every user of a host. They are links, since rung acts by the name that it is started under.
name: rung-slurm
arch: all
version: ${PACKAGE_VERSION}
version_schema: none
section: admin
priority: optional
maintainer: ${MAINTAINER}
homepage: https://github.com/rung/rung
license: Apache-2.0
description: |-
  Slurm's commands for the Rung batch cluster manager
  It puts sbatch, srun, squeue, sacct, scancel, sinfo and scontrol on the path.
  They act on jobs in Rung, so scripts and tools for Slurm run unchanged.
umask: 0o022

contents:
  - {src: rung, dst: /usr/bin/sbatch, type: symlink}
  - {src: rung, dst: /usr/bin/srun, type: symlink}
  - {src: rung, dst: /usr/bin/squeue, type: symlink}
  - {src: rung, dst: /usr/bin/sacct, type: symlink}
  - {src: rung, dst: /usr/bin/scancel, type: symlink}
  - {src: rung, dst: /usr/bin/sinfo, type: symlink}
  - {src: rung, dst: /usr/bin/scontrol, type: symlink}
  - {src: debian/copyright, dst: /usr/share/doc/rung-slurm/copyright, packager: deb}
  - {src: debian/slurm-changelog.gz, dst: /usr/share/doc/rung-slurm/changelog.gz, packager: deb}

overrides:
  deb:
    depends: ["rung (>= ${PACKAGE_VERSION})"]
    conflicts: [slurm-client]
  rpm:
    depends: ["rung >= ${PACKAGE_VERSION}"]
    conflicts: [slurm]
