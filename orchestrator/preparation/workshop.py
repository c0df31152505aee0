"""What every kind of preparation works with."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from ...agents.students.base import StudentSettings
from ...protocol.compiled import Array
from ..course import Course, File, Pairing, Slot
from ..engines.classroom import Classroom, Outcome
from ..engines.engine import Engine
from ..experiment import Experiment
from ..inputs import command_digests
from ..progress import Progress
from .files import Stored


@dataclass
class Workshop:
    experiment: Experiment
    engine: Engine
    folder: Path
    progress: Progress
    experts: dict[str, Stored] = field(default_factory=dict)  # those in use, by file name
    visits: dict[str, File] = field(default_factory=dict)  # counted in experts' practice

    def course(self, purpose: str, episodes: int | None = None, **rest: Any) -> Course:
        keys = self.experiment.keys
        return Course(self.experiment.task, episodes or keys.episodes, keys.seed, purpose, **rest)

    def expert_course(self, purpose: str, episodes: int, **rest: Any) -> Course:
        """Experts know the task as it is before any change."""
        course = self.course(purpose, episodes, **rest)
        return replace(course, task=course.task.at_first())

    def code_of(self, student: StudentSettings) -> list[str]:
        """Digests of a user's student: what was prepared for another version will not do."""
        return sorted(command_digests(student.program(), self.experiment.folder).values())

    def play_batch(self, course: Course, pairing: Pairing, sessions: int = 1) -> Outcome:
        """A few sessions, together in one batch."""
        outcomes: list[Outcome] = []
        slots = [Slot(pairing, session) for session in range(sessions)]
        self.engine.each(partial(_play, course), [slots], lambda _, done: outcomes.append(done))
        return outcomes[0].whole()

    def mean_rewards(self, course: Course, slots: Sequence[Slot]) -> Array:
        """The mean reward of an episode, for each tag."""
        rewards: list[dict[int, float]] = [{} for _ in range(max(s.tag for s in slots) + 1)]

        def take(lanes: list[Slot], outcome: Outcome) -> None:
            means = outcome.mean_rewards(len(lanes))
            for lane, mean in zip(lanes, means, strict=True):
                rewards[lane.tag][lane.session] = mean

        self.engine.play(course, slots, take)
        # Summed in session order, so that the order in which batches end changes nothing.
        return np.array([np.mean([own[n] for n in sorted(own)]) for own in rewards])


def _play(course: Course, room: Classroom, slots: list[Slot]) -> Outcome:
    """So little play would not repay the compiling of a fused loop."""
    fusable = course.transport_for(slots[0].pairing, "fused") == "fused"
    return room.play(course, slots, "direct" if fusable else "zmq")
