"""A script's or a notebook's own functions and classes, as parts of an experiment."""

import os
import subprocess
import sys

import gymnasium
import nbclient
import nbformat
import pytest
from clusters import assert_identical, dask_cluster
from support import row_of

from tutelage.orchestrator import BadInput, Experiment, Fault, run

ENVIRONMENT = """
import dataclasses, gymnasium

LENGTH = 5

@dataclasses.dataclass
class Corridor(gymnasium.Env):
    place: int = 0
    action_space, observation_space = gymnasium.spaces.Discrete(2), gymnasium.spaces.Discrete(9)

    def reset(self, *, seed=None, options=None):
        self.place = 0
        return 0, {}

    def step(self, action):
        self.place = max(self.place + 2 * action - 1, 0)
        return self.place, -1.0, self.place == LENGTH, False, {}
"""
TEACHING = """
from tutelage.orchestrator import Experiment, run

def correct(question):
    return 1 if question.announced == 0 else None

def teach(out, **options):
    keys = dict(sessions=3, steps=200, budget=1000, expert="none", teacher=["none", correct])
    task = lambda: gymnasium.wrappers.TimeLimit(Corridor(), 40)
    return run(Experiment(task=task, **keys), out, workers=1, report=False, **options)
"""


def test_a_notebook_defines_a_task_and_a_teacher_and_shows_the_results(tmp_path, monkeypatch):
    lengths = (
        "print(*results.episodes.filter(teacher='correct', unfinished=False)['steps'].unique())"
    )
    cells = [
        ENVIRONMENT,
        TEACHING,
        "(results := teach('first', transport='direct'))",
        lengths,
        f"LENGTH = 7\nresults = teach('second')\n{lengths}",
        "%matplotlib inline\nresults.figures()['unaided']",
    ]
    notebook = nbformat.v4.new_notebook(cells=[*map(nbformat.v4.new_code_cell, cells)])
    monkeypatch.setenv("PATH", f"{os.path.dirname(sys.executable)}:{os.environ['PATH']}")  # noqa: PTH120
    nbclient.execute(notebook, cwd=tmp_path, timeout=280)
    table, five, seven, figure = (cell.outputs[-1] for cell in notebook.cells[2:])
    assert "<table" in table.data["text/html"]
    assert "correct" in table.data["text/html"]
    assert (five.text, seven.text) == ("5\n", "7\n")
    assert "image/png" in figure.data


def test_an_edited_function_is_changed_code_and_nothing_pickled_is_stored(tmp_path):
    def ending(text, call="teach('out')"):
        (tmp_path / "script.py").write_text(f"{text}\n{call}")
        command = [sys.executable, "script.py"]
        return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=280)

    script = ENVIRONMENT + TEACHING
    assert ending(script).returncode == 0
    assert "6 of 6 sessions were stored already" in ending("# moved\n" + script).stderr
    edited = script.replace("announced == 0", "announced != 1")
    assert "<correct> has changed since it was used" in ending(edited).stderr
    assert "<lambda> has changed" in ending(script.replace("LENGTH = 5", "LENGTH = 4")).stderr
    assert ending(edited, "teach('out', keep_stored=True)").returncode == 0
    files = [file for file in (tmp_path / "out").rglob("*") if file.is_file()]
    assert not any(b"cloudpickle" in file.read_bytes() for file in files)


def keys_with_every_part():
    told = []

    class Copying:
        def __init__(self, session):
            assert (session.steps, session.episodes) == (300, None)
            self.rng, self.known = session.rng, {}

        def choose(self, seen):
            usual = 0 if seen.evaluating else int(self.rng.integers(2))
            return self.known.get(seen.observation[2] + seen.observation[3] > 0, usual)

        def learn(self, step):
            if step.advised is not None:
                self.known[step.observation[2] + step.observation[3] > 0] = step.advised

    def tiring(question):  # its list would mix sessions up, if they shared it
        told.append(question.step)
        return question.best if len(told) % 3 else None

    return {
        "task": {
            "kind": lambda: gymnasium.make("CartPole-v1"),
            "wrappers": [lambda env: gymnasium.wrappers.TimeLimit(env, 80)],
        },
        "expert": lambda state: int(state[2] + state[3] > 0),
        "student": Copying,
        "teacher": ["none", tiring, {"kind": "early", "expert": lambda state: 0}],
        "sessions": 4,
        "steps": 300,
        "budget": 12,
    }


def test_every_part_may_be_the_scripts_own_here_and_on_dask(tmp_path):
    experiment = Experiment(tmp_path, **keys_with_every_part())
    here = run(experiment, tmp_path / "here", workers=1, report=False)
    assert row_of(here, "tiring")["final_reward"] == 80 > 2 * row_of(here, "early")["final_reward"]
    with dask_cluster(tmp_path / "cluster", "ash") as cluster:
        there = run(experiment, tmp_path / "there", client=cluster.client, lanes=3, report=False)
    assert_identical(here.folder, there.folder)


def test_what_cannot_work_is_refused_by_its_cause(tmp_path):
    with pytest.raises(BadInput, match="may be a function or a class, but not an object"):
        Experiment(task=gymnasium.make("CartPole-v1"))
    with pytest.raises(BadInput, match=r"must return a gymnasium\.Env, not 3"):
        Experiment(task=lambda: 3)
    with pytest.raises(BadInput, match="teacher 'early' needs an expert"):
        Experiment(expert="none", teacher="early")
    experiment = Experiment(expert="none", teacher=lambda question: question.best, sessions=1)
    with pytest.raises(BadInput, match="sent only to processes that its run starts"):
        run(experiment, tmp_path, environment="127.0.0.1:7470", keys=tmp_path)
    with pytest.raises(Fault, match='need an expert, and this one is "none"'):
        run(experiment, tmp_path)
