name: wordcount
files: [corpus, map.sh, reduce.sh]      # relative to this file
setup:
  command: test -d corpus               # a string runs in sh -c; a list runs as it is
stages:
  - {name: map, count: 8, cpu: 0.5, memory: 128MiB, command: ./map.sh}
  - {name: reduce, count: 2, inputs: ["map/*/part-{index}"], command: ./reduce.sh}
cleanup:
  command: echo "job $RUNG_JOB $RUNG_OUTCOME"
