"""Whole runs in which a real process misbehaves, dies, freezes or never starts."""

import signal
import subprocess
import threading
import time
from contextlib import closing, contextmanager

import numpy as np
import psutil
import pytest
from peers import TINY, assert_same_play, external, flawed, kept_sessions, leaving_nothing, run_tiny
from support import TUTELAGE, alive, wait_until, write_experiment

from tutelage.agents.experts.tiled import from_table
from tutelage.agents.students.tiled import Sarsa
from tutelage.agents.teachers.early import Early
from tutelage.environment.tasks.mountain_car import MountainCar
from tutelage.orchestrator import Experiment, Fault, load, run
from tutelage.orchestrator.execution.pairings import (
    File,
    Pairing,
    PreparedTeacher,
    SessionConfig,
    SessionRef,
)
from tutelage.orchestrator.execution.trio import LaunchOptions
from tutelage.orchestrator.execution.worker import Worker
from tutelage.orchestrator.processes.group import ProcessGroup
from tutelage.protocol.messages import Busy, Stop
from tutelage.protocol.transport.connection import POLL_SECONDS, START_GRACE, Connection

ROLES = ("environment", "student", "teacher")
DEADLINE = 3


@pytest.fixture(autouse=True)
def nothing_is_left(monkeypatch, tmp_path):
    with leaving_nothing(monkeypatch, tmp_path):
        yield


def case(*values):
    return pytest.param(*values, id="-".join(values[:2]))


@pytest.mark.parametrize(
    ("role", "flaw", "named"),
    [
        case("teacher", "dies", "died with status 3"),
        case("student", "dies", "died with status 3"),
        case("teacher", "garbage", "a message must be well formed"),
        case("student", "garbage", "a message must be well formed"),
        case("teacher", "short", "one row for each row of its request (expected 8 bytes, got 7)"),
        case("student", "long", "one row for each row of its request (expected 8 bytes, got 12)"),
        case(
            "teacher", "out-of-range", "one of the task's (sent 7 in session 2, episode 0, step 0)"
        ),
        case("student", "out-of-range", "one of the task's (sent 7 in session 2"),
        case("teacher", "nan", "an action must be one of the task's"),
        case("student", "nan-list", "well formed (Expected `bytes`, got `array` - at `$.rows`"),
        case("teacher", "duplicate", "a role may speak only in its turn"),
        case("student", "duplicate", "a role may speak only in its turn"),
        case("teacher", "late", f"missed its deadline of {DEADLINE} s"),
        case("teacher", "intrudes", "a teacher may advise only where a question is open"),
        case("teacher", "overspends", "a teacher may not advise past its budget"),
        case("student", "disobeys", "a step must be the advised action"),
        case("teacher", "large", "size limit (expected 1,048,576 bytes, got 2,097,"),
        case("teacher", "huge", "sent a message over 256 MiB"),
        case("teacher", "nested", "well formed (nested too deeply"),
        case("teacher", "gives-up", "gave up: secret ?[2J"),
    ],
)
def test_a_flaw_stops_the_run_by_name_and_finished_sessions_are_kept(role, flaw, named, tmp_path):
    keys = {role: external(flawed(role, flaw, from_session=2))}
    with pytest.raises(Fault) as fault:
        run_tiny(tmp_path, keys | ({"deadline": DEADLINE} if flaw == "late" else {}))
    first, *rest = str(fault.value).splitlines()
    assert first.startswith(f"the {role} ")
    assert named in first
    assert rest == [f"The end of the {role}'s output:", f"last words of {flaw}"]
    assert kept_sessions(tmp_path / "out") == [0, 1]


@pytest.mark.parametrize(
    ("command", "named"),
    [
        (flawed("teacher", "version"), r"^the teacher .* the version .*\(expected 1 to 2, got 3\)"),
        (["./no-such-program"], "^the teacher could not start\n.*\n./no-such-program: No such"),
    ],
    ids=["version", "missing"],
)
def test_a_program_that_cannot_join_is_named(command, named, tmp_path):
    with pytest.raises(Fault, match=named):
        run_tiny(tmp_path, {"teacher": external(command)})


@pytest.mark.parametrize("role", ROLES)
def test_a_role_that_never_starts_is_given_up(role, tmp_path, monkeypatch):
    keys = {"deadline": 1}
    if role == "environment":
        monkeypatch.setattr(ProcessGroup, "environment", lambda *_: ["sleep", "1000"])
    else:
        keys[role] = external(flawed(role, "absent"))
    with pytest.raises(Fault, match=f"^the {role} never connected.* 1 s .and 10 s to start"):
        run_tiny(tmp_path, keys)


@pytest.mark.parametrize("flaw", ["floods", "thinks", "spawns", "lingers"])
def test_a_harmless_habit_changes_no_result(flaw, tmp_path):
    def results(habit):
        keys = {"teacher": external(flawed("teacher", habit)), "deadline": 2}
        return run_tiny(tmp_path / habit, keys)

    assert_same_play(results(flaw), results("none"))
    if flaw == "spawns":
        assert not psutil.pid_exists(int((tmp_path / "spawns/grandchild").read_text()))


def test_a_flood_does_not_fill_the_disk(tmp_path):
    with closing(ProcessGroup()) as group:
        flood = "head -c 30000000 /dev/zero >&2; echo the end >&2"
        group.start({"teacher": ["sh", "-c", flood]}, tmp_path)
        assert group.wait(["teacher"], 60) == {"teacher": 0}
        wait_until(lambda: (group.folder / "teacher.log").stat().st_size <= 2**20, 10)
        assert 2000 < len(str(group.explain(Fault("the teacher left", "teacher")))) < 2200


@contextmanager
def linked():
    with closing(ProcessGroup()) as group, closing(Connection("teacher", 1)) as bound:
        bound.bind(group.endpoint("teacher"))
        with closing(Connection("environment", 20)) as connected:
            connected.connect(group.endpoint("teacher"))
            yield bound, connected


@pytest.mark.parametrize("side", [1, -1], ids=["bound", "connected"])
def test_last_words_are_heard_even_after_their_speaker_has_gone(side):
    with linked() as connections:
        sender, listener = connections[::side]
        wait_until(lambda: sender.met() and listener.met())
        sender.send(Stop(7))
        sender.close()
        for _ in range(5):
            time.sleep(POLL_SECONDS)
            assert listener.trouble() is None
        assert listener.receive() == Stop(7)
        with pytest.raises(Fault, match="hung up"):
            listener.receive()


def test_being_busy_has_a_limit():
    with linked() as (ours, theirs):
        ours.max_busy = 0.5
        ours.while_waiting = lambda: (time.sleep(POLL_SECONDS), theirs.send(Busy(0)))
        with pytest.raises(Fault, match=r"0\.5 s more of being busy"):
            ours.receive()


def test_a_first_compile_trips_no_deadline(tmp_path, monkeypatch):
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path / "cold"))
    expert = File("expert", from_table(np.zeros((1, 3)), 2, 0))
    ref = SessionRef(Pairing(Sarsa(), (PreparedTeacher(Early(), 5, {"expert": expert}),)), 0)
    with closing(Worker(LaunchOptions(1, tmp_path), stopping=threading.Event())) as worker:
        outcome = worker.play(SessionConfig(MountainCar(), 2, 0, "test"), [ref], "zmq").whole()
    assert len(outcome.ledger) == 5
    assert list((tmp_path / "cold").rglob("*.nbi"))


LONG = TINY | {"task": "mountain-car", "sessions": 4000, "episodes": 30, "budget": 10_000}


@contextmanager
def under_way(folder, **keys):
    """The command, once it has stored a session; and its built-in roles by their names in `ps`."""
    write_experiment(folder / "e.toml", **LONG | keys)
    command = [*TUTELAGE, "run", "e.toml", "--out", "out", "--workers", "1", "--lanes", "1"]
    pipes = {"stdout": subprocess.DEVNULL, "stderr": subprocess.PIPE, "text": True}
    with psutil.Popen(command, cwd=folder, **pipes) as process:
        try:
            wait_until(lambda: list(folder.glob("out/pieces/*.npz")) or not alive(process), 280)
            family = process.children(recursive=True)
            roles = {" ".join(p.cmdline()).strip().removeprefix("tutelage "): p for p in family}
            yield process, roles | {"launcher": roles["environment"].parent()}
        finally:
            if alive(process):
                process.kill()


def ending(process):
    """Its status, its message, and the seconds that it took to end."""
    start = time.monotonic()
    message = process.communicate(timeout=60)[1]
    assert message.count("tutelage: ") == 1
    assert "Traceback" not in message
    return process.returncode, message, time.monotonic() - start


@pytest.mark.parametrize(
    "role",
    [*ROLES, "launcher"],
)
def test_a_killed_role_ends_the_run_within_five_seconds(role, tmp_path):
    with under_way(tmp_path) as (process, roles):
        roles[role].kill()
        status, message, seconds = ending(process)
    assert (status, seconds < 5) == (1, True)
    assert f"tutelage: the {role} died of signal 9" in message
    assert kept_sessions(tmp_path / "out", LONG["sessions"])


@pytest.mark.parametrize("role", ROLES)
def test_a_frozen_role_is_noticed_at_its_deadline(role, tmp_path):
    with under_way(tmp_path, deadline=DEADLINE) as (process, roles):
        time.sleep(0.3)  # mostly past the start of the next batch, which has more time
        roles[role].suspend()
        status, message, seconds = ending(process)
    assert status == 1
    assert f"tutelage: the {role} missed its deadline of {DEADLINE} s" in message
    assert DEADLINE - 0.5 < seconds < DEADLINE + 5 + START_GRACE * ("to start" in message)
    assert kept_sessions(tmp_path / "out", LONG["sessions"])


def test_roles_that_are_slow_inside_the_deadline_change_no_result(tmp_path):
    keys = {"sessions": 8, "deadline": 4}
    with under_way(tmp_path, **keys) as (process, roles):
        for role in ROLES:
            roles[role].suspend()
            time.sleep(2)
            assert alive(process)
            roles[role].resume()
            time.sleep(0.1)
        assert process.wait(120) == 0
    unhindered = run(Experiment(**LONG | keys), tmp_path / "plain", transport="fused", report=False)
    assert_same_play(load(tmp_path / "out"), unhindered)


def test_ctrl_c_ends_the_run_within_seconds(tmp_path):
    with under_way(tmp_path) as (process, _):
        process.send_signal(signal.SIGINT)
        status, message, seconds = ending(process)
    assert (status, seconds < 5) == (130, True)
    assert "the same command resumes" in message
    assert kept_sessions(tmp_path / "out", LONG["sessions"])


def test_killing_the_orchestrator_leaves_no_process_grandchild_or_socket(tmp_path):
    keys = {"teacher": external(flawed("teacher", "spawns")), "episodes": 2}
    with under_way(tmp_path, **keys) as (process, roles):
        grandchild = psutil.Process(int((tmp_path / "grandchild").read_text()))
        roles["student"].suspend()  # so that it cannot leave by itself
        process.kill()
        wait_until(lambda: not any(map(alive, [grandchild, *roles.values()])), 5)
    assert kept_sessions(tmp_path / "out", LONG["sessions"])


def test_the_command_needs_no_standard_input(tmp_path):
    write_experiment(tmp_path / "e.toml", **TINY)
    command = ["sh", "-c", '"$0" run e.toml <&-', *TUTELAGE]
    assert subprocess.run(command, cwd=tmp_path, timeout=280).returncode == 0


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGHUP])
def test_a_signal_amid_the_forking_of_launchers_ends_the_run(ending, tmp_path):
    write_experiment(tmp_path / "e.toml", **LONG)
    command = [*TUTELAGE, "run", "e.toml", "--workers", "16"]
    with psutil.Popen(command, cwd=tmp_path, stderr=subprocess.DEVNULL) as process:
        while len(launchers := process.children()) < 3:
            assert alive(process)
        process.send_signal(ending)
        assert process.wait(20) in (130, -signal.SIGHUP)
    wait_until(lambda: not any(map(alive, launchers)), 5)
