"""What every stage of a run works with."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from ...protocol.support.file_watch import TASK_CODE
from ...protocol.support.settings import UsersCode
from ..execution.batching import Packing
from ..execution.engine import Engine
from ..execution.pairings import File, SessionConfig
from ..experiment.experiment import Experiment
from ..experiment.fingerprints import fingerprint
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
    lanes: int | None  # the most in a batch, if the user has said
    isolated: set[str]  # the users' code whose sessions cannot share a process
    desk: str = ""  # the address at which a person teaches
    unrepeatable: bool = False  # some of that code is known not to repeat from its seed
    experts: dict[str, tuple[File, dict[str, Any]]] = field(default_factory=dict)  # those in use
    visits: dict[str, File] = field(default_factory=dict)  # counted in experts' practice

    @property
    def long(self) -> Packing:
        """For preparation that takes a while, as fast as it can go."""
        return Packing("fused", self.lanes)

    @property
    def short(self) -> Packing:
        return Packing("fused", self.lanes, short=True)

    def config(self, purpose: str, length: int | None = None, **rest: Any) -> SessionConfig:
        """With no `length`, sessions are as long as the experiment's."""
        keys, task = self.experiment.keys, self.experiment.task
        task = task.isolated() if TASK_CODE in self.isolated else task
        rest |= {"isolated": frozenset(self.isolated), "seed_bits": self.folder.manifest.seed_bits}
        rest = {"in_steps": keys.in_steps and not length} | rest
        return SessionConfig(task, length or keys.length, keys.seed, purpose, **rest)

    def expert_config(self, purpose: str, length: int, **rest: Any) -> SessionConfig:
        """Experts know the task as it is before any change."""
        config = self.config(purpose, length, **rest)
        return replace(config, task=config.task.at_first())

    def reported_config(self) -> SessionConfig:
        keys = self.experiment.keys
        return self.config(
            "results",
            evaluate_every=keys.evaluate_every,
            evaluation_episodes=keys.evaluation_episodes,
            keep_student=keys.save_students,
        )

    def key(self, code: Iterable[str], *parts: object) -> str:
        """Names what is made from these parts, this code and the task, as they are now."""
        records = self.folder.manifest.code
        mended = [
            name for name in sorted({*code, TASK_CODE} & records.keys()) if records[name].revision
        ]
        return fingerprint(*parts, *((name, records[name].revision) for name in mended))

    def save(self, path: Path, role: str, stored: Stored) -> None:
        artifacts.save(path, role, self.experiment.task, stored)

    def load(self, path: Path, role: str) -> Stored:
        return artifacts.load(path, role, self.experiment.task)

    def prepared(self, path: Path, role: str) -> Stored | None:
        """A file of this run's own, unless it has yet to be made, or to be made again."""
        try:
            return self.load(path, role) if path.exists() else None
        except artifacts.Damaged:
            self.progress.say(f"{path} is damaged, so it is made again")
            path.unlink()
            return None

    def found_out(self, code: UsersCode) -> None:
        """Act on what a survey showed of users' code, and tell the user what it costs."""
        self.unrepeatable |= not code.repeats
        if code.isolated and code.name not in self.isolated:
            self.isolated.add(code.name)
            why = "shares state or a global generator between sessions"
            if not code.repeats:
                why = "does not repeat from its seed, so another run will give other results"
            self.progress.say(f"The {code.name} {why}. Each session gets a process of its own.")
