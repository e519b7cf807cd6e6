health:
  alerts:
    webhook: https://chat.example.org/hooks/abc123
    command: mail -s "$RUNG_ALERT_SUMMARY" ops@example.org
