# Every key that the first release's manual gave for a job, in each spelling that it allowed.
Name: keys
files: "*.sh"
env: {A: b}
mounts: /data
queue: default
priority: -1000
after: [1, 2]
notify: true
singleton: true
setup: {command: [test, -d, /data]}
stages:
  - &sized
    name: sized
    command: ./map.sh
    count: 4
    max-running: 2
    cpu: 0.01
    memory: 1.5 GB
    burst: true
    disk: 2g
    pids: 100
    time: 7d
    grace: 1h
    retries: 100
    env: {B: c}
    mounts: [/data/lab:rw]
    workdir: /data
  - {<<: *sized, name: merged, memory: 512M, time: 1h30m, inputs: [sized, "sized/{index}", "setup/0/*.idx"]}
  - {name: lines, command: "true", each: items.csv, rerun: false, image: "debian:12", node: node1}
  - {name: rows, command: "true", each_row: items.csv, constraints: {gpu: a100}, prefer_hosts: node1, prefer_racks: [/r1], spread: true}
  - {name: gang, command: "true", count: 2, gang: true, leader: true, ports: 1}
  - {name: master, command: "true", master: true}
  - {name: service, command: "true", service: true}
cleanup: {command: "true", grace: 1m}
