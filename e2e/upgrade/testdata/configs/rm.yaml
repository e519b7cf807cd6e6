# The settings that the first release's manual gave for an RM.
name: rm1
socket: /run/rung/rm.sock
listen: ":8040"
advertise: rm1.example.org:8040
certificate_lifetime: 2160h
blobs: s3://bucket/rung
etcd:
  endpoints: [https://etcd1.example.org:2379, https://etcd2.example.org:2379]
  prefix: /rung/
  ca_file: /etc/rung/etcd-ca.pem
  cert_file: /etc/rung/etcd.pem
  key_file: /etc/rung/etcd.key
  username: rung
  password_file: /etc/rung/etcd.password
failover: manual
node_expiry: 20m
ports: {first: 21000, last: 21999}
limits: {queued_jobs: 500, calls_per_second: 100, stored_bytes: 1TiB}
history: {max_age: 720h, max_records: 1GiB, max_blobs: 1TiB, min_age: 2h}
scheduling:
  preempt_after: 1m
  gather_after: 20s
  host_wait: 1s
  rack_wait: 0s
  retry_wait: 3s
  master_share: 0.25
  backlog: 0
  queues:
    - name: default
    - name: prod
      weight: 3
      guarantee: {cpu: 400, memory: 1TiB}
      users: [etl, reports]
    - name: students
      cap: {cpu: 100}
    - name: students.first
      cap: {cpu: 200}
    - name: root.etl
blacklist:
  mode: observe
  faults: 4
  odds: 1000000
  half_life: 6h
  vouch: 24h
  cluster_cap: 0.5
  job_cap: 0.25
  job_bar: 10m
  first_bar: 1h
  bar_growth: 24
  longest_bar: 7d
  forgive: 24h
  probation_tasks: 1
  probation_successes: 20
  probation_odds: 20
  throttle_after: 4
  quick: 10s
  first_pause: 1s
  longest_pause: 5m
racks: {script: /bin/true, script_hosts: 1, script_time: 10s, check_every: 1s}
health:
  listen: "off"
  alerts:
    webhook: https://chat.example.org/hooks/abc123
    command: mail -s "$RUNG_ALERT_SUMMARY" ops@example.org
