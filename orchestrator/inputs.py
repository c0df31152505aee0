"""All that decides an experiment's results: its keys, and users' files, programs and modules."""

import itertools
import os
import sys
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from ..agents.experts.function import module_of
from .experiment import Experiment, Table
from .experiment_file import UNREAD
from .fingerprint import digest, fingerprint
from .preparation.expert_kinds import ExpertSettings, Function
from .sources import files_of, with_imports

FREE_TO_CHANGE = ("sessions", "deadline")  # they alter no session's result


def identity(experiment: Experiment) -> Table:
    """A digest of each key that decides a session's result, wherever the experiment is kept."""
    keys = _portable(experiment.filled(), experiment.folder)
    return {key: fingerprint(value) for key, value in keys.items() if key not in FREE_TO_CHANGE}


def condition_fingerprints(experiment: Experiment) -> list[str]:
    keys = _portable(experiment.filled(), experiment.folder)
    students = {table["name"]: fingerprint(table) for table in keys["student"]}
    teachers = {
        table["name"]: fingerprint(
            table, [students.get(t.get("trained_with")) for t in _tables(table)]
        )
        for table in keys["teacher"]
    }
    return [
        fingerprint(students[student.name], teachers[teacher.name], budget)
        for student, teacher, budget, _ in experiment.conditions
    ]


def commands(experiment: Experiment) -> list[tuple[str, ...]]:
    """What starts each external student and teacher."""
    tables = _tables(experiment.filled())
    return list(dict.fromkeys(tuple(t["command"]) for t in tables if t.get("kind") == "external"))


def functions(experiment: Experiment) -> list[Function]:
    """The experts that are Python functions."""
    tables = [table for table in _tables(experiment.filled()) if table.get("kind") == "function"]
    experts = dict.fromkeys(experiment.expert_of(table, "expert") for table in tables)
    return [expert for expert in experts if isinstance(expert, Function)]


def scripts(command: Sequence[str], folder: Path) -> dict[str, str]:
    """The digest of what a command runs, such as teacher.js in `node teacher.js`, and imports."""
    for before, word in itertools.pairwise(command):
        if before == "-m" and all(part.isidentifier() for part in word.split(".")):
            return _digests(files_of(f"{word}.__main__", folder), folder, folder)
        if os.path.isfile(script := folder / word):  # noqa: PTH113 (any word will do here)
            return _digests([script], script.parent, folder)
    return {}


def task_modules(experiment: Experiment) -> list[str]:
    """Those that the task names, as in "gym:module:Id"."""
    names = [getattr(experiment.task, key, None) or "" for key in ("id", "entry_point")]
    return [module_of(name) for name in names if ":" in name]


def modules(experiment: Experiment) -> list[str]:
    return [*(module_of(f.function) for f in functions(experiment)), *task_modules(experiment)]


def module_digests(names: Iterable[str]) -> dict[str, str]:
    """The digest of each one's source, once it has been imported."""
    sources = {name: getattr(sys.modules.get(name), "__file__", None) for name in names}
    return {name: digest(Path(source)) for name, source in sources.items() if source}


def command_digests(command: Sequence[str], folder: Path) -> dict[str, str]:
    """Those of its scripts, and of the program itself if it is the user's."""
    if not command:
        return {}
    program = folder / command[0]
    own = [program] if program.is_file() and program.is_relative_to(folder) else []
    return _digests(own, program.parent, folder) | scripts(command, folder)


def task_digests(experiment: Experiment) -> dict[str, str]:
    root = Path(getattr(experiment.task, "folder", experiment.folder))
    return _source_digests(task_modules(experiment), root, experiment.folder)


def expert_digests(expert: ExpertSettings, folder: Path) -> dict[str, str]:
    if not isinstance(expert, Function):
        return {}
    return _source_digests([module_of(expert.function)], Path(expert.folder), folder)


def program_digests(experiment: Experiment) -> dict[str, str]:
    """The digest of each of the user's scripts and modules."""
    found = task_digests(experiment)
    for command in commands(experiment):
        found |= command_digests(command, experiment.folder)
    for expert in functions(experiment):
        found |= expert_digests(expert, experiment.folder)
    return found


def _source_digests(names: list[str], root: Path, folder: Path) -> dict[str, str]:
    own = [file for name in names for file in files_of(name, root)]
    return _digests(own, root, folder) | module_digests(names)


def _digests(files: list[Path], root: Path, folder: Path) -> dict[str, str]:
    """By their paths from the experiment's folder."""
    return {os.path.relpath(path, folder): digest(path) for path in with_imports(files, root)}


def _portable(keys: Table, folder: Path) -> Table:
    for table in _tables(keys):
        table.pop("folder", None)  # the modules there count as programs
        if table.get("load"):
            table["load"] = digest(folder / table["load"])
    return keys


def _tables(value: Any) -> Iterator[Table]:
    """Every table among these keys, but for those that are passed unread to users' own code."""
    if isinstance(value, dict):
        yield value
        value = [inner for key, inner in value.items() if key not in UNREAD]
    for inner in value if isinstance(value, list) else ():
        yield from _tables(inner)
