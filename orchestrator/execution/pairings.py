"""Who plays which sessions, and how that is put to the roles as a batch."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from ...agents.students import STUDENTS
from ...agents.students.base import StudentSettings
from ...agents.teachers import TEACHERS
from ...agents.teachers.base import TeacherSettings
from ...agents.teachers.sketch import tiled_world
from ...environment.tasks import TASKS
from ...environment.tasks.base import TaskSettings
from ...protocol import rows
from ...protocol.errors import BadInput
from ...protocol.specs import Batch, Brief, Lane, Spec, evaluations_in
from ...protocol.support.arrays import Array, Arrays
from ...protocol.support.script_objects import PACKED, references_in
from ...protocol.support.seeds import SEED_BITS, derive_seed
from ...protocol.support.settings import program_name
from ...protocol.world import World

SESSION_BYTES = 2 * 2**30
USUAL_EPISODE = 100  # steps, for a guess at the records of a session in steps
ROW_COPIES = 8  # in the buffers and messages of a trio

Programs = tuple[tuple[str, ...], ...]
"""The command of the student and of each teacher; empty for those built in."""


class File(NamedTuple):
    key: str  # equal keys mean equal content
    arrays: Arrays
    code: str = ""  # the name of the user's expert that it stands for


class PreparedTeacher(NamedTuple):
    """A teacher that is ready to teach: nothing left to tune, and its files at hand."""

    settings: TeacherSettings
    budget: int
    files: dict[str, File]

    @property
    def batch_key(self) -> Hashable:
        """Teachers with equal keys share one compiled rule."""
        arrays = {use: file.arrays for use, file in self.files.items()}
        return self.settings.batch_key(arrays), self.files["expert"].key

    def spec(self) -> Spec:
        return TEACHERS.spec(self.settings, **{use: file.key for use, file in self.files.items()})

    def lane(self, session: int, seed: int, agent: int) -> Lane:
        return Lane(session, seed, agent, self.budget, may_compare=self.settings.feedback == "pair")


@dataclass(frozen=True, eq=False)
class Pairing:
    student: StudentSettings
    teachers: tuple[PreparedTeacher, ...]
    class_size: int = 1
    policy: File | None = None  # the student's, if it was saved
    label: str = ""  # of its condition, if it is reported

    @property
    def teacher(self) -> PreparedTeacher:
        """The one teacher of a pairing that is being prepared."""
        (teacher,) = self.teachers
        return teacher

    def given(self, **files: File) -> Pairing:
        """The same with more files for its one teacher."""
        teacher = self.teacher._replace(files=self.teacher.files | files)
        return replace(self, teachers=(teacher,))

    def student_spec(self) -> Spec:
        files = {"policy": self.policy.key} if self.policy else {}
        return self._labelled(STUDENTS.spec(self.student, **files))

    def teacher_spec(self, number: int) -> Spec:
        return self._labelled(self.teachers[number].spec())

    def _labelled(self, spec: Spec) -> Spec:
        label = {"label": self.label} if spec.kind == "external" and self.label else {}
        return Spec(spec.kind, spec.settings | label, spec.files)

    def taught_episodes(self, episodes: int) -> int:
        return max(teacher.settings.taught_episodes(episodes) for teacher in self.teachers)

    @property
    def sees_frames(self) -> bool:
        return any(teacher.settings.sees_frames() for teacher in self.teachers)

    @property
    def budget(self) -> int:
        return sum(teacher.budget for teacher in self.teachers)

    @cached_property
    def code(self) -> frozenset[str]:
        """The names of the user's programs and experts that take part."""
        experts = [teacher.files["expert"].code for teacher in self.teachers]
        return frozenset(filter(None, [*map(program_name, self.programs), *experts]))

    @property
    def programs(self) -> Programs:
        return self.student.program(), *(teacher.settings.program() for teacher in self.teachers)


class SessionRef(NamedTuple):
    """A session to play. With a class, the first of its sessions."""

    pairing: Pairing
    session: int
    tag: int = 0  # the caller's, to know the results by


class SessionSet(NamedTuple):
    """Many sessions of one pairing. A `SessionRef` for each would be most of a large run's cost."""

    pairing: Pairing
    sessions: Array
    tag: int = 0


@dataclass(frozen=True)
class SessionConfig:
    """What a set of sessions has in common."""

    task: TaskSettings
    length: int  # episodes, or steps
    seed: int
    purpose: str  # each purpose has seeds of its own, so nothing is tuned on reported sessions
    evaluate_every: int = 0
    evaluation_episodes: int = 1
    keep_student: bool = False
    keep_teacher: bool = False
    isolated: frozenset[str] = frozenset()  # the users' code whose sessions cannot share a process
    seed_bits: int = SEED_BITS  # of the seeds that programs get
    in_steps: bool = False
    enough: float | None = None  # see `Batch` for these two
    film: int | None = None
    large_states: bool = False  # the ledger has states however large they are

    @cached_property
    def world(self) -> World:
        return self.task.world()

    def batch(self, refs: Sequence[SessionRef], alone: bool | None = None) -> Batch:
        lanes = lanes_of(refs)
        pairings = {p: i for i, p in enumerate(dict.fromkeys(ref.pairing for ref in refs))}
        first, places = refs[0].pairing, [(pairings[p], session) for p, session, _ in lanes]

        seeded = zip(["student", *range(len(first.teachers))], first.programs, strict=True)
        shortened = {role for role, program in seeded if program}

        def seed(session: int, role: object) -> int:
            whole = derive_seed(self.seed, self.purpose, session, role)
            return whole % 2**self.seed_bits if role in shortened else whole

        def teacher_brief(number: int) -> Brief:
            teachers = [pairing.teachers[number] for pairing in pairings]
            files = {
                file.key: file.arrays for teacher in teachers for file in teacher.files.values()
            }
            told = [teachers[i].lane(n, seed(n, number), i) for i, n in places]
            specs = [pairing.teacher_spec(number) for pairing in pairings]
            return Brief(told, specs, files, self.keep_teacher)

        student = Brief(
            [
                Lane(n, seed(n, "student"), pairings[p], p.budget, may_ask=p.student.asks())
                for p, n, _ in lanes
            ],
            [pairing.student_spec() for pairing in pairings],
            {own.policy.key: own.policy.arrays for own in pairings if own.policy},
            keep=self.keeps(first.student),
        )
        return Batch(
            TASKS.spec(self.task),
            self.length,
            seeds=[seed(lane.session, "task") for lane in lanes],
            pools=[i - lane.session % lane.pairing.class_size for i, lane in enumerate(lanes)],
            student=student,
            teachers=[teacher_brief(number) for number in range(len(first.teachers))],
            evaluate_every=self.evaluate_every,
            evaluation_episodes=self.evaluation_episodes,
            look_ahead=first.student.looks_ahead(),
            taught_episodes=[lane.pairing.taught_episodes(self.length) for lane in lanes],
            alone=alone if any(first.programs) else None,
            steps=self.length * self.in_steps,
            enough=self.enough,
            film=self.film,
            frames=first.sees_frames,
            ledger_states=self.ledger_states,
        )

    def keeps(self, student: StudentSettings) -> bool:
        return self.keep_student and not student.program()

    @property
    def ledger_states(self) -> bool:
        return self.large_states or self.world.fits_a_ledger

    @property
    def ledger_entry(self) -> np.dtype[Any]:
        return rows.ledger_entry(self.world, self.ledger_states)

    @property
    def most_steps(self) -> int:
        return self.length if self.in_steps else self.length * self.world.step_cap

    def bytes_per_lane(self, pairing: Pairing) -> int:
        advice = min(pairing.budget, len(pairing.teachers) * self.most_steps)
        episodes = self.length // USUAL_EPISODE if self.in_steps else self.length
        objects = references_in(pairing.programs).values()  # each session has a copy
        evaluations = evaluations_in(self.length, self.evaluate_every, self.evaluation_episodes)
        size = (
            pairing.student.bytes_per_lane(self.world, advice, self.most_steps)
            + sum(
                teacher.settings.bytes_per_lane(tiled_world(self.world))
                for teacher in pairing.teachers
            )
            + self.task.bytes_per_lane()
            + sum(len(PACKED.get(key, b"")) for key in objects)
            + ROW_COPIES * rows.question(self.world).itemsize
            + advice * self.ledger_entry.itemsize
            + (episodes + evaluations) * rows.EPISODE.itemsize
        )
        if size * pairing.class_size > SESSION_BYTES:
            raise BadInput(
                f"one session of {pairing.student.name!r} would need {size >> 20:,} MiB: the limit "
                f"is {SESSION_BYTES >> 20:,}. Lower the budget, episodes, tiles or class size"
            )
        return size + pairing.student.needs().memory


def lanes_of(refs: Sequence[SessionRef]) -> list[SessionRef]:
    """One reference for each lane: every member of each class."""
    return [
        SessionRef(pairing, first + member, tag)
        for pairing, first, tag in refs
        for member in range(pairing.class_size)
    ]


def refs_in(sets: Sequence[SessionSet], batch: Array) -> list[SessionRef]:
    """Each row of the batch has the place of a set, and one of its sessions."""
    return [SessionRef(sets[own].pairing, number, sets[own].tag) for own, number in batch.tolist()]


def sessions_in(pairing: Pairing, numbers: range, tag: int = 0) -> SessionSet:
    """With a class, those that start one."""
    sessions = np.array(numbers, int)
    return SessionSet(pairing, sessions[sessions % pairing.class_size == 0], tag)


def first_sessions(pairing: Pairing, count: int) -> list[SessionSet]:
    return [sessions_in(pairing, range(count))]


def reported_sessions(
    prepared: list[list[Pairing]], tags: list[int], wanted: Array
) -> list[SessionSet]:
    """Those that `wanted[condition, session]` marks. They use a teacher's trainings in turn."""
    sets = []
    for pairings, tag, marked in zip(prepared, tags, wanted, strict=True):
        classes = np.flatnonzero(marked[:: pairings[0].class_size])
        for turn, pairing in enumerate(pairings):
            if len(own := classes[classes % len(pairings) == turn]):
                sets.append(SessionSet(pairing, own * pairing.class_size, tag))
    return sets
