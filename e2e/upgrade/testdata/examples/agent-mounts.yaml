rm: rm1.example.org:8040,rm2.example.org:8040
labels: {disk: ssd}
env: {HADOOP_CONF_DIR: /etc/hadoop/conf}
mounts:
  - {path: /data, users: "*"}
  - {path: /data/lab, users: [ann, bob], writable: true, group: 4000}
