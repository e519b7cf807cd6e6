scheduling:
  queues:
    - name: default
    - name: prod
      weight: 3
      guarantee: {cpu: 400, memory: 1TiB}
      users: [etl, reports]
    - name: students
      cap: {cpu: 100}
