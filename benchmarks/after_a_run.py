"""Times what users do with a finished run, from the command line and from Python.

python benchmarks/after_a_run.py [SESSIONS...]

Each time is relative to that of the run itself, which has nine conditions.
"""

import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from timing import TUTELAGE

from tutelage.orchestrator import Experiment, load, run, watch

KEYS = {
    "task": {"kind": "mountain-car", "start": "random"},
    "seed": 11,
    "budget": [5, 20, 80],
    "student": {"kind": "sarsa", "advice": "imitate"},
    "teacher": ["none", "early", "regret"],
}
USES: dict[str, tuple[list[str], Callable[[Path], object]]] = {
    "Statistics": (["report", "--statistics"], lambda out: load(out).statistics()),
    "Figures": (["report", "--figures", "figures"], lambda out: load(out).figures()),
    "A film": (["watch"], watch),
}


def seconds(work: Callable[..., object], *arguments: object, **options: object) -> float:
    start = time.perf_counter()
    work(*arguments, **options)
    return time.perf_counter() - start


if __name__ == "__main__":
    print("| Sessions | Use | Command | Python |\n|--:|---|--:|--:|")
    for sessions in map(int, sys.argv[1:] or (30, 1000)):
        with tempfile.TemporaryDirectory() as folder:
            run(Experiment(**KEYS, sessions=1), Path(folder, "compiled"), progress=False)
            out = Path(folder, "run")
            whole = seconds(run, Experiment(**KEYS, sessions=sessions), out, progress=False)
            for name, (words, call) in USES.items():
                command = seconds(subprocess.check_output, [TUTELAGE, *words, out], cwd=folder)
                shares = f"{command / whole:.2f} | {seconds(call, out) / whole:.2f}"
                print(f"| {sessions:,} ({whole:.0f} s) | {name} | {shares} |", flush=True)
