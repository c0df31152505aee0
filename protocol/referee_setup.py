"""Makes the referee for a batch, and reads its records."""

from collections.abc import Iterator

import numpy as np

from . import rows
from .errors import Fault
from .messages import Finished, Join
from .referee import STUDENT, TASK, Referee, RuleViolation
from .roles import teacher_name
from .specs import Batch, World, evaluations_in
from .support.arrays import layout

PART_BYTES = 32 * 2**20

_STATUS = layout(
    *[(rule, "i8") for rule in ("action_count", "step_cap", "successors")],
    *[(rule, "i8") for rule in ("evaluate_every", "evaluation_episodes")],
    *[(now, "i8") for now in ("turn", "teacher", "rows", "questions", "announcing", "evaluating")],
    *[(count, "i8") for count in ("ticks", "announcements", "consultations")],
    *[(count, "i8") for count in ("entries", "episodes_played")],
    *[(violation, "i8") for violation in ("sender", "violation_lane", "violation_value")],
)
_LANE = layout(
    ("reward", "f8"),
    *[(place, "i4") for place in ("episode", "step", "row", "pool", "announced", "votes")],
    ("taught_episodes", "i4"),
    *[(evaluation, "i4") for evaluation in ("evaluations", "evaluations_left", "pool_evaluating")],
    *[(flag, "?") for flag in ("may_ask", "asks", "ended", "finished")],
    ("has_teacher", "?"),  # some teacher watches this lane, or has budget left for it
)
_TEACHER = layout(
    ("remaining", "i8"),
    ("offered_at", "i8"),
    ("offered", "i4"),
    *[(flag, "?") for flag in ("advises", "announcements", "watches", "may_compare")],
)


def make_referee(batch: Batch, world: World, joins: list[Join]) -> Referee:
    """A referee that has scheduled the first tick."""
    count = len(batch.seeds)
    successors = world.actions if batch.look_ahead else 0
    status = np.zeros(1, _STATUS)
    status["action_count"], status["step_cap"] = world.actions, world.step_cap
    status["successors"], status["evaluate_every"] = successors, batch.evaluate_every
    status["evaluation_episodes"] = batch.evaluation_episodes

    lanes = np.zeros(count, _LANE)
    lanes["pool"], lanes["has_teacher"] = batch.pools, True
    lanes["taught_episodes"] = batch.taught_episodes or batch.episodes
    lanes["may_ask"] = [lane.may_ask for lane in batch.student.lanes]

    teachers = np.zeros((len(joins), count), _TEACHER)
    for own, brief, join in zip(teachers, batch.teachers, joins, strict=True):
        own["remaining"] = [lane.budget for lane in brief.lanes]
        own["may_compare"] = [lane.may_compare for lane in brief.lanes]
        own["advises"], own["watches"] = join.advises, join.watches
        own["announcements"] = join.announcements

    most_advice = np.minimum(teachers["remaining"][:, batch.pools], batch.episodes * world.step_cap)
    evaluations = evaluations_in(batch.episodes, batch.evaluate_every, batch.evaluation_episodes)
    referee = Referee(
        status,
        lanes,
        teachers,
        actions=np.zeros(count, np.int32),
        observations=np.zeros(count, rows.observation(world.dimensions, successors)),
        questions=np.zeros(count, rows.question(world.dimensions)),
        advice=np.zeros(count, rows.ADVICE),
        episodes=np.zeros((count, batch.episodes), rows.EPISODE),
        evaluations=np.zeros((count, evaluations), rows.EPISODE),
        ledger=np.zeros(most_advice.sum(), rows.ledger_entry(world.dimensions)),
    )
    referee.schedule_lanes()
    return referee


def finished_lanes(referee: Referee) -> np.typing.NDArray[np.bool_]:
    """Which lanes are over. Lanes that share a budget count only once all of them are."""
    pools = referee.lanes["pool"]
    return ~np.isin(pools, pools[~referee.lanes["finished"]])


def records_of(referee: Referee, lanes: np.typing.NDArray[np.bool_]) -> Iterator[Finished]:
    """In parts that each fit a message. The episodes come last, since they say who has finished."""
    if not lanes.any():
        yield Finished()
        return
    ledger = referee.ledger[: referee.status[0].entries]
    tables = {
        "evaluations": referee.evaluations[lanes].ravel(),
        "ledger": ledger[lanes[ledger["lane"]]],
    }
    for name, records in tables.items():
        size = PART_BYTES // records.itemsize
        for first in range(0, len(records), size):
            yield Finished(**{name: records[first : first + size].tobytes()})
    yield Finished(referee.episodes[lanes].tobytes())


def message_counts(referee: Referee) -> dict[str, int]:
    ticks, announce, consult = referee.status[["ticks", "announcements", "consultations"]].item()
    counts = {"observe": ticks, "announce": announce, "consult": consult}
    return counts | {"advise": consult + announce, "step": ticks}


def explain(violation: RuleViolation, referee: Referee, batch: Batch) -> Fault:
    """Who broke which rule, and where."""
    status = referee.status[0]
    role = {TASK: "task", STUDENT: "student"}.get(status.sender) or teacher_name(status.sender)
    text, number = f"the {role} broke a rule: {violation}", status.violation_lane
    if number >= 0:
        lane, session = referee.lanes[number], batch.student.lanes[number].session
        sent = "" if status.sender == TASK else f"sent {status.violation_value} in "
        text += f" ({sent}session {session}, episode {lane.episode}, step {lane.step})"
    return Fault(text, role, str(violation))
