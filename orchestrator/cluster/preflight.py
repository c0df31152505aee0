"""Whether a machine has all that an experiment needs, and that cannot travel with the work."""

import shutil
import subprocess
import sys
from collections import ChainMap
from pathlib import Path
from typing import NamedTuple, Self

import msgspec

from ...agents.experts import EXPERTS
from ...environment.tasks import TASKS
from ...protocol.errors import BadInput
from ...protocol.specs import Spec
from ...protocol.support.release import RELEASE, mismatch
from ..experiment.experiment import Experiment
from ..experiment.fingerprints import commands, digest, functions, module_digests, modules, scripts
from ..processes.group import executable

START_UP = 120.0  # seconds for a trial import of the Python code that an experiment names


class Requirements(NamedTuple):
    release: str
    programs: list[str]
    scripts: dict[str, str]  # each one's digest
    modules: dict[str, str]  # likewise
    tasks: list[Spec]  # one that is not compiled may need a package
    experts: list[Spec]  # those that are Python functions

    @classmethod
    def of(cls, experiment: Experiment) -> Self:
        programs = commands(experiment)
        return cls(
            RELEASE,
            [program for program, *_ in programs],
            dict(ChainMap(*(scripts(c, experiment.folder) for c in programs))),
            module_digests(modules(experiment)),
            [TASKS.spec(experiment.task)] if experiment.task.model() is None else [],
            [EXPERTS.spec(expert) for expert in functions(experiment)],
        )

    def missing(self, folder: Path) -> str | None:
        """What is amiss on this machine, where programs would start in `folder`."""
        if other := mismatch(self.release, RELEASE):
            return other
        for program in map(executable, self.programs):
            if not shutil.which(folder / program if "/" in program else program):
                return f"has no program {program!r}"
        for script, wanted in self.scripts.items():
            if not (folder / script).is_file():
                return f"has no {folder / script}"
            if digest(folder / script) != wanted:
                return f"has another version of {folder / script}"
        return self._missing_in_a_role(folder) if self.tasks or self.experts else None

    def _missing_in_a_role(self, folder: Path) -> str | None:
        """Imports are tried in a new process, since a worker's own path and modules differ."""
        command, requirements = [sys.executable, "-P", "-m", __name__], msgspec.json.encode(self)
        try:
            ended = subprocess.run(
                command, input=requirements, cwd=folder, capture_output=True, timeout=START_UP
            )
        except subprocess.TimeoutExpired:
            return f"took over {START_UP:g} s to import the experiment's Python code"
        reason = ended.stderr.decode(errors="replace").strip().rpartition("\n")[2]
        return f"lacks Python code: {reason}" if ended.returncode else None

    def _import(self) -> None:
        for task in self.tasks:
            TASKS.load(task).resolved(Path.cwd())
        for expert in self.experts:
            EXPERTS.load(expert).resolved(Path.cwd())
        for module, found in module_digests(self.modules).items():
            if found != self.modules[module]:
                raise BadInput(f"it has another version of the module {module}")


if __name__ == "__main__":
    try:
        msgspec.json.decode(sys.stdin.read(), type=Requirements)._import()
    except BadInput as error:
        sys.exit(" ".join(str(error).split()))
