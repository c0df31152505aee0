"""Sweeps, and looking at an experiment with --dry-run."""

import re

import numpy as np
import polars as pl
import pytest
from clusters import snippet
from polars.testing import assert_frame_equal
from support import tutelage, write_experiment

from tutelage.orchestrator import BadInput, Experiment, run
from tutelage.orchestrator.commands.dry_run import print_plan
from tutelage.orchestrator.report.tables import remarks

SMALL = {"sessions": 2, "episodes": 5}
OPTIONS = {"transport": "fused", "report": False}


def rows_of(printed):
    return [re.split(r"\s{2,}", line.strip()) for line in printed.splitlines()]


def test_a_swept_condition_is_labelled_and_is_the_condition_run_alone(tmp_path):
    (tmp_path / "e.toml").write_text(snippet("results.md", "example: sweep"))
    experiment = Experiment.from_file(tmp_path / "e.toml", ["sessions=2", "episodes=5"])
    swept = run(experiment, tmp_path / "swept", **OPTIONS)
    labels = ["student", "teacher", "student_alpha", "teacher_threshold"]
    expected = [
        (f"sarsa alpha={alpha}", teacher, alpha, threshold)
        for alpha in (0.05, 0.1)
        for teacher, threshold in [
            ("none", None),
            ("importance threshold=0.5", 0.5),
            ("importance threshold=2", 2),
        ]
    ]
    assert swept.summary.select(labels).rows() == expected
    assert pl.read_csv(swept.folder / "summary.csv").select(labels).rows() == expected
    assert swept.episodes.select(labels).unique(maintain_order=True).rows() == expected

    student, teacher = {"kind": "sarsa", "alpha": 0.1}, {"kind": "importance", "threshold": 2}
    alone = run(Experiment(**SMALL, student=student, teacher=teacher), tmp_path, **OPTIONS)
    for table in ("episodes", "ledger"):
        own = getattr(swept, table).filter(student_alpha=0.1, teacher_threshold=2)
        names = pl.exclude(*labels, "giver")
        assert_frame_equal(own.select(names), getattr(alone, table).select(names))


def test_a_teacher_teaches_only_its_students_and_may_gain_more(tmp_path):
    students = [{"kind": "sarsa", "alpha": [0.1, 0.2]}, "random"]

    def play(*taught):
        teachers = [{"kind": "none", "students": "random"}, {"kind": "early", "students": taught}]
        experiment = Experiment(**SMALL, student=students, teacher=teachers)
        assert Experiment(**experiment.filled()).fingerprints() == experiment.fingerprints()
        return run(experiment, tmp_path, **OPTIONS)

    first = play("sarsa")
    assert first.summary.select("student", "teacher").rows() == [
        ("sarsa alpha=0.1", "early"),
        ("sarsa alpha=0.2", "early"),
        ("random", "none"),
    ]
    assert any(said.endswith("them: sarsa alpha=0.1, sarsa alpha=0.2.") for said in remarks(first))
    assert len(first.figures()["learning"].axes) == 1
    assert play("sarsa", "random").summary.height == 4
    with pytest.raises(BadInput, match=r"no student is called 'sarse'.*sarsa"):
        play("sarse")
    with pytest.raises(BadInput, match=r"no teacher has 'sarsa alpha=0\.2'"):
        play("sarsa alpha=0.1")


def test_each_student_is_compared_with_its_own_sessions_without_advice(tmp_path):
    students = ["sarsa", "q-learning"]
    own = [{"kind": "none", "name": f"{name} alone", "students": name} for name in students]
    apart, shared = (
        run(Experiment(**SMALL, student=students, teacher=[*silent, "early"]), folder, **OPTIONS)
        for silent, folder in ((own, tmp_path / "apart"), (["none"], tmp_path / "shared"))
    )
    for found, wanted, column in (
        (apart.summary, shared.summary, "steps_vs_none"),
        (apart.statistics(), shared.statistics(), "jump_start"),
    ):
        assert found.filter(teacher="early")[column].null_count() == 0
        assert found[column].to_list() == wanted[column].to_list()


def test_several_lists_give_every_combination():
    student = {"kind": "sarsa", "name": "s", "alpha": [0.1, 0.2], "lambda": [0, 0.5, 1]}
    experiment = Experiment(student=student, teacher={"kind": "none"}, budget=[1, 2])
    assert len({condition.label for condition in experiment.conditions}) == 12
    assert experiment.conditions[-1].label == "s alpha=0.2 lambda=1 with none at budget 2"


@pytest.mark.parametrize(
    ("settings", "named"),
    [
        ({"alpha": []}, "a sweep is a list of numbers"),
        ({"alpha": [0.1, "fast"]}, "a sweep is a list of numbers"),
        ({"lambda": [0.5, 2]}, "lambda = 2"),
        ({"alpha": [0.1, 0.1]}, "called 'sarsa alpha=0.1'"),
        ({"alpha": [0.1] * 50, "lambda": [0.1] * 50}, "the limit is 2,000"),
    ],
)
def test_a_bad_sweep_is_refused(settings, named):
    with pytest.raises(BadInput, match=named):
        Experiment(student={"kind": "sarsa"} | settings)


def test_a_dry_run_shows_conditions_and_work_and_writes_nothing(tmp_path):
    file = write_experiment(
        tmp_path / "e.toml",
        sessions=1000,
        evaluate_every=50,
        expert={"kind": "learned", "learners": 3, "episodes": 100},
        teacher={"kind": "importance", "threshold": [1, 2]},
    )
    ended = tutelage("run", file, "--dry-run", cwd=tmp_path)
    assert ended.returncode == 0, ended.stderr
    for row in [
        ["sarsa", "importance threshold=1", "100", "0", "1,000"],
        ["sarsa", "importance threshold=2", "100", "0", "1,000"],
        ["Playing at random", "100", "50,000", "0"],
        ["Learning the expert", "360", "180,000", "0"],
        ["Scoring the expert", "200", "100,000", "100,000"],
        ["Teaching", "200,000", "100,000,000", "100,000,000"],
        ["Evaluating", "4,000", "2,000,000", "0"],
        ["In all", "204,660", "102,330,000", "100,100,000"],
    ]:
        assert row in rows_of(ended.stdout)
    assert list(tmp_path.iterdir()) == [file]


def test_a_dry_run_counts_what_is_stored_and_refuses_what_a_run_would(tmp_path, capsys):
    keys = SMALL | {"teacher": {"kind": "none"}}
    run(Experiment(**keys), tmp_path, **OPTIONS)
    before = {path: path.stat().st_mtime_ns for path in tmp_path.rglob("*")}
    print_plan(Experiment(**keys | {"sessions": 5}), tmp_path, False)
    assert ["sarsa", "none", "any", "2", "3"] in rows_of(capsys.readouterr().out)
    with pytest.raises(BadInput, match="'seed' differs"):
        print_plan(Experiment(**keys, seed=1), tmp_path, False)
    assert {path: path.stat().st_mtime_ns for path in tmp_path.rglob("*")} == before


def test_a_programs_options_can_be_swept():
    options = {"options": {"layers": [8, 8]}, "sweep": {"limit": [1, 2]}}
    conditions = Experiment(teacher={"kind": "external", "command": ["x"], **options}).conditions
    assert [(c.teacher.name, c.teacher.options, c.swept) for c in conditions] == [
        (f"external limit={n}", {"layers": [8, 8], "limit": n}, {"teacher_limit": n})
        for n in (1, 2)
    ]


def test_nothing_is_prepared_for_a_budget_of_0(tmp_path):
    results = run(Experiment(**SMALL, budget=0, teacher=["sarsa", "random"]), tmp_path, **OPTIONS)
    assert results.summary["advice"].to_list() == [0, 0]
    assert not {"teachers", "experts", "tuned.json"} & {path.name for path in tmp_path.iterdir()}


def test_swept_values_keep_all_their_digits(tmp_path):
    values = [0.1234567, 0.1234568, 1e-9]
    experiment = Experiment(**SMALL, teacher="none", student={"kind": "sarsa", "alpha": values})
    run(experiment, tmp_path, **OPTIONS)
    summary = pl.read_csv(tmp_path / "summary.csv")
    assert summary["student_alpha"].to_list() == values
    assert summary["student"].to_list() == [f"sarsa alpha={value}" for value in values]


def test_millions_of_conditions_are_refused_before_they_are_made(monkeypatch):
    made, settings = [], Experiment._settings
    monkeypatch.setattr(Experiment, "_settings", lambda *given: made.append(1) or settings(*given))
    alphas = np.linspace(0, 1, 2000).tolist()
    with pytest.raises(BadInput, match="the limit is 2,000 conditions"):
        Experiment(
            student=[{"kind": "sarsa", "name": str(n), "alpha": alphas} for n in range(1500)]
        )
    assert len(made) < 5000
