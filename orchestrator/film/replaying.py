"""Plays a stored session again, up to the episode that is filmed. The run itself is not touched."""

import re
import shutil
import tempfile
from collections.abc import Iterable
from contextlib import closing
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ...environment.gym.recipe import LIBRARIES
from ...protocol.errors import BadInput
from ...protocol.support.arrays import Array
from ..execution.batching import Packing
from ..execution.engine import LocalEngine
from ..execution.outcome import Outcome
from ..execution.pairings import reported_sessions, sessions_in
from ..execution.trio import LaunchOptions
from ..experiment.experiment import Experiment, Settled
from ..experiment.fingerprints import tables_in
from ..experiment.parsing import tidy
from ..loading import Results
from ..preparation.context import RunContext
from ..preparation.prepare import prepare
from ..preparation.sampling import unadvised
from ..progress import show_progress
from ..running import find_folder
from ..storage.folder import claim
from ..storage.journal import JOURNAL
from ..storage.manifest import ConditionRecord

PREPARED = ("experts", "teachers", "tuned.json", JOURNAL)
_OURS = re.compile(r"tutelage\.agents\.experts\.pilots:[a-z]+")
_GYMNASIUMS = re.compile(r"(gymnasium|minigrid)\.wrappers[:.][A-Z]\w+")


class Take(NamedTuple):
    """One student's episode."""

    label: str
    pictures: list[bytes]  # for each step, a PNG image or nothing
    ledger: Array
    budget: int  # what was left as it began
    reward: float | None  # None if the session ended before this episode


def experiment_of(
    results: Results, given: Experiment | str | PathLike[str] | None, assignments: Iterable[str]
) -> Experiment:
    if given is not None:
        return find_folder(given, results.folder, False, assignments)[0]
    keys = tidy(results.manifest.experiment)
    task = {k: v for k, v in keys["task"].items() if k not in ("entry_point", "folder")}
    remedy = "give its experiment file too, as --experiment FILE"
    if _names_code(task, keys):
        raise BadInput(f"this run used code of yours, which only you may name: {remedy}")
    settled = Settled(keys["evaluate_every"], results.manifest.survey)
    try:
        return Experiment(".", settled, **keys | {"task": task})
    except BadInput as error:
        raise BadInput(f"{error}\nTo film this run, {remedy}") from None


def _names_code(task: dict[str, Any], keys: dict[str, Any]) -> bool:
    module = task.get("id", "").rpartition(":")[0]
    wrappers = [own["name"] if isinstance(own, dict) else own for own in task.get("wrappers", ())]
    kinds = {"external", "sb3", "function"}
    return bool(
        (module and module not in LIBRARIES.values())
        or ":" in task["kind"]
        or task.get("objects")
        or not all(map(_GYMNASIUMS.fullmatch, wrappers))
        or any(
            kinds & {str(own.get("kind")).strip().lower(), *own}
            and not _OURS.fullmatch(str(own.get("function")))
            for own in tables_in(keys)
        )
    )


def play_again(
    results: Results,
    experiment: Experiment,
    record: ConditionRecord,
    session: int,
    stored: dict[str, Any],
) -> list[Take]:
    """`stored` is the episode's row. Returns it as played with no advice, and as it was."""
    if not experiment.task.renders():
        raise BadInput(f"{record.task} cannot be filmed: it does not render as an `rgb_array`")
    (condition,) = [own for own in experiment.conditions if own.label == record.label]
    launch = LaunchOptions(experiment.keys.deadline, experiment.folder, objects=experiment.objects)
    with (
        tempfile.TemporaryDirectory() as scratch,
        show_progress(True) as bar,
        closing(LocalEngine(1, launch, bar.advance)) as engine,
        claim(Path(scratch), experiment) as folder,
    ):
        for source in filter(Path.exists, (results.folder / name for name in PREPARED)):
            (shutil.copytree if source.is_dir() else shutil.copy)(
                source, Path(scratch, source.name)
            )
        kept = ("seed_bits", "conditions", "random_play", "code")
        folder.update(**{name: getattr(results.manifest, name) for name in kept})
        engine.on_notes = lambda notes: None
        context = RunContext(experiment, engine, folder, bar, None, set())
        if task := experiment.task.users_code():
            context.found_out(task)
        (pairings,) = prepare(context, [condition])
        first = session - session % record.class_size
        sets = reported_sessions([pairings], [1], np.arange(first + 1)[None] == first)
        alone = replace(unadvised(context, condition.student), policy=pairings[0].policy)
        config = replace(context.config("results"), film=stored["episode"])
        bar.begin("Playing the session again")
        outcomes: list[Outcome] = []
        sets.append(sessions_in(alone, range(session, session + 1)))
        engine.play(config, sets, Packing("zmq", 1), Outcome.whole, outcomes.append)

    takes = {
        tag: _take(outcome, lane, stored["episode"], record if tag else None)
        for outcome in outcomes
        for lane, (tag, number) in enumerate(outcome.lanes.tolist())
        if number == session
    }
    if (len(takes[1].pictures) - 1, takes[1].reward) != (stored["steps"], stored["reward"]):
        raise BadInput(
            f"session {session} of {record.label} no longer plays as it did, so its code or data "
            "has changed, or it does not repeat from its seed"
        )
    return [takes[0], takes[1]]


def _take(outcome: Outcome, lane: int, episode: int, record: ConditionRecord | None) -> Take:
    assert outcome.done is not None
    episodes, ledger = (own[own["lane"] == lane] for own in (outcome.episodes, outcome.ledger))
    rewards = episodes["reward"][episodes["episode"] == episode].tolist()
    earlier = int((outcome.ledger["episode"] < episode).sum())
    return Take(
        f"{record.student} with {record.teacher}" if record else "with no advice",
        outcome.done.films[lane],
        ledger[ledger["episode"] == episode],
        max(record.budget - earlier, 0) if record else 0,
        rewards[0] if rewards else None,
    )
