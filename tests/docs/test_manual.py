"""Runs the experiments and snippets of the README and of the pages on keys and methods."""

import re
import subprocess
import sys

import numpy as np
import pytest
import untidy
from support import REPOSITORY, tutelage
from worlds import play_on

from tutelage.orchestrator import Experiment

BLOCK = re.compile(r"^```(toml|python)\n(.*?)^```", re.M | re.S)
PAGES = ["README.md", "docs/experiments.md", "docs/methods.md", "docs/gymnasium.md"]


@pytest.mark.parametrize("page", PAGES)
def test_a_pages_examples_run(page, tmp_path):
    blocks = BLOCK.findall((REPOSITORY / page).read_text())
    assert blocks
    for number, (language, text) in enumerate(blocks):
        if module := re.match(r"# (\w+\.py)", text):
            (tmp_path / module[1]).write_text(text)
            continue
        file = tmp_path / f"example{number}.{language}"
        file.write_text(text)
        if language == "toml":
            ended = tutelage("run", file, cwd=tmp_path)
        else:
            ended = subprocess.run([sys.executable, file], cwd=tmp_path, capture_output=True)
        assert ended.returncode == 0, ended.stderr


def test_every_link_leads_somewhere():
    for page in [REPOSITORY / "README.md", *REPOSITORY.glob("docs/*.md")]:
        for target in re.findall(r"\]\(([^)#:]+)[)#]", page.read_text()):
            assert (page.parent / target).exists(), f"{page.name}: {target}"


def test_every_shipped_experiment_is_valid():
    files = list((REPOSITORY / "orchestrator/experiments").rglob("*.toml"))
    assert len(files) > 10
    for file in files:
        assert Experiment.from_file(file).conditions


def test_the_survey_of_speed_runs():
    command = [sys.executable, "benchmarks/survey.py", "--sessions", "2", "--only", "No teacher"]
    ended = subprocess.run(command, cwd=REPOSITORY, capture_output=True, text=True, timeout=280)
    assert re.search(r"No teacher( \| [\d.]+ / [\d.]+){3}", ended.stdout), ended.stderr


def test_the_commands_and_snippets_of_the_critic_critic_page_run(tmp_path, monkeypatch):
    page = (REPOSITORY / "docs/critic-critic.md").read_text()
    blocks = dict(re.findall(r"```(toml|python)\n(.*?)```", page, re.DOTALL))
    (tmp_path / "guided.toml").write_text(blocks["toml"])
    (tmp_path / "orchestrator").symlink_to(REPOSITORY / "orchestrator")
    first, *others = (
        line.split() for line in re.findall(r"^tutelage (run .*)", page, re.MULTILINE)
    )
    ended = tutelage(*first, "--set", "sessions=2", cwd=tmp_path)
    assert ended.returncode == 0, ended.stderr
    monkeypatch.chdir(tmp_path)
    exec(blocks["python"], names := {})
    assert len(names["late"]) == 2 * 10
    assert others
    for _, file, *options in others:
        assert Experiment.from_file(file, options[1::2]).conditions


def test_the_recipe_for_a_stable_baselines3_expert_takes_a_grid(tmp_path):
    baselines = pytest.importorskip("stable_baselines3")
    page = (REPOSITORY / "docs/gymnasium.md").read_text()
    (recipe,) = [text for _, text in BLOCK.findall(page) if text.startswith("# dqn_expert.py")]
    (tmp_path / "dqn_expert.py").write_text(recipe)
    model = baselines.DQN("MlpPolicy", untidy.Grid(), buffer_size=1, seed=0)
    model.save(tmp_path / "dqn.zip")
    expert = {"kind": "function", "function": "dqn_expert:values", "batched": True}
    teacher = {"kind": "random", "probability": 0.3, "expert": expert}
    results = play_on(tmp_path, "Grid", teacher=teacher, student="random", sessions=10)
    states = np.reshape(results.ledger["state"].to_list(), (-1, 5, 5)).astype(np.uint8)
    assert len(np.unique(states)) > 3
    assert (
        results.ledger["advised"].to_list() == model.predict(states, deterministic=True)[0].tolist()
    )
    assert "dqn.zip" in results.record["code"]["expert dqn_expert:values"]["files"]


def test_the_tutorial_leads_to_its_figure_and_its_claims_hold(tmp_path, monkeypatch):
    page = (REPOSITORY / "docs/tutorial.md").read_text()
    blocks = dict(BLOCK.findall(page))
    (tmp_path / "advice.toml").write_text(blocks["toml"])
    for command in re.findall(r"^tutelage (.*)", page, re.MULTILINE):
        ended = tutelage(*command.split(), cwd=tmp_path)
        assert ended.returncode == 0, ended.stderr
    monkeypatch.chdir(tmp_path)
    exec(blocks["python"], names := {})
    for file in ("paper/budgets.pdf", "paper/summary.tex", "five-pieces.pdf"):
        assert (tmp_path / file).stat().st_size > 500
    scores = names["results"].summary.filter(budget=5).select("student", "teacher", "score")
    assert [row[:2] for row in scores.rows() if row[2] > 0.9] == [("imitating", "regret")]
