"""What several test modules need."""

import json
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import psutil

from tutelage.protocol import rows
from tutelage.protocol.messages import VERSION, Begin
from tutelage.protocol.specs import Batch, Brief, Lane, Spec
from tutelage.protocol.world import World

REPOSITORY = Path(__file__).parents[2]
TUTELAGE = [str(Path(sys.executable).with_name("tutelage"))]
WORLD = World(actions=3, low=[-1.0, -1.0], high=[1.0, 1.0], discrete=False, step_cap=6)
EVERY_STAGE = {
    "sessions": 6,
    "episodes": 10,
    "budget": 30,
    "evaluate_every": 5,
    "tuning_sessions": 2,
    "expert": {"kind": "learned", "learners": 2, "episodes": 60},
    "student": {"kind": "sarsa", "alpha": 0.5},  # quick, so that sessions soon differ
    "teacher": [{"kind": "none"}, {"kind": "early", "class_size": 2}, {"kind": "importance"}],
}
"""A small experiment that learns an expert, tunes, teaches and evaluates."""


def tutelage(*arguments, cwd, timeout=280):
    command = [*TUTELAGE, *map(str, arguments)]
    return subprocess.run(command, cwd=cwd, capture_output=True, text=True, timeout=timeout)


def write_experiment(path, **keys):
    """Save keys as TOML, with inline tables."""

    def toml(value):
        if isinstance(value, dict):
            return "{" + ", ".join(f"{key} = {toml(item)}" for key, item in value.items()) + "}"
        if isinstance(value, list):
            return "[" + ", ".join(map(toml, value)) + "]"
        return json.dumps(value)

    path.write_text("".join(f"{key} = {toml(value)}\n" for key, value in keys.items()))
    return path


def wait_until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.05)
    return result


def alive(process):
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def bare_batch(budgets, pools=None, may_ask=False, may_compare=False, episodes=2, **rest):
    """A batch for a referee alone. `budgets[teacher][lane]`."""
    lanes = range(len(budgets[0]))
    student = Brief([Lane(n, n, may_ask=may_ask) for n in lanes], [])
    teachers = [
        Brief([Lane(n, n, budget=own[n], may_compare=may_compare) for n in lanes], [])
        for own in budgets
    ]
    pools = pools or list(lanes)
    return Batch(Spec("none"), episodes, list(lanes), pools, student, teachers, **rest)


def begin_for(kind, settings, world=WORLD, budget=0, episodes=10, files=None, keep=True, lanes=1):
    """What an agent is told about a batch of its own."""
    files = files or {}
    spec = Spec(kind, settings, {use: use for use in files})
    brief = Brief([Lane(n, 7 + n, budget=budget) for n in range(lanes)], [spec], files, keep)
    return Begin(0, VERSION, world, episodes, False, brief)


def one_row(row, **fields):
    record = np.zeros(1, row)
    for name, value in fields.items():
        record[name] = value
    return record


def row_of(results, teacher, **others):
    """One condition's row of the summary."""
    return results.summary.filter(teacher=teacher, **others).row(0, named=True)


def lead(student, action, worse=-1, **seen):
    """Show the student one observation and advise it. Returns its announcement and its step."""
    observation = one_row(rows.observation(WORLD), **seen)
    announcement, step = one_row(rows.ANNOUNCEMENT), one_row(rows.STEP)
    student.announce(observation, announcement)
    student.follow(observation, one_row(rows.ADVICE, action=action, worse=worse), step)
    return announcement[0].action, step[0].action
