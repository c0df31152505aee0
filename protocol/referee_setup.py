"""Makes the referee for a batch, and reads its records."""

from collections.abc import Iterator, Sequence

import numpy as np

from . import rows
from .errors import Fault
from .messages import Finished, Join
from .referee import SEEN_STATE, STUDENT, TASK, Referee, RuleViolation
from .roles import teacher_name
from .specs import Batch, evaluations_in
from .support.arrays import Array, layout
from .tick import STEPS_AT_ONCE, Requests
from .world import World

PART_BYTES = 32 * 2**20
STEPS_BETWEEN_REPORTS = 10**6  # the logs have room for these, and for the ticks then under way

_STATUS = layout(
    *[(rule, "i8") for rule in ("action_count", "step_cap", "successors")],
    *[(rule, "i8") for rule in ("episodes", "steps", "evaluate_every", "evaluation_episodes")],
    *[(place, "i8") for place in ("shown_bytes", "total_at", "mask_at")],
    *[(now, "i8") for now in ("turn", "teacher", "rows", "questions", "announcing", "evaluating")],
    *[(count, "i8") for count in ("ticks", "announcements", "consultations")],
    *[(count, "i8") for count in ("entries", "episode_records", "evaluation_records")],
    ("episodes_played", "i8"),
    ("enough", "f8"),
    *[(violation, "i8") for violation in ("sender", "violation_lane", "violation_value")],
)
_LANE = layout(
    ("reward", "f8"),
    *[(place, "i4") for place in ("episode", "step", "row", "pool", "announced", "votes")],
    ("taught_episodes", "i4"),
    *[(evaluation, "i4") for evaluation in ("evaluations_left", "pool_evaluating")],
    *[(flag, "?") for flag in ("may_ask", "asks", "ended", "unfinished")],
    ("finished", "?"),  # with its training; an evaluation may still follow
    ("has_teacher", "?"),  # some teacher watches this lane, or has budget left for it
    ("success", "i2"),
    *[(count, "i4") for count in ("advice", "watched", "expert_calls")],  # in this episode
    *[(count, "i8") for count in ("earlier_steps", "next_evaluation", "evaluated_steps")],
    *[(place, "i4") for place in ("evaluated_episode", "paused_step", "paused_action")],
    *[(reward, "f8") for reward in ("paused_reward", "evaluated_reward")],
)
_TEACHER = layout(
    ("remaining", "i8"),
    ("offered_at", "i8"),
    ("offered", "i4"),
    *[(flag, "?") for flag in ("advises", "announcements", "watches", "may_compare")],
)


def make_referee(
    batch: Batch, world: World, joins: list[Join], frame: Sequence[int] = ()
) -> tuple[Referee, Requests]:
    """A referee that has scheduled the first tick, and the rows that it writes."""
    count = len(batch.seeds)
    successors = world.actions if batch.look_ahead else 0
    status = np.zeros(1, _STATUS)
    status["action_count"], status["step_cap"] = world.actions, world.step_cap
    status["successors"], status["evaluate_every"] = successors, batch.evaluate_every
    status["evaluation_episodes"] = batch.evaluation_episodes
    status["episodes"], status["steps"] = batch.episodes, batch.steps
    status["enough"] = np.inf if batch.enough is None else batch.enough

    shown = layout(*rows.shown(world, bool(batch.steps)))
    status["shown_bytes"] = shown.itemsize
    status["mask_at"] = (SEEN_STATE + shown["state"].itemsize) * world.masked
    status["total_at"] = SEEN_STATE + shown.itemsize - shown["total_steps"].itemsize

    lanes = np.zeros(count, _LANE)
    lanes["pool"], lanes["has_teacher"] = batch.pools, True
    lanes["taught_episodes"] = batch.taught_episodes or batch.episodes
    lanes["next_evaluation"] = batch.evaluate_every or -1
    lanes["may_ask"] = [lane.may_ask for lane in batch.student.lanes]

    teachers = np.zeros((len(joins), count), _TEACHER)
    for own, brief, join in zip(teachers, batch.teachers, joins, strict=True):
        own["remaining"] = [lane.budget for lane in brief.lanes]
        own["may_compare"] = [lane.may_compare for lane in brief.lanes]
        own["advises"], own["watches"] = join.advises, join.watches
        own["announcements"] = join.announcements

    room = STEPS_BETWEEN_REPORTS + STEPS_AT_ONCE + 2 * count
    most_steps = batch.steps or batch.episodes * world.step_cap
    most_advice = np.minimum(teachers["remaining"][:, batch.pools], most_steps).sum()
    evaluations = evaluations_in(batch.episodes, batch.evaluate_every, batch.evaluation_episodes)
    # With fewer than two rows, their heads would be an array of another type to compile for.
    seen = np.zeros(count + 1, rows.observation(world, batch.look_ahead, bool(batch.steps)))
    asked = np.zeros(count + 1, rows.question(world, bool(batch.steps), frame))
    entries = min(most_advice, room * len(joins)) + 2
    ledger = np.zeros(entries, rows.ledger_entry(world, batch.ledger_states))
    referee = Referee(
        status,
        lanes,
        teachers,
        actions=np.zeros(count, np.int32),
        observations=_heads(seen, rows.OBSERVATION_HEAD),
        questions=_heads(asked, rows.QUESTION_HEAD),
        advice=np.zeros(count, rows.ADVICE),
        episodes=np.zeros(min(count * batch.episodes, room), rows.EPISODE),
        evaluations=np.zeros(min(count * evaluations, room), rows.EPISODE),
        ledger=_heads(ledger, rows.LEDGER_HEAD),
        observation_bytes=_bytes(seen),
        question_bytes=_bytes(asked),
        ledger_bytes=_bytes(ledger),
    )
    referee.schedule_lanes()
    return referee, Requests(seen, asked)


def _heads(records: Array, head: tuple[tuple[str, str], ...]) -> Array:
    return np.ndarray(len(records), layout(*head), records.data, strides=records.strides)


def _bytes(records: Array) -> Array:
    return records.view("u1").reshape(len(records), -1)


def finished_lanes(referee: Referee) -> np.typing.NDArray[np.bool_]:
    """Which lanes are over. Lanes that share a budget count only once all of them are."""
    lanes = referee.lanes
    playing = ~lanes["finished"] | (lanes["evaluations_left"] > 0)
    return ~np.isin(lanes["pool"], lanes["pool"][playing])


def end_early(referee: Referee) -> None:
    referee.lanes["finished"], referee.lanes["evaluations_left"] = True, 0


def steps_played(referee: Referee) -> int:
    lanes = referee.lanes
    steps = np.where(lanes["evaluations_left"] > 0, lanes["paused_step"], lanes["step"])
    return int((lanes["earlier_steps"] + steps).sum())


def take_records(referee: Referee) -> Iterator[Finished]:
    """Empty the logs, in parts that each fit a message."""
    logs = {
        "episodes": (referee.episodes, "episode_records"),
        "evaluations": (referee.evaluations, "evaluation_records"),
        "ledger": (referee.ledger_bytes, "entries"),
    }
    for name, (log, count) in logs.items():
        records = log[: referee.status[0][count]]
        referee.status[count] = 0
        for part in np.array_split(records, records.nbytes // PART_BYTES + 1):
            if len(part):
                yield Finished(**{name: part.tobytes()})  # type: ignore[arg-type]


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
