"""Machines that differ from a developer's: their disks, their limits and their system."""

import os
import subprocess
import sys

import platformdirs
import pytest
from namespaces import unshared
from peers import TINY
from support import REPOSITORY, TUTELAGE, tutelage, write_experiment

KERNEL = """
from tutelage.protocol.support.jit import kernel

@kernel
def double(x):
    return 2 * x

print(double(2), double(0.25), double.stats.cache_hits.total())
"""
COMPILED, CACHED = "4 0.5 0\n", "4 0.5 2\n"


def python(script, *before):
    return subprocess.run([*before, sys.executable, "-c", script], capture_output=True, text=True)


@pytest.fixture
def use_kernel(tmp_path, monkeypatch):
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path / "cache"))
    (tmp_path / "cache").mkdir()
    (tmp_path / "doubling.py").write_text(KERNEL)

    def use(*before):
        command = [*before, sys.executable, "doubling.py"]
        ended = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
        assert (ended.returncode, ended.stderr) == (0, "")
        return ended.stdout

    return use


def test_a_damaged_kernel_cache_costs_one_compile(use_kernel, tmp_path):
    assert use_kernel() == COMPILED
    for pattern, damage in [
        ("*.nbi", lambda own, other: b""),
        ("*.nbc", lambda own, other: own[: len(own) // 2]),
        ("*.nbc", lambda own, other: own[:1000] + b"?" * 500 + own[1500:]),
        ("*.nbc", lambda own, other: other),  # as when the index was written, and the code not
    ]:
        files = {file: file.read_bytes() for file in tmp_path.rglob(pattern)}
        for file, other in zip(files, reversed(files.values()), strict=True):
            file.write_bytes(damage(files[file], other))
        assert use_kernel() == COMPILED
    assert use_kernel() == CACHED


@pytest.mark.parametrize("options", ["ro", "size=4k", "nr_inodes=4"])
def test_a_kernel_cache_that_cannot_be_written_costs_a_compile(use_kernel, tmp_path, options):
    assert use_kernel(*unshared("--mount", f"mount -t tmpfs -o {options} tmpfs cache")) == COMPILED
    assert not list(tmp_path.rglob("*.nbi"))  # beside the source, it would outlast an edit


@pytest.mark.parametrize("options", ["ro", "size=4k"])
def test_a_run_needs_no_writable_install_home_or_cache(tmp_path, monkeypatch, options):
    write_experiment(tmp_path / "e.toml", **TINY | {"teacher": {"kind": "none"}})
    run = ["run", "e.toml", "--workers", "1", "--transport", "fused"]
    assert tutelage(*run, "--out", "usual", cwd=tmp_path).returncode == 0
    kernels = os.environ.get("NUMBA_CACHE_DIR") or platformdirs.user_cache_dir("tutelage")
    (home := tmp_path / "home").mkdir()
    for name in ("XDG_CACHE_HOME", "XDG_CONFIG_HOME", "MPLCONFIGDIR"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("HOME", str(home))
    monkeypatch.setenv("NUMBA_CACHE_DIR", kernels)
    mounts = [f"mount --bind -o ro '{folder}' '{folder}'" for folder in (REPOSITORY, kernels)]
    private = unshared("--mount", f"mount -t tmpfs -o {options} tmpfs home", *mounts)
    command = [*private, *TUTELAGE, *run, "--out", "out"]
    ended = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=280)
    assert (ended.returncode, ended.stderr) == (0, "")
    assert (tmp_path / "out/report.html").exists()


@pytest.mark.parametrize(
    "change",
    [
        "del Identity._unique_ids",
        "Identity.from_function = lambda function, made=Identity.from_function(lambda: 0): made",
    ],
    ids=["gone", "unused"],
)
def test_a_numba_without_the_counter_that_we_set_is_refused(change):
    ended = python(
        f"from numba.core.bytecode import FunctionIdentity as Identity\n{change}\n"
        "import tutelage.protocol.support.jit"
    )
    assert "install the numba that Tutelage requires" in ended.stderr.splitlines()[-1]


def test_a_forked_role_numbers_its_symbols_apart():
    ended = python(
        "import os, tutelage.protocol.support.jit as jit\n"
        "child = os.fork()\n"
        "os.write(1, b'%d ' % next(jit.FunctionIdentity._unique_ids))\n"
        "child and os.wait()"
    )
    assert len(set(ended.stdout.split())) == 2


@pytest.mark.parametrize(
    "use",
    [
        "from tutelage.orchestrator.commands import main; main()",
        "from tutelage.orchestrator import run",
        "from tutelage.orchestrator import load",
        "from tutelage.agents.own import run_teacher",
    ],
)
def test_windows_is_refused_in_a_line_that_names_wsl(use):
    ended = python(
        "import os, signal, sys, msgspec, numba.extending, platformdirs, typer, zmq\n"
        "sys.modules['fcntl'] = sys.modules['resource'] = None\n"
        "del signal.SIGHUP, os.register_at_fork\n"
        f"sys.platform = 'win32'\n{use}"
    )
    *traceback, last = ended.stderr.splitlines()
    assert ended.returncode
    assert "WSL" in last
    assert not (traceback and "main" in use)


def test_the_connections_of_1024_workers_fit_under_the_usual_soft_limit():
    ended = python(
        "import resource\n"
        "from tutelage.protocol.transport.connection import Connection\n"
        "hard = resource.getrlimit(resource.RLIMIT_NOFILE)[1]\n"
        "resource.setrlimit(resource.RLIMIT_NOFILE, (1024, hard))\n"
        "pairs = [(Connection('one', 60), Connection('other', 60)) for _ in range(1024)]\n"
        "for server, client in pairs:\n"
        "    server.bind('ipc://*')\n"
        "    client.connect(server.socket.last_endpoint.decode())\n"
        "print(sum(client.met(60) for _, client in pairs))\n"
        "[end.close() for pair in pairs for end in pair]"
    )
    assert (ended.stdout, ended.stderr) == ("1024\n", "")
