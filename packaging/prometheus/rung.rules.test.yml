# Each rule has a series that must fire it and one that must not.
rule_files: [rung.rules.yml]
tests:
  - interval: 1m
    input_series:
      - {series: 'up{job="rung-agent", instance="a"}', values: 0x60}
      - {series: 'up{job="rung-agent", instance="b"}', values: 1x60}
      - {series: 'up{job="other", instance="c"}', values: 0x60}
      - {series: 'rung_healthy{daemon="rm", instance="rm"}', values: 0x60}
      - {series: 'rung_healthy{daemon="agent", instance="a"}', values: 0x60}
      - {series: 'rung_health_check_failing{check="pids", instance="a"}', values: 1x60}
      - {series: 'rung_health_check_failing{check="pids", instance="b"}', values: 0x58 1 1}
      - {series: 'rung_health_check_failing{check="mount", mount="/data", instance="a"}', values: 1x60}
      - {series: 'rung_disk_size_bytes{disk="work", instance="a"}', values: 1000x60}
      - {series: 'rung_disk_free_bytes{disk="work", instance="a"}', values: 280-2x60}
      - {series: 'rung_disk_size_bytes{disk="work", instance="b"}', values: 1000x60}
      - {series: 'rung_disk_free_bytes{disk="work", instance="b"}', values: 200x60}
      - {series: 'rung_lane_oldest_wait_seconds{lane="cleanup", instance="a"}', values: 0+60x60}
      - {series: 'rung_lane_oldest_wait_seconds{lane="work", instance="a"}', values: 0+60x60}
      - {series: 'rung_log_lost_total{instance="a"}', values: 0+1x60}
      - {series: 'rung_log_lost_total{instance="b"}', values: 5x60}
      - {series: 'rung_alerts_dropped_total{instance="a"}', values: 0+1x60}
      - {series: 'rung_alerts_dropped_total{instance="b"}', values: 5x60}
      - {series: 'rung_nodes{state="ready", instance="rm"}', values: 6x60}
      - {series: 'rung_nodes{state="lost", instance="rm"}', values: 1x30 4x30}
      - {series: 'rung_nodes{state="blacklisted", instance="rm"}', values: 0x60}
    alert_rule_test:
      - {eval_time: 30m, alertname: RungManyNodesOut, exp_alerts: []}
      - eval_time: 60m
        alertname: RungDaemonDown
        exp_alerts:
          - exp_labels: {severity: warning, job: rung-agent, instance: a}
            exp_annotations: {summary: "a does not answer. Look at its service and its log."}
      - eval_time: 60m
        alertname: RungRMUnhealthy
        exp_alerts:
          - exp_labels: {severity: critical, daemon: rm, instance: rm}
            exp_annotations: {summary: "The RM on rm is unhealthy. Its health page says why."}
      - eval_time: 60m
        alertname: RungCheckFailing
        exp_alerts:
          - exp_labels: {severity: warning, check: pids, instance: a}
            exp_annotations: {summary: "pids fails on a. Run rung health there."}
      - eval_time: 60m
        alertname: RungMountFailing
        exp_alerts:
          - exp_labels: {severity: warning, check: mount, mount: /data, instance: a}
            exp_annotations: {summary: "a takes no task that needs /data. Run rung health there."}
      - eval_time: 60m
        alertname: RungDiskFilling
        exp_alerts:
          - exp_labels: {severity: warning, disk: work, instance: a}
            exp_annotations: {summary: "The work disk of a will be full within four hours."}
      - eval_time: 60m
        alertname: RungCleanupWaiting
        exp_alerts:
          - exp_labels: {severity: warning, lane: cleanup, instance: a}
            exp_annotations: {summary: "A cleanup has waited over a minute on a. Its reserve may be too small."}
      - eval_time: 60m
        alertname: RungLogsLost
        exp_alerts:
          - exp_labels: {severity: warning, instance: a}
            exp_annotations: {summary: "a pruned logs before the RM had a copy. Check the blob store, or raise the limits under logs."}
      - eval_time: 60m
        alertname: RungAlertsDropped
        exp_alerts:
          - exp_labels: {severity: warning, instance: a}
            exp_annotations: {summary: "a could not deliver its own alerts. Check health.alerts."}
      - eval_time: 60m
        alertname: RungNodesOut
        exp_alerts:
          - exp_labels: {severity: warning, state: lost, instance: rm}
            exp_annotations: {summary: "Nodes that are lost: 4. Run rung nodes, and then rung why NODE."}
      - eval_time: 60m
        alertname: RungManyNodesOut
        exp_alerts:
          - exp_labels: {severity: critical, instance: rm}
            exp_annotations: {summary: "40% of the nodes take no work. Run rung nodes."}
