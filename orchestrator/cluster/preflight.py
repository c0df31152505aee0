"""Whether a machine has all that an experiment needs, and that cannot travel with the work."""

import shutil
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple, Self

import msgspec

from ...agents.experts.settings import Network
from ...agents.students.dqn.settings import Dqn
from ...protocol.support.file_watch import digest
from ...protocol.support.release import RELEASE, mismatch
from ...protocol.support.user_modules import import_beside, source_of
from ..experiment.experiment import Experiment
from ..processes.group import executable
from ..storage.manifest import SCRIPTS

START_UP = 120.0  # seconds for a trial import of the Python code that an experiment names


class Requirements(NamedTuple):
    release: str
    programs: list[str]
    scripts: dict[str, str]  # each one's digest
    modules: list[tuple[str, str, str]]  # each with the folder to search, and its digest

    @classmethod
    def of(cls, experiment: Experiment) -> Self:
        home = experiment.folder
        agents = [c.student for c in experiment.conditions] + [
            m.teacher for m in experiment.members
        ]
        commands = list(dict.fromkeys(agent.program() for agent in agents if agent.program()))
        words = [
            word for command in commands for word in command[1:] if Path(word).suffix in SCRIPTS
        ]
        words += [
            own.expert.load
            for own in experiment.members
            if own.needs_expert and isinstance(own.expert, Network)
        ]
        modules = [(code.module, code.folder) for code in experiment.code.values() if code.module]
        if any(isinstance(agent, Dqn) for agent in agents):
            modules += [("jax", "."), ("optax", ".")]
        return cls(
            RELEASE,
            [program for program, *_ in commands],
            {word: found for word in words if (found := digest(home / word))},
            [(name, folder, _source_digest(name, folder)) for name, folder in modules],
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
        return self._missing_in_a_role(folder) if self.modules else None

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
        for name, folder, wanted in self.modules:
            import_beside(".", folder, name)
            if _source_digest(name, folder) != wanted:
                sys.exit(f"it has another version of the module {name}")


def _source_digest(module: str, folder: str) -> str:
    return digest(source) if (source := source_of(module, folder)) else ""


if __name__ == "__main__":
    msgspec.json.decode(sys.stdin.read(), type=Requirements)._import()
