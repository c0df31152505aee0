"""What an experiment takes from outside its keys: users' files, programs and modules."""

import os
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from .experiment import Experiment, Table
from .fingerprint import digest, fingerprint
from .preparation.expert_kinds import Function

FREE_TO_CHANGE = ("sessions", "deadline")  # they alter no session's result


def identity(experiment: Experiment) -> Table:
    """A digest of each key that decides a session's result, wherever the experiment is kept."""
    keys = {key: value for key, value in experiment.filled().items() if key not in FREE_TO_CHANGE}
    for table in _tables(keys):
        table.pop("folder", None)  # the modules there count as programs
        if table.get("load"):
            table["load"] = digest(experiment.folder / table["load"])
    return {key: fingerprint(value) for key, value in keys.items()}


def commands(experiment: Experiment) -> list[tuple[str, ...]]:
    """What starts each external student and teacher."""
    tables = _tables(experiment.filled())
    return list(dict.fromkeys(tuple(t["command"]) for t in tables if t.get("kind") == "external"))


def functions(experiment: Experiment) -> list[Function]:
    """The experts that are Python functions."""
    tables = [table for table in _tables(experiment.filled()) if table.get("kind") == "function"]
    experts = dict.fromkeys(experiment.expert_of(table, "expert") for table in tables)
    return [expert for expert in experts if isinstance(expert, Function)]


def scripts(experiment: Experiment) -> dict[str, str]:
    """The digest of what each command runs, such as teacher.js in `node teacher.js`."""
    found = {}
    for _, *arguments in commands(experiment):
        script = next((word for word in arguments if not word.startswith("-")), "")
        if os.path.isfile(experiment.folder / script):  # noqa: PTH113 (any word will do here)
            found[script] = digest(experiment.folder / script)
    return found


def modules(experiment: Experiment) -> list[str]:
    """Those that experts and the task name, as "module:function" and "gym:module:Id"."""
    names = [expert.function for expert in functions(experiment)]
    names += [getattr(experiment.task, key, None) or "" for key in ("id", "entry_point")]
    return [name.partition(":")[0] for name in names if ":" in name]


def module_digests(names: Iterable[str]) -> dict[str, str]:
    """The digest of each one's source, once it has been imported."""
    sources = {name: getattr(sys.modules.get(name), "__file__", None) for name in names}
    return {name: digest(Path(source)) for name, source in sources.items() if source}


def program_digests(experiment: Experiment) -> dict[str, str]:
    """The digest of each of the user's scripts and modules."""
    found = scripts(experiment)
    for program, *_ in commands(experiment):
        if (own := experiment.folder / program).is_file() and own.is_relative_to(experiment.folder):
            found[program] = digest(own)
    return found | module_digests(modules(experiment))


def _tables(value: Any) -> Iterator[Table]:
    """Every table among these keys, but for those that are passed unread to users' own code."""
    if isinstance(value, dict):
        yield value
        value = [inner for key, inner in value.items() if key not in ("options", "kwargs")]
    for inner in value if isinstance(value, list) else ():
        yield from _tables(inner)
