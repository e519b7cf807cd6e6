# The settings that the first release's manual gave for an agent.
name: node1
rm: rm1.example.org:8040,rm2.example.org:8040
cpu: 4
memory: 8GiB
reserve: {cpu: 0.5, memory: 512MiB}
labels: {disk: ssd}
address: 192.0.2.1
account: nobody
env: {HADOOP_CONF_DIR: /etc/hadoop/conf}
mounts:
  - {path: /data, users: "*"}
  - {path: /data/lab, users: [ann, bob], writable: true, group: 4000}
log_dir: /var/log
log_cap: 100MiB
logs: {max_entries: 10000, max_bytes: 10GiB, max_age: 7d}
file_cache_size: 10GiB
images: {cache_size: 20GiB, max_size: 32GiB, max_entries: 1000000, stall: 2m, plain_http: ["registry.example.org:5000"]}
cgroup_parent: /rung
health:
  listen: 127.0.0.1:8042
  metrics_listen: "off"
  interval: 2s
  timeout: 10s
  disk: {unhealthy_above: 90%, healthy_below: 85%, min_free: 1GiB, ample_free: 50GiB}
  memory: {min_available: 128MiB, max_pressure: 20%}
  min_free_pids: 1000
  warn_only: [disk.root.space]
  scripts:
    - {name: yarn, command: /etc/hadoop/conf/health_check.sh, style: hadoop}
    - name: clock
      command: [/usr/lib/nagios/plugins/check_ntp_time, -H, ntp.example.org]
      style: nagios
      interval: 5m
      timeout: 10s
