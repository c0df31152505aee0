"""Short spells of play that show what an expert does, and where students go."""

from functools import partial
from operator import attrgetter
from typing import Any

import numpy as np

from ...agents.experts import open_expert, probe
from ...agents.experts.function import FunctionFile
from ...agents.experts.tiled import no_expert
from ...agents.students.base import StudentSettings
from ...agents.students.random import Random as RandomStudent
from ...agents.teachers.ad_hoc import count_visits
from ...agents.teachers.early import Early, Silent
from ...agents.teachers.random import Random
from ...protocol import rows
from ...protocol.errors import Fault
from ...protocol.specs import World
from ...protocol.support.arrays import Array
from ..execution.outcome import Outcome
from ..execution.pairings import File, Pairing, PreparedTeacher, SessionConfig, first_sessions
from ..processes.survey_question import ask_survey
from .context import RunContext

SAMPLING_EPISODES, SAMPLED_STATES = 20, 2000


def led_by(context: RunContext, expert: File, noise: float = 0) -> Pairing:
    """For sessions of one episode, in which the expert chooses every step."""
    budget = context.experiment.world.step_cap
    leader = PreparedTeacher(Early(noise=noise), budget, {"expert": expert})
    return Pairing(RandomStudent(), (leader,))


def at_random(context: RunContext) -> Pairing:
    return unadvised(context, RandomStudent())


def unadvised(context: RunContext, student: StudentSettings) -> Pairing:
    return Pairing(student, (PreparedTeacher(Silent(), 0, {"expert": nobody(context)}),))


def nobody(context: RunContext) -> File:
    """Stands in for the expert where none is needed, so that none has to be made."""
    return File("none", no_expert(context.experiment.world))


def some_states(context: RunContext, count: int) -> Array:
    """States of one episode of random play, spread over it. No expert is called."""
    noise = 1 - 1 / context.experiment.world.actions
    config = context.expert_config("some states", 1)
    states = _advised_states(context, config, led_by(context, nobody(context), noise))
    if not len(states):
        raise Fault("the task ends its episodes before their first step")
    return states.take(np.linspace(0, len(states) - 1, count).astype(int), axis=0)


def sample_importances(context: RunContext, expert: File) -> Array:
    """The expert's importance of states that a beginner visits."""
    config, world = context.config("sampling", SAMPLING_EPISODES), context.experiment.world
    sampler = PreparedTeacher(Random(probability=0.1), SAMPLED_STATES, {"expert": expert})
    beginner = context.experiment.beginner({}, "student")
    if not len(states := _advised_states(context, config, Pairing(beginner, (sampler,)))):
        return np.zeros(1)
    if expert.code:
        return np.array(probe_expert(context, FunctionFile.of(expert.arrays), states, False))
    questions = np.zeros(len(states), rows.question(world.dimensions))
    questions["state"], values = states, np.zeros((len(states), world.actions))
    open_expert(expert.arrays, world, []).appraise(
        questions, np.ones(len(states), np.uint8), values
    )
    importances: Array = np.ptp(values, axis=1)
    return importances


def probe_expert(context: RunContext, file: FunctionFile, states: Array, for_habits: bool) -> Any:
    """Users' code never runs in the orchestrator's process, so another one calls the expert."""
    experiment = context.experiment
    request = probe.Request(file, experiment.world, states.tolist(), for_habits)
    found, notes = ask_survey(probe.__name__, request, experiment.folder, experiment.keys.deadline)
    context.folder.note(notes)
    return found


def practise(context: RunContext, expert: File, episodes: int) -> File:
    """How often the expert visits each cell, when one of its steps in ten strays."""
    key = f"visits-{expert.key}-{episodes}"
    if key not in context.visits:
        context.progress.begin("The expert's practice", episodes)
        config, counts = context.expert_config("expert practice", 1), list[Array]()
        refs = first_sessions(led_by(context, expert, noise=0.1), episodes)
        context.engine.play(
            config, refs, context.short, partial(_visits, config.world), counts.append
        )
        context.visits[key] = File(key, {"counts": np.sum(counts, axis=0)})
    return context.visits[key]


def _advised_states(context: RunContext, config: SessionConfig, pairing: Pairing) -> Array:
    ledgers: list[Array] = []
    refs = first_sessions(pairing, 1)
    context.engine.play(config, refs, context.short, attrgetter("ledger"), ledgers.append)
    return ledgers[0]["state"]


def _visits(world: World, outcome: Outcome) -> Array:
    return count_visits(outcome.ledger["state"], world)
