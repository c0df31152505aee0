"""The referee: a state machine that counts the budget and decides who hears what.

It touches no socket and no clock. A tick passes through these turns:

    OBSERVE --+--> ANNOUNCE --> ADVISE (each teacher with questions) --> STEP --> OBSERVE or OVER
              +---------------> ADVISE (teachers that only watch) -----> STEP
              +--------------------------------------------------------> STEP

Each `accept_` method checks all that it is given before it changes anything, so a violation leaves
the referee as it was. It writes what it passes on itself, into `questions` and `advice`.

It knows only the heads of rows, and copies the rest as bytes, so one compiled referee serves every
task. Its records are appended to logs, which the caller empties before they are full.
"""

import math
from typing import NamedTuple

from . import rules
from .rows import (
    DIVERGED,
    LEDGER_HEAD,
    NO_ACTION,
    OBSERVATION_HEAD,
    QUESTION_HEAD,
    UNKNOWN,
    UNKNOWN_BYTE,
)
from .support.arrays import Array, Record, layout
from .support.jit import copy, inline, kernel

OBSERVE, ANNOUNCE, ADVISE, STEP, OVER = range(5)
TASK, STUDENT = -2, -1  # senders; teachers are numbered from 0
SEEN_STATE, ASKED_STATE, ENTRY_STATE = (  # where `state` starts in each kind of row
    layout(*head).itemsize for head in (OBSERVATION_HEAD, QUESTION_HEAD, LEDGER_HEAD)
)


class RuleViolation(Exception):
    """A rule was broken. `Referee.status` says by whom, and in which lane."""


class Referee(NamedTuple):
    status: Array  # one record: the rules of the batch, whose turn it is, and counts
    lanes: Array
    teachers: Array  # [teacher, lane]; a shared budget is counted at its pool's first lane
    actions: Array  # [lane]: the last step taken
    observations: Array
    questions: Array
    advice: Array
    episodes: Array
    evaluations: Array
    ledger: Array
    observation_bytes: Array  # [row, byte]: the whole of the rows whose heads are above
    question_bytes: Array
    ledger_bytes: Array

    @kernel
    def accept_observations(self) -> int:
        """Record the observations that the task has completed. Returns the next turn."""
        status = self.status[0]
        expect(status, OBSERVE, TASK, status.rows)
        for i in range(status.rows):
            seen = self.observations[i]
            if not math.isfinite(seen.reward):
                locate_violation(status, seen.lane, 0)
                raise RuleViolation(rules.FINITE)

        announcing = watching = False
        for i in range(status.rows):
            seen = self.observations[i]
            lane = self.lanes[seen.lane]
            lane.reward += seen.reward
            seen.truncated |= seen.step >= status.step_cap and not seen.terminated
            lane.ended = seen.terminated or seen.truncated
            if status.steps and is_last(status, lane) and not lane.ended:
                lane.unfinished = lane.ended = seen.truncated = True
                seen.success = UNKNOWN_BYTE
            lane.announced = NO_ACTION
            if lane.ended:
                lane.success = UNKNOWN if seen.success == UNKNOWN_BYTE else seen.success
                seen.success = lane.success == 1
            if lane.has_teacher and not seen.evaluating:
                lane.has_teacher = False
                for teacher in range(
                    len(self.teachers) if seen.episode < lane.taught_episodes else 0
                ):
                    own = self.teachers[teacher, seen.lane]
                    has_budget = own.advises and self.teachers[teacher, lane.pool].remaining > 0
                    lane.has_teacher |= has_budget or own.watches
                    announcing |= has_budget and not lane.ended
                    watching |= own.watches

        status.ticks += 1
        status.announcing = announcing
        status.turn = ANNOUNCE if announcing else STEP
        if watching and not announcing:
            self.consult_from(0)
        return int(status.turn)

    @kernel
    def accept_announcements(self, announcements: Array) -> int:
        status = self.status[0]
        expect(status, ANNOUNCE, STUDENT, len(announcements))
        for i in range(status.rows):
            number, said = self.observations[i].lane, announcements[i]
            if not self.lanes[number].ended:
                self.check_action(number, said.action)
                if said.asks and not self.lanes[number].may_ask:
                    locate_violation(status, number, said.asks)
                    raise RuleViolation(rules.ASKS_IF_ALLOWED)

        for i in range(status.rows):
            lane = self.lanes[self.observations[i].lane]
            lane.announced, lane.asks = announcements[i].action, announcements[i].asks != 0
            lane.votes = 0
            self.advice[i].action = self.advice[i].worse = NO_ACTION
        status.announcements += 1
        self.consult_from(0)
        return int(status.turn)

    @kernel
    def consulted(self) -> tuple[int, int]:
        """Whose advice is awaited, and on how many of the `questions`."""
        return self.status[0].teacher, self.status[0].questions

    @kernel
    def accept_advice(self, teacher: int, answers: Array, expert_calls: Array) -> int:
        status = self.status[0]
        expect(status, ADVISE, teacher, len(answers))
        for i in range(status.questions):
            self.check_advice(teacher, self.questions[i], answers[i])

        for i in range(status.questions):
            asked = self.questions[i]
            self.count_calls(asked, expert_calls[i])
            pool = self.teachers[teacher, self.lanes[asked.lane].pool]
            # Classmates are served in lane order, and the last pieces may not go round.
            if answers[i].action != NO_ACTION and pool.remaining > 0:
                pool.remaining -= 1
                self.write_ledger(teacher, asked, answers[i], pool.remaining)
                self.count_vote(teacher, asked.lane, answers[i])
        status.consultations += 1
        self.consult_from(teacher + 1)
        return int(status.turn)

    @kernel
    def accept_steps(self, steps: Array) -> int:
        """Accept the steps and schedule the next tick. Returns how many lanes play in it."""
        status = self.status[0]
        expect(status, STEP, STUDENT, len(steps))
        for i in range(status.rows):
            number, action = self.observations[i].lane, steps[i].action
            lane = self.lanes[number]
            if not lane.ended:
                self.check_action(number, action)
                if status.announcing and action != bound_action(lane.announced, self.advice[i]):
                    locate_violation(status, number, action)
                    raise RuleViolation(rules.FOLLOWS_ADVICE)

        for i in range(status.rows):
            seen = self.observations[i]
            self.actions[seen.lane] = steps[i].action
            lane = self.lanes[seen.lane]
            lane.step += 1
            if seen.evaluating:
                if lane.ended:
                    self.close_evaluation(seen)
            elif lane.ended or status.steps:
                self.move_on(seen, steps[i].action == DIVERGED)
        return self.schedule_lanes()

    @kernel
    def schedule_lanes(self) -> int:
        """Start an observation for each lane that plays the next tick."""
        status = self.status[0]
        rows = 0
        for number in range(len(self.lanes)):
            lane = self.lanes[number]
            # A class waits for a member under evaluation, or that would shift who is advised.
            waiting = status.evaluating > 0 and self.lanes[lane.pool].pool_evaluating > 0
            if lane.evaluations_left > 0 or not (lane.finished or waiting):
                seen = self.observations[rows]
                seen.lane, seen.step = number, lane.step
                seen.evaluating = lane.evaluations_left > 0
                seen.episode = lane.evaluated_episode if seen.evaluating else lane.episode
                if status.steps:
                    self.count_steps(rows, lane)
                lane.row = rows
                rows += 1
        status.rows = rows
        status.turn = OBSERVE if rows else OVER
        return rows

    @kernel
    def consult_from(self, first: int) -> None:
        """Give the turn to the next teacher who has questions to answer, or to the student."""
        status = self.status[0]
        for teacher in range(first, len(self.teachers)):
            status.questions = 0
            for i in range(status.rows):
                status.questions += self.ask(teacher, self.observations[i])
            if status.questions:
                status.turn, status.teacher = ADVISE, teacher
                return
        status.turn = STEP

    @kernel
    def ask(self, teacher: int, seen: Record) -> bool:
        """Write the next question, if this teacher is to see this lane at all."""
        lane = self.lanes[seen.lane]
        if not lane.has_teacher or seen.evaluating:
            return False
        own = self.teachers[teacher, seen.lane]
        remaining = self.teachers[teacher, lane.pool].remaining
        wanted = lane.announced != NO_ACTION and (lane.asks or not lane.may_ask)
        is_open = own.advises and remaining > 0 and wanted and not lane.ended
        if not (is_open or own.watches):
            return False
        status = self.status[0]
        asked = self.questions[status.questions]
        asked.lane, asked.episode, asked.step = seen.lane, seen.episode, seen.step
        asked.terminated, asked.truncated = seen.terminated, seen.truncated
        asked.success, asked.reward = seen.success, seen.reward
        asked.open, asked.remaining = is_open, remaining
        asked.previous = self.actions[seen.lane] if seen.step else NO_ACTION
        asked.announced = lane.announced if is_open and own.announcements else NO_ACTION
        source, target = self.observation_bytes[lane.row], self.question_bytes[status.questions]
        copy(source[SEEN_STATE : SEEN_STATE + status.shown_bytes], target[ASKED_STATE:])
        lane.watched += not lane.ended
        return True

    @kernel
    def check_action(self, number: int, action: int) -> None:
        status = self.status[0]
        if not 0 <= action < status.action_count:
            locate_violation(status, number, action)
            raise RuleViolation(rules.KNOWN_ACTION)
        row = self.lanes[number].row
        if status.mask_at and not self.observation_bytes[row, status.mask_at + action]:
            locate_violation(status, number, action)
            raise RuleViolation(rules.ALLOWED_ACTION)

    @kernel
    def check_advice(self, teacher: int, asked: Record, answer: Record) -> None:
        status = self.status[0]
        if answer.action == NO_ACTION and answer.worse == NO_ACTION:
            return
        self.check_action(asked.lane, answer.action)
        locate_violation(status, asked.lane, answer.action)
        if asked.remaining == 0:
            raise RuleViolation(rules.WITHIN_BUDGET)
        if not asked.open:
            raise RuleViolation(rules.ONLY_IF_OPEN)
        if answer.worse != NO_ACTION:
            locate_violation(status, asked.lane, answer.worse)
            if not self.teachers[teacher, asked.lane].may_compare:
                raise RuleViolation(rules.PAIRS_IF_ALLOWED)
            self.check_action(asked.lane, answer.worse)
            if answer.worse == answer.action:
                raise RuleViolation(rules.PAIRS_DIFFER)

    @kernel
    def write_ledger(self, teacher: int, asked: Record, answer: Record, remaining: int) -> None:
        status, lane = self.status[0], self.lanes[asked.lane]
        entry, state = self.ledger[status.entries], self.ledger_bytes[status.entries, ENTRY_STATE:]
        status.entries += 1
        entry.lane, entry.episode, entry.step = asked.lane, asked.episode, asked.step
        entry.giver, entry.remaining = teacher, remaining
        entry.announced = lane.announced
        entry.advised, entry.worse = answer.action, answer.worse
        copy(self.observation_bytes[lane.row, SEEN_STATE : SEEN_STATE + len(state)], state)
        lane.advice += 1

    @kernel
    def count_calls(self, asked: Record, calls: int) -> None:
        lane = self.lanes[asked.lane]
        known = calls != UNKNOWN_BYTE and lane.expert_calls != UNKNOWN
        lane.expert_calls = lane.expert_calls + calls if known else UNKNOWN

    @kernel
    def count_vote(self, teacher: int, number: int, answer: Record) -> None:
        """The student hears the action with most votes; of equals, the first to have that many."""
        lane, own = self.lanes[number], self.teachers[teacher, number]
        own.offered, own.offered_at = answer.action, self.status[0].ticks
        votes = 0
        for voter in range(teacher + 1):
            other = self.teachers[voter, number]
            votes += other.offered_at == own.offered_at and other.offered == answer.action
        if votes > lane.votes:
            lane.votes = votes
            self.advice[lane.row].action, self.advice[lane.row].worse = answer.action, answer.worse

    @kernel
    def count_steps(self, row: int, lane: Record) -> None:
        """Write `total_steps`. The task is also told, by `truncated`, of a session's last step."""
        status, seen = self.status[0], self.observations[row]
        seen.truncated = is_last(status, lane)
        total = lane.evaluated_steps if seen.evaluating else lane.earlier_steps + lane.step
        for byte in range(8):
            self.observation_bytes[row, status.total_at + byte] = total >> 8 * byte

    @kernel
    def move_on(self, seen: Record, diverged: bool) -> None:
        """After a step of training: end the episode if it is over, and evaluate if that is due."""
        status, lane = self.status[0], self.lanes[seen.lane]
        total = lane.earlier_steps + seen.step
        if lane.ended:
            result = self.episodes[status.episode_records]
            write_result(result, status, lane, seen, total)
            result.advice, result.watched = lane.advice, lane.watched
            result.expert_calls, result.diverged = lane.expert_calls, diverged
            result.unfinished = lane.unfinished
            status.episode_records += 1
            status.episodes_played += 1
            lane.advice = lane.watched = lane.expert_calls = 0
            lane.episode, lane.earlier_steps, lane.step, lane.reward = lane.episode + 1, total, 0, 0

        played = total if status.steps else lane.episode
        lane.finished = played == (status.steps or status.episodes)
        if played == lane.next_evaluation:  # which may be in the middle of an episode
            lane.next_evaluation += status.evaluate_every
            lane.evaluated_episode, lane.evaluated_steps = seen.episode, total
            lane.paused_step, lane.paused_reward = lane.step, lane.reward
            lane.paused_action = self.actions[seen.lane]
            lane.step, lane.reward, lane.evaluations_left = 0, 0.0, status.evaluation_episodes
            status.evaluating += 1
            self.lanes[lane.pool].pool_evaluating += 1

    @kernel
    def close_evaluation(self, seen: Record) -> None:
        status, lane = self.status[0], self.lanes[seen.lane]
        result = self.evaluations[status.evaluation_records]
        write_result(result, status, lane, seen, lane.evaluated_steps)
        status.evaluation_records += 1
        lane.evaluated_reward += lane.reward
        lane.step, lane.reward, lane.evaluations_left = 0, 0.0, lane.evaluations_left - 1
        if lane.evaluations_left == 0:
            lane.finished |= lane.evaluated_reward >= status.enough * status.evaluation_episodes
            lane.evaluated_reward = 0.0
            lane.step, lane.reward = lane.paused_step, lane.paused_reward
            self.actions[seen.lane] = lane.paused_action
            status.evaluating -= 1
            self.lanes[lane.pool].pool_evaluating -= 1


@inline
def is_last(status: Record, lane: Record) -> bool:
    """Whether the lane's observation comes after the last of a session's `steps`."""
    return bool(lane.earlier_steps + lane.step == status.steps and not lane.evaluations_left)


@inline
def write_result(result: Record, status: Record, lane: Record, seen: Record, total: int) -> None:
    result.lane, result.episode, result.steps = seen.lane, seen.episode, seen.step
    result.terminated, result.success, result.reward = seen.terminated, lane.success, lane.reward
    result.look_aheads, result.total_steps = seen.step * status.successors, total


@inline
def bound_action(announced: int, advice: Record) -> int:
    """The step that a student owes. A pair binds only one who announced its worse action."""
    binds = advice.action != NO_ACTION and (advice.worse == NO_ACTION or advice.worse == announced)
    return int(advice.action) if binds else announced


@inline
def expect(status: Record, turn: int, sender: int, rows: int) -> None:
    status.sender, status.violation_lane = sender, -1
    if status.turn != turn or (turn == ADVISE and sender != status.teacher):
        raise RuleViolation(rules.IN_TURN)
    if rows != (status.questions if turn == ADVISE else status.rows):
        raise RuleViolation(rules.ONE_ROW_EACH)


@inline
def locate_violation(status: Record, lane: int, value: int) -> None:
    status.violation_lane, status.violation_value = lane, value
