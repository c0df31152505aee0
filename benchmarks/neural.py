"""The student `dqn` beside Stable-Baselines3 and rejax, on one core. It needs the `peers` extra.

python benchmarks/neural.py [speed] [images] [preparation] [learning]
"""

import json
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import peers
import polars as pl
from ceilings import on_one_core
from scipy import stats
from timing import time_command

from tutelage.orchestrator import Experiment, run

STEPS, SESSIONS = 30_000, 10
TASKS = {"CartPole-v1": 30_000, "Acrobot-v1": 30_000, "LunarLander-v3": 60_000}


def our_rate(task: str, settings: dict[str, object], sessions: int, steps: int) -> float:
    """The whole command, from start-up to the report, after a short run that compiles."""
    keys = {"task": f"gym:{task}", "student": {"kind": "dqn", **settings}, "teacher": "none"}
    time_command(keys | {"sessions": sessions, "steps": 600}, "--workers", "1")
    return time_command(keys | {"sessions": sessions, "steps": steps}, "--workers", "1").rate


def speed() -> None:
    baselines = peers.stable_baselines_rate("CartPole-v1", peers.DENSE, 10_000)
    rejax = max(peers.rejax_rate(seeds, 10_000) for seeds in (1, 16))
    many, one = (our_rate("CartPole-v1", peers.DENSE, count, STEPS) for count in (64, 1))
    print(f"Steps a second: Stable-Baselines3 {baselines:,.0f}, rejax {rejax:,.0f}")
    print(f"64 sessions: {many:,.0f}, or {many / baselines:.1f} times the first (target 15)")
    print(f"             and {many / rejax:.2f} times the second (target 2)")
    print(f"1 session: {one:,.0f}, or {one / baselines:.1f} times the first (target 3)")


def images() -> None:
    task = "MinAtar/Breakout-v1"
    baselines = peers.stable_baselines_rate(task, peers.CONVOLUTIONAL, 10_000)
    print(f"Steps a second on {task}: Stable-Baselines3 {baselines:,.0f}")
    for sessions in (10, 1):
        rate = our_rate(task, peers.CONVOLUTIONAL, sessions, STEPS)
        print(f"{sessions} at once: {rate:,.0f}, or {rate / baselines:.1f} times that")


def preparation() -> None:
    """Every default. A first run does little but learn the expert, which the second copies."""
    for task in ("LunarLander-v3", "MountainCar-v0"):
        with tempfile.TemporaryDirectory() as folder:
            times = [time.perf_counter()]
            for name, keys in (("expert", {"sessions": 1, "steps": 10}), ("reported", {})):
                experiment = Experiment(task=f"gym:{task}", student="dqn", **keys)
                run(experiment, Path(folder, name), progress=False, report=False)
                times.append(time.perf_counter())
        prepared, reported = np.diff(times)
        print(
            f"{task}: preparation takes {prepared:.0f} s, or {prepared / reported:.2f} times as "
            "long as the reported sessions (target 1)",
            flush=True,
        )


def learning() -> None:
    """Unaided reward over ten evaluations of two episodes, with its 95% interval."""
    for task, steps in TASKS.items():
        keys = {"steps": steps, "sessions": SESSIONS, "evaluation_episodes": 2}
        experiment = Experiment(task=f"gym:{task}", student="dqn", teacher="none", **keys)
        with tempfile.TemporaryDirectory() as folder:
            evaluations = run(experiment, folder, workers=1, report=False).evaluations
            manifest = json.loads(Path(folder, "run.json").read_text())
        (student,) = manifest["experiment"]["student"]
        ours = evaluations.group_by("session").agg(pl.mean("reward"))["reward"]
        theirs = [peers.stable_baselines_reward(task, student, steps, n) for n in range(SESSIONS)]
        print(f"{task}: dqn {_interval(ours)}, Stable-Baselines3 {_interval(theirs)}", flush=True)


def _interval(rewards: object) -> str:
    reach = stats.sem(rewards) * stats.t.ppf(0.975, SESSIONS - 1)
    return f"{np.mean(np.array(rewards)):.0f} ± {reach:.0f}"


if __name__ == "__main__":
    measures = {measure.__name__: measure for measure in (speed, images, preparation, learning)}
    with on_one_core():
        for name in sys.argv[1:] or measures:
            measures[name]()
