# One server and client, with its state on disk. The exec driver's chroot holds only
# what the tasks need, since filling the default one would dwarf everything else.
data_dir             = "/var/lib/nomad"
bind_addr            = "127.0.0.1"
log_level            = "error"
disable_update_check = true

advertise {
  http = "127.0.0.1"
  rpc  = "127.0.0.1"
  serf = "127.0.0.1"
}

consul {
  auto_advertise   = false
  server_auto_join = false
  client_auto_join = false
}

server {
  enabled          = true
  bootstrap_expect = 1
  heartbeat_grace  = "10m"
}

client {
  enabled           = true
  network_interface = "lo"
  cpu_total_compute = 4000
  memory_total_mb   = 1024
  gc_max_allocs     = 10000

  options = {
    "driver.allowlist"     = "exec"
    "fingerprint.denylist" = "env_aws,env_gce,env_azure,env_digitalocean,consul,vault"
  }

  chroot_env {
    "/usr/bin/true"                                  = "/bin/true"
    "/usr/bin/sleep"                                 = "/bin/sleep"
    "/usr/bin/date"                                  = "/bin/date"
    "/etc/passwd"                                    = "/etc/passwd"
    "/usr/lib/x86_64-linux-gnu/libc.so.6"            = "/lib/x86_64-linux-gnu/libc.so.6"
    "/usr/lib/x86_64-linux-gnu/ld-linux-x86-64.so.2" = "/lib64/ld-linux-x86-64.so.2"
  }
}
