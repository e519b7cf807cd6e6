# Alert rules for Rung. Scrape each daemon's health.metrics_listen in a job whose name starts with "rung",
# and add this file to rule_files.
groups:
  - name: rung
    rules:
      - alert: RungDaemonDown
        expr: up{job=~"rung.*"} == 0
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} does not answer. Look at its service and its log."

      - alert: RungRMUnhealthy
        expr: rung_healthy{daemon="rm"} == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "The RM on {{ $labels.instance }} is unhealthy. Its health page says why."

      - alert: RungCheckFailing
        expr: rung_health_check_failing{mount=""} == 1
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.check }} fails on {{ $labels.instance }}. Run rung health there."

      - alert: RungMountFailing
        expr: rung_health_check_failing{mount!=""} == 1
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} takes no task that needs {{ $labels.mount }}. Run rung health there."

      - alert: RungDiskFilling
        expr: predict_linear(rung_disk_free_bytes[1h], 4 * 3600) < 0 and rung_disk_free_bytes / rung_disk_size_bytes < 0.3
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "The {{ $labels.disk }} disk of {{ $labels.instance }} will be full within four hours."

      - alert: RungCleanupWaiting
        expr: rung_lane_oldest_wait_seconds{lane="cleanup"} > 60
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: "A cleanup has waited over a minute on {{ $labels.instance }}. Its reserve may be too small."

      - alert: RungLogsLost
        expr: increase(rung_log_lost_total[15m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} pruned logs before the RM had a copy. Check the blob store, or raise the limits under logs."

      - alert: RungAlertsDropped
        expr: increase(rung_alerts_dropped_total[15m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} could not deliver its own alerts. Check health.alerts."

      - alert: RungNodesOut
        expr: rung_nodes{state=~"lost|blacklisted"} > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Nodes that are {{ $labels.state }}: {{ $value }}. Run rung nodes, and then rung why NODE."

      - alert: RungManyNodesOut
        expr: sum without (state) (rung_nodes{state=~"lost|blacklisted|unhealthy"}) / sum without (state) (rung_nodes) > 0.25
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $value | humanizePercentage }} of the nodes take no work. Run rung nodes."
