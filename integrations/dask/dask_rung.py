"""Dask workers as Rung jobs, through dask-jobqueue.

    from dask_rung import RungCluster
    cluster = RungCluster(cores=2, memory="4GiB")
    cluster.adapt(maximum_jobs=20)

The scheduler and the workers admit only peers that hold a TLS key which is made for this one cluster.
"""

import os
import re
import shlex
from pathlib import Path

import dask
from dask_jobqueue.core import Job, JobQueueCluster
from distributed import Scheduler

# dask-jobqueue reads each of these for every kind of cluster.
_UNSET = """cores memory python processes interface local-directory shared-temp-directory
    extra env-extra job-extra log-directory""".split()
dask.config.update_defaults({"jobqueue": {"rung": {
    **dict.fromkeys(_UNSET),
    "name": "dask-worker",
    "shebang": "#!/bin/sh",
    "death-timeout": 60,
    "worker-command": "distributed.cli.dask_worker",
    "worker-extra-args": [],
    "job-script-prologue": [],
}}})

# With OpenSSL 3.4 and later, a write to one closed connection leaves an error queued that Python then reports on
# the thread's next healthy one (https://github.com/python/cpython/issues/148594). This runs here and in each worker.
_CLEAR_STALE_TLS_ERRORS = """
import _ssl, ctypes
from tornado.iostream import SSLIOStream

def afresh(call, clear):
    return lambda stream, data: (clear(), call(stream, data))[1]

clear = getattr(ctypes.PyDLL(getattr(_ssl, "__file__", None)), "ERR_clear_error", None)
for name in ("read_from_fd", "write_to_fd") if clear else ():
    setattr(SSLIOStream, name, afresh(getattr(SSLIOStream, name), clear))
"""
exec(_CLEAR_STALE_TLS_ERRORS, {})


def _pem(text_or_path):
    return text_or_path if "\n" in text_or_path else Path(text_or_path).read_text()


class RungJob(Job):
    """One worker. job_extra_directives are further flags of `rung submit`, such as ["--queue prod"]."""

    config_name = "rung"
    cancel_command = "rung cancel"

    def __init__(self, scheduler=None, name=None, security=None, **options):
        # The base class would put the paths of shared key files on the command line.
        super().__init__(scheduler=scheduler, name=name, **options)
        self.job_header = ""
        self._command_template += " --preload {0} --preload-nanny {0}".format(shlex.quote(_CLEAR_STALE_TLS_ERRORS))
        if "--dashboard-address" not in self._command_template:
            self._command_template = (
                f"DASK_DISTRIBUTED__WORKER__HTTP__ROUTES='[]' {self._command_template} --no-dashboard --dashboard-address 127.0.0.1:0")
        # Dask would go by the route to the Internet, which gives loopback or the wrong network on many clusters.
        if not re.search(r" --(host|interface|listen-address)\b", self._command_template):
            self._command_template += ' --host "$RUNG_HOST"'
        self._keys = {}
        if security:
            tls, prefix = security.get_tls_config_for_role("worker"), "DASK_DISTRIBUTED__COMM__"
            self._keys = {
                prefix + "REQUIRE_ENCRYPTION": "True",
                prefix + "TLS__CA_FILE": _pem(tls["ca_file"]),
                # A task that opens a client of its own needs the second role.
                **{f"{prefix}TLS__{role}__{part.upper()}": _pem(tls[part] or tls["cert"])
                   for role in ("WORKER", "CLIENT") for part in ("key", "cert")},
            }

    async def _submit_job(self, script):
        command = ["rung", "submit", "--name", self.job_name, "--cpu", str(self.worker_cores), "--memory", f"{self.worker_memory}B"]
        command += ["--ports", "1"]  # Only a task with ports is given RUNG_HOST.
        command += [f"--env={name}" for name in self._keys]
        command += shlex.split(" ".join(self.job_extra_directives))
        return await self._call(command + [script], env={**os.environ, **self._keys})


class _SchedulerWithoutPages(Scheduler):
    """Dask always opens an HTTP port, and serves logs there even with the dashboard off."""

    def __init__(self, **options):
        with dask.config.set({"distributed.scheduler.http.routes": []}):
            super().__init__(**{**options, "dashboard": False, "dashboard_address": "127.0.0.1:0"})


class RungCluster(JobQueueCluster):
    """Takes the arguments of dask-jobqueue's other clusters. A dashboard has no login, so it is off until given an address."""

    job_cls = RungJob

    def __init__(self, *args, security=True, scheduler_options=None, **options):
        if scheduler_options is None:
            scheduler_options = dask.config.get("jobqueue.rung.scheduler-options", {})
        if not scheduler_options.get("dashboard_address"):
            options.setdefault("scheduler_cls", _SchedulerWithoutPages)
        super().__init__(*args, security=security or None, scheduler_options=scheduler_options, **options)

    def _get_worker_security(self, security):
        return security  # Its keys stay in memory, where the base class would write them to a shared directory.
