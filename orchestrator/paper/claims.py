"""The paper's claims as comparisons, and the rule that judges them.

Each comparison is a difference in steps per episode between sessions on the same seeds, with a 95%
interval. Where a teacher was trained, the interval is over its trainings.
"""

from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple

import polars as pl

from ..results.finished_run import FinishedRun
from ..results.statistics import shared_unit
from ..results.summary import differences
from ..storage.manifest import ConditionRecord

NEGLIGIBLE = 10.0  # steps per episode: about 3% of what a student takes with no advice

Says = Literal["better", "the same", "no worse"]
Which = tuple[str, str, int]  # student, teacher, budget
MISTAKES = "mistake-correcting"


class Claim(NamedTuple):
    source: str
    text: str
    first: Which
    says: Says
    second: Which


def verdict(says: Says, low: float, high: float) -> str:
    """From the interval of first minus second, where lower is better."""
    if says == "better":
        holds, fails = high < 0, low > -NEGLIGIBLE
    elif says == "no worse":
        holds, fails = high < NEGLIGIBLE, low > NEGLIGIBLE
    else:
        holds, fails = max(high, -low) < NEGLIGIBLE, max(low, -high) > NEGLIGIBLE
    return "holds" if holds else "does not hold" if fails else "unclear"


def claims() -> Iterator[Claim]:
    def informed(teacher: str, budget: int) -> Which:
        return "informed", teacher, budget

    text = "A teacher improves with training (8,000 sessions against 100)"
    yield Claim("Fig. 2", text, informed("sarsa", 50), "better", informed("sarsa after 100", 50))
    for figure, budget in ((3, 25), (4, 50), (5, 75)):
        for rival in ("early", MISTAKES):
            text = f"The RL teacher beats {rival} at budget {budget}"
            pair = informed("sarsa", budget), informed(rival, budget)
            yield Claim(f"Fig. {figure}", text, pair[0], "better", pair[1])
    for teacher in ("sarsa", "early"):
        text = f"At budget 100, {teacher} and {MISTAKES} do about the same"
        yield Claim("Fig. 6", text, informed(teacher, 100), "the same", informed(MISTAKES, 100))
    text = "Early advising succeeds at budget 100 (against no advice)"
    yield Claim("Fig. 6", text, informed("early", 100), "better", informed("none", 100))

    for figure, budget in ((7, 50), (8, 75)):
        for student in ("max-update", "forgetful max-update"):
            for teacher in ("early", MISTAKES):
                text = f"{student.capitalize()} improves {teacher} at budget {budget}"
                pair = (student, teacher, budget), informed(teacher, budget)
                yield Claim(f"Fig. {figure}", text, pair[0], "better", pair[1])

    for teacher in ("early", MISTAKES, "sarsa"):
        for more, less in ((75, 25), (100, 75)):
            text = f"A bigger budget is better for {teacher} ({more} against {less})"
            yield Claim("§5.4", text, informed(teacher, more), "better", informed(teacher, less))
    for budget in (25, 50, 75, 100):
        text = f"Mistake correcting beats importance advising at budget {budget}"
        pair = informed(MISTAKES, budget), informed("importance", budget)
        yield Claim("§5.4", text, pair[0], "better", pair[1])

    hopeful = "max-update from 0", MISTAKES, 100
    text = "Max-update needs no pessimistic start (Q from 0 against -250, budget 100)"
    yield Claim("§4.2", text, hopeful, "no worse", ("max-update", MISTAKES, 100))
    text = "With Q from 0, advice still helps max-update (against no advice)"
    yield Claim("§4.2", text, hopeful, "better", ("max-update from 0", "none", 100))
    text = "With Q from 0, advice does nothing for informed exploration"
    pair = ("informed from 0", MISTAKES, 100), ("informed from 0", "none", 100)
    yield Claim("§4.2", text, pair[0], "the same", pair[1])

    trained = {"informed": "sarsa", "max-update": "sarsa, trained on max-update"}
    for student, other in (("informed", "max-update"), ("max-update", "informed")):
        text = f"A teacher adapts: for the {student} student, its own beats the {other} one's"
        pair = (student, trained[student], 50), (student, trained[other], 50)
        yield Claim("§1", text, pair[0], "better", pair[1])


def judge(runs: Sequence[FinishedRun]) -> pl.DataFrame:
    """One row for each claim: the difference, its interval and the verdict."""
    rows = []
    for claim in claims():
        (one, first), (other, second) = find(runs, claim.first), find(runs, claim.second)
        pair = one.sessions_in(first), other.sessions_in(second)
        difference, low, high = differences(*pair, shared_unit(first, second), ["steps"]).row(0)
        said = verdict(claim.says, low, high)
        rows.append((claim.source, claim.text, difference, low, high, said))
    columns = ["source", "claim", "difference", "low", "high", "verdict"]
    return pl.DataFrame(rows, columns, orient="row")


def find(runs: Sequence[FinishedRun], which: Which) -> tuple[FinishedRun, ConditionRecord]:
    """The first run that has this condition, and its record of it."""
    return next(
        (run, condition)
        for run in runs
        for condition in run.manifest.conditions
        if (condition.student, condition.teacher, condition.budget) == which
    )
