"""Puts a neural student together from its settings, and hands back what it has learned."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from ....protocol.messages import Begin
from ....protocol.roles import BuiltStudent
from ....protocol.support.arrays import Array, Arrays, fill
from ...experts.neural import network_file
from ..handover import OWN, blank_handover
from . import asking
from .actor import ADVISED, RULES, Actor, blank_lanes
from .imitation import Clone, Fitted
from .losses import DoubleQ, Imitation, WithMargin
from .networks import Design, Networks
from .replay import aligned, blank_batch, empty_replay, no_pieces, state_dtype
from .student import DqnStudent, QValues, Reuse

if TYPE_CHECKING:
    from .settings import Dqn

TRIALS = 0.1, 0.04, 0.2, 0  # see `Handover`
AVERAGING = 0.05  # the imitator acts by a running mean of its weights, which follows at this rate
NOVELTY_OUTPUTS = 16


def build_student(lanes: Sequence[Dqn], begin: Begin) -> BuiltStudent:
    """The lanes differ in their thresholds at most."""
    settings, threshold = lanes[0], np.array([lane.ask_threshold for lane in lanes])
    world, seeds = begin.world, [lane.seed for lane in begin.brief.lanes]
    budgets = np.array([min(lane.budget, begin.most_steps) for lane in begin.brief.lanes])
    inputs, actor = settings.inputs(world), _actor(settings, begin, seeds, budgets)

    def design(outputs: int, rate: float = 0.0, shortcut: bool = False) -> Design:
        own = replace(inputs, shortcut=shortcut)
        sizes = own.sizes(settings.filters, settings.layers, outputs)
        return Design(own, sizes, rate or settings.learning_rate)

    def with_target(outputs: int) -> Design:
        return replace(design(outputs), target_rate=settings.target_rate)

    q = Networks(with_target(world.actions * settings.all_heads), seeds, "q")
    td = DoubleQ(world.actions, world.masked)
    imitator = clone = None
    if settings.advice == "imitate":
        fitted = design(world.actions, settings.imitation_rate, shortcut=True)
        imitator = Fitted(
            replace(fitted, target_rate=AVERAGING),
            Imitation(settings.imitation_decay),
            actor.pieces,
            seeds,
        )
    if settings.advice == "reuse" or settings.ask == "imitator":
        quantiles = np.array([lane.sure_quantile for lane in lanes])
        clone = Clone(design(world.actions), actor.pieces, seeds, budgets, quantiles)

    asker: asking.Asker | None = None
    if settings.ask == "heads":
        asker = asking.ByHeads(q, settings.heads, world.actions, threshold)
    elif settings.ask == "state-novelty":
        asker = asking.ByStateNovelty(design(NOVELTY_OUTPUTS), seeds, threshold)
    elif settings.ask == "advice-novelty":
        asker = asking.ByAdviceNovelty(design(NOVELTY_OUTPUTS), seeds, threshold)
    elif settings.ask == "adaptive":
        twin = with_target(world.actions * settings.all_heads)
        asker = asking.ByAdaptiveThreshold(twin, td, seeds, threshold)
    elif clone and settings.ask == "imitator":
        asker = asking.ByImitator(clone)

    student = DqnStudent(
        world,
        actor,
        q,
        QValues(settings.heads, world.actions),
        td,
        WithMargin(td, settings.margin) if settings.has_margin else None,
        imitator,
        clone,
        Reuse(clone, seeds) if clone and settings.advice == "reuse" else None,
        asker,
    )
    if not begin.brief.keep:
        return BuiltStudent(student)
    keeper = _Keeper(student, settings.snapshot == "best")
    return BuiltStudent(keeper, keeper.keep)


def _actor(settings: Dqn, begin: Begin, seeds: list[int], budgets: Array) -> Actor:
    world, count = begin.world, len(seeds)
    policies = 2 if settings.advice in ("imitate", "margin") else 1
    rules = np.zeros(1, RULES)
    fill(rules, [settings], "reward_scale", "epsilon", "exploration")
    fill(rules, [settings], "learning_starts", "train_every")
    rules["length"], rules["margin"] = begin.episodes, settings.has_margin
    rules["imitator"] = policies - 1 if settings.advice == "imitate" else -1
    sampled_heads = settings.all_heads * (settings.heads > 1)
    batch = blank_batch(count, world, settings.batch_size, sampled_heads)
    size = settings.slots(begin.most_steps)
    return Actor(
        empty_replay(seeds, world, size, batch, settings.gamma, settings.n_steps),
        no_pieces(seeds, world, settings.pieces(int(budgets.max()))),
        blank_handover(begin, policies, TRIALS),
        rules,
        blank_lanes(seeds),
        flags=aligned((ADVISED + 1, count), np.dtype(bool)),
        states=aligned((count, world.dimensions), state_dtype(world)),
        values=np.zeros((count, policies, world.actions), np.float32),
        weights=aligned((count,), np.dtype("f4")),
        actions=np.zeros(count, np.int32),
    )


class _Keeper:
    """A student that hands back its leading policy: the last, or the best that was evaluated."""

    def __init__(self, student: DqnStudent, best: bool) -> None:
        self.student, self.best, self.follow = student, best, student.follow
        self.kept: dict[int, Arrays] = {}  # by lane
        self.earned: dict[int, float] = {}  # in an evaluation that is under way
        self.highest = np.full(len(student.actor.lanes), -np.inf)
        self.announce, self.act = self._watching(student.announce), self._watching(student.act)

    def keep(self) -> Arrays:
        self._compare(list(self.earned))
        files = [self.kept.get(lane) or self._policy(lane) for lane in range(len(self.highest))]
        return {name: np.stack([file[name] for file in files]) for name in files[0]}

    def _watching(self, turn: Callable[[Array, Array], None]) -> Callable[[Array, Array], None]:
        def watched(observations: Array, answers: Array) -> None:
            for lane, evaluating, reward in observations[["lane", "evaluating", "reward"]].tolist():
                if evaluating:
                    self.earned[lane] = self.earned.get(lane, 0.0) + reward
                elif lane in self.earned:
                    self._compare([lane])
            turn(observations, answers)

        return watched if self.best else turn

    def _compare(self, lanes: list[int]) -> None:
        for lane in lanes:
            if (earned := self.earned.pop(lane)) > self.highest[lane]:
                self.highest[lane], self.kept[lane] = earned, self._policy(lane)

    def _policy(self, lane: int) -> Arrays:
        student = self.student
        leader, heads = student.actor.handover.lanes[lane].leader, student.q_values.heads
        if student.imitator and leader == student.actor.rules[0].imitator:
            networks = student.imitator.networks
            return network_file(networks.design.inputs, networks.layers(lane, second=True))
        *layers, last = student.q.layers(lane)
        chosen = slice(heads) if leader == OWN else slice(heads, None)
        weights, biases = (
            own.reshape(*own.shape[:-1], -1, student.world.actions)[..., chosen, :].mean(-2)
            for own in last
        )
        return network_file(student.q.design.inputs, [*layers, (weights, biases)])
