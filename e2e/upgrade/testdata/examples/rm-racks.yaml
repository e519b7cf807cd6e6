racks:
  table: /etc/rung/racks.txt
