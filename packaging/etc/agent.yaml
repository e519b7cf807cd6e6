# The Rung agent. With nothing set here it serves the cluster that this host
# joined with `rungd join`, or else the RM on this host.
# Every setting is in /usr/share/doc/rung/manual/reference/settings.md.
# After a change: systemctl reload rung-agent, or restart where it says so.
# Neither disturbs a task.

# The RMs, in place of those that the join token named. Needs a restart.
#rm: rm1.example.org:8040,rm2.example.org:8040

# Room for work. The default is the host's, less a reserve for cleanups and
# headroom for the system. Needs a restart.
#cpu: 4
#memory: 8GiB

# Directories on several disks, over which tasks are spread. Needs a restart.
#work_dirs: [/disk1/rung, /disk2/rung]

# What a stage's constraints can ask for.
#labels: {disk: ssd}

# Variables for every task.
#env: {TZ: UTC}

# MapReduce's shuffle service, which listens on port 13563. Needs a restart.
#yarn: {enabled: true}

# Whom root's `docker login` on this host serves. The default is nobody.
#images: {credentials: [{repository: registry.example.com/team, users: [ann, bob]}]}

# Host paths that tasks may ask for with --mount. The tasks of other users cannot read them.
#mounts:
#  - {path: /data, users: "*"}
#  - {path: /scratch, users: [ann, bob], writable: true}
