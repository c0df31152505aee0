"""Stand-ins through which the environment talks to agents in other processes."""

from msgspec.structs import replace

from . import rules
from .batch import Arrays
from .compiled import Array
from .link import Link
from .messages import (
    MAX_BYTES,
    MAX_REPLY_BYTES,
    Advise,
    Announce,
    Begin,
    Consult,
    End,
    Hello,
    Join,
    Kept,
    Observe,
    Step,
)
from .roles import SeatedStudent, SeatedTeacher


class _Remote:
    role: str

    def __init__(self, link: Link) -> None:
        self.link = link
        link.largest = MAX_REPLY_BYTES
        with link.starting():
            hello = link.expect(Hello)
        if hello.role != self.role:
            raise link.broke(rules.OWN_ROLE, f"expected {self.role}, got {hello.role}")
        self.max_lanes = hello.max_lanes

    def _begin(self, begin: Begin) -> Join:
        link, lanes = self.link, len(begin.brief.lanes)
        self.keeps = begin.brief.keep
        with link.starting():
            link.send(replace(begin, seq=link.next_seq(), deadline=link.deadline))
            join = link.expect(Join)
        for flags in (join.announcements, join.watches, join.advises):
            if isinstance(flags, list) and len(flags) != lanes:
                raise link.broke(rules.ONE_FLAG_EACH, f"expected {lanes}, got {len(flags)}")
        return join

    def _end(self) -> Arrays:
        self.link.largest = MAX_BYTES if self.keeps else MAX_REPLY_BYTES
        self.link.send(End(self.link.next_seq()))
        arrays = self.link.expect(Kept).arrays
        self.link.largest = MAX_REPLY_BYTES
        return arrays if self.keeps else {}

    def _fill(self, answers: Array, rows: bytes) -> None:
        if len(rows) != answers.nbytes:
            raise self.link.broke(
                rules.ONE_ROW_EACH, f"expected {answers.nbytes} bytes, got {len(rows)}"
            )
        answers.view("u1").data[:] = rows


class RemoteStudent(_Remote):
    role = "student"

    def seat(self, begin: Begin) -> SeatedStudent:
        self._begin(begin)
        return SeatedStudent(self, self._end)

    def announce(self, observations: Array, announcements: Array) -> None:
        self.link.send(Observe(self.link.next_seq(), observations.tobytes(), True))
        self._fill(announcements, self.link.expect(Announce).rows)

    def follow(self, observations: Array, advice: Array, steps: Array) -> None:
        self.link.send(Advise(self.link.next_seq(), advice.tobytes()))
        self._fill(steps, self.link.expect(Step).rows)

    def act(self, observations: Array, steps: Array) -> None:
        self.link.send(Observe(self.link.next_seq(), observations.tobytes(), False))
        self._fill(steps, self.link.expect(Step).rows)


class RemoteTeacher(_Remote):
    role = "teacher"

    def seat(self, begin: Begin) -> SeatedTeacher:
        return SeatedTeacher(self, self._begin(begin), self._end)

    def advise(self, questions: Array, advice: Array) -> None:
        self.link.send(Consult(self.link.next_seq(), questions.tobytes()))
        self._fill(advice, self.link.expect(Advise).rows)
