"""Runs an experiment: prepare, play what is not yet stored, then summarise and report."""

from contextlib import ExitStack
from importlib import import_module
from os import PathLike
from pathlib import Path
from threading import Thread
from typing import TYPE_CHECKING, Any, cast, get_args

from ..protocol.errors import BadInput
from . import inputs
from .batching import fewest_lanes
from .course import Transport
from .engines.cores import usable_cores
from .engines.engine import Engine
from .engines.local import LocalEngine
from .engines.reaching import WAIT, Cluster, Tls
from .engines.trio import Venue
from .experiment import Experiment
from .fingerprint import fingerprint
from .preparation.staffing import describe, staff
from .preparation.workshop import Workshop
from .progress import show_progress
from .release import RELEASE
from .results import folder
from .teaching import Teaching

if TYPE_CHECKING:
    from distributed import Client

    from .results.loading import Results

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
    check_options(workers, lanes, transport)
    cluster = Cluster.chosen(client, scheduler, tls, wait)
    path = _absolute(out or default_folder(experiment, "experiment"))
    if (record or environment) and transport != "zmq":
        raise BadInput("only the zmq transport can be recorded, or reach another host")
    if (record or environment) and cluster:
        raise BadInput("a run on a cluster cannot be recorded, or use roles served elsewhere")
    venue = Venue(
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
                folder.record_for(path, experiment, keep_stored)  # before waiting for workers
                engine = playing.enter_context(cluster.engine(experiment, venue, workers, bar))
            else:
                engine = LocalEngine(
                    1 if environment else workers or usable_cores(), venue, bar.advance
                )
                playing.callback(engine.close)
            about = claimed.enter_context(folder.claim(path, experiment, keep_stored))
            if transport == "zmq":
                engine.warm_up(_trios_wanted(experiment, lanes))
            shop = Workshop(experiment, engine, path, bar)
            teaching = Teaching(shop, about["tags"], cast(Transport, transport), lanes)
            if not keep_stored and _may_have_changed(about, experiment):
                teaching.spot_check()
            if RELEASE not in about.setdefault("releases", []):
                about["releases"].append(RELEASE)
                folder.save_record(path, about)

            staffed = staff(shop, experiment.conditions)
            # polars and matplotlib are slow to import, and this thread will only be waiting.
            last_step = ".report.page" if report else ".results.finishing"
            Thread(target=import_module, args=(last_step, __package__)).start()
            teaching.play_missing(staffed)
        bar.begin("Writing results")
        about |= describe(shop, staffed)
        return _write_results(path, about, report)


def default_folder(experiment: Experiment, name: str) -> Path:
    """The same experiment resumes, and an edited one gets a folder of its own."""
    keys = inputs.identity(experiment), inputs.program_digests(experiment)
    return Path("runs", f"{name}-{fingerprint(keys, experiment.keys.sessions)[:6]}")


def check_options(workers: int | None, lanes: int | None, transport: str) -> None:
    for name, value, most in (("workers", workers, MAX_WORKERS), ("lanes", lanes, MAX_LANES)):
        if value is not None and not (isinstance(value, int) and 1 <= value <= most):
            raise BadInput(f"{name} = {value!r}: expected a whole number from 1 to {most:,}")
    if transport not in get_args(Transport):
        raise BadInput(f"transport = {transport!r}: choose from {', '.join(get_args(Transport))}")


def _may_have_changed(about: dict[str, Any], experiment: Experiment) -> bool:
    """Whether other code, or other data, may have played what the folder holds."""
    own_code = about["programs"] or inputs.commands(experiment)
    return bool(own_code) or about.get("releases") != [RELEASE]


def _absolute(path: str | PathLike[str]) -> Path:
    return Path(path).expanduser().resolve()


def _trios_wanted(experiment: Experiment, lanes: int | None) -> int:
    fewest = lanes or min(fewest_lanes(experiment.task, c.student) for c in experiment.conditions)
    return max(experiment.keys.sessions * len(experiment.conditions) // fewest, 1)


def _write_results(path: Path, about: dict[str, Any], report: bool) -> "Results":
    from .results.finishing import finish

    results = finish(path, about)
    if report:
        from .report.page import write_report

        write_report([results], path / "report.html")
    return results
