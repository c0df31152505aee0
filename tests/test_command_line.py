"""The `tutelage` command: bad input, labels, and scripts."""

import csv
import subprocess
import sys

import numpy as np
import pytest
from support import tutelage, write_experiment

from tutelage.orchestrator import BadInput, Experiment, run
from tutelage.orchestrator.report.terminal import print_summary

SMALL = {"sessions": 2, "episodes": 3, "teacher": [{"kind": "early"}]}


@pytest.mark.parametrize(
    ("text", "named"),
    [
        ("sesions = 3", "'sesions'; did you mean 'sessions'"),
        ("sessions = 'many'", "sessions = 'many'"),
        ("sessions = true", "sessions = True"),
        ("budget = -5", "budget = -5"),
        ("budget = [5, -5]", "budget[1]"),
        ("budget = []", "budget"),
        ("sessions = 9_000_000", "the limit is"),
        ("task = 'mountain_car'", "did you mean 'mountain-car'"),
        ("[[teacher]]\nkind = 'erly'", "teacher.0: unknown kind 'erly'; did you mean 'early'"),
        ("[[teacher]]\nname = 'x'", "teacher.0 needs a kind"),
        ("[[teacher]]\nkind = 'early'\nthreshold = 1", "'teacher.0.threshold'"),
        ("[[teacher]]\nkind = 'importance'\nthreshold = nan", "teacher.0.threshold"),
        ("[[teacher]]\nkind = 'early'\n[[teacher]]\nkind = 'early'", "called 'early'"),
        ("[[student]]\nkind = 'sarsa'\nlambda = 2", "student.0.lambda = 2"),
        ("sessions = ", "not valid TOML"),
        ("seed = " + "[" * 5000, "nested too deeply"),
    ],
    ids=lambda value: value[:30],
)
def test_a_bad_file_is_refused_in_one_line_that_names_the_cause(text, named, tmp_path):
    (tmp_path / "bad.toml").write_text(text)
    with pytest.raises(BadInput) as refusal:
        Experiment.from_file(tmp_path / "bad.toml")
    assert named in str(refusal.value)
    assert "\n" not in str(refusal.value)


@pytest.mark.parametrize(
    ("arguments", "named"),
    [
        (["--set", "budget=-1"], "budget = -1"),
        (["missing.toml"], "cannot read missing.toml"),
        (["--transport", "pigeon"], "'pigeon'"),
    ],
)
def test_bad_input_exits_with_2_and_writes_nothing(arguments, named, tmp_path):
    ended = tutelage("run", *arguments, cwd=tmp_path)
    assert ended.returncode == 2
    assert named in ended.stderr
    assert ended.stderr.count("\n") == 1
    assert not list(tmp_path.iterdir())


def test_a_folder_that_holds_another_experiment_is_left_alone(tmp_path):
    run(Experiment(**SMALL), tmp_path / "out", transport="fused", report=False)

    def content():
        return {path: path.read_bytes() for path in tmp_path.rglob("out/**/*.*")}

    before = content()
    other = write_experiment(tmp_path / "other.toml", **SMALL, seed=1)
    ended = tutelage("run", other, "--out", "out", cwd=tmp_path)
    assert ended.returncode == 2
    assert "different experiment ('seed' differs)" in ended.stderr
    assert content() == before


def test_a_file_as_people_save_it_is_the_same_experiment(tmp_path):
    text = '\ufefftask = " Mountain-Car"\r\n[[teacher]]\r\nkind = "EARLY "\r\n'
    (tmp_path / "é x.toml").write_bytes(text.encode())
    clean = Experiment(teacher=[{"kind": "early"}])
    assert Experiment.from_file(tmp_path / "é x.toml").filled() == clean.filled()


def test_set_reaches_into_tables(tmp_path):
    changes = ["task.start=random", "student.alpha=0.5", "teacher.2.threshold=2", "budget=[1,2]"]
    filled = Experiment.from_file(write_experiment(tmp_path / "e.toml"), changes).filled()
    assert filled["task"]["start"] == "random"
    assert filled["student"][0]["alpha"] == 0.5
    assert filled["teacher"][2]["threshold"] == 2
    assert filled["budget"] == [1, 2]


def test_the_python_api_takes_numpy_numbers_and_tuples():
    swept = {"kind": "importance", "threshold": np.linspace(0, 1, 3)}
    experiment = Experiment(sessions=np.int64(3), budget=(1, 2), teacher=swept)
    assert len(experiment.conditions) == 6


def test_labels_stay_text(tmp_path, capsys):
    label = "=1+1 <script> [bold]$\\x$"
    results = run(
        Experiment(**SMALL | {"teacher": {"kind": "early", "name": label}}),
        tmp_path,
        transport="fused",
    )
    print_summary(results)
    assert label in capsys.readouterr().out
    assert "=1+1 &lt;script&gt;" in (tmp_path / "report.html").read_text()
    with (tmp_path / "summary.csv").open() as summary:
        assert next(csv.DictReader(summary))["teacher"] == f"'{label}"
    assert results.episodes["teacher"][0] == label


def test_several_runs_give_one_report_and_figures_for_print(tmp_path):
    for seed in (0, 1):
        run(
            Experiment(**SMALL, seed=seed),
            tmp_path / f"seed{seed}",
            transport="fused",
            report=False,
        )
    ended = tutelage("report", "seed0", "seed1", "--figures", "print", cwd=tmp_path)
    assert ended.returncode == 0, ended.stderr
    page = (tmp_path / "comparison.html").read_text()
    assert "<h2>seed0</h2>" in page
    assert "<h2>seed1</h2>" in page
    assert page.count("data:image/png") == 3
    assert (tmp_path / "print/learning.pdf").read_bytes().startswith(b"%PDF")


def test_a_script_needs_no_main_guard_and_may_sit_beside_files_with_our_names(tmp_path):
    for name in ("agents", "environment", "protocol"):
        (tmp_path / f"{name}.py").write_text("raise SystemExit('shadowed')")
    (tmp_path / "script.py").write_text(
        "from tutelage.orchestrator import Experiment, run\n"
        f"print(run(Experiment(**{SMALL}), report=False).episodes.height)\n"
    )
    ended = subprocess.run(
        [sys.executable, "script.py"], cwd=tmp_path, capture_output=True, text=True
    )
    assert ended.stdout == "6\n", ended.stderr
