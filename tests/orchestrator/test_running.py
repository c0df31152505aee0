"""Whole runs through the Python API."""

import inspect
import json
from types import SimpleNamespace

import polars as pl
import pytest
from polars.testing import assert_frame_equal
from scipy import stats
from support import row_of

from tutelage.agents.experts import no_expert
from tutelage.agents.teachers.early import Silent
from tutelage.orchestrator import BadInput, Experiment, Results, load, run
from tutelage.orchestrator.execution import batching
from tutelage.orchestrator.execution.batching import Packing
from tutelage.orchestrator.execution.pairings import (
    File,
    Pairing,
    PreparedTeacher,
    SessionConfig,
    first_sessions,
)
from tutelage.orchestrator.report.tables import print_summary
from tutelage.orchestrator.results import curves
from tutelage.orchestrator.results.statistics import shared_unit
from tutelage.protocol import referee_setup

KEYS = {
    "sessions": 6,
    "episodes": 40,
    "budget": [30, 110],
    "evaluate_every": 10,
    "tuning_sessions": 4,
    "student": [{"kind": "sarsa"}, {"kind": "q-learning"}],
    "teacher": [
        {"kind": "none"},
        {"kind": "early"},
        {"kind": "random", "probability": 0.02},
        {"kind": "mistake-correcting"},
    ],
}
CONDITION = ["student", "teacher", "budget"]
pytestmark = pytest.mark.xdist_group("running")


@pytest.fixture(scope="module")
def reference(tmp_path_factory):
    return run(Experiment(**KEYS), tmp_path_factory.mktemp("reference"))


def assert_same(results, reference):
    for table in ("episodes", "ledger", "evaluations"):
        assert_frame_equal(getattr(results, table), getattr(reference, table), check_exact=True)


@pytest.mark.parametrize(
    "options",
    [
        {"transport": "zmq", "lanes": 50, "workers": 1},
        {"transport": "direct", "lanes": 29, "workers": 1},
        {"transport": "fused", "lanes": 1, "workers": 3},
        {"transport": "fused", "lanes": 500, "workers": 1},
    ],
    ids=str,
)
def test_transport_lanes_and_workers_change_nothing(reference, options, tmp_path):
    assert_same(run(Experiment(**KEYS), tmp_path, report=False, **options), reference)


def test_one_lane_over_zeromq_is_the_same_session(reference, tmp_path):
    keys = KEYS | {"sessions": 1, "budget": 110, "student": {"kind": "sarsa"}}
    lone = run(Experiment(**keys | {"teacher": {"kind": "early"}}), tmp_path, lanes=1)
    own = reference.episodes.filter(student="sarsa", teacher="early", budget=110, session=0)
    assert_frame_equal(lone.episodes, own)


def test_the_ledger_agrees_with_the_advice_column_and_the_budget(reference):
    session = [*CONDITION, "session"]
    counted = reference.ledger.group_by(*session, "episode").agg(advice=pl.len().cast(pl.Int64))
    claimed = reference.episodes.filter(pl.col("advice") > 0).select(counted.columns)
    assert_frame_equal(counted, claimed, check_row_order=False)
    spent = pl.int_range(1, pl.len() + 1).over(session)
    assert (
        reference.ledger.select(pl.col("remaining") == pl.col("budget") - spent).to_series().all()
    )
    assert reference.ledger["remaining"].min() == 0
    assert "none" not in reference.ledger["teacher"]


def test_teachers_follow_their_rules(reference):
    early = reference.ledger.filter(teacher="early", budget=30)
    assert early["step"].to_list() == list(range(30)) * 12
    corrections = reference.ledger.filter(teacher="mistake-correcting")
    assert (corrections["announced"] != corrections["advised"]).all()
    gaps = reference.ledger.filter(teacher="random")["step"].diff()
    assert 25 < gaps.filter(gaps > 0).mean() < 65


def test_importance_advising_waits_for_important_states(tmp_path):
    teacher = {"kind": "importance", "threshold": [0, 2, 1000]}
    results = run(
        Experiment(sessions=4, episodes=3, budget=50, teacher=teacher), tmp_path, transport="direct"
    )
    assert results.summary["advice"].to_list() == [50, 50, 0]
    steps = results.ledger.group_by("teacher_threshold").agg(pl.col("step").mean()).sort("step")
    assert steps["teacher_threshold"].to_list() == [0, 2]


@pytest.mark.parametrize("student", ["sarsa", "q-learning"])
def test_students_learn_and_advice_helps_sarsa(student, tmp_path):
    keys = {"student": {"kind": student}, "teacher": [{"kind": "none"}, {"kind": "early"}]}
    experiment = Experiment(sessions=16, budget=110, evaluate_every=100, **keys)
    results = run(experiment, tmp_path, transport="fused", report=False)
    assert row_of(results, "none")["unaided_steps"] < 300
    if student == "sarsa":  # advice is rarely greedy, so it cuts Watkins's traces
        assert row_of(results, "early")["steps_vs_none_high"] < -50


def test_evaluation_changes_no_other_result(reference, tmp_path):
    plain = run(
        Experiment(**KEYS | {"evaluate_every": 0}), tmp_path, transport="fused", report=False
    )
    assert plain.evaluations is None
    assert_frame_equal(plain.episodes, reference.episodes)
    assert reference.evaluations["episode"].unique().sort().to_list() == [9, 19, 29, 39]


def test_another_seed_gives_other_sessions(reference, tmp_path):
    other = run(Experiment(**KEYS, seed=1), tmp_path, transport="fused", report=False)
    assert other.episodes["steps"].to_list() != reference.episodes["steps"].to_list()


def test_more_sessions_extend_a_run(reference, tmp_path):
    run(Experiment(**KEYS | {"sessions": 2}), tmp_path, transport="fused", report=False)
    assert_same(run(Experiment(**KEYS), tmp_path, transport="fused", report=False), reference)


def test_the_folder_records_the_run(reference):
    record = json.loads((reference.folder / "run.json").read_text())
    assert (record["format"], record["status"]) == (3, "finished")
    assert record["experiment"]["student"][0]["alpha"] == 0.08
    assert Experiment(**record["experiment"]).filled() == record["experiment"]
    assert record["messages"]["step"] > record["messages"]["consult"] > 0
    assert record["experts"][0]["steps"] <= 103
    assert_frame_equal(load(reference.folder).summary, reference.summary)
    assert pl.read_csv(reference.folder / "summary.csv").height == 16


def test_intervals_are_students_t_over_paired_sessions(reference):
    def means(teacher):
        own = reference.episodes.filter(student="sarsa", teacher=teacher, budget=110)
        return own["steps"].to_numpy().reshape(6, 40).mean(1)

    row = row_of(reference, "early", student="sarsa", budget=110)
    alone = stats.ttest_1samp(means("early"), 0).confidence_interval()
    paired = stats.ttest_rel(means("early"), means("none")).confidence_interval()
    assert (row["steps_low"], row["steps_high"]) == pytest.approx(tuple(alone))
    assert (row["steps_vs_none_low"], row["steps_vs_none_high"]) == pytest.approx(tuple(paired))


def test_any_teacher_can_be_the_one_to_compare_with(reference):
    gaps = reference.against("none")
    others = reference.summary.filter(pl.col("teacher") != "none")
    for end in ("", "_low", "_high"):
        assert gaps[f"steps{end}"].to_list() == pytest.approx(others[f"steps_vs_none{end}"])
    own = {"student": "sarsa", "budget": 110}
    gap = reference.against("early").filter(teacher="random", **own)["steps"].item()
    means = [row_of(reference, teacher, **own)["steps"] for teacher in ("random", "early")]
    assert gap == pytest.approx(means[0] - means[1])
    with pytest.raises(BadInput, match="did you mean 'early'"):
        reference.against("erly")


@pytest.mark.parametrize("rows_at_once", [10**6, 300])
def test_a_curve_is_the_mean_of_each_episode(reference, rows_at_once, monkeypatch):
    monkeypatch.setattr(curves, "ROWS_AT_ONCE", rows_at_once)
    own = {"student": "sarsa", "teacher": "early", "budget": 110}
    curve = reference.curves("reward").filter(**own)
    rewards = reference.episodes.filter(**own)["reward"].to_numpy().reshape(6, 40)
    assert curve["episodes"].to_list() == list(range(1, 41))
    assert curve["reward"].to_list() == pytest.approx(rewards.mean(0))
    reach = stats.t.ppf(0.975, 5) * stats.sem(rewards)
    assert curve["reward_high"].to_list() == pytest.approx(rewards.mean(0) + reach)


def test_a_long_sessions_evaluations_keep_their_places(tmp_path):
    keys = {"task": {"kind": "mountain-car", "step_cap": 2}, "teacher": "none", "sessions": 2}
    experiment = Experiment(**keys, episodes=1000, evaluate_every=25)
    results = run(experiment, tmp_path, transport="direct", report=False)
    assert results.curves(unaided=True)["episodes"].to_list() == list(range(25, 1001, 25))
    assert results.curves()["episodes"].to_list() == list(range(10, 1001, 10))


def test_the_spending_curve_counts_the_ledger_by_step(reference):
    tables = reference.scan("episodes"), reference.scan("ledger")
    spent = curves.spending_curves(*tables, reference.manifest).filter(student="sarsa", budget=30)
    early = spent.filter(teacher="early")
    assert early["advice"].to_list() == early["steps"].clip(0, 30).to_list()
    assert spent.filter(teacher="none")["advice"].max() == 0
    slowly = spent.filter(teacher="random")
    assert slowly.filter(pl.col("steps") < 600)["advice"].max() < 20
    assert slowly["advice"][-1] == 30


def test_figures_show_the_chosen_conditions_at_the_chosen_width(reference):
    figures = reference.figures(3.3, student="sarsa", budget=110, teacher=["none", "early"])
    assert list(figures) == ["learning", "unaided", "spend", "map"]
    assert {figure.get_figwidth() for figure in figures.values()} == {3.3}
    (panel,) = figures["learning"].axes
    assert [line.get_label() for line in panel.lines] == ["none", "early"]
    with pytest.raises(BadInput, match="no condition has the budget '7'; choose from 30, 110"):
        reference.figures(budget=7)
    assert "<td>110</td>" in reference._repr_html_()


@pytest.mark.parametrize(
    ("first", "second", "units"),
    [
        ((1, 1), (2, 1), [0, 0, 1, 1, 2, 2]),
        ((1, 3), (1, 1), [0, 1, 2, 0, 1, 2]),
        ((1, 4), (1, 2), [0, 1, 0, 1, 0, 1]),
        ((1, 3), (2, 1), [0] * 6),
    ],
)
def test_a_difference_has_only_the_units_that_both_sides_keep_apart(first, second, units):
    pair = [SimpleNamespace(class_size=size, trainings=count) for size, count in (first, second)]
    assert pl.DataFrame({"session": range(6)}).select(shared_unit(*pair))[:, 0].to_list() == units


def test_a_teacher_with_a_budget_of_its_own_is_compared_with_no_advice(tmp_path):
    experiment = Experiment(
        sessions=3, episodes=4, teacher=["none", {"kind": "leading", "episodes": 3}]
    )
    results = run(experiment, tmp_path, transport="direct", report=False)
    assert row_of(results, "leading")["steps_vs_none"] < -290
    gap = row_of(results, "leading")["steps_vs_none"]
    assert results.against("none")["steps"].item() == pytest.approx(gap)
    assert results.against("leading")["steps"].item() == pytest.approx(-gap)
    led = results.episodes.filter(teacher="leading")
    assert led["watched"].to_list() == led["advice"].to_list()  # and so not in the last episode


@pytest.mark.parametrize(("episodes", "every"), [(100, 10), (3, 1), (30, 3), (64, 8), (2000, 200)])
def test_the_student_is_evaluated_about_ten_times_by_default(episodes, every):
    assert Experiment(episodes=episodes).keys.evaluate_every == every


def test_the_headline_is_the_student_unaided(tmp_path, capsys):
    """The teacher plays every episode, and two episodes teach the student nothing."""
    experiment = Experiment(sessions=4, episodes=2, budget=1000, teacher=["none", "early"])
    results = run(experiment, tmp_path, transport="fused", report=False)
    row = row_of(results, "early")
    assert row["steps_vs_none"] < -390
    assert row["unaided_steps_vs_none"] == row["unaided_reward_vs_none"] == 0
    assert (row["final_steps"], row["final_reward"]) == (500, -500)
    print_summary(results)
    printed = capsys.readouterr().out
    assert "+0.0 ± 0.0" in printed
    assert f"{row['steps_vs_none']:.1f}" not in printed
    assert (
        "no better than random play, which earns -500 an episode: sarsa with no advice" in printed
    )


def test_final_and_paired_unaided_measures_come_from_the_evaluations(reference):
    def evaluations(teacher):
        own = reference.evaluations.filter(student="sarsa", teacher=teacher, budget=110)
        return own["steps"].to_numpy().reshape(6, 4)

    row = row_of(reference, "early", student="sarsa", budget=110)
    assert row["final_steps"] == pytest.approx(evaluations("early")[:, -1].mean())
    paired = stats.ttest_rel(evaluations("early").mean(1), evaluations("none").mean(1))
    ends = row["unaided_steps_vs_none_low"], row["unaided_steps_vs_none_high"]
    assert ends == pytest.approx(tuple(paired.confidence_interval()))


def test_a_student_that_blows_up_is_counted_and_the_sweep_goes_on(tmp_path, capsys):
    experiment = Experiment(
        sessions=3, teacher="none", student={"kind": "sarsa", "alpha": [1, 0.08]}
    )
    results = run(experiment, tmp_path, transport="fused", report=False)
    assert results.summary["diverged"].to_list() == [3, 0]
    print_summary(results)
    printed = capsys.readouterr().out
    (blown_up,) = [line for line in printed.splitlines() if "3 of 3" in line and "±" not in line][
        :1
    ]
    assert blown_up.count("diverged") == 3
    assert "random play" not in printed


def test_tuning_never_silences_the_teacher(tmp_path):
    """This expert gives actions alone, so a threshold of 1 silences it, which would pay."""
    (tmp_path / "brake.py").write_text("def act(state): return 0 if state[1] >= 0 else 2")
    keys = {
        "sessions": 4,
        "tuning_sessions": 4,
        "expert": {"kind": "function", "function": "brake:act"},
    }
    student = {"kind": "sarsa", "advice": "margin", "patience": 1e9}
    experiment = Experiment(tmp_path, **keys, student=student, teacher=["none", "importance"])
    row = row_of(run(experiment, tmp_path / "out", report=False), "importance")
    assert row["reward_vs_none_high"] < 0
    assert (row["threshold"], row["advice"]) == (0, 100)


def test_the_expert_is_called_only_where_it_is_needed(reference):
    calls = {
        row["teacher"]: row
        for row in reference.summary.filter(student="sarsa", budget=30).to_dicts()
    }
    assert [calls[name]["expert_calls"] for name in ("none", "early", "random")] == [0, 30, 30]
    assert calls["random"]["watched"] > 1000
    assert calls["mistake-correcting"]["expert_calls"] == calls["mistake-correcting"]["watched"]


def test_more_lanes_than_the_memory_holds_are_not_used(monkeypatch):
    monkeypatch.setattr(batching, "usable_memory", lambda: 2**30)
    experiment = Experiment(task="flyer")
    config = SessionConfig(experiment.task, 100, 0, "test")
    silent = PreparedTeacher(Silent(), 0, {"expert": File("none", no_expert(experiment.world))})
    pairing = Pairing(experiment.conditions[0].student, (silent,))
    batches = batching.pack(config, first_sessions(pairing, 5000), Packing("zmq", 65_536), 2, None)
    assert max(len(refs) for refs, _ in batches) * config.bytes_per_lane(pairing) * 2 < 2**30


def test_records_that_travel_in_many_parts_are_the_same(reference, tmp_path, monkeypatch):
    monkeypatch.setattr(referee_setup, "PART_BYTES", 300)
    assert_same(run(Experiment(**KEYS), tmp_path, transport="fused", report=False), reference)


def test_a_long_run_writes_its_progress_to_a_log(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr("tutelage.orchestrator.progress.LINE_EVERY", 0)
    experiment = Experiment(sessions=2, episodes=3, teacher="none")
    run(experiment, tmp_path / "quiet", transport="direct", report=False, progress=False)
    assert not capsys.readouterr().err
    run(experiment, tmp_path / "logged", transport="direct", report=False)
    assert "Teaching: 100%" in capsys.readouterr().err


def test_the_signatures_that_mention_libraries_imported_late_can_be_inspected():
    assert "client" in inspect.signature(run).parameters
    assert "width" in inspect.signature(Results.figures).parameters
