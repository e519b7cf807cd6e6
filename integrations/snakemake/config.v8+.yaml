# Snakemake 8 and later read this in place of config.yaml. They need snakemake-executor-plugin-cluster-generic.
executor: cluster-generic
cluster-generic-submit-cmd: rung-submit {rule} {threads} {resources.mem_mb}
cluster-generic-status-cmd: rung-status
cluster-generic-cancel-cmd: rung-cancel
default-resources: [mem_mb=1024]
jobs: 100
seconds-between-status-checks: 1
max-status-checks-per-second: 50
