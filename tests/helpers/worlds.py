"""Runs small experiments on the environments and experts of untidy.py."""

import shutil
from pathlib import Path

from tutelage.orchestrator import Experiment, run

OPTIONS = ("transport", "lanes", "workers", "keep_stored", "client")


def experiment_on(folder, name, expert=None, kwargs=(), task=(), **keys):
    """With an expert, it leads every step unless the keys say otherwise."""
    if not (folder / "untidy.py").exists():
        shutil.copy(Path(__file__).with_name("untidy.py"), folder)
    usual = {"sessions": 3, "teacher": "none"} | ({} if "steps" in keys else {"episodes": 4})
    if expert:
        expert = {"function": expert} if isinstance(expert, str) else expert
        function = {"kind": "function", "function": f"untidy:{expert['function']}"}
        usual |= {"teacher": "early", "budget": 1000, "expert": expert | function}
    table = {"kind": f"gym:untidy:{name}-v0", "kwargs": dict(kwargs), **dict(task)}
    return Experiment(folder, task=table, **usual | keys)


def play_on(folder, name, expert=None, out="out", **keys):
    options = {"workers": 1} | {key: keys.pop(key) for key in OPTIONS if key in keys}
    return run(experiment_on(folder, name, expert, **keys), folder / out, report=False, **options)
