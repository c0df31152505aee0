"""Opens the referee's books for a batch, and reads them."""

import numpy as np

from . import rows
from .batch import Batch, World, trials_in
from .compiled import layout
from .messages import Finished, Join
from .referee import STUDENT, TASK, Foul, Referee

_DESK = layout(
    *[(rule, "i8") for rule in ("action_count", "step_cap", "successors")],
    *[(rule, "i8") for rule in ("evaluate_every", "evaluation_episodes")],
    *[(now, "i8") for now in ("turn", "teacher", "rows", "questions", "announcing", "evaluating")],
    *[(count, "i8") for count in ("ticks", "announcements", "consultations")],
    *[(count, "i8") for count in ("entries", "episodes_played")],
    *[(foul, "i8") for foul in ("speaker", "foul_lane", "foul_value")],
)
_LANE = layout(
    ("reward", "f8"),
    *[(place, "i4") for place in ("episode", "step", "row", "pool", "announced", "votes")],
    ("taught_episodes", "i4"),
    *[(evaluation, "i4") for evaluation in ("trials", "trials_left", "pool_evaluating")],
    *[(flag, "?") for flag in ("may_ask", "asks", "ended", "finished")],
    ("attended", "?"),  # some teacher watches this lane, or has budget left for it
)
_SEAT = layout(
    ("remaining", "i8"),
    ("offered_at", "i8"),
    ("offered", "i4"),
    *[(flag, "?") for flag in ("advises", "announcements", "watches", "may_compare")],
)


def appoint_referee(batch: Batch, world: World, joins: list[Join]) -> Referee:
    """A referee who has called the first roll."""
    count = len(batch.seeds)
    successors = world.actions if batch.look_ahead else 0
    desk = np.zeros(1, _DESK)
    desk["action_count"], desk["step_cap"] = world.actions, world.step_cap
    desk["successors"], desk["evaluate_every"] = successors, batch.evaluate_every
    desk["evaluation_episodes"] = batch.evaluation_episodes

    lanes = np.zeros(count, _LANE)
    lanes["pool"], lanes["attended"] = batch.pools, True
    lanes["taught_episodes"] = batch.taught_episodes or batch.episodes
    lanes["may_ask"] = [lane.may_ask for lane in batch.student.lanes]

    seats = np.zeros((len(joins), count), _SEAT)
    for seat, brief, join in zip(seats, batch.teachers, joins, strict=True):
        seat["remaining"] = [lane.budget for lane in brief.lanes]
        seat["may_compare"] = [lane.may_compare for lane in brief.lanes]
        seat["advises"], seat["watches"] = join.advises, join.watches
        seat["announcements"] = join.announcements

    most_advice = np.minimum(seats["remaining"][:, batch.pools], batch.episodes * world.step_cap)
    trials = trials_in(batch.episodes, batch.evaluate_every, batch.evaluation_episodes)
    referee = Referee(
        desk,
        lanes,
        seats,
        actions=np.zeros(count, np.int32),
        observations=np.zeros(count, rows.observation(world.dimensions, successors)),
        questions=np.zeros(count, rows.question(world.dimensions)),
        advice=np.zeros(count, rows.ADVICE),
        episodes=np.zeros((count, batch.episodes), rows.EPISODE),
        evaluations=np.zeros((count, trials), rows.EPISODE),
        ledger=np.zeros(most_advice.sum(), rows.ledger_entry(world.dimensions)),
    )
    referee.call_roll()
    return referee


def finished_lanes(referee: Referee) -> np.typing.NDArray[np.bool_]:
    """Which lanes are over. Lanes that share a budget count only once all of them are."""
    pools = referee.lanes["pool"]
    return ~np.isin(pools, pools[~referee.lanes["finished"]])


def records_of(referee: Referee, lanes: np.typing.NDArray[np.bool_]) -> Finished:
    if not lanes.any():
        return Finished()
    ledger = referee.ledger[: referee.desk[0].entries]
    return Finished(
        referee.episodes[lanes].tobytes(),
        referee.evaluations[lanes].tobytes(),
        ledger[lanes[ledger["lane"]]].tobytes(),
    )


def message_counts(referee: Referee) -> dict[str, int]:
    desk = referee.desk[0]
    return {
        "observe": int(desk.ticks),
        "announce": int(desk.announcements),
        "consult": int(desk.consultations),
        "advise": int(desk.consultations + desk.announcements),
        "step": int(desk.ticks),
    }


def teacher_name(seat: int) -> str:
    return f"teacher-{seat + 1}" if seat else "teacher"


def explain(foul: Foul, referee: Referee, batch: Batch) -> str:
    """Who broke which rule, and where."""
    desk = referee.desk[0]
    who = {TASK: "task", STUDENT: "student"}.get(desk.speaker) or teacher_name(desk.speaker)
    text = f"the {who} broke a rule: {foul}"
    if desk.foul_lane < 0:
        return text
    lane, session = referee.lanes[desk.foul_lane], batch.student.lanes[desk.foul_lane].session
    sent = "" if desk.speaker == TASK else f"sent {desk.foul_value} in "
    return f"{text} ({sent}session {session}, episode {lane.episode}, step {lane.step})"
