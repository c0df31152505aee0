"""Stand-ins through which the environment talks to agents in other processes."""

from msgspec.structs import replace

from .batch import Arrays
from .compiled import Array
from .link import START_UP, Link
from .messages import (
    VERSION,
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
        self.deadline = link.deadline
        link.allow(self.deadline + START_UP)
        self.hello = link.expect(Hello)
        if self.hello.version != VERSION:
            raise link.broke(f"the protocol version is {VERSION} (got {self.hello.version})")
        if self.hello.role != self.role:
            raise link.broke(f"this socket is for a {self.role} (got a {self.hello.role})")

    def _begin(self, begin: Begin) -> Join:
        self.link.allow(self.deadline + START_UP)
        self.link.send(replace(begin, seq=self.link.next_seq()))
        join = self.link.expect(Join)
        self.link.allow(self.deadline)
        for flags in (join.announcements, join.watches, join.advises):
            if isinstance(flags, list) and len(flags) != len(begin.brief.lanes):
                raise self.link.broke("a list in join must have one entry for each lane")
        return join

    def _end(self) -> Arrays:
        self.link.send(End(self.link.next_seq()))
        return self.link.expect(Kept).arrays

    def _fill(self, answers: Array, rows: bytes) -> None:
        if len(rows) != answers.nbytes:
            raise self.link.broke(
                "a reply must have one row for each row of its request "
                f"(expected {answers.nbytes} bytes, got {len(rows)})"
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
