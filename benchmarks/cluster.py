"""What a cluster gives and costs, on loopback. Name the parts to run, or none for all.

scaling   Two Dask workers against one, and against the local engine, on a run of a minute.
memory    The orchestrator's peak over 100,000 sessions, from start to report.
shards    The orchestrator's cost for a shard of work, when 1,000 stand-in workers answer at once.
"""

import argparse
import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import psutil
from distributed import Client
from timing import TUTELAGE, time_command

from tutelage.orchestrator import Experiment, run, running
from tutelage.orchestrator.execution import engine
from tutelage.orchestrator.execution.batching import LANES
from tutelage.orchestrator.storage import tables
from tutelage.orchestrator.storage.shards import Shard

TEACHERS = [{"kind": "early"}, {"kind": "mistake-correcting", "threshold": 1.0}]
LOOPBACK = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
STAND_IN_PROCESSES = 4


@contextmanager
def cluster(workers: int, threads: int = 1) -> Iterator[tuple[Client, psutil.Process]]:
    """A client of a new cluster, and its scheduler's process."""
    with tempfile.TemporaryDirectory() as folder, ExitStack() as stack:
        file = Path(folder, "scheduler.json")

        def start(*arguments: str) -> psutil.Process:
            dask = Path(sys.executable).with_name("dask")
            command = [dask, *arguments, *LOOPBACK, "--scheduler-file", file]
            process = psutil.Popen(command, cwd=folder, stderr=subprocess.DEVNULL)
            stack.enter_context(process)
            stack.callback(process.kill)
            return process

        scheduler = start("scheduler", "--port", "0")
        for _ in range(workers):
            start("worker", "--no-nanny", "--nthreads", str(threads), "--memory-limit", "0")
        client = stack.enter_context(Client(scheduler_file=str(file), set_as_default=False))
        client.wait_for_workers(workers, timeout=120)
        yield client, scheduler


def scaling(share: float) -> None:
    def local(sessions: int) -> float:
        return time_command({"sessions": sessions, "teacher": TEACHERS}, "--workers", "2").seconds

    def on_dask(workers: int) -> float:
        with cluster(workers) as (client, _):
            keys = {"sessions": sessions, "teacher": TEACHERS}
            return time_command(keys, "--scheduler", client.scheduler.address).seconds

    local(1)  # compiles
    start_up, pilot = local(1), max(round(LANES * share), 2)
    each = max(local(pilot) - start_up, 1.0) / pilot
    sessions = max(round((60 * share - start_up) / each), pilot)
    here, two, one = local(sessions), on_dask(2), on_dask(1)
    print(f"{len(TEACHERS) * sessions:,} sessions, whole command")
    print(f"  local engine, 2 workers {here:6.1f} s")
    print(f"  Dask, 2 workers         {two:6.1f} s: {two / here - 1:+.1%} against the local engine")
    print(f"  Dask, 1 worker          {one:6.1f} s: two give {one / two:.2f} times one")


def memory(share: float) -> None:
    sessions = max(round(100_000 * share), 1)
    with cluster(2) as (client, _), tempfile.TemporaryDirectory() as out:
        file = Path(out, "experiment.toml")
        file.write_text(f"sessions = {sessions}\nevaluate_every = 10\nteacher.kind = 'early'\n")
        command = [TUTELAGE, "run", file, "--out", out, "--scheduler", client.scheduler.address]
        subprocess.run(command, stdout=subprocess.DEVNULL, check=True)
        # The cluster is still running, so the orchestrator is the only child that counts.
        peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * 1024
        page = Path(out, "report.html").stat().st_size
    print(f"{sessions:,} sessions of 100 episodes")
    print(f"  orchestrator's peak {peak / 1e9:.2f} GB, report {page / 1e6:.2f} MB")


def stand_in(content: bytes) -> None:
    """On a worker: answer every batch of results at once, with a real shard's bytes."""
    real = engine._play

    def play(config, *arguments):
        if config.purpose != "results":
            return real(config, *arguments)
        condition, session = arguments[-1][0][0].tolist()
        return (Shard(f"{condition}-{session}.npz", content, [condition]), []), None

    engine._play = play


class Measured(Exception):
    pass


@contextmanager
def measuring(
    owner: object, step: str, *processes: psutil.Process, last: bool = False
) -> Iterator[list[float]]:
    """The seconds that one step of `run` takes, and each process's CPU seconds meanwhile."""
    original, costs = getattr(owner, step), []

    def clocks() -> list[float]:
        return [time.perf_counter(), *(sum(process.cpu_times()[:2]) for process in processes)]

    def measured(*arguments):
        before, result = clocks(), original(*arguments)
        costs.extend(after - start for after, start in zip(clocks(), before, strict=True))
        if last:
            raise Measured
        return result

    setattr(owner, step, measured)
    with suppress(Measured):
        yield costs
    setattr(owner, step, original)


def shards(share: float) -> None:
    def experiment(count: int) -> Experiment:
        return Experiment(sessions=count * LANES // len(TEACHERS), teacher=TEACHERS)

    with tempfile.TemporaryDirectory() as out:
        run(Experiment(sessions=1, teacher=TEACHERS), Path(out, "compiled"), report=False)
        with (
            measuring(running, "_play_missing") as played,
            measuring(tables, "write_tables") as joined,
        ):
            run(experiment(4), Path(out, "real"), workers=1, report=False)
        content = next(Path(out).glob("real/pieces/*.npz")).read_bytes()
    playing, joining = played[0] / 4, joined[0] / 4

    threads = max(round(1000 * share) // STAND_IN_PROCESSES, 1)
    count = threads * STAND_IN_PROCESSES
    with (
        cluster(STAND_IN_PROCESSES, threads) as (client, scheduler),
        tempfile.TemporaryDirectory() as out,
    ):
        client.run(stand_in, content)
        with measuring(running, "_play_missing", psutil.Process(), scheduler, last=True) as costs:
            run(experiment(count), Path(out, "stand-ins"), client=client)
        assert len(list(Path(out).glob("stand-ins/pieces/*.npz"))) == count

    print(f"A shard: {LANES:,} sessions, {len(content) / 1e6:.1f} MB, {playing:.1f} s of a worker")
    for name, cost in zip(("elapsed", "orchestrator's CPU", "scheduler's CPU"), costs, strict=True):
        each = cost / count
        print(f"  {name:19} {each * 1e3:5.1f} ms a shard: enough for {playing / each:,.0f} workers")
    print(f"  joining it into the tables, once all are played: {joining * 1e3:.0f} ms")


PARTS = {"memory": memory, "scaling": scaling, "shards": shards}  # memory needs no earlier child

if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("parts", nargs="*", metavar="|".join(PARTS))
    parser.add_argument("--share", type=float, default=1.0, help="of the full size, for a trial")
    options = parser.parse_args()
    if unknown := set(options.parts) - set(PARTS):
        parser.error(f"no such part: {', '.join(unknown)}")
    for name, part in PARTS.items():
        if name in (options.parts or PARTS):
            part(options.share)
