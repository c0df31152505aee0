"""The referee: a state machine that counts the budget and decides who hears what.

It touches no socket and no clock. A tick passes through these turns:

    OBSERVE --+--> ANNOUNCE --> ADVISE (each teacher with questions) --> STEP --> OBSERVE or OVER
              +---------------> ADVISE (teachers that only watch) -----> STEP
              +--------------------------------------------------------> STEP

Each `hear_` method checks all that it is given before it changes anything, so a foul leaves the
referee as it was. What it passes on it writes itself, into `questions` and `advice`.
"""

import math
from typing import NamedTuple

from . import rules
from .compiled import Array, Record, copy, inline, kernel
from .rows import NO_ACTION

OBSERVE, ANNOUNCE, ADVISE, STEP, OVER = range(5)
TASK, STUDENT = -2, -1  # speakers; teachers are numbered from 0


class Foul(Exception):
    """A rule was broken. `Referee.desk` says by whom, and in which lane."""


class Referee(NamedTuple):
    desk: Array  # one record: the rules of the batch, whose turn it is, and counts
    lanes: Array
    seats: Array  # [teacher, lane]; a shared budget is counted at its pool's first lane
    actions: Array  # [lane]: the last step taken
    observations: Array
    questions: Array
    advice: Array
    episodes: Array  # [lane, episode]
    evaluations: Array
    ledger: Array

    @kernel
    def hear_task(self) -> int:
        """Record the observations that the task has completed. Returns the next turn."""
        desk = self.desk[0]
        expect(desk, OBSERVE, TASK, desk.rows)
        for i in range(desk.rows):
            seen = self.observations[i]
            total = seen.reward
            for coordinate in seen.state:
                total += coordinate
            if not math.isfinite(total):
                blame(desk, seen.lane, 0)
                raise Foul(rules.FINITE)

        announcing = watching = False
        for i in range(desk.rows):
            seen = self.observations[i]
            lane = self.lanes[seen.lane]
            lane.reward += seen.reward
            seen.truncated |= seen.step >= desk.step_cap and not seen.terminated
            lane.ended = seen.terminated or seen.truncated
            lane.announced = NO_ACTION
            if lane.ended:
                self.close_episode(seen)
            if lane.attended and not seen.evaluating:
                lane.attended = False
                for teacher in range(len(self.seats) if seen.episode < lane.taught_episodes else 0):
                    seat = self.seats[teacher, seen.lane]
                    solvent = seat.advises and self.seats[teacher, lane.pool].remaining > 0
                    lane.attended |= solvent or seat.watches
                    announcing |= solvent and not lane.ended
                    watching |= seat.watches

        desk.ticks += 1
        desk.announcing = announcing
        desk.turn = ANNOUNCE if announcing else STEP
        if watching and not announcing:
            self.consult_from(0)
        return int(desk.turn)

    @kernel
    def hear_announcements(self, announcements: Array) -> int:
        desk = self.desk[0]
        expect(desk, ANNOUNCE, STUDENT, len(announcements))
        for i in range(desk.rows):
            number, said = self.observations[i].lane, announcements[i]
            if not self.lanes[number].ended:
                check_action(desk, number, said.action)
                if said.asks and not self.lanes[number].may_ask:
                    blame(desk, number, said.asks)
                    raise Foul(rules.ASKS_IF_ALLOWED)

        for i in range(desk.rows):
            lane = self.lanes[self.observations[i].lane]
            lane.announced, lane.asks = announcements[i].action, announcements[i].asks != 0
            lane.votes = 0
            self.advice[i].action = self.advice[i].worse = NO_ACTION
        desk.announcements += 1
        self.consult_from(0)
        return int(desk.turn)

    @kernel
    def consulted(self) -> tuple[int, int]:
        """Whose advice is awaited, and on how many of the `questions`."""
        return self.desk[0].teacher, self.desk[0].questions

    @kernel
    def hear_advice(self, teacher: int, answers: Array) -> int:
        desk = self.desk[0]
        expect(desk, ADVISE, teacher, len(answers))
        for i in range(desk.questions):
            self.check_advice(teacher, self.questions[i], answers[i])

        for i in range(desk.questions):
            asked = self.questions[i]
            pool = self.seats[teacher, self.lanes[asked.lane].pool]
            # Classmates are served in lane order, and the last pieces may not go round.
            if answers[i].action != NO_ACTION and pool.remaining > 0:
                pool.remaining -= 1
                self.write_ledger(teacher, asked, answers[i], pool.remaining)
                self.count_vote(teacher, asked.lane, answers[i])
        desk.consultations += 1
        self.consult_from(teacher + 1)
        return int(desk.turn)

    @kernel
    def hear_steps(self, steps: Array) -> int:
        """Accept the steps and call the next roll. Returns how many lanes are on it."""
        desk = self.desk[0]
        expect(desk, STEP, STUDENT, len(steps))
        for i in range(desk.rows):
            number, action = self.observations[i].lane, steps[i].action
            lane = self.lanes[number]
            if not lane.ended:
                check_action(desk, number, action)
                if desk.announcing and action != bound_action(lane.announced, self.advice[i]):
                    blame(desk, number, action)
                    raise Foul(rules.FOLLOWS_ADVICE)

        for i in range(desk.rows):
            number = self.observations[i].lane
            self.actions[number] = steps[i].action
            lane = self.lanes[number]
            lane.step += 1
            if lane.ended:
                self.open_episode(number)
        return self.call_roll()

    @kernel
    def call_roll(self) -> int:
        """Start an observation for each lane that plays the next tick."""
        desk = self.desk[0]
        rows = 0
        for number in range(len(self.lanes)):
            lane = self.lanes[number]
            # A class waits for a member under evaluation, or that would shift who is advised.
            waiting = desk.evaluating > 0 and self.lanes[lane.pool].pool_evaluating > 0
            if lane.trials_left > 0 or not (lane.finished or waiting):
                seen = self.observations[rows]
                seen.lane, seen.step = number, lane.step
                seen.evaluating = lane.trials_left > 0
                seen.episode = lane.episode - seen.evaluating
                lane.row = rows
                rows += 1
        desk.rows = rows
        desk.turn = OBSERVE if rows else OVER
        return rows

    @kernel
    def consult_from(self, first: int) -> None:
        """Give the turn to the next teacher who has questions to answer, or to the student."""
        desk = self.desk[0]
        for teacher in range(first, len(self.seats)):
            desk.questions = 0
            for i in range(desk.rows):
                desk.questions += self.ask(teacher, self.observations[i])
            if desk.questions:
                desk.turn, desk.teacher = ADVISE, teacher
                return
        desk.turn = STEP

    @kernel
    def ask(self, teacher: int, seen: Record) -> bool:
        """Write the next question, if this teacher is to see this lane at all."""
        lane = self.lanes[seen.lane]
        if not lane.attended or seen.evaluating:
            return False
        seat = self.seats[teacher, seen.lane]
        remaining = self.seats[teacher, lane.pool].remaining
        wanted = lane.announced != NO_ACTION and (lane.asks or not lane.may_ask)
        is_open = seat.advises and remaining > 0 and wanted and not lane.ended
        if not (is_open or seat.watches):
            return False
        asked = self.questions[self.desk[0].questions]
        asked.lane, asked.episode, asked.step = seen.lane, seen.episode, seen.step
        asked.terminated, asked.truncated = seen.terminated, seen.truncated
        asked.success, asked.reward = seen.success, seen.reward
        asked.open, asked.remaining = is_open, remaining
        asked.previous = self.actions[seen.lane] if seen.step else NO_ACTION
        asked.announced = lane.announced if is_open and seat.announcements else NO_ACTION
        copy(seen.state, asked.state)
        self.episodes[seen.lane, seen.episode].watched += not lane.ended
        return True

    @kernel
    def check_advice(self, teacher: int, asked: Record, answer: Record) -> None:
        desk = self.desk[0]
        if answer.action == NO_ACTION and answer.worse == NO_ACTION:
            return
        check_action(desk, asked.lane, answer.action)
        blame(desk, asked.lane, answer.action)
        if asked.remaining == 0:
            raise Foul(rules.WITHIN_BUDGET)
        if not asked.open:
            raise Foul(rules.ONLY_IF_OPEN)
        if answer.worse != NO_ACTION:
            blame(desk, asked.lane, answer.worse)
            if not self.seats[teacher, asked.lane].may_compare:
                raise Foul(rules.PAIRS_IF_ALLOWED)
            check_action(desk, asked.lane, answer.worse)
            if answer.worse == answer.action:
                raise Foul(rules.PAIRS_DIFFER)

    @kernel
    def write_ledger(self, teacher: int, asked: Record, answer: Record, remaining: int) -> None:
        entry = self.ledger[self.desk[0].entries]
        self.desk[0].entries += 1
        entry.lane, entry.episode, entry.step = asked.lane, asked.episode, asked.step
        entry.giver, entry.remaining = teacher, remaining
        entry.announced = self.lanes[asked.lane].announced
        entry.advised, entry.worse = answer.action, answer.worse
        copy(asked.state, entry.state)
        self.episodes[asked.lane, asked.episode].advice += 1

    @kernel
    def count_vote(self, teacher: int, number: int, answer: Record) -> None:
        """The student hears the action with most votes; of equals, the first to have that many."""
        lane, seat = self.lanes[number], self.seats[teacher, number]
        seat.offered, seat.offered_at = answer.action, self.desk[0].ticks
        votes = 0
        for voter in range(teacher + 1):
            other = self.seats[voter, number]
            votes += other.offered_at == seat.offered_at and other.offered == answer.action
        if votes > lane.votes:
            lane.votes = votes
            self.advice[lane.row].action, self.advice[lane.row].worse = answer.action, answer.worse

    @kernel
    def close_episode(self, seen: Record) -> None:
        lane = self.lanes[seen.lane]
        if seen.evaluating:
            result = self.evaluations[seen.lane, lane.trials]
        else:
            result = self.episodes[seen.lane, seen.episode]
        result.lane, result.episode, result.steps = seen.lane, seen.episode, seen.step
        result.reward, result.terminated, result.success = (
            lane.reward,
            seen.terminated,
            seen.success,
        )
        result.look_aheads = seen.step * self.desk[0].successors

    @kernel
    def open_episode(self, number: int) -> None:
        """Move a lane on to its next episode, or to an evaluation if one is due."""
        desk, lane = self.desk[0], self.lanes[number]
        was_evaluating = lane.trials_left > 0
        if was_evaluating:
            lane.trials += 1
            lane.trials_left -= 1
        else:
            lane.episode += 1
            desk.episodes_played += 1
            if desk.evaluate_every and lane.episode % desk.evaluate_every == 0:
                lane.trials_left = desk.evaluation_episodes
        change = int(lane.trials_left > 0) - int(was_evaluating)
        desk.evaluating += change
        self.lanes[lane.pool].pool_evaluating += change
        lane.step, lane.reward = 0, 0.0
        lane.finished = lane.episode == self.episodes.shape[1] and lane.trials_left == 0


@inline
def bound_action(announced: int, advice: Record) -> int:
    """The step that a student owes. A pair binds only one who announced its worse action."""
    binds = advice.action != NO_ACTION and (advice.worse == NO_ACTION or advice.worse == announced)
    return int(advice.action) if binds else announced


@inline
def expect(desk: Record, turn: int, speaker: int, rows: int) -> None:
    desk.speaker, desk.foul_lane = speaker, -1
    if desk.turn != turn or (turn == ADVISE and speaker != desk.teacher):
        raise Foul(rules.IN_TURN)
    if rows != (desk.questions if turn == ADVISE else desk.rows):
        raise Foul(rules.ONE_ROW_EACH)


@inline
def check_action(desk: Record, lane: int, action: int) -> None:
    if not 0 <= action < desk.action_count:
        blame(desk, lane, action)
        raise Foul(rules.KNOWN_ACTION)


@inline
def blame(desk: Record, lane: int, value: int) -> None:
    desk.foul_lane, desk.foul_value = lane, value
