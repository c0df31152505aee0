"""Teachers that learn: training, checkpoints and files."""

from pathlib import Path

import numpy as np
import pytest
from polars.testing import assert_frame_equal
from support import row_of

from tutelage.agents.experts.tiled import from_table
from tutelage.orchestrator import BadInput, Experiment, run
from tutelage.orchestrator.execution.pairings import File, Pairing, PreparedTeacher, SessionConfig
from tutelage.orchestrator.execution.trio import LaunchOptions
from tutelage.orchestrator.execution.worker import Worker
from tutelage.orchestrator.preparation.sarsa_training import teach_in_turn
from tutelage.orchestrator.preparation.trainer import Training
from tutelage.orchestrator.storage import artifacts

pytestmark = pytest.mark.xdist_group("training")

SARSA = {"kind": "sarsa", "training_sessions": 410, "trainings": 2}
KEYS = {"sessions": 4, "episodes": 4, "budget": 20}


def play(folder, teacher, **keys):
    return run(Experiment(**KEYS | keys, teacher=teacher), folder, transport="fused", report=False)


def weights_in(folder):
    return [np.load(path)["weights"] for path in sorted(folder.glob("teachers/*.npz"))]


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    return play(tmp_path_factory.mktemp("trained"), SARSA)


def test_a_short_training_gives_identical_weights_fused_and_over_zeromq():
    experiment = Experiment(**KEYS, teacher=SARSA | {"epsilon": 0.1})
    student, teacher, budget, *_ = experiment.conditions[0]
    expert = File("right", from_table(np.array([[0.0, 0.0, 1.0]]), 2, 0))
    pairing = Pairing(student, (PreparedTeacher(teacher, budget, {"expert": expert}),))
    training = Training(SessionConfig(experiment.task, 4, 0, "test"), pairing, "test")
    policy = teacher.untrained(experiment.world, budget, 4, seed=0)
    worker = Worker(LaunchOptions(60, Path.cwd()))
    try:
        fused, zmq = (
            teach_in_turn(worker, training, policy, range(3), t) for t in ("fused", "zmq")
        )
    finally:
        worker.close()
    assert fused["weights"].any(0).all()
    np.testing.assert_array_equal(fused["weights"], zmq["weights"])


def test_trainings_are_independent_and_intervals_are_over_them(trained):
    first, second = weights_in(trained.folder)
    assert not np.array_equal(first, second)
    assert trained.record["conditions"][0]["trainings"] == 2


def test_an_interrupted_training_resumes_from_its_checkpoint(trained, tmp_path, monkeypatch):
    save, stages = artifacts.save, []

    def save_then_interrupt(path, role, task, stored):
        save(path, role, task, stored)
        if role == "checkpoint":
            stages.append((path.name, stored.about["stage"]))
            if len(stages) == 3:
                raise KeyboardInterrupt

    monkeypatch.setattr(artifacts, "save", save_then_interrupt)
    with pytest.raises(KeyboardInterrupt):
        play(tmp_path, SARSA)
    play(tmp_path, SARSA)
    assert len(stages) == len(set(stages)) == 6
    np.testing.assert_array_equal(weights_in(tmp_path), weights_in(trained.folder))
    assert not list(tmp_path.glob("teachers/*.checkpoint"))


def test_load_reuses_a_teacher_and_refuses_what_does_not_fit(trained, tmp_path):
    file = str(min(trained.folder.glob("teachers/*.npz")))
    reused = play(tmp_path / "reused", {"kind": "sarsa", "load": file})
    assert len(reused.ledger.filter(session=0))
    columns = ["episode", "step", "state", "advised"]
    assert_frame_equal(*(r.ledger.filter(session=0).select(columns) for r in (reused, trained)))

    with pytest.raises(BadInput, match="made for another task: 'mountain-car', not"):
        play(tmp_path / "a", {"kind": "sarsa", "load": file}, task="mountain-car-printed")
    with pytest.raises(BadInput, match="does not hold a 'search' teacher"):
        play(tmp_path / "b", {"kind": "search", "load": file})
    with pytest.raises(BadInput, match="holds a Tutelage expert"):
        play(tmp_path / "c", {"kind": "sarsa", "load": str(next(trained.folder.glob("experts/*")))})
    (tmp_path / "text.npz").write_text("not arrays")
    with pytest.raises(BadInput, match="is not the file of a Tutelage teacher"):
        play(tmp_path / "d", {"kind": "sarsa", "load": str(tmp_path / "text.npz")})


def test_presets_give_the_settings_that_are_left_out():
    teacher = {"kind": "sarsa", "preset": "printed", "gamma": 0.5}
    (filled,) = Experiment(teacher=teacher).filled()["teacher"]
    assert (filled["lambda"], filled["snapshot"], filled["gamma"]) == (0.99, "last", 0.5)


def test_search_finds_better_timing_than_it_starts_from(tmp_path):
    search = {"kind": "search", "trainings": 1, "rounds": 5, "candidates_per_round": 24}
    teachers = [search, {"kind": "mistake-correcting", "threshold": 0}]
    student = {"kind": "sarsa", "advice": "margin"}
    results = play(tmp_path, teachers, student=student, sessions=20, episodes=20, budget=20)
    start = row_of(results, "mistake-correcting")
    assert row_of(results, "search")["steps_high"] < start["steps_low"]
