"""Pictures of the task: for a teacher that asks for frames, and for a film of one episode."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ..protocol.roles import Task, Teacher, wants_frames
from ..protocol.support.arrays import Array, Record, layout
from ..protocol.support.jit import bind
from ..protocol.support.png import as_png
from .tasks.base import TaskSettings

MOST_FRAMES = 1000  # of one lane; a longer episode keeps every second, or every fourth
LARGEST_SIDE = 480  # pixels


class ShownFrames(NamedTuple):
    """A teacher whose questions are rendered first."""

    teacher: Teacher
    draw: Callable[[Array], None]

    def advise(self, questions: Array, advice: Array, expert_calls: Array) -> None:
        if wants_frames(self.teacher):
            self.draw(questions)
        self.teacher.advise(questions, advice, expert_calls)


class Filmed:
    """A task that keeps a picture of each step of one episode. A step that is left out has b""."""

    def __init__(self, settings: TaskSettings, task: Task, lanes: int, episode: int) -> None:
        self.settings, self.task, self.bound, self.episode = settings, task, bind(task), episode
        self.films: list[list[bytes]] = [[] for _ in range(lanes)]
        self.over = np.zeros(lanes, bool)
        frame = ("frame", "u1", tuple(settings.frame_shape()))
        state = ("state", *settings.world().state_type)
        self.shot = np.zeros(1, layout(("lane", "u4"), ("episode", "i4"), state, frame))

    def advance(self, observations: Array, actions: Array) -> None:
        self.bound.advance(observations, actions)
        training = observations["evaluating"] == 0
        self.over[observations["lane"][training & (observations["episode"] > self.episode)]] = True
        for seen in observations[training & (observations["episode"] == self.episode)]:
            film = self.films[seen.lane]
            every = 1 << (len(film) // MOST_FRAMES).bit_length()
            film.append(b"" if len(film) % every else self._picture(seen))

    def _picture(self, seen: Record) -> bytes:
        for name in ("lane", "episode", "state"):
            self.shot[name] = seen[name]
        self.settings.draw(self.task, self.shot)
        return as_png(self.shot["frame"][0], LARGEST_SIDE)
