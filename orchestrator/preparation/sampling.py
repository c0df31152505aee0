"""Short spells of play that show what an expert does, and where students go."""

import sys
from dataclasses import replace
from functools import partial
from operator import attrgetter
from typing import Any

import numpy as np

from ...agents.experts import NO_EXPERT, no_expert, open_expert, probe
from ...agents.experts.function import FunctionFile
from ...agents.students.base import StudentSettings
from ...agents.students.random import Random as RandomStudent
from ...agents.teachers.ad_hoc import count_visits
from ...agents.teachers.early import Early, Silent
from ...agents.teachers.random import Random
from ...agents.teachers.sketch import Sketcher, tiled_world
from ...protocol import rows
from ...protocol.errors import Fault
from ...protocol.support.arrays import Array
from ...protocol.world import World
from ..execution.outcome import Outcome
from ..execution.pairings import File, Pairing, PreparedTeacher, SessionConfig, first_sessions
from ..processes.survey_question import ask_survey
from .context import RunContext

SAMPLING_EPISODES, SAMPLED_STATES, SAMPLED_BYTES = 20, 2000, 2**25


def led_by(context: RunContext, expert: File, noise: float = 0, most: int | None = None) -> Pairing:
    """For sessions of one episode, in which the expert chooses every step, or so many at `most`."""
    budget = min(context.experiment.world.step_cap, most or sys.maxsize)
    leader = PreparedTeacher(Early(noise=noise), budget, {"expert": expert})
    return Pairing(RandomStudent(), (leader,))


def at_random(context: RunContext) -> Pairing:
    return unadvised(context, RandomStudent())


def unadvised(context: RunContext, student: StudentSettings) -> Pairing:
    return Pairing(student, (PreparedTeacher(Silent(), 0, {"expert": nobody(context)}),))


def nobody(context: RunContext) -> File:
    """Stands in for the expert where none is needed, so that none has to be made."""
    return File(NO_EXPERT, no_expert(context.experiment.world))


def some_states(context: RunContext, count: int) -> Array:
    """Ledger entries of one episode of random play, spread over it. No expert is called."""
    noise = 1 - 1 / context.experiment.world.actions
    config = context.expert_config("some states", 1)
    states = _advised_states(
        context, config, led_by(context, nobody(context), noise, _room(context))
    )
    if not len(states):
        raise Fault("the task ends its episodes before their first step")
    return states.take(np.linspace(0, len(states) - 1, count).astype(int), axis=0)


def sample_importances(context: RunContext, expert: File) -> Array:
    """The expert's importance of states that a beginner visits."""
    config, world = context.config("sampling", SAMPLING_EPISODES), context.experiment.world
    sampler = PreparedTeacher(
        Random(probability=0.1), min(SAMPLED_STATES, _room(context)), {"expert": expert}
    )
    beginner = context.experiment.beginner({}, "student") if world.is_vector else RandomStudent()
    beginner = beginner if beginner.compiled else RandomStudent()  # a network starts at random
    if not len(states := _advised_states(context, config, Pairing(beginner, (sampler,)))):
        return np.zeros(1)
    if expert.code:
        return np.array(probe_expert(context, FunctionFile.of(expert.arrays), states, False))
    questions = np.zeros(len(states), rows.question(world))
    questions["state"], values = states["state"], np.zeros((len(states), world.actions))
    open_expert(expert.arrays, world, []).appraise(
        questions, np.ones(len(states), np.uint8), values
    )
    allowed = states["mask"] != 0 if world.masked else np.ones(values.shape, bool)
    return np.array([np.ptp(own[mask]) for own, mask in zip(values, allowed, strict=True)])


def probe_expert(context: RunContext, file: FunctionFile, states: Array, for_habits: bool) -> Any:
    """Users' code never runs in the orchestrator's process, so another one calls the expert."""
    experiment = context.experiment
    request = probe.Request(file, experiment.world, states.tobytes(), for_habits)
    where = experiment.folder, experiment.keys.deadline, experiment.objects
    found, notes = ask_survey(probe.__name__, request, *where)
    context.folder.note(notes)
    return found


def practise(context: RunContext, expert: File, episodes: int) -> File:
    """How often the expert visits each cell, when one of its steps in ten strays."""
    key = f"visits-{expert.key}-{episodes}"
    if key not in context.visits:
        context.progress.begin("The expert's practice", episodes)
        config, counts = (
            context.expert_config("expert practice", 1, large_states=True),
            list[Array](),
        )
        sets = first_sessions(led_by(context, expert, 0.1, _room(context)), episodes)
        context.engine.play(
            config, sets, context.short, partial(_visits, config.world), counts.append
        )
        context.visits[key] = File(key, {"counts": np.sum(counts, axis=0)})
    return context.visits[key]


def _advised_states(context: RunContext, config: SessionConfig, pairing: Pairing) -> Array:
    ledgers: list[Array] = []
    config, sets = replace(config, large_states=True), first_sessions(pairing, 1)
    context.engine.play(config, sets, context.short, attrgetter("ledger"), ledgers.append)
    return ledgers[0]


def _room(context: RunContext) -> int:
    """How many states a sample may hold."""
    return SAMPLED_BYTES // rows.ledger_entry(context.experiment.world).itemsize


def _visits(world: World, outcome: Outcome) -> Array:
    return count_visits(Sketcher(world).states(outcome.ledger["state"]), tiled_world(world))
