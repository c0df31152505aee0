"""The most work that each stage of a run will do."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from ...agents.experts.settings import Learned, Optimal
from ...agents.teachers.base import Learner
from ...agents.teachers.search import Search
from ...protocol.specs import evaluations_in
from ..experiment.condition import Member
from ..experiment.experiment import Experiment
from .expert_learning import TRIALS, learning_plan
from .experts import PROBED_STATES
from .sampling import SAMPLED_STATES, SAMPLING_EPISODES
from .scoring import random_episodes, scored_episodes
from .training import stages_of
from .tuning import rounds_of


class Stage(NamedTuple):
    name: str
    episodes: int | None  # unknown for sessions in steps
    steps: int
    expert_calls: int = 0  # states that an expert is asked about


def forecast(
    experiment: Experiment, missing: Sequence[int], replayed: Sequence[bool]
) -> list[Stage]:
    """For each condition: how many sessions are `missing`, and whether one is to be `replayed`."""
    keys, cap = experiment.keys, experiment.world.step_cap
    steps = keys.steps or keys.episodes * cap  # of one session
    members = [m for m in experiment.members if m.needs_expert]
    experts = list({repr(member.expert): member.expert for member in members}.values())
    tuned = [member for member in members if member.teacher.is_auto()]
    learners = [m for m in members if isinstance(m.teacher, Learner) and not m.teacher.load]

    def calls(member: Member, sessions: int) -> int:
        if not member.needs_expert:
            return 0
        return sessions * (steps if member.teacher.needs_values else min(member.budget, steps))

    def playing(name: str, counts: Iterable[tuple[Sequence[Member], int]]) -> Stage:
        counts = list(counts)
        asked = sum(calls(member, count) for own, count in counts for member in own)
        sessions = sum(count for _, count in counts)
        return Stage(
            name, None if keys.steps else sessions * keys.episodes, sessions * steps, asked
        )

    def whole(name: str, episodes: int, expert_calls: int = 0) -> Stage:
        return Stage(name, episodes, episodes * cap, expert_calls)

    def led(name: str, episodes: int) -> Stage:
        return whole(name, episodes, episodes * cap)

    def learning(expert: Learned) -> Stage:
        _, length, checks, _ = learning_plan(experiment, expert)
        trials = expert.learners * (length // (length // checks)) * TRIALS
        if expert.steps:
            return Stage("Learning the expert", None, expert.learners * length + trials * cap)
        return whole("Learning the expert", expert.learners * length + trials)

    def tuning_sessions(member: Member) -> int:
        size = member.teacher.class_size
        return sum(
            candidates * size * sum(session % size == 0 for session in sessions)
            for candidates, sessions in rounds_of(experiment)
        )

    def training_sessions(teacher: Any) -> int:
        return int(teacher.trainings * sum(stages_of(teacher)))

    probed = sum(expert.users_code() is not None for expert in experts)
    learned = [expert for expert in experts if isinstance(expert, Learned) and not expert.load]
    practice = {(repr(m.expert), m.teacher.practice()): m.teacher.practice() for m in members}
    samplings = len({repr(member.expert) for member in tuned})
    samplings += sum(m.teacher.trainings for m in learners if isinstance(m.teacher, Search))
    panels = [condition.members for condition in experiment.conditions]
    replays = [
        2 * c.teacher.class_size * again
        for c, again in zip(experiment.conditions, replayed, strict=True)
    ]
    evaluations = evaluations_in(keys.length, keys.evaluate_every, keys.evaluation_episodes)
    stages = [
        whole("Playing at random", random_episodes(experiment)),
        whole("Trying the expert", probed, probed * 3 * PROBED_STATES),
        *map(learning, learned),
        led("Scoring the expert", len(experts) * scored_episodes(experiment)),
        led("The expert's practice", sum(practice.values())),
        whole("Sampling states", samplings * SAMPLING_EPISODES, samplings * 2 * SAMPLED_STATES),
        playing("Tuning", (([member], tuning_sessions(member)) for member in tuned)),
        playing("Training teachers", (([m], training_sessions(m.teacher)) for m in learners)),
        playing("Checking stored sessions", zip(panels, replays, strict=True)),
        playing("Teaching", zip(panels, missing, strict=True)),
        whole("Evaluating", (sum(missing) + sum(replays)) * evaluations),
    ]
    planned = any(isinstance(expert, Optimal) and not expert.load for expert in experts)
    return [whole("Planning the expert", 0)] * planned + [stage for stage in stages if stage.steps]
