"""Proxies through which the environment talks to agents in other processes."""

from msgspec.structs import replace

from .. import rules
from ..messages import (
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
from ..roles import BuiltStudent, BuiltTeacher
from ..rows import UNKNOWN_BYTE
from ..support.arrays import Array, Arrays
from .connection import Connection


class _Remote:
    role: str

    def __init__(self, connection: Connection) -> None:
        self.connection = connection
        connection.largest = MAX_REPLY_BYTES
        with connection.starting():
            hello = connection.expect(Hello)
        if hello.role != self.role:
            raise connection.broke(rules.OWN_ROLE, f"expected {self.role}, got {hello.role}")
        self.max_lanes, self.version = hello.max_lanes, hello.version

    def _begin(self, begin: Begin) -> Join:
        connection, lanes = self.connection, len(begin.brief.lanes)
        connection.keeps = begin.brief.keep
        if begin.version > self.version:
            features = " and ".join(begin.beyond_version_1())
            detail = f"its hello says version {self.version}, and {features} need {begin.version}"
            raise connection.broke(rules.SAME_VERSION, detail)
        with connection.starting():
            connection.send(replace(begin, seq=connection.next_seq(), deadline=connection.deadline))
            join = connection.expect(Join)
        for flags in (join.announcements, join.watches, join.advises):
            if isinstance(flags, list) and len(flags) != lanes:
                raise connection.broke(rules.ONE_FLAG_EACH, f"expected {lanes}, got {len(flags)}")
        return join

    def _end(self) -> Arrays:
        self.connection.largest = MAX_BYTES
        self.connection.send(End(self.connection.next_seq()))
        arrays = self.connection.expect(Kept).arrays
        self.connection.largest = MAX_REPLY_BYTES
        return arrays if self.connection.keeps else {}

    def _fill(self, answers: Array, rows: bytes) -> None:
        if len(rows) != answers.nbytes:
            detail = f"expected {answers.nbytes} bytes, got {len(rows)}"
            raise self.connection.broke(rules.ONE_ROW_EACH, detail)
        answers.view("u1").data[:] = rows


class RemoteStudent(_Remote):
    role = "student"

    def build(self, begin: Begin) -> BuiltStudent:
        self._begin(begin)
        return BuiltStudent(self, self._end)

    def announce(self, observations: Array, announcements: Array) -> None:
        self.connection.send(Observe(self.connection.next_seq(), observations.tobytes(), True))
        self._fill(announcements, self.connection.expect(Announce).rows)

    def follow(self, observations: Array, advice: Array, steps: Array) -> None:
        self.connection.send(Advise(self.connection.next_seq(), advice.tobytes()))
        self._fill(steps, self.connection.expect(Step).rows)

    def act(self, observations: Array, steps: Array) -> None:
        self.connection.send(Observe(self.connection.next_seq(), observations.tobytes(), False))
        self._fill(steps, self.connection.expect(Step).rows)


class RemoteTeacher(_Remote):
    role = "teacher"

    def wants_frames(self) -> bool:
        return self.frames

    def build(self, begin: Begin) -> BuiltTeacher:
        self.frames = True
        return BuiltTeacher(self, self._begin(begin), self._end)

    def advise(self, questions: Array, advice: Array, expert_calls: Array) -> None:
        self.connection.send(Consult(self.connection.next_seq(), questions.tobytes()))
        reply = self.connection.expect(Advise)
        self._fill(advice, reply.rows)
        self.frames = reply.frames
        if reply.expert_calls is None:
            expert_calls[:] = UNKNOWN_BYTE
        else:
            self._fill(expert_calls, reply.expert_calls)
