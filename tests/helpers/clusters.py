"""Real Dask clusters on loopback, each process in a folder of its own."""

import json
import os
import re
import subprocess
import sys
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil
from distributed import Client, Security
from support import REPOSITORY, alive, wait_until

LOOPBACK = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
RESULTS = ("episodes.parquet", "evaluations.parquet", "ledger.parquet", "summary.csv")


class Cluster:
    def __init__(self, home, tls=None):
        self.home, self.tls, self.processes = home, tls, {}
        self.flags = tls_flags(tls) if tls else []

    def start(self, name, *arguments, env=None):
        folder = self.home / name
        folder.mkdir(parents=True, exist_ok=True)
        command = [Path(sys.executable).with_name("dask"), *arguments, *LOOPBACK, *self.flags]
        with (folder / "log").open("wb") as log:
            self.processes[name] = psutil.Popen(
                command,
                cwd=folder,
                env=os.environ | (env or {}),
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            )
        return self.processes[name]

    def start_scheduler(self):
        file = self.home / "scheduler" / "address.json"
        self.start("scheduler", "scheduler", "--port", "0", "--scheduler-file", file)
        wait_until(lambda: file.exists() and file.read_text().endswith("}"))
        self.address = json.loads(file.read_text())["address"]
        security = self.tls and Security(tls_ca_file=str(self.tls), tls_client_cert=str(self.tls))
        self.client = Client(self.address, security=security, set_as_default=False)

    def hire(self, *names, env=None):
        """Start a worker of each name, and wait until they have joined."""
        for name in names:
            options = ["--name", name, "--nthreads", "1", "--no-nanny", "--local-directory", "."]
            self.start(name, "worker", self.address, *options, env=env)
        wait_until(lambda: set(names) <= set(self.workers()))

    def kill(self, name):
        _kill(self.processes[name])
        wait_until(lambda: name not in self.workers())

    def workers(self):
        """Each one's address, by name."""
        workers = self.client.scheduler_info(-1)["workers"]
        return {about["name"]: address for address, about in workers.items()}

    def roles(self, *names):
        """The processes that these workers, or all of them, have started."""
        workers = [self.processes[name] for name in names or self.processes]
        return [role for worker in workers for role in descendants(worker)]


@contextmanager
def dask_cluster(home, *workers, tls=None):
    cluster = Cluster(home, tls)
    try:
        cluster.start_scheduler()
        with cluster.client:
            cluster.hire(*workers)
            yield cluster
    finally:
        for process in cluster.processes.values():
            _kill(process)


def _kill(process):
    with suppress(psutil.NoSuchProcess):
        process.kill()
    process.wait()


def descendants(process):
    with suppress(psutil.NoSuchProcess):
        return [child for child in process.children(recursive=True) if alive(child)]
    return []


def make_certificate(path):
    """A certificate and its key in one file, which is its own CA."""
    security = Security.temporary()
    path.write_text(security.tls_client_cert + security.tls_client_key)
    return path


def tls_flags(file):
    return ["--tls-ca-file", file, "--tls-cert", file, "--tls-key", file]


def assert_identical(folder, reference):
    """Byte for byte."""
    for name in RESULTS:
        assert (folder / name).read_bytes() == (reference / name).read_bytes(), name


def stored_shards(folder):
    return {path.name: path.stat().st_mtime_ns for path in folder.glob("pieces/*.npz")}


def snippet(page, label):
    """The block of code that follows this comment in a page of the docs."""
    text = (REPOSITORY / "docs" / page).read_text()
    return re.search(f"<!-- {label} -->\n```\\w+\n(.*?)```", text, re.DOTALL)[1]
