"""Chooses each teacher's "auto" setting: of the candidates that advise, the one that earns most."""

import dataclasses
from collections import defaultdict
from contextlib import suppress
from typing import NamedTuple

import msgspec
import numpy as np
from msgspec.structs import replace

from ...agents.students import STUDENTS
from ...agents.teachers import TEACHERS
from ...protocol.support.arrays import Array
from ..execution.outcome import Outcome
from ..execution.pairings import Pairing, sessions_in
from ..experiment.experiment import Experiment
from ..storage.atomic import write_json
from .context import RunContext
from .sampling import sample_importances

MAX_CANDIDATES = 8  # every teacher gets the same effort
FEWEST_TO_DROP = 8  # sessions, before which no value drops out


class Round(NamedTuple):
    candidates: int  # the most that are still in
    sessions: range  # that each of them plays


def tune(context: RunContext, pairings: list[Pairing]) -> list[Pairing]:
    """The pairings with no "auto" left. All their candidates are played together."""
    path, known = context.folder.path / "tuned.json", {}
    with suppress(FileNotFoundError, ValueError):  # then it is all tuned again
        known = msgspec.json.decode(path.read_bytes(), type=dict[str, float])
    keys = {
        pairing: _key(context, pairing)
        for pairing in pairings
        if pairing.teacher.settings.is_auto()
    }
    if wanted := {key: pairing for pairing, key in keys.items() if key not in known}:
        known |= _best_values(context, wanted)
        write_json(path, known)
    return [_with(p, known[keys[p]]) if p in keys else p for p in pairings]


def rounds_of(experiment: Experiment) -> list[Round]:
    """Where steps are dear, the worse half of the values drops out after a first round."""
    sessions = experiment.keys.tuning_sessions
    first = max(sessions // 4, FEWEST_TO_DROP)
    if experiment.task.model() is not None or sessions <= first:
        return [Round(MAX_CANDIDATES, range(sessions))]
    second = range(first, min(2 * first, sessions))
    return [Round(MAX_CANDIDATES, range(first)), Round(MAX_CANDIDATES // 2, second)]


def _best_values(context: RunContext, pairings: dict[str, Pairing]) -> dict[str, float]:
    context.progress.begin("Sampling states")
    importances: dict[str, Array] = {}
    ranked = {}  # by key: its values, with the best so far first
    for key, pairing in pairings.items():
        teacher, expert = pairing.teacher.settings, pairing.teacher.files["expert"]
        if expert.key not in importances:
            importances[expert.key] = sample_importances(context, expert)
        ranked[key] = teacher.candidates(importances[expert.key])

    config = context.config("tuning")
    tried: dict[tuple[str, float], list[tuple[float, float]]] = defaultdict(list)
    for candidates, sessions in rounds_of(context.experiment):
        trials = [(key, value) for key, values in ranked.items() for value in values[:candidates]]
        sets = [
            sessions_in(_with(pairings[key], value), sessions, tag)
            for tag, (key, value) in enumerate(trials)
        ]
        lanes = sum(len(own.sessions) * own.pairing.class_size for own in sets)
        context.progress.begin("Tuning", lanes * config.length)
        means: dict[tuple[int, int], tuple[float, float]] = {}
        context.engine.play(config, sets, context.long, _reward_and_advice, means.update)
        for tag, session in sorted(means):  # so that the order in which batches end changes nothing
            tried[trials[tag]].append(means[tag, session])
        for key, values in ranked.items():
            ranks = {value: _rank(tried[key, value]) for value in values[:candidates]}
            ranked[key] = sorted(ranks, key=ranks.__getitem__, reverse=True)
    return {key: values[0] for key, values in ranked.items()}


def _reward_and_advice(outcome: Outcome) -> dict[tuple[int, int], tuple[float, float]]:
    advice = outcome.means("advice")
    return {
        session: (reward, advice[session]) for session, reward in outcome.means("reward").items()
    }


def _rank(sessions: list[tuple[float, float]]) -> tuple[bool, float]:
    """A value that silences the teacher comes last: it would only repeat the baseline."""
    rewards, advice = zip(*sessions, strict=True)
    return any(advice), float(np.mean(rewards))


def _with(pairing: Pairing, value: float) -> Pairing:
    prepared = pairing.teacher
    settings = replace(prepared.settings, **{str(prepared.settings.tuned): value})
    return dataclasses.replace(pairing, teachers=(prepared._replace(settings=settings),))


def _key(context: RunContext, pairing: Pairing) -> str:
    prepared = pairing.teacher
    specs = STUDENTS.spec(pairing.student), TEACHERS.spec(prepared.settings)
    name = f"{pairing.student.name} with {prepared.settings.name} at budget {prepared.budget}"
    key = context.key(pairing.code, specs, prepared.files["expert"].key)
    return f"{name} ({key})"
