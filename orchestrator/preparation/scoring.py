"""Scores random play and experts, and says whether an expert is clearly poor."""

import math
import statistics
from operator import attrgetter
from typing import Any

from ...protocol.rows import UNKNOWN
from ..execution.pairings import File, Pairing, first_sessions
from ..experiment.experiment import Experiment
from ..storage.manifest import Score
from .context import RunContext
from .sampling import at_random, led_by

SCORED_EPISODES = 200
FEWEST_IN_STEPS = 20  # where sessions are in steps, since a step cap may be far beyond any episode
NEGLIGIBLE = 0.3  # standard deviations of an episode's reward
FEWEST_TO_TIE = 10  # episodes: fewer may well be equal by chance


def scored_episodes(experiment: Experiment) -> int:
    """No more than one condition is sure to report."""
    keys = experiment.keys
    episodes = math.ceil(keys.length / experiment.world.step_cap) if keys.in_steps else keys.length
    return min(SCORED_EPISODES, max(keys.sessions * episodes, FEWEST_IN_STEPS * keys.in_steps))


def random_episodes(experiment: Experiment) -> int:
    """Half as many, since they tend to be the longest."""
    return max(scored_episodes(experiment) // 2, min(scored_episodes(experiment), FEWEST_TO_TIE))


def score_random_play(context: RunContext) -> Score:
    known, count = context.folder.manifest.random_play, random_episodes(context.experiment)
    if known is None or known.episodes < count:
        context.progress.begin("Playing at random", count)
        context.folder.update(random_play=(known := _score(context, at_random(context), count)))
    return known


def score_expert(context: RunContext, expert: File) -> Score:
    context.progress.begin("Scoring the expert", count := scored_episodes(context.experiment))
    return _score(context, led_by(context, expert), count)


def shortcoming(expert: Score, random: Score, good_reward: float | None) -> str | None:
    """Why the expert is poor, if its episodes are enough to show that it is."""
    from scipy.special import stdtrit

    if (episodes := min(expert.episodes, random.episodes)) < 2:
        return None
    t = float(stdtrit(episodes - 1, 0.975))
    if good_reward is not None:
        if expert.reward + t * expert.reward_error < good_reward - abs(good_reward) / 10:
            return f"where {good_reward:g} counts as solved"
        if expert.reward >= good_reward:
            return None
    gain, reach = (
        expert.reward - random.reward,
        t * math.hypot(expert.reward_error, random.reward_error),
    )
    tied = gain - reach <= 0 and gain + reach <= NEGLIGIBLE * max(
        expert.reward_sd, random.reward_sd
    )
    if gain + reach < 0 or (tied and episodes >= FEWEST_TO_TIE):
        return f"which is no better than the {random.reward:.4g} of random play"
    return None


def _score(context: RunContext, pairing: Pairing, count: int) -> Score:
    """Each episode is a session, so that they share ticks. Exact sums ignore their order."""
    config, played = context.expert_config("expert score", 1), list[Any]()
    sets = first_sessions(pairing, count)
    context.engine.play(config, sets, context.short, attrgetter("episodes"), played.extend)
    steps, rewards, successes = (
        [e[key].item() for e in played] for key in ("steps", "reward", "success")
    )
    return Score(
        episodes=count,
        steps=statistics.fmean(steps),
        reward=statistics.fmean(rewards),
        reward_sd=statistics.stdev(rewards) if count > 1 else 0.0,
        success=successes.count(1) / count if set(successes) != {UNKNOWN} else None,
    )
