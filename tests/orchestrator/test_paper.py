"""The rule that judges the paper's claims, and `tutelage reproduce`."""

import json

import polars as pl
import pytest
from support import tutelage

from tutelage.orchestrator import load
from tutelage.orchestrator.paper.claims import claims, judge, verdict
from tutelage.orchestrator.paper.reproduce import NAMES

pytestmark = pytest.mark.xdist_group("paper")


@pytest.mark.parametrize(
    ("says", "low", "high", "expected"),
    [
        ("better", -30, -1, "holds"),
        ("better", -30, 1, "unclear"),
        ("better", -5, 5, "does not hold"),
        ("the same", -5, 5, "holds"),
        ("the same", -15, 5, "unclear"),
        ("the same", -30, -15, "does not hold"),
        ("no worse", -30, 5, "holds"),
        ("no worse", 15, 30, "does not hold"),
    ],
)
def test_the_rule_for_claims(says, low, high, expected):
    assert verdict(says, low, high) == expected


@pytest.fixture(scope="module")
def quick(tmp_path_factory):
    """The folder of a quick reproduction, and what the command printed."""
    folder = tmp_path_factory.mktemp("quick")
    ended = tutelage("reproduce", "--quick", "--out", "paper", cwd=folder)
    assert ended.returncode == 0, ended.stderr
    return folder / "paper", ended.stdout


def test_reproduce_quick_draws_every_figure_and_measures_every_claim(quick):
    folder, _ = quick
    measured = pl.read_csv(folder / "claims.csv")
    assert measured["claim"].to_list() == [claim.text for claim in claims()]
    drawn = sorted(path.stem for path in folder.glob("figures/*.pdf"))
    assert drawn == [f"figure-{number}" for number in range(2, 9)]
    record = json.loads((folder / "budget-50/run.json").read_text())
    assert record["experts"][0]["kind"] == "learned"


def test_reproduce_quick_gives_no_verdict(quick):
    folder, printed = quick
    assert set(pl.read_csv(folder / "claims.csv")["verdict"]) == {"not judged"}
    for shown in (printed, (folder / "report.html").read_text()):
        words = " ".join(shown.split())
        assert "No claim is judged" in words
        assert not any(said in words for said in ("holds", "not hold", "unclear"))


def test_judging_finds_that_early_advice_succeeds(quick):
    folder, _ = quick
    judged = judge([load(folder / name) for name in NAMES])
    early = judged.filter(pl.col("claim").str.starts_with("Early advising succeeds"))
    assert early["verdict"].item() == "holds"
