"""Whether a machine has all that an experiment needs, and that cannot travel with the work."""

import shutil
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple, Self

import msgspec

from ...environment.tasks import TASKS
from ...protocol.batch import Spec
from ...protocol.errors import BadInput
from ...protocol.link import START_UP
from .. import inputs
from ..experiment import Experiment
from ..preparation.expert_kinds import EXPERTS
from .release import RELEASE, mismatch


class Needs(NamedTuple):
    release: str
    programs: list[str]
    scripts: dict[str, str]  # each one's digest
    modules: list[tuple[str, Spec]]  # tasks and experts that may name Python code, by role

    @classmethod
    def of(cls, experiment: Experiment) -> Self:
        modules = [("expert", EXPERTS.spec(expert)) for expert in inputs.functions(experiment)]
        if experiment.task.model() is None:
            modules.append(("task", TASKS.spec(experiment.task)))
        programs = [program for program, *_ in inputs.commands(experiment)]
        return cls(RELEASE, programs, inputs.scripts(experiment), modules)

    def lack(self, folder: Path) -> str | None:
        """What is amiss on this machine, where programs would start in `folder`."""
        if other := mismatch(self.release, RELEASE):
            return other
        for program in self.programs:
            if not shutil.which(folder / program if "/" in program else program):
                return f"has no program {program!r}"
        for script, digest in self.scripts.items():
            if not (folder / script).is_file():
                return f"has no {folder / script}"
            if inputs.digest(folder / script) != digest:
                return f"has another version of {folder / script}"
        return self._failed_import(folder) if self.modules else None

    def _failed_import(self, folder: Path) -> str | None:
        """Tried in a process that starts as a role does: a worker's own path and imports differ."""
        command, modules = [sys.executable, "-P", "-m", __name__], msgspec.json.encode(self.modules)
        try:
            ended = subprocess.run(
                command, input=modules, cwd=folder, capture_output=True, timeout=START_UP
            )
        except subprocess.TimeoutExpired:
            return f"took over {START_UP:g} s to import the experiment's Python code"
        reason = ended.stderr.decode(errors="replace").strip().rpartition("\n")[2]
        return f"lacks Python code: {reason}" if ended.returncode else None


if __name__ == "__main__":
    for role, spec in msgspec.json.decode(sys.stdin.read(), type=list[tuple[str, Spec]]):
        try:
            (TASKS if role == "task" else EXPERTS).load(spec).located(Path.cwd())
        except BadInput as error:
            sys.exit(str(error))
