"""Digests of all that decides an experiment's results: its keys, and users' files and code."""

import ast
import hashlib
import itertools
import json
import os
import sys
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import msgspec

from ...agents.experts.function import module_of
from ...agents.experts.settings import ExpertSettings, Function
from ...protocol.errors import BadInput
from .experiment import Experiment, Table
from .parsing import UNREAD


def fingerprint(*parts: object) -> str:
    text = json.dumps(msgspec.to_builtins(parts), sort_keys=True)
    return hashlib.sha256(text.encode()).hexdigest()[:10]


def digest(path: Path) -> str:
    try:
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()[:16]
    except OSError as error:
        raise BadInput(f"cannot read {path}: {error.strerror}") from None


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
        for student, teacher, budget, *_ in experiment.conditions
    ]


def commands(experiment: Experiment) -> list[tuple[str, ...]]:
    """What starts each external student and teacher."""
    students = [condition.student.program() for condition in experiment.conditions]
    teachers = [member.teacher.program() for member in experiment.members]
    return list(dict.fromkeys(filter(None, [*students, *teachers])))


def functions(experiment: Experiment) -> list[Function]:
    """The experts that are Python functions."""
    experts = (member.expert for member in experiment.members)
    return list(dict.fromkeys(expert for expert in experts if isinstance(expert, Function)))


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


def files_of(module: str, root: Path) -> list[Path]:
    """Those under `root` that importing it would run: its packages' and its own."""
    found, place = [], root
    for name in filter(None, module.split(".")):
        place = place / name
        found += [place / "__init__.py", place.with_name(f"{name}.py")]
    return [path for path in found if path.is_file()]


def with_imports(files: list[Path], root: Path) -> list[Path]:
    """These files, and all under `root` that they import, directly or not."""
    found = list(files)
    for path in found:
        found += [new for new in dict.fromkeys(_imported(path, root)) if new not in found]
    return found


def _imported(path: Path, root: Path) -> Iterator[Path]:
    try:
        nodes = list(ast.walk(ast.parse(path.read_bytes()))) if path.suffix == ".py" else []
    except (OSError, SyntaxError, ValueError, RecursionError):
        return  # running it will tell the user
    for node in nodes:
        if isinstance(node, ast.Import):
            for alias in node.names:
                yield from files_of(alias.name, root)
        elif isinstance(node, ast.ImportFrom):
            start = path.parents[min(node.level, len(path.parents)) - 1] if node.level else root
            for alias in node.names:
                yield from files_of(f"{node.module or ''}.{alias.name}", start)


def modules(experiment: Experiment) -> list[str]:
    return [*(module_of(f.function) for f in functions(experiment)), *task_modules(experiment)]


def _source_digests(names: list[str], root: Path, folder: Path) -> dict[str, str]:
    own = [file for name in names for file in files_of(name, root)]
    return _digests(own, root, folder) | module_digests(names)
