"""However a command ends, it names the cause in one line and leaves nothing running."""

import json
import os
import signal
import subprocess
import sys

import psutil
import pytest
from peers import TINY, kept_sessions, leaving_nothing
from support import TUTELAGE, alive, wait_until, write_experiment

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs /dev/full and subreapers")

UNTIDY = """
import atexit, multiprocessing, os, subprocess, sys, threading, time
from pathlib import Path
import gymnasium
from gymnasium.envs.classic_control import CartPoleEnv

log = open("unclosed.log", "a")

class Untidy(CartPoleEnv):
    def step(self, action):
        if "TUTELAGE_GROUP" not in os.environ and not Path("started").exists():
            threading.Thread(target=time.sleep, args=[600], daemon=False).start()
            subprocess.Popen(["sleep", "600"])
            subprocess.run("setsid env -i sleep 600 &", shell=True)
            log.write("kept")
            Path("started").touch()
            exec(os.environ["THEN"])
        return super().step(action)

gymnasium.register("Untidy-v0", Untidy, max_episode_steps=10)
"""
RUN = "run e.toml --out out --workers 1"


@pytest.fixture
def shell(tmp_path, monkeypatch):
    """Starts a line of bash, in which `tutelage` takes the shell's place."""
    write_experiment(tmp_path / "e.toml", **TINY | {"teacher": {"kind": "none"}})
    started = []

    def start(line):
        command = ["bash", "-c", line.replace("tutelage", 'exec "$0"'), *TUTELAGE]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        started.append(psutil.Popen(command, cwd=tmp_path, stdin=subprocess.DEVNULL, **pipes))
        return started[-1]

    with leaving_nothing(monkeypatch, tmp_path):
        yield start
        for process in filter(alive, started):
            process.kill()


def outcome(process):
    said = process.communicate(timeout=280)[1]
    return process.returncode, said


def status_of(folder):
    return json.loads((folder / "out/run.json").read_text())["status"]


NO_READER = "exec 9> >(:); wait $!; "  # makes 9 a pipe that nobody reads
FULL = "tutelage: cannot write to standard output: No space left on device\n"


@pytest.mark.parametrize("words", ["--help", "--version", "keys keys"])
@pytest.mark.parametrize(
    ("redirection", "expected"), [(">&-", (0, "")), (">&9", (0, "")), (">/dev/full", (1, FULL))]
)
def test_output_that_cannot_be_written(shell, words, redirection, expected):
    assert outcome(shell(f"{NO_READER} tutelage {words} {redirection}")) == expected


@pytest.mark.parametrize("redirection", ["2>&-", "2>&9", "2>/dev/full"])
def test_a_refusal_keeps_its_status_without_standard_error(shell, redirection):
    process = shell(f"{NO_READER} tutelage serve nobody --keys . {redirection}")
    assert (process.communicate(timeout=60), process.returncode) == (("", ""), 2)


def test_a_run_finishes_without_its_streams(shell, tmp_path):
    # Those that resume say so on standard error before they play.
    for sessions, (streams, status) in enumerate(
        [("<&- >&- 2>&-", 0), (">&9 2>&9", 0), (">/dev/full 2>/dev/full", 1)], 1
    ):
        line = f"{NO_READER} tutelage {RUN} --set sessions={sessions} {streams}"
        assert outcome(shell(line)) == (status, "")
        assert (status_of(tmp_path), len(kept_sessions(tmp_path / "out"))) == ("finished", sessions)


@pytest.mark.parametrize(("limit", "workers"), [(20, 1), (24, 2), (48, 8), (64, 32)])
def test_a_low_limit_on_open_files_is_named(shell, limit, workers):
    options = f"--workers {workers} --lanes 1 --set sessions=32"
    status, said = outcome(shell(f"ulimit -n {limit}; tutelage {RUN} {options}"))
    assert (status, said.count("\n")) == (1, 1), said
    assert f"too many open files: raise the limit (`ulimit -n` is {limit})" in said


def test_a_low_soft_limit_is_raised(shell):
    assert outcome(shell(f"ulimit -Sn 20; tutelage {RUN}")) == (0, "")


@pytest.mark.parametrize("transport", ["zmq", "direct"])
def test_running_out_of_memory_is_named(shell, tmp_path, monkeypatch, transport):
    (tmp_path / "sitecustomize.py").write_text(
        "import numpy\n"
        "zeros = numpy.zeros\n"
        "def greedy(*arguments, **options):\n"
        "    import sys\n"
        "    if '/agents/students/' in sys._getframe(1).f_code.co_filename:\n"
        "        zeros(2**60, 'u1')\n"
        "    return zeros(*arguments, **options)\n"
        "numpy.zeros = greedy\n"
    )
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=os.pathsep)
    monkeypatch.setenv("OPENBLAS_NUM_THREADS", "1")
    status, said = outcome(shell(f"tutelage {RUN} --transport {transport}"))
    assert (status, said.count("\n")) == (1, 1), said
    assert "out of memory, with 1.00 EiB more wanted" in said


@pytest.mark.parametrize("nohup", [False, True])
def test_a_hangup_keeps_finished_sessions_unless_it_is_ignored(shell, tmp_path, nohup):
    options = "--lanes 1 --set sessions=100000"
    process = shell("trap '' HUP; " * nohup + f"tutelage {RUN} {options}")
    wait_until(lambda: list(tmp_path.glob("out/pieces/*.npz")))
    for _ in range(2):  # from the shell, and from the terminal
        process.send_signal(signal.SIGHUP)
    if nohup:
        stored = len(list(tmp_path.glob("out/pieces/*.npz")))
        wait_until(lambda: len(list(tmp_path.glob("out/pieces/*.npz"))) > stored + 5, 60)
        process.terminate()
    assert outcome(process) == (130, "tutelage: interrupted; the same command resumes\n")
    assert status_of(tmp_path) == "interrupted"
    assert kept_sessions(tmp_path / "out", 100_000)


@pytest.mark.parametrize(
    ("then", "ending", "status"),
    [
        ("multiprocessing.Process(target=time.sleep, args=[600]).start()", None, 0),
        ("1 / 0", None, 1),
        ("os._exit(7)", None, 7),
        ("os.abort()", None, 128 + signal.SIGABRT),
        ("time.sleep(600)", signal.SIGTERM, 130),
        ("time.sleep(600)", signal.SIGUSR1, 128 + signal.SIGUSR1),
    ],
)
def test_what_an_environment_starts_ends_with_the_command(
    shell, tmp_path, monkeypatch, then, ending, status
):
    (tmp_path / "untidy.py").write_text(UNTIDY)
    keys = {"task": "gym:untidy:Untidy-v0", "teacher": {"kind": "none"}}
    write_experiment(tmp_path / "e.toml", sessions=1, episodes=2, **keys)
    monkeypatch.setenv("THEN", then)
    process = shell(f"ulimit -c 0; tutelage {RUN} --transport direct")
    if ending:
        wait_until((tmp_path / "started").exists)
        process.send_signal(ending)
    ended, said = outcome(process)  # whatever was left would hold the pipes open
    assert (ended, said.count("tutelage: ")) == (status, bool(status) and status != 7), said
    assert "Traceback" not in said
    assert (tmp_path / "started").exists()
    assert status or (tmp_path / "unclosed.log").read_text() == "kept"


def test_a_child_that_the_command_inherited_is_spared(shell):
    process = shell("exec > >(sleep 1; cat); tutelage --version")
    assert "Tutelage" in process.communicate(timeout=60)[0]
