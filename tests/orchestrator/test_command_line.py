"""The `tutelage` command: bad input, labels, and scripts."""

import csv
import subprocess
import sys

import numpy as np
import platformdirs
import pytest
from support import tutelage, write_experiment

from tutelage.orchestrator import BadInput, Experiment, load, run
from tutelage.orchestrator.report.tables import print_summary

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
        ("[[student]]\nkind = 'sarsa'\nadvice = 'margn'", "did you mean 'margin'"),
        ("[teacher]\nkind = 'importance'\nthreshold = 'high'", "choose from auto, a number"),
        ("[teacher]\nkind = 'external'\ncommand = 'python t.py'", '["python", "t.py"]'),
        ("[teacher]\nkind = 'early'\nsessions = 5", "move it above the first table"),
        ("[teacher]\nkind = 'early'\n[teacher]\nkind = 'none'", "write [[teacher]]"),
        ("task = 'MountainCar-v0'", "did you mean 'gym:MountainCar-v0'"),
        ("task = 'gym:Mine-v0'", "gym:my_module:Mine-v0"),
        ("seed = 1\nSeed = 2", "'seed' is given twice"),
        ("teacher = {kind = 'vote', members = ['early', 'leading']}", "a budget of its own"),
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
    text += '[Student]\r\nKind = "sarsa"\r\nAdvice = "Margin"\r\ninitial-q = 0\r\n'
    (tmp_path / "é x.toml").write_bytes(text.encode())
    student = {"kind": "sarsa", "advice": "margin", "initial_q": 0}
    clean = Experiment(teacher=["early"], student=student)
    assert Experiment.from_file(tmp_path / "é x.toml").filled() == clean.filled()


def test_set_reaches_into_tables(tmp_path):
    changes = ["task.start=random", "student.alpha=0.5", "teacher.2.threshold=2", "budget=[1,2]"]
    filled = Experiment.from_file(write_experiment(tmp_path / "e.toml"), changes).filled()
    assert filled["task"]["start"] == "random"
    assert filled["student"][0]["alpha"] == 0.5
    assert filled["teacher"][2]["threshold"] == 2
    assert filled["budget"] == [1, 2]


def test_a_programs_options_keep_their_spelling(tmp_path):
    teacher = {"kind": "external", "command": ["x"], "options": {"Step-Size": 1}}
    file = write_experiment(tmp_path / "e.toml", teacher=teacher)
    filled = Experiment.from_file(file, ["Teacher.Options.Two-Words=2"]).filled()
    assert filled["teacher"][0]["options"] == {"Step-Size": 1, "Two-Words": 2}


def test_a_tilde_is_the_users_home(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", platformdirs.user_cache_dir())
    monkeypatch.setenv("HOME", str(tmp_path))
    (here := tmp_path / "here").mkdir()
    monkeypatch.chdir(here)
    run(Experiment(**SMALL), "~/out", transport="fused", report=False)
    assert load("~/out").folder == tmp_path / "out"
    assert tutelage("report", "~/out", "--out=~/page.html", cwd=here).returncode == 0
    assert (tmp_path / "page.html").exists()
    assert not list(here.iterdir())
    own = Experiment(teacher={"kind": "external", "command": ["sh", "~/t.sh"]})
    assert own.conditions[0].teacher.program() == ("sh", str(tmp_path / "t.sh"))


def test_a_teacher_that_never_advised_is_pointed_out(tmp_path, capsys):
    teacher = {"kind": "importance", "threshold": 1000}
    experiment = Experiment(**SMALL | {"teacher": teacher, "budget": [0, 5]})
    print_summary(run(experiment, tmp_path, transport="direct", report=False))
    printed = capsys.readouterr().out
    assert "importance gave sarsa no advice at budget 5. Its threshold was 1000." in printed
    assert "no advice at budget 0" not in printed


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
    choices = "--width", "3.25", "--measure", "reward", "--only", "budget=100"
    ended = tutelage("report", "seed0", "seed1", "--figures", "print", *choices, cwd=tmp_path)
    assert ended.returncode == 0, ended.stderr
    page = (tmp_path / "comparison.html").read_text()
    assert "<h2>seed0</h2>" in page
    assert "<h2>seed1</h2>" in page
    assert page.count("data:image/svg") == 4
    assert (tmp_path / "print/learning.pdf").read_bytes().startswith(b"%PDF")
    drawing = (tmp_path / "print/learning.svg").read_text()
    assert 'width="234pt"' in drawing
    assert ">Reward per episode<" in drawing


def test_a_script_needs_no_main_guard_and_may_sit_beside_files_with_our_names(tmp_path):
    for name in ("agents", "environment", "protocol"):
        (tmp_path / f"{name}.py").write_text("raise SystemExit('shadowed')")
    (tmp_path / "script.py").write_text(
        "from tutelage.orchestrator import Experiment, load, run\n"
        f"print(run(Experiment(**{SMALL}), report=False).episodes.height)\n"
    )
    ended = subprocess.run(
        [sys.executable, "script.py"], cwd=tmp_path, capture_output=True, text=True
    )
    assert ended.stdout == "6\n", ended.stderr
