"""The measures of the field, the report's findings, its figures, films, and saved students."""

import json
import re
import shlex

import numpy as np
import pytest
from PIL import Image
from support import REPOSITORY, row_of, tutelage

from tutelage.orchestrator import BadInput, Experiment, compare, run, watch
from tutelage.orchestrator.report.findings import findings
from tutelage.orchestrator.report.latex import save_as_latex
from tutelage.orchestrator.report.plotting import render
from tutelage.orchestrator.report.tables import TextTable, summary_table

pytestmark = pytest.mark.xdist_group("reporting")
BUDGETS = [2, 4, 8, 16, 32, 64]
KEYS = {
    "task": {"kind": "mountain-car", "start": "random"},
    "sessions": 8,
    "episodes": 20,
    "budget": BUDGETS,
    "student": {"kind": "sarsa", "advice": "imitate"},
    "teacher": ["none", "early", "regret"],
    "save_students": True,
}


def play(folder, **keys):
    return run(Experiment(**KEYS | keys), folder, workers=1, report=False)


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    return play(tmp_path_factory.mktemp("reporting") / "results")


def scores(results, teacher, budget):
    """[session, evaluation], and the steps at which each was made."""
    own = results.evaluations.filter(teacher=teacher, budget=budget)
    low, high = results.record["random_play"]["reward"], results.record["experts"][0]["reward"]
    values = (own["reward"].to_numpy() - low) / (high - low)
    return values.reshape(8, -1), own["total_steps"].to_numpy().reshape(8, -1)


def test_no_advice_is_played_once_and_shown_once(results):
    shards = [np.load(path) for path in results.folder.glob("pieces/*.npz")]
    assert sum(len(shard["finished"]) for shard in shards) == 8 * (1 + 2 * len(BUDGETS))
    first, *others = results.episodes.filter(teacher="none").partition_by(
        "budget", include_key=False
    )
    assert len(others) == 5
    assert all(own.equals(first) for own in others)
    assert [row[:3] for row in summary_table(results)[1] if row[1] == "none"] == [
        ["sarsa", "none", "any"]
    ]


def test_the_measures_follow_their_definitions(results):
    row = results.statistics(0.8).filter(teacher="regret", budget=4).row(0, named=True)
    (ours, steps), (alone, _) = scores(results, "regret", 4), scores(results, "none", 4)
    assert row["area"] == pytest.approx(ours.mean()) == row_of(results, "regret", budget=4)["score"]
    assert row["final"] == pytest.approx(ours[:, -1].mean())
    assert row["jump_start"] == pytest.approx((ours - alone)[:, 0].mean())
    assert row["iqm"] == pytest.approx(np.sort(ours.mean(1))[2:6].mean())
    assert row["iqm_low"] < row["iqm"] < row["iqm_high"]
    gaps = ours.mean(1)[:, None] - alone.mean(1)
    assert row["beats"] == pytest.approx((np.sign(gaps).mean() + 1) / 2)
    times = np.where(ours >= 0.8, steps, np.inf).min(1)
    assert row["reached"] == np.isfinite(times).mean() >= 0.5
    assert row["steps_to_threshold"] == np.sort(times)[3]

    never = results.statistics(0.8).filter(teacher="none").row(0, named=True)
    assert (never["reached"], never["steps_to_threshold"], never["beats"]) == (0, None, None)
    with pytest.raises(BadInput, match="no other condition"):
        results.statistics(baseline={"teacher": "nobody"})


def test_a_comparison_across_tasks_agrees_with_rliable(results, tmp_path):
    metrics = pytest.importorskip("rliable.metrics")
    other = play(tmp_path, task="mountain-car-printed", budget=[4, 64], save_students=False)
    row = compare([results, other], {"teacher": "early"}).filter(teacher="regret", budget=64)
    ours, theirs = (
        np.transpose([scores(own, teacher, 64)[0].mean(1) for own in (results, other)])
        for teacher in ("regret", "early")
    )
    assert row["iqm"].item() == pytest.approx(metrics.aggregate_iqm(ours))
    assert row["beats"].item() == pytest.approx(metrics.probability_of_improvement(ours, theirs))
    draws = np.random.default_rng(1).integers(8, size=(4000, 8, 2))
    again = [metrics.aggregate_iqm(np.take_along_axis(ours, own, 0)) for own in draws]
    interval = row.select("iqm_low", "iqm_high").row(0)
    assert interval == pytest.approx(np.quantile(again, [0.025, 0.975]), abs=0.1 * np.ptp(interval))
    ended = tutelage("report", results.folder, tmp_path, "--statistics", cwd=tmp_path)
    assert "Across tasks" in ended.stdout, ended.stderr
    assert "Across tasks" in (tmp_path / "comparison.html").read_text()


def test_the_budget_that_reaches_a_score_lies_between_those_played(results):
    own = results.summary.filter(teacher="early")["score"].to_list()
    wanted = (max(own[:-1]) + own[-1]) / 2
    assert own[-1] > wanted
    row = results.advice_needed(wanted).filter(teacher="early").row(0, named=True)
    assert row["budget"] == pytest.approx(32 * 2 ** ((wanted - own[-2]) / (own[-1] - own[-2])))
    assert row["budget_low"] <= row["budget"]
    assert results.advice_needed(5)["budget"].to_list() == [None, None]


def test_the_findings_name_the_best_and_what_is_clear(results):
    best = results.summary.sort("unaided_steps").row(0, named=True)
    said = findings(results)
    assert f"is sarsa with {best['teacher']} at budget {best['budget']}," in said[0]
    (unclear,) = [sentence for sentence in said if sentence.startswith("Not clearly")]
    assert "early at budget 2" in unclear
    assert "regret at budget 64" not in unclear


@pytest.mark.parametrize("width", [3.3, 6.5])
def test_figures_fit_a_page_and_cut_no_label(results, width):
    figures = results.figures(width, against="steps")
    assert figures["learning"].get_figheight() < 8.5
    assert len(figures["learning"].axes) == 6
    assert figures["learning"].axes[-1].get_xlabel() == "Steps played"
    legend = [text.get_text() for text in figures["budgets"].legends[0].texts]
    assert legend == ["none", "early", "regret", "expert", "random play"]
    for name, figure in figures.items():
        drawn, whole = figure.get_tightbbox(), figure.bbox_inches.padded(0.01)
        assert whole.contains(*drawn.min), name
        assert whole.contains(*drawn.max), name


def test_noisy_curves_are_smoothed_and_bands_stay_possible(tmp_path):
    keys = {"task": "gym:CartPole-v1", "sessions": 3, "teacher": "early", "student": "random"}
    results = run(
        Experiment(expert=lambda s: int(s[2] + s[3] > 0), **keys), tmp_path, workers=1, report=False
    )
    assert results.curves("reward")["reward_low"].min() < 0
    figures = results.figures(points=100)
    assert "map" not in figures
    band = figures["learning"].axes[0].collections[0].get_paths()[0].vertices[:, 1]
    assert results.episodes["reward"].min() - 2 <= band.min() < band.max() <= 500
    alone = run(
        Experiment(**keys | {"teacher": "none"}), tmp_path / "alone", workers=1, report=False
    )
    assert len(alone.figures()["learning"].axes[0].lines[0].get_xdata()) == 20


def test_a_label_in_another_script_gets_a_font_that_has_it(tmp_path, recwarn):
    results = play(
        tmp_path, budget=2, teacher={"kind": "early", "name": "老师 Учитель"}, episodes=2
    )
    figure = results.figures(3.3)["learning"]
    assert render(figure, "pdf").startswith(b"%PDF")
    fonts = figure.legends[0].texts[0].get_fontfamily()
    warned = any("no installed font" in str(own.message) for own in recwarn)
    assert (len(fonts) == 2) != warned


def test_a_film_shows_the_advice_as_it_comes(results, tmp_path):
    before = (results.folder / "run.json").read_bytes()
    path = watch(results.folder, tmp_path / "film.gif", session=3, teacher="regret", budget=8)
    assert (results.folder / "run.json").read_bytes() == before
    assert path.stat().st_size < 10**6
    with Image.open(path) as film:
        marks = []
        for frame in range(0, film.n_frames, 5):
            film.seek(frame)
            timeline = np.asarray(film.convert("RGB"), int)[-40:-25]
            orange = (timeline[..., 0] > 180) & (timeline[..., 2] < 60)
            marks.append([half.sum() for half in np.array_split(orange, 2, axis=1)])
    alone, advised = np.transpose(marks)
    assert not alone.any()
    assert advised[0] < advised[-1]
    assert (np.diff(advised) >= 0).all()
    for wrong, named in [({"session": 8}, "no session 8"), ({"episode": 20}, "no episode 20")]:
        with pytest.raises(BadInput, match=named):
            watch(results.folder, **wrong)


@pytest.mark.parametrize(
    "keys",
    [
        {"task": {"kind": "gym:own:Task-v0"}},
        {"task": {"kind": "gym", "ID": "own:Task-v0"}},
        {"teacher": [{"kind": "External", "command": ["own"]}]},
        {"expert": {"function": "own:values"}},
    ],
)
def test_a_film_runs_no_code_that_only_the_folder_names(keys, results, tmp_path):
    record = results.record | {"experiment": results.record["experiment"] | keys}
    (tmp_path / "run.json").write_text(json.dumps(record))
    for table in results.folder.glob("*.parquet"):
        (tmp_path / table.name).symlink_to(table)
    with pytest.raises(BadInput, match="only you may name"):
        watch(tmp_path)


@pytest.mark.parametrize("name", ["statistics", "compare", "watch"])
def test_the_docs_examples_run(name, results, monkeypatch):
    page = (REPOSITORY / "docs/results.md").read_text()
    language, text = re.search(
        rf"<!-- example: {name} -->\n```(\w+)\n(.*?)```", page, re.S
    ).groups()
    monkeypatch.chdir(results.folder.parent)
    if language == "python":
        exec(text, {})
    for line in text.splitlines() if language == "sh" else ():
        ended = tutelage(*shlex.split(line)[1:], cwd=results.folder.parent)
        assert ended.returncode == 0, ended.stderr


@pytest.mark.parametrize("teacher", ["none", "regret"])
def test_a_saved_student_plays_as_it_did_and_can_teach(teacher, tmp_path):
    first = play(
        tmp_path / "first",
        task="mountain-car",
        budget=20,
        teacher=teacher,
        episodes=100,
        sessions=2,
    )
    file = first.folder_of(1) / "student.npz"
    keys = {"sessions": 1, "episodes": 1, "budget": 500}
    final = first.sessions["final_steps"][1]
    assert final < 500
    again = Experiment(student={"kind": "saved", "load": file}, teacher="none", **keys)
    led = Experiment(expert={"kind": "learned", "load": file}, teacher="early", **keys)
    for number, experiment in enumerate([again, led]):
        played = run(experiment, tmp_path / str(number), workers=1, report=False)
        assert played.episodes["steps"].item() == final


def test_a_label_stays_text_in_latex_and_a_narrow_table_stacks_its_intervals(tmp_path):
    rows = [[r"[a]_1 & 5% \input{x}", "-1.5 ± 0.2"]]
    table = TextTable("", "Two\nlines", ["Teacher", "Jump-start"], rows, 1)
    label = r"{[}a]\_1 \& 5\% \textbackslash{}input\{x\}"

    def lines(width):
        save_as_latex(table, tmp_path / "t", width)
        return (tmp_path / "t").read_text().splitlines()

    assert lines(6.5)[0] == "% Two lines"
    assert lines(6.5)[2:7] == [
        r"\begin{tabular}{lr}",
        r"\toprule",
        r"Teacher & Jump-start \\",
        r"\midrule",
        label + r" & $-$1.5 $\pm$ 0.2 \\",
    ]
    assert lines(2)[-4:-2] == [label + r" & $-$1.5 \\[-2pt]", r" & \scriptsize $\pm$ 0.2 \\[2pt]"]


def test_saved_tables_keep_the_conditions_and_columns_that_are_chosen(results, tmp_path):
    only = [f"--only={own}" for own in ("teacher=none", "teacher=regret", "budget=8")]
    command = "report", results.folder, "--out=r.html", "--figures=.", "--statistics", *only
    assert tutelage(*command, "--column", " SCORE", cwd=tmp_path).returncode == 0
    summary, statistics = ((tmp_path / f"{n}.tex").read_text() for n in ("summary", "statistics"))
    assert r"Student & Teacher & Budget & Score \\" in summary
    assert "Area" in statistics
    for text in (summary, statistics):
        assert re.findall(r"(?m)^sarsa & (\w+) & (\w+)", text) == [("none", "any"), ("regret", "8")]
    assert "did you mean 'score'" in tutelage(*command, "--column=scor", cwd=tmp_path).stderr
