"""The speed targets, each as a ratio to a ceiling measured in the same run.

python benchmarks/targets.py [NAME...]
"""

import os
import pkgutil
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import gymnasium
import numpy as np
from ceilings import loop_rate, on_one_core, round_trip_rate
from timing import TUTELAGE, Timed, time_command

CORES = len(os.sched_getaffinity(0))
CORRECTING = {"kind": "mistake-correcting", "threshold": 1.0}
PLAIN = {"budget": 50, "teacher": [CORRECTING]}

Row = tuple[str, float, str]  # what, measured, target


def many_lanes() -> Iterator[Row]:
    keys = PLAIN | {"sessions": 2048}
    rounds = [(time_command(keys), loop_rate()) for _ in range(5)]
    timed, loop = sorted(rounds, key=lambda pair: pair[0].rate / pair[1])[2]
    share = timed.rate / CORES / loop
    yield "2,048 sessions over ZeroMQ: steps per core, to the loop's", share, "≥ 0.4"
    bare = timed.messages["step"] / CORES / round_trip_rate()
    yield "Share of that time that its ticks take as bare round trips", bare / timed.seconds, ""
    least = time_command(PLAIN | {"sessions": 2, "episodes": 1}).seconds
    yield "Share of it that a run of one episode takes", least / timed.seconds, ""
    rate = time_command(keys, "--transport", "fused").rate / CORES
    yield "The same, fused", rate / loop_rate(), ""
    tuned = keys | {"teacher": [{"kind": "mistake-correcting"}]}
    yield (
        "The same over ZeroMQ, tuning included",
        time_command(tuned).rate / CORES / loop_rate(),
        "",
    )
    rate = time_command(keys | {"sessions": 16_384}).rate / CORES
    yield "16,384 sessions over ZeroMQ", rate / loop_rate(), "≥ 0.5"
    peak = time_command(keys, "--workers", "1", watch_memory=True).trio_megabytes
    yield "Megabytes of one trio at its fullest", peak, "≤ 500"


def refilling() -> Iterator[Row]:
    """Sessions of equal length keep every lane busy to the end, which is all that refilling can."""
    keys = PLAIN | {"sessions": 2048}
    gains = [
        time_command(keys | {"steps": 30_500}).rate / time_command(keys).rate for _ in range(3)
    ]
    yield "Steps a second with no idle lanes, to the usual", sorted(gains)[1], ""


def one_lane() -> Iterator[Row]:
    alone = "--lanes", "1", "--workers", "1"
    rate = time_command(PLAIN | {"sessions": 16}, *alone).rate
    yield "One lane: steps per bare round trip", rate / round_trip_rate(), "≥ 0.5"
    silent = {"budget": 50, "sessions": 4, "teacher": [CORRECTING | {"threshold": 1e6}]}
    rate = time_command(silent, *alone).rate
    yield "The same when every tick is consulted (three trips)", rate / round_trip_rate(), ""


def shared_lanes() -> Iterator[Row]:
    teachers = [{"kind": "none"}, {"kind": "early"}, CORRECTING]
    dozen = time_command({"sessions": 30, "budget": [25, 50, 75, 100], "teacher": teachers})
    single = time_command(PLAIN | {"sessions": 360})
    yield "Time of 12 conditions of 30, to 1 of 360", dozen.seconds / single.seconds, "≤ 2"


def advice_use() -> Iterator[Row]:
    def rate(advice: str, episodes: int) -> float:
        student = [{"kind": "sarsa", "advice": advice}]
        return time_command(
            PLAIN | {"sessions": 2048, "episodes": episodes, "student": student}
        ).rate

    informed = rate("informed", 100)
    yield "Max-update: steps a second, to informed", rate("max-update", 100) / informed, "≥ 0.5"
    yield "Margin, over as many steps", rate("margin", 270) / informed, "≥ 0.5"


def training() -> Iterator[Row]:
    teacher = {"kind": "sarsa", "trainings": 1}
    timed = time_command({"budget": 50, "sessions": 1, "teacher": [teacher]}, "--workers", "1")
    steps = 8000 * 100 * 306  # what its students take; their snapshots' screening is not counted
    yield (
        "Time of 8,000 sessions of training, to the loop's",
        timed.seconds * loop_rate() / steps,
        "≤ 6",
    )


def gym() -> Iterator[Row]:
    for name, sessions in (("MountainCar-v0", 128), ("CliffWalking-v1", 1024)):
        keys = {"task": f"gym:{name}", "sessions": sessions, "teacher": [{"kind": "none"}]}
        ours = time_command(keys, "--workers", "1").rate
        with on_one_core():
            plain = _plain_loop(gymnasium.make(name, 200, disable_env_checker=True))
        yield f"gym:{name}: steps a second, to a plain loop's", ours / plain, "≥ 0.5"
    for count in (1, 8):
        rate = _async_vector(count) / round_trip_rate()
        yield f"AsyncVectorEnv of {count}, no learning: steps per bare round trip", rate, ""


def preparation() -> Iterator[Row]:
    """Every default but `sessions`, so an expert is learned and a threshold is tuned."""
    for name in ("CartPole-v1", "MountainCar-v0"):
        keys = {"task": f"gym:{name}", "sessions": 20, "evaluate_every": None}
        with on_one_core():
            alone = time_command(keys)
            plain = _plain_loop(gymnasium.make(name, disable_env_checker=True))
        what = f"gym:{name}: time, to a plain loop's for the reported steps"
        yield what, plain / time_command(keys).rate, "≤ 5"
        yield "The same on one core", plain / alone.rate, ""


def images() -> Iterator[Row]:
    """Random play, so that no learning hides what the protocol costs."""
    import ale_py  # noqa: F401 (it registers its environments)
    import minatar.gym

    minatar.gym.register_envs()
    atari = [
        {"name": "gymnasium.wrappers:AtariPreprocessing"},
        {"name": "gymnasium.wrappers:FrameStackObservation", "kwargs": {"stack_size": 4}},
    ]
    for name, kwargs, wrappers, sessions, steps in (
        ("MinAtar/Breakout-v1", {}, [], 128, 10_000),
        ("MinAtar/SpaceInvaders-v1", {}, [], 128, 8000),
        ("ALE/Pong-v5", {"frameskip": 1}, atari, 4, 15_000),
    ):
        task = {"kind": f"gym:{name}", "kwargs": kwargs, "wrappers": wrappers}
        keys = {"task": task, "sessions": sessions, "student": "random", "teacher": "none"}
        timed = time_command(keys | {"steps": steps}, "--workers", "1")
        environment = gymnasium.make(name, disable_env_checker=True, **kwargs)
        for own in wrappers:
            environment = pkgutil.resolve_name(own["name"])(environment, **own.get("kwargs", {}))
        with on_one_core():
            plain, seeded = (
                _plain_loop(environment, sessions * steps // 10, seeds) for seeds in (False, True)
            )
        yield f"gym:{name}: steps a second, to a plain loop's", timed.rate / plain, "≥ 0.7"
        yield "The same, if that loop seeds each episode as we do", timed.rate / seeded, ""


def evaluation() -> Iterator[Row]:
    unadvised = {"teacher": [{"kind": "none"}]}
    for task, keys in {
        "mountain-car": PLAIN | {"sessions": 2048},
        "flyer": unadvised | {"sessions": 300},
        "gym:CliffWalking-v1": unadvised | {"sessions": 256},
        "gym:Acrobot-v1": unadvised | {"sessions": 8},
    }.items():
        off, usual = keys | {"task": task}, keys | {"task": task, "evaluate_every": None}
        shares = [1 - time_command(off).seconds / time_command(usual).seconds for _ in range(3)]
        yield f"{task}: share of the time for the default evaluations", sorted(shares)[1], "≤ 0.15"


def growth() -> Iterator[Row]:
    tiled = PLAIN | {"sessions": 200, "student": [{"kind": "sarsa", "advice": "margin"}]}
    yield from _tenfold("Tiles", tiled, episodes=1000, budget=500, sessions=2000)


def neural_growth() -> Iterator[Row]:
    def stacked(frames: int) -> dict[str, Any]:
        stack = {"name": "gymnasium.wrappers:FrameStackObservation"}
        wrappers = [stack | {"kwargs": {"stack_size": frames}}]
        return {"kind": "gym:MinAtar/Breakout-v1", "wrappers": wrappers}

    keys = {"task": stacked(1), "student": "dqn", "teacher": "none", "sessions": 2, "steps": 8000}
    yield from _tenfold("dqn on MinAtar", keys, steps=80_000, sessions=20, task=stacked(10))


def _tenfold(name: str, usual: dict[str, Any], **larger: Any) -> Iterator[Row]:
    def timed(keys: dict[str, Any]) -> Timed:
        time_command(keys | ({"steps": 600} if "steps" in keys else {"episodes": 1}))  # compiles
        return time_command(keys, watch_memory=True)

    base = timed(usual)
    for key, value in larger.items():
        grown = timed(usual | {key: value})
        what = f"{name}, ten times the {'observation' if key == 'task' else key}"
        yield f"{what}: time", grown.seconds / base.seconds, "≤ 10"
        yield f"{what}: memory", grown.trio_megabytes / base.trio_megabytes, "≤ 10"


def start_up() -> Iterator[Row]:
    def best(*command: str) -> float:
        return min(_seconds(partial(subprocess.check_output, command)) for _ in range(10))

    ratio = best(TUTELAGE, "--help") / best(sys.executable, "-c", "import typer, rich")
    yield "Time of `tutelage --help`, to importing typer and rich", ratio, "≤ 2"


def _plain_loop(
    environment: gymnasium.Env[Any, Any], steps: int = 200_000, seeds: bool = False
) -> float:
    environment.reset(seed=0)
    actions = np.random.default_rng(0).integers(environment.action_space.n, size=steps).tolist()

    def loop() -> None:
        for step, action in enumerate(actions):
            _, _, terminated, truncated, _ = environment.step(action)
            if terminated or truncated:
                environment.reset(seed=step if seeds else None)

    return steps / _seconds(loop)


def _async_vector(count: int, ticks: int = 5000) -> float:
    environments = gymnasium.make_vec("MountainCar-v0", count, vectorization_mode="async")
    environments.reset(seed=0)
    seconds = _seconds(lambda: [environments.step(np.ones(count, int)) for _ in range(ticks)])
    environments.close()
    return count * ticks / seconds


def _seconds(work: Callable[[], Any]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


BENCHMARKS = (
    many_lanes,
    refilling,
    one_lane,
    shared_lanes,
    advice_use,
    training,
    gym,
    preparation,
    images,
    evaluation,
    growth,
    neural_growth,
    start_up,
)

if __name__ == "__main__":
    warm = [
        CORRECTING,
        {"kind": "none"},
        {"kind": "early"},
        {"kind": "mistake-correcting", "name": "auto"},
    ]
    warm += [{"kind": "sarsa", "trainings": 1, "training_sessions": 1}]
    time_command({"sessions": 2, "episodes": 2, "teacher": warm})  # fills the cache of kernels
    print(f"Ceilings: {loop_rate():,.0f} steps and {round_trip_rate():,.0f} round trips a second\n")
    print("| Measure | Result | Target |\n|---|--:|--:|")
    for benchmark in BENCHMARKS:
        if benchmark.__name__ in (sys.argv[1:] or [benchmark.__name__]):
            for what, measured, target in benchmark():
                print(f"| {what} | {measured:.3g} | {target} |", flush=True)
