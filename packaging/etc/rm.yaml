# The Rung resource manager. It works with nothing set here.
# Every setting is in /usr/share/doc/rung/manual/reference/settings.md.
# After a change: systemctl reload rung-rm, or restart where it says so.

# Serve other hosts, with mutual TLS. Needs a restart.
#listen: ":8040"

# The address that join tokens carry, on a host with several. Needs a restart.
#advertise: rm1.example.org:8040

# Who is an admin besides root: users, and groups of this host.
#admins: [alice, "@adm"]

# How long a node may be silent before its tasks run again elsewhere.
#node_expiry: 30s

# The same, for tasks with a writable mount or `rerun: false`, and when most nodes fall silent together.
#task_lease: 10m

# How long finished jobs are kept, with their logs and outputs.
#history:
#  max_age: 720h

# For each user. By default it is half of the blobs' disk, or 1TiB in S3.
#limits:
#  stored_bytes: 1TiB

# Several RMs share an etcd and a blob store. Needs a restart.
# They also need the same key in /var/lib/rung/rm/state/secret.key.
# See /usr/share/doc/rung/manual/guides/failover.md.
# Credentials for S3 go in rm.env, beside this file.
#etcd:
#  endpoints: [https://etcd1.example.org:2379, https://etcd2.example.org:2379]
#blobs: s3://bucket/rung
