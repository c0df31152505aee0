"""The critic-critic student's speed: python benchmarks/critic_critic.py [SESSIONS]

Whole commands on one worker, against the bare loop of a tiled student. Then the longest reply that
default settings allow, in which every lane of a full batch fits its first example.
"""

import sys
import time

import numpy as np
from ceilings import loop_rate
from timing import time_command

from tutelage.agents.students import make_student
from tutelage.orchestrator import Experiment
from tutelage.orchestrator.execution.batching import Packing, pack
from tutelage.orchestrator.execution.pairings import (
    File,
    Pairing,
    PreparedTeacher,
    SessionConfig,
    first_sessions,
    refs_in,
)
from tutelage.protocol import rows
from tutelage.protocol.messages import VERSION, Begin
from tutelage.protocol.tick import blank_replies

STUDENT = {"kind": "critic-critic"}


def whole_commands(sessions: int) -> None:
    ceiling = loop_rate()
    print(f"The bare tiled loop: {ceiling:,.0f} steps a second")
    for task, noise, transport in (
        ("mountain-car", 0.3333, "zmq"),
        ("mountain-car", 0.3333, "fused"),
        ("flyer", 0.4286, "zmq"),
    ):
        teacher = {"kind": "leading", "noise": noise}
        keys = {"task": task, "episodes": 80, "student": STUDENT, "teacher": teacher}
        options = "--workers", "1", "--transport", transport
        time_command(keys | {"sessions": 1, "episodes": 1}, *options)  # compiles
        timed = time_command(keys | {"sessions": sessions}, *options)
        print(
            f"{task} over {transport}: {sessions / timed.seconds:.1f} sessions and "
            f"{timed.rate:,.0f} steps a second, {timed.rate / ceiling:.2%} of the bare loop"
        )


def longest_reply() -> None:
    """The car with one example has the least memory for a lane, so the most lanes in a batch."""
    experiment = Experiment(student=STUDENT, teacher={"kind": "leading", "episodes": 1})
    (condition,) = experiment.conditions
    config = SessionConfig(experiment.task, 2, 0, "benchmark")
    teacher = PreparedTeacher(condition.teacher, condition.budget, {"expert": File("none", {})})
    pairing = Pairing(condition.student, (teacher,))
    sets = first_sessions(pairing, 10_000)
    refs = refs_in(sets, next(pack(config, sets, Packing("zmq"), 1, lambda _: {}))[0])
    begin = Begin(0, VERSION, config.world, 2, True, config.batch(refs).student)
    role = make_student(begin).role

    seen = np.zeros(len(refs), begin.observation_row)
    said, advice, steps, _ = blank_replies(len(refs))
    seen["lane"], advice["worse"] = range(len(refs)), rows.NO_ACTION
    for step in range(101):
        seen["step"], seen["reward"], seen["state"] = step, -min(step, 1), (step / 100 - 0.5, 0.01)
        seen["terminated"] = seen["success"] = step == 100
        start = time.perf_counter()
        role.announce(seen, said)
        seconds = time.perf_counter() - start
        role.follow(seen, advice, steps)
    share = seconds / experiment.keys.deadline
    print(
        f"{len(refs)} lanes fit an example at once in {seconds:.2f} s, {share:.1%} of the deadline"
    )


if __name__ == "__main__":
    whole_commands(int(sys.argv[1]) if sys.argv[1:] else 200)
    longest_reply()
