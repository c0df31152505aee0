"""Runs on real Dask clusters: a scheduler and workers as separate processes on loopback."""

import os
import re
import shutil
import signal
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import psutil
import pytest
from clusters import (
    assert_identical,
    dask_cluster,
    descendants,
    make_certificate,
    snippet,
    stored_shards,
    tls_flags,
)
from support import EVERY_STAGE, REPOSITORY, TUTELAGE, alive, tutelage, wait_until, write_experiment

from tutelage.orchestrator import BadInput, Experiment, Fault, run
from tutelage.orchestrator.cluster.preflight import Requirements
from tutelage.orchestrator.progress import ProgressBar

KEYS = EVERY_STAGE | {
    "sessions": 12,
    "expert": {"kind": "learned", "learners": 4, "episodes": 60},
    "teacher": [{"kind": "none"}, {"kind": "early"}, {"kind": "mistake-correcting"}],
}
ENDLESS = KEYS | {"sessions": 3000, "teacher": {"kind": "none"}}
pytestmark = pytest.mark.xdist_group("cluster")


@pytest.fixture(scope="module")
def local(tmp_path_factory):
    return run(
        Experiment(**KEYS), tmp_path_factory.mktemp("local"), transport="fused", report=False
    )


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with dask_cluster(tmp_path_factory.mktemp("cluster"), "ash", "birch") as cluster:
        yield cluster


def leftovers(cluster):
    """What runs have left on the scheduler, and the processes that they have left on workers."""

    def kept(dask_scheduler):
        held = (dask_scheduler.tasks, dask_scheduler.task_metadata, dask_scheduler.worker_plugins)
        names = [str(name) for holder in (*held, dask_scheduler.plugins) for name in holder]
        return [name for name in names if name.startswith("tutelage")]

    return [*cluster.client.run_on_scheduler(kept), *cluster.roles()]


@contextmanager
def under_way(cluster, folder, *options):
    """The command, once it has stored a piece of a run that would go on for minutes."""
    file = write_experiment(folder / "endless.toml", **ENDLESS)
    command = [*TUTELAGE, "run", file, "--out", "out", "--lanes", "2", *options]
    with psutil.Popen(
        [*command, "--scheduler", cluster.address], cwd=folder, stderr=subprocess.PIPE, text=True
    ) as orchestrator:
        try:
            wait_until(lambda: stored_shards(folder / "out") and cluster.roles())
            yield orchestrator
        finally:
            if orchestrator.poll() is None:
                orchestrator.kill()


def test_two_workers_give_the_results_of_a_local_run(cluster, local, tmp_path, monkeypatch):
    counted = []
    monkeypatch.setattr(ProgressBar, "advance", lambda _, episodes: counted.append(episodes))

    def tasks_done():
        return cluster.client.run(lambda dask_worker: dask_worker.state.executed_count)

    before = tasks_done()
    experiment = Experiment(tmp_path / "on no worker", **KEYS)
    run(experiment, tmp_path, client=cluster.client, report=False)
    assert_identical(tmp_path, local.folder)
    assert (local.summary["steps_low"] < local.summary["steps_high"]).all()
    assert (tmp_path / "tuned.json").read_text() == (local.folder / "tuned.json").read_text()
    # Each had a share of learning the expert, of tuning, and of teaching.
    assert all(done >= before[worker] + 3 for worker, done in tasks_done().items())
    assert sum(counted) > 0
    assert not list(cluster.home.rglob("*.npz"))
    wait_until(lambda: not leftovers(cluster))


def test_trainings_and_a_gymnasium_task_give_the_results_of_a_local_run(cluster, tmp_path):
    teachers = [
        {"kind": "sarsa", "trainings": 2, "training_sessions": 3, "snapshot": "last"},
        {"kind": "vote", "members": [{"kind": "early"}, {"kind": "random", "probability": 0.5}]},
    ]
    task = {"kind": "gym:CartPole-v1", "step_cap": 30}
    keys = KEYS | {"task": task, "sessions": 4, "teacher": teachers}
    run(Experiment(**keys), tmp_path / "here", report=False)
    experiment = Experiment(tmp_path / "on no worker", **keys)
    there = tmp_path / "apart/there"  # not beside the first run, whose expert it would copy
    results = run(experiment, there, client=cluster.client, report=False)
    assert_identical(there, tmp_path / "here")
    assert results.episodes.filter(teacher="sarsa", episode=0)["training"].to_list() == [0, 1, 0, 1]
    assert set(results.ledger.filter(teacher="vote")["giver"]) == {"early 0", "random 1"}


def kill(worker, trio):
    worker.kill()


def terminate(worker, trio):
    worker.terminate()
    worker.resume()


def end_as_a_batch_queue_does(worker, trio):
    for role in trio:
        with suppress(psutil.NoSuchProcess):
            role.terminate()
    terminate(worker, trio)


@pytest.mark.parametrize(
    "end",
    [kill, terminate, end_as_a_batch_queue_does],
)
def test_losing_a_worker_loses_nothing_and_counts_nothing_twice(cluster, local, end, tmp_path):
    cluster.hire("doomed")
    worker, address = cluster.processes["doomed"], cluster.workers()["doomed"]
    with ThreadPoolExecutor(1) as thread:
        options = {"client": cluster.client, "lanes": 6, "report": False}
        running = thread.submit(run, Experiment(**KEYS), tmp_path, **options)
        try:
            wait_until(lambda: len(cluster.roles("doomed")) >= 3)
            worker.suspend()  # in the middle of a batch, so the run cannot end without it
            wait_until(lambda: stored_shards(tmp_path) and cluster.client.processing()[address])
            trio = cluster.roles("doomed")
            end(worker, trio)
            wait_until(lambda: not alive(worker))
        finally:
            cluster.kill("doomed")
        running.result(200)
    assert_identical(tmp_path, local.folder)
    wait_until(lambda: not any(map(alive, trio)) and not leftovers(cluster))


@pytest.mark.parametrize(("ending", "status"), [(signal.SIGKILL, -9), (signal.SIGTERM, 130)])
def test_no_trio_outlives_the_orchestrator(cluster, ending, status, tmp_path):
    with under_way(cluster, tmp_path) as orchestrator:
        orchestrator.send_signal(ending)
        assert orchestrator.wait(60) == status
    wait_until(lambda: not leftovers(cluster))


def test_a_worker_without_a_teachers_program_is_named_before_work_starts(cluster, tmp_path):
    program = cluster.home / "ash" / "teach"
    program.write_text("#!/bin/sh\n")
    program.chmod(0o755)
    teacher = {"kind": "external", "command": ["./teach"]}
    experiment = Experiment(tmp_path / "on no worker", teacher=teacher)
    with pytest.raises(BadInput, match=r"worker birch at \S+ has no program './teach'") as refusal:
        run(experiment, tmp_path / "out", client=cluster.client)
    assert "ash" not in str(refusal.value)
    assert not (tmp_path / "out").exists()
    wait_until(lambda: not leftovers(cluster))


def test_a_worker_that_cannot_import_the_expert_is_named(cluster, tmp_path, monkeypatch):
    (tmp_path / "only_here.py").write_text("def act(state): return 0")
    monkeypatch.syspath_prepend(tmp_path)
    expert = {"kind": "function", "function": "only_here:act"}
    with pytest.raises(BadInput, match=r"worker ash at \S+ lacks Python code: .*only_here"):
        run(Experiment(expert=expert), tmp_path / "out", client=cluster.client)
    assert not (tmp_path / "out").exists()


def test_a_missing_or_stale_script_is_noticed(tmp_path):
    for place, text in [("home", "new"), ("stale", "old"), ("copy", "new")]:
        (tmp_path / place).mkdir()
        (tmp_path / place / "teacher.sh").write_text(text)
    teacher = {"kind": "external", "command": ["sh", "-e", "teacher.sh"]}
    requirements = Requirements.of(Experiment(tmp_path / "home", teacher=teacher))
    assert requirements.missing(tmp_path / "copy") is None
    assert requirements.missing(tmp_path) == f"has no {tmp_path / 'teacher.sh'}"
    assert "another version of" in requirements.missing(tmp_path / "stale")


def test_a_stale_module_is_noticed(tmp_path):
    (module := tmp_path / "edited_expert.py").write_text("def act(state): return 0")
    expert = {"kind": "function", "function": "edited_expert:act"}
    requirements = Requirements.of(Experiment(tmp_path, expert=expert))
    assert requirements.missing(tmp_path) is None
    module.write_text("def act(state): return 2")
    assert "another version of the module edited_expert" in requirements.missing(tmp_path)


def test_a_fault_names_its_worker(cluster, tmp_path):
    teacher = {"kind": "external", "command": ["sh", "-c", "echo no luck >&2; exit 3"]}
    experiment = Experiment(sessions=1, expert=KEYS["expert"], teacher=teacher)
    with pytest.raises(Fault, match=r"(?s)on worker (ash|birch) at .*the teacher .*no luck"):
        run(experiment, tmp_path, client=cluster.client)
    wait_until(lambda: not leftovers(cluster))


def other_tutelage(folder, version=None):
    """The environment of a process that finds an edited copy of Tutelage first."""
    for package in ("protocol", "environment", "agents", "orchestrator"):
        shutil.copytree(REPOSITORY / package, folder / "tutelage" / package)
    (folder / "tutelage" / "__init__.py").touch()
    (folder / "tutelage" / "agents" / "extra.py").write_text("EDITED = True\n")
    if version:
        (about := folder / f"tutelage-{version}.dist-info").mkdir()
        (about / "METADATA").write_text(f"Name: tutelage\nVersion: {version}\n")
    return {"PYTHONPATH": str(folder)}


def test_a_worker_with_another_version_is_named_before_work_starts(cluster, tmp_path):
    cluster.hire("elder", env=other_tutelage(tmp_path / "site", "0.0.7"))
    try:
        with pytest.raises(BadInput, match=r"worker elder at \S+ has Tutelage 0.0.7") as refusal:
            run(Experiment(**KEYS), tmp_path / "out", client=cluster.client)
    finally:
        cluster.kill("elder")
    assert "birch" not in str(refusal.value)
    assert not (tmp_path / "out").exists()


def test_tls_from_the_command_line(local, tmp_path):
    ours, theirs = (make_certificate(tmp_path / name) for name in ("ours.pem", "theirs.pem"))
    file = write_experiment(tmp_path / "e.toml", **KEYS)
    with dask_cluster(tmp_path, "ash", "birch", tls=ours) as cluster:
        assert cluster.address.startswith("tls://")
        options = ["--out", "out", "--scheduler", cluster.address, *tls_flags(ours)]
        ended = tutelage("run", file, *options, cwd=tmp_path)
        assert (ended.returncode, ended.stderr) == (0, "")
        for tls in [(ours, theirs, None), (theirs, ours, None)]:
            with pytest.raises(Fault, match="cannot reach the scheduler"):
                run(file, tmp_path / "refused", scheduler=cluster.address, tls=tls, wait=1)
    assert_identical(tmp_path / "out", local.folder)


def test_bad_cluster_options_are_refused_and_write_nothing(tmp_path):
    (junk := tmp_path / "junk.pem").write_text("junk")
    good = make_certificate(tmp_path / "good.pem")
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))  # ours, and not listening
        place = "{}:{}".format(*deaf.getsockname())
        for options, error, named in [
            ({"scheduler": f"tcp://{place}", "wait": 0.3}, Fault, "cannot reach the scheduler"),
            ({"scheduler": f"pigeon://{place}"}, BadInput, "pigeon"),
            ({"scheduler": " "}, BadInput, "expected an address"),
            ({"scheduler": f"tls://{place}"}, BadInput, "needs --tls-ca-file"),
            ({"scheduler": f"tcp://{place}", "tls": (good, good, None)}, BadInput, "not encrypted"),
            ({"scheduler": place, "tls": (good, None, None)}, BadInput, "--tls-cert"),
            ({"scheduler": place, "tls": (good, "gone.pem", None)}, BadInput, "gone.pem"),
            ({"scheduler": place, "tls": (good, junk, None)}, BadInput, "not a CA"),
            ({"client": place}, BadInput, "expected a blocking"),
            ({"tls": (good, good, None)}, BadInput, "give its address"),
            ({"scheduler": place, "wait": float("nan")}, BadInput, "wait = nan"),
            ({"scheduler": place, "record": tmp_path}, BadInput, "cannot be recorded"),
        ]:
            with pytest.raises(error, match=named):
                run(Experiment(**KEYS), tmp_path / "out", **options)
    assert not (tmp_path / "out").exists()


@pytest.mark.skipif(not shutil.which("openssl"), reason="needs openssl")
def test_the_recipe_by_hand_works_as_printed(local, tmp_path):
    write_experiment(tmp_path / "experiment.toml", **KEYS)
    path = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
    env = os.environ | {"PATH": path, "PORT": "0", "CORES": "2"}
    env["HEAD"] = env["HERE"] = "127.0.0.1"

    def follow(recipe, program="sh"):
        command = [program, "-c", snippet("clusters.md", f"recipe: {recipe}")]
        subprocess.run(command, cwd=tmp_path, env=env, check=True, timeout=200)

    def serve(recipe):
        command = ["sh", "-c", "exec " + snippet("clusters.md", f"recipe: {recipe}")]
        with (tmp_path / f"{recipe}.log").open("w") as log:
            server = servers.enter_context(psutil.Popen(command, cwd=tmp_path, env=env, stderr=log))
        servers.callback(server.terminate)
        return server

    follow("certificate")
    assert (tmp_path / "cluster.pem").stat().st_mode & 0o077 == 0
    with ExitStack() as servers:
        serve("scheduler")
        log, announced = tmp_path / "scheduler.log", r"Scheduler at: +tls://127.0.0.1:(\d+)\n"
        env["PORT"] = wait_until(lambda: re.search(announced, log.read_text()))[1]
        worker = serve("worker")
        for recipe, program in [("run", "sh"), ("client", sys.executable)]:
            follow(recipe, program)
            assert_identical(tmp_path / "results", local.folder)
            shutil.rmtree(tmp_path / "results")
        ends = [end for own in (worker, *descendants(worker)) for end in own.net_connections()]
        assert {end.laddr.ip for end in ends if end.status == psutil.CONN_LISTEN} == {"127.0.0.1"}


def test_a_local_run_needs_no_dask(tmp_path):
    script = (
        "import sys; sys.modules['dask'] = sys.modules['distributed'] = None\n"
        "from tutelage.orchestrator.commands import main; main()"
    )
    file = write_experiment(tmp_path / "e.toml", **KEYS)
    command = [sys.executable, "-c", script, "run", file]
    assert subprocess.run(command, cwd=tmp_path).returncode == 0
    ended = subprocess.run([*command, "--scheduler", "127.0.0.1:0"], capture_output=True, text=True)
    assert ended.returncode == 2
    assert "`cluster` extra" in ended.stderr


def test_a_worker_that_joins_later_is_checked_too(cluster, tmp_path):
    with under_way(cluster, tmp_path) as orchestrator:
        cluster.hire("fir")
        wait_until(lambda: cluster.roles("fir"))
        cluster.kill("fir")
        cluster.hire("edited", env=other_tutelage(tmp_path / "site"))
        try:
            assert orchestrator.wait(120) == 2
        finally:
            cluster.kill("edited")
        assert "worker edited at" in orchestrator.stderr.read()


@pytest.mark.parametrize(
    ("victim", "ending", "named"),
    [
        ("scheduler", signal.SIGKILL, "lost the connection"),
        ("scheduler", signal.SIGSTOP, "did not answer in 30 s"),
        ("ash", signal.SIGKILL, "no workers for 2 s"),
        ("ash", signal.SIGKILL, "as they died, last worker ash"),
    ],
)
def test_losing_the_cluster_ends_the_run_in_one_line(victim, ending, named, tmp_path, monkeypatch):
    if "died" in named:
        monkeypatch.setenv("DASK_DISTRIBUTED__SCHEDULER__ALLOWED_FAILURES", "0")
    with (
        dask_cluster(tmp_path, "ash") as cluster,
        under_way(cluster, tmp_path, "--wait", "2") as orchestrator,
    ):
        cluster.client.close()
        stored, trio = stored_shards(tmp_path / "out"), cluster.roles()
        cluster.processes[victim].send_signal(ending)
        assert orchestrator.wait(120) == 1
        said = orchestrator.stderr.read()
        assert said.count("\n") == 1, said
        assert named in said
        assert stored.items() <= stored_shards(tmp_path / "out").items()
        if ending == signal.SIGSTOP:
            cluster.processes[victim].resume()
        wait_until(lambda: not any(map(alive, trio)))


def test_waiting_for_workers_has_a_deadline(cluster, tmp_path):
    with pytest.raises(Fault, match="2 of 3 workers came in 2 s"):
        run(Experiment(**KEYS), tmp_path, client=cluster.client, workers=3, wait=2)
