"""python -m tutelage.environment.gym.survey: tries an environment, to find out how to play it.

This process imports none of the user's code. Each trial is made in a fork of it, which starts as a
session's own process would, and which may crash or leave anything behind.
"""

import faulthandler
import hashlib
import math
import signal
import statistics
import sys
import time
import tracemalloc
from collections.abc import Callable, Iterator
from contextlib import closing
from functools import partial
from typing import Any, NamedTuple

import gymnasium
import numpy as np
import psutil
from msgspec.structs import replace

from ...protocol import rows
from ...protocol.errors import Fault
from ...protocol.specs import Value
from ...protocol.support.arrays import Array
from ...protocol.support.file_watch import TASK_CODE, watch_as
from ...protocol.support.forked import Forked
from ...protocol.support.module_state import ModuleState
from ...protocol.support.seeds import global_generators
from ...protocol.support.survey_answer import answer
from ...protocol.support.user_code import TO_BUILD, TO_CALL
from .action_names import action_names
from .checks import Step, check_mask, checked, write_steps
from .findings import Evaluation, Findings
from .player import Player
from .recipe import Recipe, layers
from .spaces import world_of

UNBOUNDED = 1e9  # some environments write "no bound" as the largest float
USUAL_CAP = 500  # for an environment whose episodes were seen to go on and on
SAFETY_CAP = 10_000  # for one that may well have a time limit inside it

FIRST_STEPS = 8  # they are timed, and that time chooses one of the sizes below


class Size(NamedTuple):
    seconds: float  # the most that a step may take
    trial: int  # steps of each of the trials that are compared
    sample: int  # steps of random play, for bounds and rewards
    episode: int  # steps for which an episode is followed, to see whether it ever ends


SIZES = (
    Size(0.0001, 200, 2000, 30_000),
    Size(0.0005, 200, 2000, 10_000),
    Size(0.002, 100, 2000, 0),
    Size(0.02, 20, 200, 0),
    Size(math.inf, 4, 20, 0),
)


class Request(Value, frozen=True):
    recipe: Recipe
    limit: int | None  # as the calling script has registered them
    good_reward: float | None
    masked: bool


def survey(request: Request, deadline: float) -> Findings:
    label = request.recipe.label

    def fresh() -> closing[Forked]:
        return closing(Forked(partial(Trials, request, deadline), label))

    with fresh() as first:
        looked: tuple[Findings, int, list[bytes], bool] = first.call("look")
        found, steps, trace, remembers = looked
        if _passes(first, "shares_nothing", steps, trace):
            found = replace(found, size=first.call("latest_size"), counters=first.call("counters"))
            if not remembers:
                return found
        else:
            found = replace(found, isolated=True)

    if found.isolated:
        with fresh() as second:
            found = replace(found, repeats=second.call("trace", steps) == trace)

    def first_way(*ways: Evaluation, midway: bool = False) -> Evaluation | None:
        for way in ways:
            with fresh() as trials:
                expected = trace if found.repeats else None
                if _passes(trials, "trains_alike", steps, way, midway, expected):
                    return way
        return None

    way = first_way("copy", "fork") if remembers else None
    way = way or first_way("second", "same")
    # Only a fork keeps an episode under way safe from what environments share.
    shares = found.isolated or way == "same"
    return replace(
        found, evaluation=way, interruption=first_way("fork", midway=True) if shares else way
    )


def _passes(trials: Forked, trial: str, *arguments: object) -> bool:
    try:
        return bool(trials.call(trial, *arguments))
    except Fault:  # as when there can be no second environment, or no copy
        return False


class Trials:
    """Spells of random play in one process. A trace is what such a spell showed."""

    def __init__(self, request: Request, deadline: float) -> None:
        self.request, self.recipe, self.deadline = request, request.recipe, deadline
        self.label, self.players = request.recipe.label, list[Player]()
        self.seconds: dict[bool, list[float]] = {True: [], False: []}  # of resets, and of steps
        faulthandler.register(signal.SIGALRM, chain=True)  # the log shows where it was stuck
        watch_as(TASK_CODE)
        self.state = ModuleState(())

    def look(self) -> tuple[Findings, int, list[bytes], bool]:
        """Also the steps of a trial, their trace, and whether it remembers across resets."""
        player = self._player()
        self.state = player.module_state()
        trace = self._trace(player, FIRST_STEPS)
        steps = sorted(self.seconds[False])[:-1]  # the slowest may have warmed something up
        pace = statistics.fmean(steps) + min(self.seconds[True]) / 20
        size = next(size for size in SIZES if pace <= size.seconds)
        trace += self._trace(player, size.trial)

        environment = player.environment
        registered_limit, own_limit, good_reward = self._registered(environment)
        longest = self.recipe.step_cap or own_limit
        seen = longest or self._longest_episode(environment, size.episode)
        horizon = longest or max(USUAL_CAP, seen or 0)

        states, rewards, ends = self._sample(environment, size, horizon)
        world, low, high = self.world, np.array(self.world.low), np.array(self.world.high)
        # An open side ends a quarter of the range that was seen beyond the furthest state.
        if world.is_vector:
            slack = np.ptp(states, axis=0) / 4
            low = np.where(low > -UNBOUNDED, low, states.min(0) - slack)
            high = np.where(high < UNBOUNDED, high, states.max(0) + slack)
        found = Findings(
            actions=world.actions,
            first_action=int(environment.action_space.start),  # type: ignore[attr-defined]
            form=world.own_form,
            low=low.tolist(),
            high=high.tolist(),
            discrete=world.discrete,
            usual_reward=float(np.median(rewards)),
            reward_sizes=(float(np.median(abs(rewards))), float(abs(rewards).max())),
            worst_step=min(rewards[~ends].tolist(), default=None),
            good_reward=good_reward,
            own_limit=own_limit,
            step_cap=longest or (USUAL_CAP if seen is None else max(SAFETY_CAP, seen + 1)),
            horizon=horizon,
            size=self.size,
            uses_torch="torch" in sys.modules,
            registered_limit=registered_limit,
            left_out=tuple(self.left_out),
            renders="rgb_array" in (environment.metadata or {}).get("render_modes", ()),
            action_names=action_names(environment),
            centre=tuple(states.mean(0).tolist()) if world.is_vector else (),
            spread=tuple((states.std(0) if world.is_vector else states.max(0)).tolist()),
        )
        player.started = [0, 0]
        return found, size.trial, trace, self._whole_trace(player, size.trial) != trace

    def shares_nothing(self, steps: int, trace: list[bytes]) -> bool:
        """Whether a new environment gives the same trace while the first plays beside it."""
        (other,) = self.players
        other.isolated, before = False, global_generators()
        player = self._player(isolated=False)
        again = self._whole_trace(player, steps, self._play(other, sys.maxsize, 5, seed=1))
        return again == trace and global_generators() == before

    def trace(self, steps: int) -> list[bytes]:
        return self._whole_trace(self._player(), steps)

    def trains_alike(
        self, steps: int, evaluation: Evaluation, midway: bool, trace: list[bytes] | None
    ) -> bool:
        player = self._player(evaluation)
        beside = self._play(player, sys.maxsize, steps, seed=3, evaluating=1) if midway else None
        return trace in (self._whole_trace(player, steps, beside), None)

    def latest_size(self) -> int:
        """The first environment of a process is charged for what it imports, too."""
        return self.size

    def counters(self) -> tuple[str, ...]:
        return tuple(self.state.counters())

    def close(self) -> None:
        for player in self.players:
            player.close()

    def _player(self, evaluation: Evaluation | None = None, isolated: bool = True) -> Player:
        self._allow(TO_BUILD)
        self.recipe.registration()
        resident = psutil.Process().memory_info().rss  # for what Python does not allocate itself
        tracemalloc.start()
        self.players.append(player := Player(self.recipe, 0, evaluation, isolated))
        grown = psutil.Process().memory_info().rss - resident
        self.size = max(tracemalloc.get_traced_memory()[0], grown)
        tracemalloc.stop()
        self.world, self.left_out = world_of(player.environment, self.request.masked)
        self.row = np.zeros(1, rows.observation(self.world))
        return player

    def _allow(self, seconds: float) -> None:
        signal.alarm(math.ceil(self.deadline + seconds))

    def _call(self, method: Callable[[int], Step], argument: int, resets: bool) -> Step:
        self._allow(TO_BUILD if resets else TO_CALL)
        start = time.perf_counter()
        step = method(argument)
        self.seconds[resets].append(time.perf_counter() - start)
        return step

    def _allowed(self, action: Any, info: Any, space: Any) -> int:
        """This action, or else the next that the mask allows."""
        if not self.request.masked:
            return int(action)
        check_mask(info, self.world, self.label)
        allowed = np.flatnonzero(info["action_mask"]) + space.start
        return int(allowed[allowed.searchsorted(action) % len(allowed)])

    def _play(
        self, player: Player, steps: int, longest: int, seed: int = 0, evaluating: int = 0
    ) -> Iterator[Step]:
        """Each start and step as it was given, in episodes of at most `longest` steps."""
        space: Any = player.environment.action_space
        chance = np.random.default_rng(seed)
        while steps > 0:
            yield (step := self._call(player.reset, evaluating, resets=True))
            for _ in range(min(steps, longest)):
                action = self._allowed(space.start + chance.integers(space.n), step[4], space)
                steps -= 1
                yield (step := self._call(player.step[evaluating], action, resets=False))
                if any(checked(step, self.label)[2:4]):
                    break

    def _trace(
        self, player: Player, steps: int, beside: Iterator[Step] | None = None
    ) -> list[bytes]:
        trace = []
        for step in self._play(player, steps, min(steps // 2, self.recipe.step_cap or steps)):
            if beside is not None:
                next(beside)  # before this step is read, as in a batch
            self.state.note_changes()
            (step,) = write_steps([checked(step, self.label)], self.row, self.world, self.label)
            trace.append(hashlib.sha256(self.row.tobytes() + repr(step[4]).encode()).digest())
        return trace

    def _whole_trace(
        self, player: Player, steps: int, beside: Iterator[Step] | None = None
    ) -> list[bytes]:
        """As `look` made it. A player that can be evaluated is, in the middle."""
        trace = self._trace(player, FIRST_STEPS, beside)
        if player.evaluation and beside is None:
            list(self._play(player, steps, steps // 2, seed=2, evaluating=1))
        return trace + self._trace(player, steps, beside)

    def _registered(self, environment: Any) -> tuple[int | None, int | None, float | None]:
        """Its registered time limit, the one that comes first, and the reward that solves it."""
        spec, kwargs = self.recipe.registration()
        wrappers = [
            own for own in layers(environment) if isinstance(own, gymnasium.wrappers.TimeLimit)
        ]
        inner = [own._max_episode_steps for own in wrappers[bool(self.recipe.step_cap) :]]
        outer = kwargs.get("max_episode_steps") or self.request.limit or spec.max_episode_steps
        thresholds = [
            getattr(own, "reward_threshold", None) for own in (spec, environment.unwrapped.spec)
        ]
        good = next(
            (own for own in (self.request.good_reward, *thresholds) if own is not None), None
        )
        limit = min(filter(None, [outer, *inner]), default=None)
        return outer and int(outer), limit and int(limit), None if good is None else float(good)

    def _longest_episode(self, environment: Any, most: int) -> int | None:
        """Of keeping to one action, and of random play. None if one went on for `most` steps."""
        space, longest = environment.action_space, 0
        space.seed(0)
        constants = [partial(int, space.start + action) for action in range(min(space.n, 8))]
        for policy in [*constants, space.sample] if most else ():
            info = environment.reset(seed=0)[1]
            for length in range(1, most + 1):  # noqa: B007
                action = self._allowed(policy(), info, space)
                *_, terminated, truncated, info = self._call(environment.step, action, resets=False)
                if terminated or truncated:
                    break
            else:
                return None
            if length > USUAL_CAP:  # the other policies could show no more
                return length
            longest = max(longest, length)
        return longest

    def _sample(self, environment: Any, size: Size, longest: int) -> tuple[Array, Array, Array]:
        """Each step's state and reward, and whether it terminated.

        A state that is no short vector is cut down to the largest size in each of its parts.
        """
        world, row = self.world, self.row

        def play(steps: int, longest: int, reseeding: bool) -> list[Step]:
            environment.action_space.seed(0)
            played, start, info = list[Step](), 0, environment.reset(seed=0)[1]
            for number in range(1, steps + 1):
                action = self._allowed(
                    environment.action_space.sample(), info, environment.action_space
                )
                step = checked(self._call(environment.step, action, False), self.label)
                write_steps([step], row, world, self.label)
                parts = world.leaves_in(row["state"])
                state = row["state"][0] if world.is_vector else [abs(part).max() for part in parts]
                info = step[4]
                played.append((np.array(state, float), *step[1:]))
                if step[2] or step[3] or number - start == longest:
                    self._allow(TO_BUILD)
                    info = environment.reset(seed=number if reseeding else None)[1]
                    start = number
            return played

        # Stored experts were tiled over bounds that one seed gave, so those stay where they can.
        continues = (
            np.abs(world.low + world.high).max(initial=0) >= UNBOUNDED
            and size.sample == SIZES[0].sample
        )
        if continues:
            once, again = ([s[0].tobytes() for s in play(size.trial, 10, False)] for _ in range(2))
            continues = once == again
        states, rewards, ends, *_ = zip(*play(size.sample, longest, not continues), strict=True)
        return np.array(states), np.array(rewards), np.array(ends)


if __name__ == "__main__":
    answer(survey, Request)
