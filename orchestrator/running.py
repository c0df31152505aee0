"""Runs an experiment: prepare, play what is not yet stored, then summarise and report."""

from contextlib import ExitStack, closing
from importlib import import_module
from os import PathLike
from pathlib import Path
from threading import Thread
from typing import TYPE_CHECKING

from ..protocol.errors import BadInput
from ..protocol.support.arrays import Array
from ..protocol.support.release import RELEASE
from .cluster.connect import WAIT, Cluster, Tls
from .execution.batching import Packing, fewest_lanes
from .execution.engine import Engine, LocalEngine
from .execution.sessions import Pairing, reported_sessions
from .execution.trio import LaunchOptions
from .experiment.experiment import Experiment
from .experiment.fingerprints import commands, fingerprint, identity, program_digests
from .preparation.context import RunContext
from .preparation.prepare import describe, prepare
from .preparation.replay_check import replay_check
from .processes.cores import usable_cores
from .progress import show_progress
from .storage import shards
from .storage.folder import claim, manifest_for

if TYPE_CHECKING:
    from distributed import Client

    from .loading import Results


def run(
    experiment: Experiment | str | PathLike[str],
    out: str | PathLike[str] | None = None,
    *,
    workers: int | None = None,
    lanes: int | None = None,
    transport: str = "zmq",
    progress: bool = True,
    report: bool = True,
    keep_stored: bool = False,
    record: str | PathLike[str] | None = None,
    environment: str | None = None,
    keys: str | PathLike[str] | None = None,
    client: "Client | None" = None,
    scheduler: str | None = None,
    tls: Tls | None = None,
    wait: float = WAIT,
) -> "Results":
    """Run an experiment, or its file, into the folder `out`. The same folder again resumes.

    `workers` (by default one for each core), `lanes` and `transport` change no result.
    `keep_stored` resumes although code has changed since the stored sessions were played.
    `record` is a folder for a record of every message. `environment` is the address of roles
    that are served on other hosts, and `keys` the folder of keys for them.

    To run on a Dask cluster, give its `client`; or its `scheduler`'s address, with the CA,
    certificate and key files as `tls`. `workers` is then how many threads to wait for, and `wait`
    is for how many seconds.
    """
    if not isinstance(experiment, Experiment):
        experiment = Experiment.from_file(experiment)
    packing = Packing.chosen(transport, lanes, workers)
    cluster = Cluster.chosen(client, scheduler, tls, wait)
    path = _absolute(out or default_folder(experiment, "experiment"))
    if (record or environment) and transport != "zmq":
        raise BadInput("only the zmq transport can be recorded, or reach another host")
    if (record or environment) and cluster:
        raise BadInput("a run on a cluster cannot be recorded, or use roles served elsewhere")
    launch = LaunchOptions(
        experiment.keys.deadline,
        experiment.folder,
        _absolute(record) if record else None,
        environment,
        _absolute(keys) if keys else None,
        None if cluster else path / "logs",
    )

    with show_progress(progress) as bar, ExitStack() as claimed:
        with ExitStack() as playing:
            engine: Engine
            if cluster:
                manifest_for(path, experiment, keep_stored)  # before waiting for workers
                engine = playing.enter_context(cluster.engine(experiment, launch, workers, bar))
            else:
                count = 1 if environment else workers or usable_cores()
                engine = playing.enter_context(closing(LocalEngine(count, launch, bar.advance)))
            folder = claimed.enter_context(claim(path, experiment, keep_stored))
            if transport == "zmq":
                engine.warm_up(_trios_wanted(experiment, lanes))
            context = RunContext(experiment, engine, folder, bar)
            stored = _stored_sessions(context)
            own_code = folder.manifest.programs or commands(experiment)
            if not keep_stored and (own_code or folder.manifest.releases != [RELEASE]):
                replay_check(context, stored, packing)
            if RELEASE not in folder.manifest.releases:
                folder.update(releases=[*folder.manifest.releases, RELEASE])

            prepared = prepare(context, experiment.conditions)
            # polars and matplotlib are slow to import, and this thread will only be waiting.
            last_step = ".report.page" if report else ".loading"
            Thread(target=import_module, args=(last_step, __package__)).start()
            _play_missing(context, prepared, stored, packing)
        return _write_results(context, prepared, report)


def default_folder(experiment: Experiment, name: str) -> Path:
    """The same experiment resumes, and an edited one gets a folder of its own."""
    keys = identity(experiment), program_digests(experiment)
    return Path("runs", f"{name}-{fingerprint(keys, experiment.keys.sessions)[:6]}")


def _absolute(path: str | PathLike[str]) -> Path:
    return Path(path).expanduser().resolve()


def _trios_wanted(experiment: Experiment, lanes: int | None) -> int:
    fewest = lanes or min(fewest_lanes(experiment.task, c.student) for c in experiment.conditions)
    return max(experiment.keys.sessions * len(experiment.conditions) // fewest, 1)


def _stored_sessions(context: RunContext) -> Array:
    """[condition, session]: whether the folder holds it."""
    folder = context.folder
    inventory = shards.scan(folder.path, folder.manifest.tags, context.experiment.keys.sessions)
    for path in inventory.damaged:
        context.progress.say(f"{path} is damaged, so its sessions are played again")
        path.unlink()
    return inventory.finished


def _play_missing(
    context: RunContext, prepared: list[list[Pairing]], stored: Array, packing: Packing
) -> None:
    config, progress = context.reported_config(), context.progress
    if stored.any():
        progress.say(f"{stored.sum():,} of {stored.size:,} sessions were stored already.")
    progress.begin("Teaching", stored.size * config.episodes, stored.sum() * config.episodes)
    refs = reported_sessions(prepared, context.folder.manifest.tags, ~stored)
    with shards.saving(context.folder.path) as save:
        context.engine.play(config, refs, packing, shards.make_shard, save)


def _write_results(context: RunContext, prepared: list[list[Pairing]], report: bool) -> "Results":
    from .loading import Results
    from .results.summary import write_summary
    from .storage.tables import write_tables

    context.progress.begin("Writing results")
    experiment, folder = context.experiment, context.folder
    played = zip(experiment.conditions, prepared, folder.manifest.tags, strict=True)
    conditions = [describe(experiment, *condition) for condition in played]
    keys = experiment.keys
    write_tables(folder.path, keys.sessions, conditions, keys.evaluate_every > 0)
    folder.update(  # from here on, `load` reads the new tables
        finished_sessions=experiment.keys.sessions,
        world=experiment.world,
        state_names=experiment.task.state_names(),
        experts=[expert.about for expert in context.experts.values()],
        conditions=conditions,
        messages=shards.count_messages(folder.path),
    )
    results = Results(folder.path, folder.manifest)
    write_summary(folder.path / "summary.csv", results.summary)
    if report:
        from .report.page import write_report

        write_report([results], folder.path / "report.html")
    return results
