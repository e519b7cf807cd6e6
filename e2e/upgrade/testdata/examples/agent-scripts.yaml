health:
  scripts:
    - name: yarn
      command: /etc/hadoop/conf/health_check.sh    # a string runs in sh -c; a list runs as it is
      style: hadoop
    - name: clock
      command: [/usr/lib/nagios/plugins/check_ntp_time, -H, ntp.example.org]
      style: nagios
      interval: 5m     # default 30s
      timeout: 10s     # default 30s
