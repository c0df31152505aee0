"""Runs an experiment: prepare, play what is not yet stored, then summarise and report."""

import itertools
from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager, ExitStack, closing, nullcontext, suppress
from functools import partial
from importlib import import_module
from os import PathLike
from pathlib import Path
from threading import Thread
from typing import TYPE_CHECKING, Any

import numpy as np

from ..agents.teachers.person import Person
from ..protocol.errors import BadInput
from ..protocol.support.arrays import Array
from ..protocol.support.release import RELEASE
from ..protocol.support.script_objects import references_in
from ..protocol.support.settings import UsersCode
from ..protocol.support.user_modules import as_in_a_role
from .cluster.connect import WAIT, Cluster, Tls
from .execution.batching import Packing, fewest_lanes
from .execution.engine import Engine, LocalEngine
from .execution.pairings import Pairing, reported_sessions
from .execution.trio import LaunchOptions
from .execution.worker import SharedGenerator
from .experiment.experiment import Experiment
from .experiment.fingerprints import fingerprint
from .experiment.parsing import as_in_a_file, read_experiment
from .preparation.context import RunContext
from .preparation.prepare import describe, prepare
from .preparation.replay_check import needs_replay, replay_check
from .processes.cores import usable_cores
from .progress import ProgressBar, show_progress
from .storage import shards
from .storage.folder import claim, keeping_tracebacks
from .storage.inputs import libraries
from .storage.resume import Mismatch, manifest_for, settled_in
from .storage.session_files import shard_and_files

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
    desk: str = "",
) -> "Results":
    """Run an experiment, or its file, into the folder `out`. The same folder again resumes.

    `workers` (by default one for each core), `lanes` and `transport` change no result.
    `keep_stored` resumes although code has changed since the stored sessions were played.
    `record` is a folder for a record of every message. `environment` is the address of roles
    that are served on other hosts, and `keys` the folder of keys for them.

    To run on a Dask cluster, give its `client`; or its `scheduler`'s address, with the CA,
    certificate and key files as `tls`. `workers` is then how many threads to wait for, and `wait`
    is for how many seconds. `desk` is for `tutelage teach`, which serves a person's page there.
    """
    packing = Packing.chosen(transport, lanes, workers)
    cluster = Cluster.chosen(client, scheduler, tls, wait)
    if (record or environment) and transport != "zmq":
        raise BadInput("only the zmq transport can be recorded, or reach another host")
    if (record or environment) and cluster:
        raise BadInput("a run on a cluster cannot be recorded, or use roles served elsewhere")
    if cluster and transport == "direct":  # users' code stays out of a Dask worker's own process
        packing = packing._replace(transport="fused", short=True)
    experiment, path = find_folder(experiment, out, keep_stored)
    if environment and (objects := references_in(experiment.given)):
        raise BadInput(
            f"{min(objects)} is a script's own, and is sent only to processes that its run starts: "
            "for roles that are served elsewhere, put it in a module or a program"
        )
    path = _absolute(path)
    launch = LaunchOptions(
        experiment.keys.deadline,
        experiment.folder,
        _absolute(record) if record else None,
        environment,
        _absolute(keys) if keys else None,
        None if cluster else path / "logs",
        experiment.objects,
    )
    in_this_process = packing.transport == "direct" and bool(experiment.module_folders)

    def start_engine(bar: ProgressBar) -> AbstractContextManager[Engine]:
        if cluster:
            return cluster.engine(experiment, launch, workers, bar)
        count = 1 if environment or in_this_process else workers or usable_cores()
        return closing(LocalEngine(count, launch, bar.advance))

    isolated: set[str] = set()
    with show_progress(progress) as bar, keeping_tracebacks(path):
        while True:
            with ExitStack() as claimed, ExitStack() as playing:
                if in_this_process:
                    playing.enter_context(
                        as_in_a_role(experiment.folder, experiment.module_folders)
                    )
                engine = playing.enter_context(start_engine(bar))
                folder = claimed.enter_context(claim(path, experiment, keep_stored))
                engine.on_notes = folder.note
                context = RunContext(experiment, engine, folder, bar, lanes, isolated, desk)
                check = not keep_stored and needs_replay(
                    folder.manifest, experiment, bool(environment)
                )
                try:
                    prepared = _play(context, packing, check, report)
                except SharedGenerator as fault:
                    if fault.code <= isolated:
                        raise
                    for name in sorted(fault.code):
                        context.found_out(UsersCode(name, isolated=True))
                    continue  # with new processes, and keeping the sessions that were stored
                playing.close()
                return _write_results(context, prepared, report)


def find_folder(
    experiment: Experiment | str | PathLike[str],
    out: str | PathLike[str] | None,
    keep_stored: bool = False,
    assignments: Iterable[str] = (),
    name: str = "experiment",
) -> tuple[Experiment, Path]:
    """The experiment as it goes on in its folder, and that folder. Refuses one that it would spoil.

    With no `out`, the same experiment resumes, and an edited one gets a folder of its own.
    """
    if isinstance(experiment, Experiment):
        made, home, keys = experiment, experiment.folder, experiment.given
    else:
        made, name = None, Path(experiment).stem
        home, keys = read_experiment(experiment, assignments)
    usual = f"runs/{name}-{fingerprint(as_in_a_file(keys))[:6]}"
    for number in itertools.count(1):
        path = Path(out or (usual if number == 1 else f"{usual}-{number}")).expanduser()
        with keeping_tracebacks(path), nullcontext() if out else suppress(Mismatch):
            settled = settled_in(path, home)
            found = (
                made if made and made.agrees_with(settled) else Experiment(home, settled, **keys)
            )
            manifest_for(path, found, keep_stored)
            break
    return found, path


def _play(context: RunContext, packing: Packing, check: bool, report: bool) -> list[list[Pairing]]:
    """Prepare, and play the sessions that are not stored yet. Returns each condition's pairings."""
    experiment, folder = context.experiment, context.folder
    if packing.transport == "zmq":
        context.engine.warm_up(_trios_wanted(experiment, packing.lanes))
    if task := experiment.task.users_code():
        context.found_out(task)
    for remark in experiment.task.remarks():
        context.progress.say(remark)
    stored = _stored_sessions(context)
    if check:
        replay_check(context, stored, packing)
    releases = [*(release for release in folder.manifest.releases if release != RELEASE), RELEASE]
    installed = libraries(experiment.code.values()) if experiment.code else ""
    folder.update(releases=releases, libraries=installed)

    prepared = prepare(context, experiment.conditions)
    # polars and matplotlib are slow to import, and this thread will only be waiting. But roles that
    # play in this process import too, and two threads that import scipy at once can deadlock.
    if packing.transport == "zmq":
        last_step = ".report.page" if report else ".loading"
        Thread(target=import_module, args=(last_step, __package__)).start()
    _play_missing(context, prepared, stored, packing)
    return prepared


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
    experiment, folder = context.experiment, context.folder
    tags = folder.manifest.tags
    played = np.equal(experiment.played_as(tags), tags)
    if (done := stored[played]).any():
        progress.say(f"{done.sum():,} of {done.size:,} sessions were stored already.")
    progress.begin("Teaching", done.size * config.length, done.sum() * config.length)
    sets = reported_sessions(prepared, tags, ~stored & played[:, None])
    conditions = dict(zip(tags, experiment.conditions, strict=True))

    def take(save: Callable[[shards.Shard], None], batch: Any) -> None:
        shard, files = batch
        if shard is not None:
            code = (own for tag in shard.tags for own in experiment.code_of(conditions[tag]))
            folder.note([], reported={own.name for own in code})
            for file in files:  # first, since the shard marks their sessions as stored
                file.write(folder.path, conditions[file.tag].label)
            save(shard)

    # A person comes last, so that the page can show the same student with no advice.
    for by_person in (False, True):
        part = [own for own in sets if isinstance(conditions[own.tag].teacher, Person) == by_person]
        with shards.saving(folder.path) as save:
            reduce = partial(shard_and_files, config.task)
            context.engine.play(config, part, packing, reduce, partial(take, save))


def _write_results(context: RunContext, prepared: list[list[Pairing]], report: bool) -> "Results":
    from .loading import Results
    from .results.summary import write_summary
    from .storage.tables import write_measures, write_tables

    context.progress.begin("Writing results")
    experiment, folder = context.experiment, context.folder
    tags = folder.manifest.tags
    played = zip(experiment.conditions, prepared, tags, experiment.played_as(tags), strict=True)
    conditions = [describe(experiment, *condition) for condition in played]
    keys = experiment.keys
    write_tables(folder.path, keys.sessions, conditions, keys.evaluate_every > 0, experiment.world)
    write_measures(folder.path, keys.sessions, conditions)
    folder.update(  # from here on, `load` reads the new tables
        finished_sessions=experiment.keys.sessions,
        world=experiment.world,
        imposed_cap=experiment.world.step_cap if experiment.task.imposed_cap() else None,
        state_names=experiment.task.state_names(),
        experts=[about for _, about in context.experts.values()],
        conditions=conditions,
        messages=shards.count_messages(folder.path),
    )
    results = Results(folder.path, folder.manifest)
    write_summary(folder.path / "summary.csv", results.summary)
    if report:
        from .report.page import write_report

        write_report([results], folder.path / "report.html")
    return results
