"""What every stage of a run works with."""

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from ...agents.students.base import StudentSettings
from ..execution.engine import Engine
from ..execution.sessions import File, SessionConfig
from ..experiment.experiment import Experiment
from ..experiment.fingerprints import command_digests
from ..progress import ProgressBar
from ..storage import artifacts
from ..storage.artifacts import Stored
from ..storage.folder import RunFolder


@dataclass
class RunContext:
    experiment: Experiment
    engine: Engine
    folder: RunFolder
    progress: ProgressBar
    experts: dict[str, Stored] = field(default_factory=dict)  # those in use, by file name
    visits: dict[str, File] = field(default_factory=dict)  # counted in experts' practice

    def config(self, purpose: str, episodes: int | None = None, **rest: Any) -> SessionConfig:
        keys = self.experiment.keys
        episodes = episodes or keys.episodes
        return SessionConfig(self.experiment.task, episodes, keys.seed, purpose, **rest)

    def expert_config(self, purpose: str, episodes: int, **rest: Any) -> SessionConfig:
        """Experts know the task as it is before any change."""
        config = self.config(purpose, episodes, **rest)
        return replace(config, task=config.task.at_first())

    def reported_config(self) -> SessionConfig:
        keys = self.experiment.keys
        return self.config(
            "results",
            evaluate_every=keys.evaluate_every,
            evaluation_episodes=keys.evaluation_episodes,
        )

    def save(self, path: Path, role: str, stored: Stored) -> None:
        artifacts.save(path, role, self.experiment.task, stored)

    def load(self, path: Path, role: str) -> Stored:
        return artifacts.load(path, role, self.experiment.task)

    def code_of(self, student: StudentSettings) -> list[str]:
        """Digests of a user's student: what was prepared for another version will not do."""
        return sorted(command_digests(student.program(), self.experiment.folder).values())
