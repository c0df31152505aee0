"""Runs an experiment: prepare, play what is not yet stored, then summarise and report."""

from contextlib import closing
from functools import partial
from os import PathLike
from pathlib import Path
from typing import cast, get_args

import numpy as np

from ..protocol.errors import BadInput
from .batching import Pairing, Slot, Transport
from .engines.classroom import Venue
from .engines.cores import usable_cores
from .engines.local import LocalEngine
from .experiment import Experiment
from .preparation.staffing import describe, staff
from .preparation.workshop import Workshop, fingerprint
from .progress import show_progress
from .results import folder, pieces
from .results.loading import Results
from .results.summary import write_summary
from .results.tables import write_tables

MAX_WORKERS, MAX_LANES = 1024, 65_536


def run(
    experiment: Experiment | str | PathLike[str],
    out: str | PathLike[str] | None = None,
    *,
    workers: int | None = None,
    lanes: int | None = None,
    transport: str = "zmq",
    progress: bool = True,
    report: bool = True,
    record: str | PathLike[str] | None = None,
    environment: str | None = None,
    keys: str | PathLike[str] | None = None,
) -> Results:
    """Run an experiment, or its file, into the folder `out`. The same folder again resumes.

    `workers` (by default one for each core), `lanes` and `transport` change no result.
    `record` is a folder for a record of every message. `environment` is the address of roles
    that are served on other hosts, and `keys` the folder of keys for them.
    """
    if not isinstance(experiment, Experiment):
        experiment = Experiment.from_file(experiment)
    _check_options(workers, lanes, transport)
    path = Path(out or default_folder(experiment, "experiment")).resolve()
    if (record or environment) and transport != "zmq":
        raise BadInput("only the zmq transport can be recorded, or reach another host")
    venue = Venue(
        experiment.keys.deadline,
        experiment.folder,
        Path(record).resolve() if record else None,
        environment,
        Path(keys).resolve() if keys else None,
    )

    with folder.claim(path, experiment.filled()) as about, show_progress(progress) as bar:
        engine = LocalEngine(1 if environment else workers or usable_cores(), venue, bar.advance)
        with closing(engine):
            if transport == "zmq":
                engine.warm_up(experiment.keys.sessions * len(experiment.conditions))
            shop = Workshop(experiment, engine, path, bar)
            staffed = staff(shop)
            _play_missing(shop, staffed, cast(Transport, transport), lanes)

        bar.begin("Writing results")
        about |= describe(shop, staffed)
        about["messages"] = pieces.message_counts(path)
        results = Results(path, about)
        write_tables(path, about["conditions"], results.evaluated)
        write_summary(path / "summary.csv", results.summary)
        if report:
            from .report.page import write_report  # matplotlib is slow to import

            write_report([results], path / "report.html")
    return results


def default_folder(experiment: Experiment, name: str) -> Path:
    """The same experiment resumes, and an edited one gets a folder of its own."""
    keys = {k: v for k, v in experiment.filled().items() if k != "deadline"}
    return Path("runs", f"{name}-{fingerprint(keys)[:6]}")


def _play_missing(
    shop: Workshop, staffed: list[list[Pairing]], transport: Transport, lanes: int | None
) -> None:
    keys = shop.experiment.keys
    finished = pieces.finished_sessions(shop.folder, len(staffed), keys.sessions)
    slots = [
        Slot(pairings[session // size % len(pairings)], session, number)
        for number, pairings in enumerate(staffed)
        for size in [pairings[0].class_size]
        for session in np.flatnonzero(~finished[number])[::size].tolist()
    ]
    course = shop.course(
        "results", evaluate_every=keys.evaluate_every, evaluation_episodes=keys.evaluation_episodes
    )
    shop.progress.begin("Teaching", finished.size * keys.episodes, finished.sum() * keys.episodes)
    shop.engine.play(course, slots, partial(pieces.save_piece, shop.folder), transport, lanes)


def _check_options(workers: int | None, lanes: int | None, transport: str) -> None:
    for name, value, most in (("workers", workers, MAX_WORKERS), ("lanes", lanes, MAX_LANES)):
        if value is not None and not (isinstance(value, int) and 1 <= value <= most):
            raise BadInput(f"{name} = {value!r}: expected a whole number from 1 to {most:,}")
    if transport not in get_args(Transport):
        raise BadInput(f"transport = {transport!r}: choose from {', '.join(get_args(Transport))}")
