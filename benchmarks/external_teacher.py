"""The speed of a run with examples/batched_teacher.py, over that with the built-in teacher.

Both follow one rule, so they play the same steps. With the usual budget a teacher is soon done;
with no limit it is consulted at every step, which is the hard case.

    python benchmarks/external_teacher.py [SESSIONS] [ROUNDS]
"""

import statistics
import sys
from pathlib import Path

from timing import time_command

PROGRAM = Path(__file__).resolve().parent.parent / "examples" / "batched_teacher.py"
BUILT_IN = {"kind": "mistake-correcting", "threshold": 1.0}
EXTERNAL = {"kind": "external", "command": ["python", str(PROGRAM)], "options": {"threshold": 1.0}}


def speed_ratio(sessions: int, budget: int) -> float:
    """Of whole commands, from start-up to the report."""
    built_in, external = (
        time_command({"sessions": sessions, "budget": budget, "teacher": teacher}, "--workers", "1")
        for teacher in (BUILT_IN, EXTERNAL)
    )
    assert external.steps == built_in.steps, "the two teachers no longer follow one rule"
    return external.rate / built_in.rate


def main(sessions: int = 1024, rounds: int = 3) -> None:
    speed_ratio(2, 100)  # compiles
    for name, budget in (("a budget of 100", 100), ("consulted at every step", 50_000)):
        ratios = [speed_ratio(sessions, budget) for _ in range(rounds)]
        print(
            f"{name}: {statistics.median(ratios):.2f} of the built-in teacher's speed "
            f"({min(ratios):.2f} to {max(ratios):.2f} in {rounds} rounds)"
        )


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
