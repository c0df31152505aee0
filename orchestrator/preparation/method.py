"""What a way of training a teacher provides, and what it works with."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from ...protocol.batch import Arrays
from ...protocol.compiled import Array
from ..batching import pack
from ..course import Course, File, Pairing, Slot
from ..engines.classroom import Classroom
from .workshop import Workshop


@dataclass(frozen=True)
class Training:
    course: Course
    pairing: Pairing
    name: str
    stage: int = 0
    state: Arrays = field(default_factory=dict)

    def score(
        self, room: Classroom, policies: Sequence[Arrays], sessions: range, purpose: str
    ) -> Array:
        """Each policy's mean reward an episode, as lanes that meet the same students."""
        course = replace(self.course, purpose=f"{self.course.purpose}, {purpose}")
        taught = [self.pairing.given(policy=File(str(n), p)) for n, p in enumerate(policies)]
        slots = [Slot(pairing, n, tag) for tag, pairing in enumerate(taught) for n in sessions]
        rewards = np.zeros((len(policies), len(sessions)))
        for batch in pack(course, slots, 1, None, "fused"):
            earned = room.play(course, batch, "fused").mean_rewards(len(batch))
            for slot, mean in zip(batch, earned, strict=True):
                rewards[slot.tag, sessions.index(slot.session)] = mean
        means: Array = rewards.mean(1)
        return means


class Method(NamedTuple):
    stages: Callable[[Any], list[int]]  # from the teacher's settings, the sessions of each stage
    start: Callable[[Workshop, Training], Arrays]  # the first state
    advance: Callable[[Classroom, Training], Arrays]  # the next; after the last stage, the policy
