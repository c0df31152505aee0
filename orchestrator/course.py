"""Who plays which sessions, and how that is put to the roles as a batch."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, NamedTuple

from ..agents.experts import is_compiled
from ..agents.students import STUDENTS
from ..agents.students.base import StudentSettings
from ..agents.teachers import TEACHERS
from ..agents.teachers.base import TeacherSettings
from ..environment.tasks import TASKS
from ..environment.tasks.base import TaskSettings
from ..protocol import rows
from ..protocol.batch import Arrays, Batch, Brief, Lane, Spec, World, trials_in
from ..protocol.chance import derive_seed
from ..protocol.errors import BadInput

SESSION_BYTES = 2 * 2**30

Transport = Literal["zmq", "direct", "fused"]


class File(NamedTuple):
    key: str  # equal keys mean equal content
    arrays: Arrays


class Tutor(NamedTuple):
    """A teacher that is ready to teach: nothing left to tune, and its files at hand."""

    settings: TeacherSettings
    budget: int
    files: dict[str, File]

    @property
    def shape(self) -> Hashable:
        """Tutors of equal shape share one compiled rule."""
        arrays = {use: file.arrays for use, file in self.files.items()}
        return self.settings.shape(arrays), self.files["expert"].key

    def spec(self) -> Spec:
        return TEACHERS.spec(self.settings, **{use: file.key for use, file in self.files.items()})

    def lane(self, session: int, seed: int, agent: int) -> Lane:
        return Lane(session, seed, agent, self.budget, may_compare=self.settings.feedback == "pair")


@dataclass(frozen=True, eq=False)
class Pairing:
    student: StudentSettings
    tutors: tuple[Tutor, ...]
    class_size: int = 1

    @property
    def tutor(self) -> Tutor:
        """The one teacher of a pairing that is being prepared."""
        (tutor,) = self.tutors
        return tutor

    def given(self, **files: File) -> "Pairing":
        """The same with more files for its one teacher."""
        tutor = self.tutor._replace(files=self.tutor.files | files)
        return Pairing(self.student, (tutor,), self.class_size)

    def taught_episodes(self, episodes: int) -> int:
        return max(tutor.settings.taught_episodes(episodes) for tutor in self.tutors)

    @property
    def budget(self) -> int:
        return sum(tutor.budget for tutor in self.tutors)

    @property
    def programs(self) -> tuple[tuple[str, ...], ...]:
        """The command of the student and of each teacher; empty for those built in."""
        return self.student.program(), *(tutor.settings.program() for tutor in self.tutors)


class Slot(NamedTuple):
    """A session to play. With a class, the first of its sessions."""

    pairing: Pairing
    session: int
    tag: int = 0  # the caller's, to know the results by


@dataclass(frozen=True)
class Course:
    """What a set of sessions has in common."""

    task: TaskSettings
    episodes: int
    seed: int
    purpose: str  # each purpose has seeds of its own, so nothing is tuned on reported sessions
    evaluate_every: int = 0
    evaluation_episodes: int = 1
    keep_student: bool = False
    keep_teacher: bool = False

    @cached_property
    def world(self) -> World:
        return self.task.world()

    def batch(self, slots: Sequence[Slot]) -> Batch:
        lanes = lanes_of(slots)
        pairings = {p: i for i, p in enumerate(dict.fromkeys(slot.pairing for slot in slots))}
        first = slots[0].pairing

        def seed(session: int, role: object) -> int:
            return derive_seed(self.seed, self.purpose, session, role)

        def teacher_brief(seat: int) -> Brief:
            tutors = [pairing.tutors[seat] for pairing in pairings]
            files = {file.key: file.arrays for tutor in tutors for file in tutor.files.values()}
            told = [
                tutors[pairings[p]].lane(n, seed(n, seat), agent=pairings[p]) for p, n, _ in lanes
            ]
            return Brief(told, [tutor.spec() for tutor in tutors], files, self.keep_teacher)

        student = Brief(
            [
                Lane(n, seed(n, "student"), pairings[p], p.budget, may_ask=p.student.asks())
                for p, n, _ in lanes
            ],
            [STUDENTS.spec(pairing.student) for pairing in pairings],
            keep=self.keep_student,
        )
        return Batch(
            TASKS.spec(self.task),
            self.episodes,
            seeds=[seed(lane.session, "task") for lane in lanes],
            pools=[i - lane.session % lane.pairing.class_size for i, lane in enumerate(lanes)],
            student=student,
            teachers=[teacher_brief(seat) for seat in range(len(first.tutors))],
            evaluate_every=self.evaluate_every,
            evaluation_episodes=self.evaluation_episodes,
            look_ahead=first.student.looks_ahead(),
            taught_episodes=[lane.pairing.taught_episodes(self.episodes) for lane in lanes],
        )

    def transport_for(self, pairing: Pairing, wanted: Transport) -> Transport:
        """Programs need sockets, and only compiled roles can be fused. Results are the same."""
        experts = [tutor.files["expert"].arrays for tutor in pairing.tutors]
        fusable = (
            self.task.model() is not None
            and all(map(is_compiled, experts))
            and len({tutor.shape for tutor in pairing.tutors}) == 1
        )
        return "zmq" if any(pairing.programs) or (wanted == "fused" and not fusable) else wanted

    def bytes_per_lane(self, pairing: Pairing) -> int:
        advice = self.world.most_advice(pairing.budget, len(pairing.tutors) * self.episodes)
        trials = trials_in(self.episodes, self.evaluate_every, self.evaluation_episodes)
        size = (
            pairing.student.bytes_per_lane(self.world, advice)
            + sum(tutor.settings.bytes_per_lane(self.world) for tutor in pairing.tutors)
            + self.task.bytes_per_lane()
            + advice * rows.ledger_entry(self.world.dimensions).itemsize
            + (self.episodes + trials) * rows.EPISODE.itemsize
        )
        if size * pairing.class_size > SESSION_BYTES:
            raise BadInput(
                f"one session of {pairing.student.name!r} would need {size >> 20:,} MiB: the limit "
                f"is {SESSION_BYTES >> 20:,}. Lower the budget, episodes, tiles or class size"
            )
        return size


def lanes_of(slots: Sequence[Slot]) -> list[Slot]:
    """One slot for each lane: every member of each class."""
    return [
        Slot(pairing, first + member, tag)
        for pairing, first, tag in slots
        for member in range(pairing.class_size)
    ]
