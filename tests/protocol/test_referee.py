"""No sequence of messages gets the referee to break the paper's restrictions."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import WORLD, bare_batch

from tutelage.environment.simulation import simulate
from tutelage.environment.tasks.mountain_car import Car
from tutelage.protocol import rows
from tutelage.protocol.messages import Join
from tutelage.protocol.referee import ADVISE, ANNOUNCE, OBSERVE, OVER, STEP, RuleViolation
from tutelage.protocol.referee_setup import explain, make_referee

HEARS = Join(0, announcements=True)
ACTIONS = range(WORLD.actions)


def say(referee, turn, teacher=0, values=()):
    if turn == OBSERVE:
        return referee.accept_observations()
    if turn == ANNOUNCE:
        return referee.accept_announcements(np.array(list(values), rows.ANNOUNCEMENT))
    if turn == ADVISE:
        return referee.accept_advice(
            teacher, np.array(list(values), rows.ADVICE), np.zeros(len(values), np.uint8)
        )
    return referee.accept_steps(np.array([value[:1] for value in values], rows.STEP))


def snapshot(referee):
    status = referee.status[0]
    counts = [
        status[name]
        for name in status.dtype.names
        if name not in ("sender", "violation_lane", "violation_value")
    ]
    return counts, [array.tobytes() for array in referee[1:]]


def lawful(random, referee, owed):
    """A message that should be accepted, going by what the roles were shown."""
    status = referee.status[0]
    if status.turn == ANNOUNCE:
        asking = referee.lanes["may_ask"].all()
        return [
            (random.choice(ACTIONS), asking and random.random() < 0.7) for _ in range(status.rows)
        ]
    if status.turn == ADVISE:
        comparing = referee.teachers["may_compare"].all() and random.random() < 0.5
        pairs = [random.sample(ACTIONS, 2) for _ in range(status.questions)]
        return [
            (a, b if comparing else -1) if asked.open and random.random() < 0.6 else (-1, -1)
            for asked, (a, b) in zip(referee.questions, pairs, strict=False)
        ]
    return [(action, 0) for action in owed or [random.choice(ACTIONS)] * status.rows]


def owed_steps(referee, announced):
    advice = referee.advice[: len(announced)]
    return [
        said if a == -1 or worse not in (-1, said) else a
        for said, (a, worse) in zip(announced, advice.tolist(), strict=True)
    ]


@settings(max_examples=150, derandomize=True, deadline=None, database=None)
@given(
    random=st.randoms(use_true_random=True),
    budgets=st.lists(st.lists(st.integers(0, 5), min_size=3, max_size=3), min_size=1, max_size=3),
    pools=st.sampled_from([[0, 1, 2], [0, 0, 2], [0, 0, 0]]),
    may_ask=st.booleans(),
    may_compare=st.booleans(),
    evaluate_every=st.integers(0, 2),
)
def test_no_sequence_of_messages_breaks_the_restrictions(
    random, budgets, pools, may_ask, may_compare, evaluate_every
):
    joins = [Join(0, random.random() < 0.5, random.random() < 0.3) for _ in budgets]
    batch = bare_batch(budgets, pools, may_ask, may_compare, evaluate_every=evaluate_every)
    referee, _ = make_referee(batch, WORLD, joins)
    status, announced, passed_on = referee.status[0], [], 0

    while status.turn != OVER:
        due = int(status.turn), int(status.teacher)
        seen = referee.observations[: status.rows]
        if due[0] == OBSERVE:
            seen["terminated"] = [row.step > 0 and random.random() < 0.2 for row in seen]
            seen["truncated"], announced = False, []
        playing = (seen["terminated"] | seen["truncated"]) == 0
        owed = owed_steps(referee, announced)
        (turn, teacher), values = due, lawful(random, referee, owed)
        tampered = random.random() < 0.4
        if tampered:
            if random.random() < 0.4:
                turn, teacher = random.randrange(4), random.randrange(-1, 4)
            elif random.random() < 0.2:
                values = random.choice([values[1:], [*values, (0, 0)]])
            else:
                wild = [-(2**31), -2, -1, -1, 0, 1, 2, 3, 2**31 - 1]
                values[random.randrange(len(values))] = tuple(random.choices(wild, k=2))

        before = snapshot(referee)
        try:
            say(referee, turn, teacher, values)
        except RuleViolation:
            assert tampered
            assert snapshot(referee) == before
            continue

        assert turn == due[0]
        assert turn != ADVISE or teacher == due[1]
        if turn == ANNOUNCE:
            announced = [action for action, _ in values]
        if turn == STEP:
            taken = np.array([action for action, _ in values])
            assert set(taken[playing]) <= set(ACTIONS)
            assert not owed or (taken == owed)[playing].all()
        if status.turn == ADVISE:
            asked, join = referee.questions[: status.questions], joins[status.teacher]
            assert join.announcements or (asked["announced"] == -1).all()
            assert join.watches or asked["open"].all()
            assert (asked["remaining"] > 0)[asked["open"] == 1].all()
        if status.turn == STEP and announced:
            advice = referee.advice[: status.rows]
            assert {*advice["action"], *advice["worse"]} <= {-1, *ACTIONS}
            assert may_compare or (advice["worse"] == -1).all()
            assert (advice["action"] == -1)[seen["evaluating"] == 1].all()
            passed_on += (advice["action"] != -1).sum()

    ledger = referee.ledger[: status.entries]
    assert passed_on <= len(ledger) == referee.episodes["advice"].sum()
    assert len(budgets) > 1 or passed_on == len(ledger)
    for teacher, own in enumerate(budgets):
        for pool in set(pools):
            given = ledger[(ledger["giver"] == teacher) & (np.take(pools, ledger["lane"]) == pool)]
            assert given["remaining"].tolist() == list(range(own[pool]))[::-1][: len(given)]


def at_advice(budgets=((1,),), join=HEARS, asks=0, **rest):
    referee, _ = make_referee(bare_batch(budgets, **rest), WORLD, [join] * len(budgets))
    referee.accept_observations()
    say(referee, ANNOUNCE, values=[(0, asks)] * len(budgets[0]))
    return referee


@pytest.mark.parametrize(
    ("advice", "rule"),
    [((3, -1), "one of the task's"), ((-1, 1), "one of the task's"), ((1, 0), "compare actions")],
)
def test_bad_advice_is_refused_by_its_rule(advice, rule):
    with pytest.raises(RuleViolation, match=rule):
        say(at_advice(), ADVISE, values=[advice])


def test_advice_binds():
    referee = at_advice()
    say(referee, ADVISE, values=[(2, -1)])
    with pytest.raises(RuleViolation, match="advised action"):
        say(referee, STEP, values=[(0,)])


def test_with_no_budget_left_announcing_and_advising_fall_away():
    referee = at_advice()
    say(referee, ADVISE, values=[(2, -1)])
    say(referee, STEP, values=[(2,)])
    assert referee.accept_observations() == STEP


def test_a_watching_teacher_is_told_states_but_cannot_overspend():
    referee = at_advice(join=Join(0, announcements=True, watches=True))
    say(referee, ADVISE, values=[(2, -1)])
    say(referee, STEP, values=[(2,)])
    assert referee.accept_observations() == ADVISE
    assert referee.questions[:1][["open", "previous", "announced"]].tolist() == [(0, 2, -1)]
    with pytest.raises(RuleViolation, match="past its budget"):
        say(referee, ADVISE, values=[(1, -1)])


def test_asking_is_refused_unless_it_is_on_and_then_it_gates_the_teacher():
    with pytest.raises(RuleViolation, match="may ask only"):
        at_advice(asks=1)
    assert at_advice(may_ask=True, asks=0).status[0].turn == STEP
    assert at_advice(may_ask=True, asks=1).status[0].turn == ADVISE


@pytest.mark.parametrize(("votes", "heard"), [((0, 2, 2), 2), ((1, 2, 0), 1), ((-1, -1, 2), 2)])
def test_the_student_hears_the_majority(votes, heard):
    referee = at_advice([[1], [1], [1]])
    for teacher, vote in enumerate(votes):
        say(referee, ADVISE, teacher, [(vote, -1)])
    assert referee.advice[0].action == heard


def test_a_state_that_is_not_a_number_is_the_tasks_foul():
    batch = bare_batch([[1]])
    referee, requests = make_referee(batch, WORLD, [HEARS])
    task = simulate(Car(False, start_spread=np.nan), WORLD, [0], False)
    task.advance(requests.observations[:1], referee.actions)
    with pytest.raises(RuleViolation) as violation:
        referee.accept_observations()
    assert str(explain(violation.value, referee, batch)).startswith("the task broke a rule: states")
