env: {HADOOP_CONF_DIR: /etc/hadoop/conf}
