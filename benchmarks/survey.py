"""Seconds for each feature, through each interface and transport, at three sizes.

python benchmarks/survey.py [FEATURE...]

The command line's figures include start-up, planning, tuning, the tables and the report. So do the
Python API's, in a process that has already imported Tutelage.
"""

import sys
import tempfile
import time
from typing import Any

from timing import time_command

from tutelage.orchestrator import Experiment, run

EARLY = {"kind": "early"}
FEATURES: dict[str, dict[str, Any]] = {
    **{kind: {"teacher": [{"kind": kind}]} for kind in ("none", "early", "random", "importance")},
    **{kind: {"teacher": [{"kind": kind}]} for kind in ("mistake-correcting", "predictive")},
    "ad-hoc-td": {
        "teacher": [{"kind": "ad-hoc-td"}],
        "student": {"kind": "sarsa", "ask": "visits"},
    },
    "sarsa teacher": {"teacher": [{"kind": "sarsa", "trainings": 1, "training_sessions": 10}]},
    "search": {"teacher": [{"kind": "search", "trainings": 1, "rounds": 1}]},
    "vote": {"teacher": [{"kind": "vote", "members": [EARLY] * 3}]},
    "q-learning": {"student": {"kind": "q-learning"}},
    **{use: {"student": {"kind": "sarsa", "advice": use}} for use in ("max-update", "margin")},
    "margin with reach": {"student": {"kind": "sarsa", "advice": "margin", "reach": 0.15}},
    "critic-critic": {"student": {"kind": "critic-critic"}},
    "mountain-car-printed": {"task": "mountain-car-printed"},
    "flyer": {"task": "flyer"},
    "gym": {"task": "gym:CliffWalking-v1", "expert": {"kind": "learned", "episodes": 100}},
}
USUAL = {"episodes": 20, "budget": 70, "seed": 5, "teacher": [EARLY]}
SIZES = (1, 30, 2048)
TRANSPORTS = ("zmq", "direct", "fused")


def through_python(keys: dict[str, Any], transport: str) -> float:
    with tempfile.TemporaryDirectory() as folder:
        start = time.perf_counter()
        run(Experiment(**keys), folder, transport=transport, progress=False)
        return time.perf_counter() - start


if __name__ == "__main__":
    print(
        "| Seconds at 1, 30, 2,048 sessions | Command, zmq | API, zmq | API, direct | API, fused |"
    )
    print("|---|--:|--:|--:|--:|")
    for name in sys.argv[1:] or FEATURES:
        sized = [USUAL | FEATURES[name] | {"sessions": sessions} for sessions in SIZES]
        for transport in TRANSPORTS:
            through_python(sized[0], transport)  # fills the cache of kernels
        cells = [[time_command(keys).seconds for keys in sized]]
        cells += [[through_python(keys, transport) for keys in sized] for transport in TRANSPORTS]
        texts = (", ".join(f"{seconds:.1f}" for seconds in cell) for cell in cells)
        print(f"| {name} | {' | '.join(texts)} |", flush=True)
