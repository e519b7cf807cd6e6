name: nightly-report
singleton: true     # refused while last night's is unfinished
notify: true        # a failure goes through the admin's alert hooks
stages:
  - name: report
    time: 2h
    retries: 1
    command: df -h > "$RUNG_OUT/report.txt"
