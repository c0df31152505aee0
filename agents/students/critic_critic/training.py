"""Which episodes the coarse critic learns from, how much, and at what rate."""

from ....protocol.support.arrays import Array
from ....protocol.support.jit import kernel
from .coarse import ROUND, CoarseCritic
from .memory import Experience

LAST_RATE = 0.1  # as a share of the first


@kernel
def fit_examples(
    critic: CoarseCritic,
    memory: Experience,
    number: int,
    samples: float,
    rate: float,
    stream: Array,
) -> None:
    """Train on all the examples, at a falling rate, now that there is one more.

    A student cannot tell which example is the last, so it must be ready after each. The kth gets
    a kth of `samples`, as it is a kth of what there is to learn.
    """
    due, done = samples / memory.lanes[number].examples, 0
    while done < due:
        falling = rate * max(1 - done / due, LAST_RATE)
        done += train_round(critic, memory, number, 0, falling, stream)


@kernel
def learn_online(
    critic: CoarseCritic, memory: Experience, number: int, rate: float, stream: Array
) -> None:
    """The incremental form: a round after each episode, half of it examples lest they fade."""
    train_round(critic, memory, number, ROUND // 2, rate, stream)


@kernel
def train_round(
    critic: CoarseCritic, memory: Experience, number: int, own: int, rate: float, stream: Array
) -> int:
    """TD(λ) on `own` episodes of the student's, its latest among them, and examples for the rest.

    Returns the number of samples. Few examples make short rounds, since values travel back only a
    few steps in each, however often it repeats an episode.
    """
    known, count = memory.lanes[number], 0
    for draw in range(min(own + known.examples, ROUND)):
        if draw >= own:
            episode = memory.any_example(number, stream)
        else:
            episode = memory.any_own(number, stream) if draw else memory.latest_own(number)
        moments = memory.tape[number, episode.start : episode.end]
        count = critic.add_returns(number, moments, episode.success, count)
    if known.examples:
        count = critic.add_pessimism(number, known.worst_cost, stream, count)
    critic.descend(number, rate, stream, count)
    return count
