"""Times every student, way of using advice, teacher and task: from the command line and from
Python, over each transport, at three sizes. Each time is of a whole run, from start to report.

python benchmarks/survey.py [--sessions N...] [--only TEXT...]
"""

import argparse
import os
import tempfile
import time
from pathlib import Path
from typing import Any

from ceilings import loop_rate
from timing import time_command

from tutelage.orchestrator import Experiment, run

CORES = len(os.sched_getaffinity(0))
EXAMPLES = Path(__file__).resolve().parent.parent / "examples"
TRANSPORTS = "zmq", "direct", "fused"
Keys = dict[str, Any]

# No default, target or published figure was chosen with these settings.
USUAL: Keys = {
    "task": {"kind": "mountain-car", "start": "random"},
    "seed": 11,
    "episodes": 30,
    "budget": 60,
    "teacher": {"kind": "mistake-correcting"},
}


def student(kind: str = "sarsa", **settings: Any) -> Keys:
    return {"student": {"kind": kind, **settings}}


def teacher(kind: str, **settings: Any) -> Keys:
    return {"teacher": {"kind": kind, **settings}}


def example(name: str) -> list[str]:
    return ["python", str(EXAMPLES / name)]


LED = teacher("leading", episodes=2)
QUICK_EXPERT = {"expert": {"kind": "learned", "learners": 2, "episodes": 100}}
CASES: dict[str, Keys] = {
    "Sarsa, informed, corrected": {},
    "Q-learning": student("q-learning"),
    "Max-update": student(advice="max-update"),
    "Margin": student(advice="margin"),
    "Margin with reach": student(advice="margin", reach=0.1),
    "Imitation": student(advice="imitate"),
    "Asking when uncertain": student(ask="uncertain"),
    "Reuse": student(reuse=0.9),
    "Critic-critic, led": student("critic-critic") | LED | {"episodes": 10},
    "DQN": student("dqn") | teacher("regret") | {"episodes": 2},
    "Saving students": {"save_students": True},
    "No teacher": teacher("none"),
    "Early": teacher("early"),
    "Random": teacher("random"),
    "Importance": teacher("importance"),
    "Predictive": teacher("predictive"),
    "Regret": teacher("regret"),
    "AdHocVisit": student(ask="visits") | teacher("ad-hoc-visit"),
    "AdHocTD": student(ask="visits") | teacher("ad-hoc-td"),
    "Leading": LED,
    "Vote of three": teacher("vote", members=["early", "early", "early"]),
    "Pairs": student(advice="margin") | teacher("early", feedback="pair"),
    "Sarsa teacher, 200 to train": teacher("sarsa", trainings=1, training_sessions=200),
    "Search teacher, 3 rounds": teacher("search", trainings=1, rounds=3),
    "External teacher": teacher("external", command=example("teacher.py")),
    "External teacher, batched": teacher("external", command=example("batched_teacher.py")),
    "External student": student("external", command=example("neural_student.py"))
    | teacher("early")
    | {"task": {"kind": "mountain-car", "step_cap": 120}, "episodes": 2},
    "Printed Mountain Car": {"task": "mountain-car-printed"},
    "Flyer": {"task": "flyer"},
    "Gymnasium, a table": {"task": "gym:FrozenLake-v1"} | QUICK_EXPERT,
    "Gymnasium, tiles": {"task": "gym:CartPole-v1", "episodes": 10} | QUICK_EXPERT,
}


def time_python(keys: Keys, transport: str) -> float:
    """In a process that has imported Tutelage, as a notebook has."""
    with tempfile.TemporaryDirectory() as out:
        start = time.perf_counter()
        run(Experiment(**{"evaluate_every": 0} | keys), out, transport=transport, progress=False)
        return time.perf_counter() - start


def row(keys: Keys, sizes: list[int]) -> list[str]:
    sockets_only = "external" in str(keys)  # the other transports would use ZeroMQ too
    cells = []
    for transport in TRANSPORTS[: 1 if sockets_only else None]:
        time_python(keys | {"sessions": 2, "episodes": 2}, transport)  # fills the cache of kernels
        for sessions in sizes:
            sized = keys | {"sessions": sessions}
            command = time_command(sized, "--transport", transport)
            cells.append(f"{command.seconds:.1f} / {time_python(sized, transport):.1f}")
            if (transport, sessions) == ("zmq", sizes[-1]):
                share = command.rate / CORES / loop_rate(100)
    return [*cells, *[""] * (len(TRANSPORTS) * len(sizes) - len(cells)), f"{share:.2g}"]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sessions", type=int, nargs="+", default=[1, 30, 2048])
    parser.add_argument("--only", nargs="+", default=[""], help="cases with this in their names")
    options = parser.parse_args()
    headings = [f"{transport} {n:,}" for transport in TRANSPORTS for n in options.sessions]
    print(f"| Case | {' | '.join(headings)} | To the loop |\n|---|{'--:|' * (len(headings) + 1)}")
    for name, changes in CASES.items():
        if any(text.lower() in name.lower() for text in options.only):
            print(f"| {name} | {' | '.join(row(USUAL | changes, options.sessions))} |", flush=True)
