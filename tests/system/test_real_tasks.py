"""The environments and the trained experts of today's papers."""

import json
import sys

import gymnasium
import numpy as np
import pytest
from peers import EXAMPLES, external
from support import tutelage, write_experiment

from tutelage.orchestrator import BadInput, Experiment, Fault, load, run, watch
from tutelage.orchestrator.conformance import assert_conforms
from tutelage.orchestrator.replay.reading import show_records
from tutelage.orchestrator.replay.replay import replay_records

LOOKING = """
import json, sys
import numpy as np
from tutelage.agents.own import run_student, run_teacher

def tell(seen):
    own = seen.observation if isinstance(seen.observation, dict) else {"": seen.observation}
    form = {name: [np.shape(part), str(np.asarray(part).dtype)] for name, part in own.items()}
    print(json.dumps([form, len(seen.state)]))

class Student:
    def __init__(self, session):
        self.rng = session.rng
    def choose(self, seen):
        if seen.step == 0:
            tell(seen)
        return 0
    def learn(self, transition):
        assert type(transition.next_observation) is type(transition.observation)

def advise(question):
    tell(question)
    return question.total_steps % 2

run_student(Student) if sys.argv[1] == "student" else run_teacher(advise)
"""
ATARI = {
    "kind": "gym:ALE/Pong-v5",
    "kwargs": {"frameskip": 1},
    "step_cap": 10,
    "wrappers": [
        "gymnasium.wrappers:AtariPreprocessing",
        {"name": "gymnasium.wrappers:FrameStackObservation", "kwargs": {"stack_size": 4}},
    ],
}


@pytest.mark.parametrize(
    ("task", "form", "size", "state_bytes"),
    [
        ("gym:MinAtar/Breakout-v1", {"": [[10, 10, 4], "bool"]}, 400, 400),
        (
            {"kind": "gym:minigrid:MiniGrid-Empty-5x5-v0", "step_cap": 10},
            {"direction": [[], "int64"], "image": [[7, 7, 3], "uint8"]},
            148,
            155,
        ),
        (ATARI, {"": [[4, 84, 84], "uint8"]}, 28_224, 28_224),
    ],
    ids=["MinAtar", "MiniGrid", "ALE"],
)
def test_it_runs_from_a_file_in_its_own_form(task, form, size, state_bytes, tmp_path):
    (tmp_path / "looking.py").write_text(LOOKING)
    student, teacher = (external(["python", "looking.py", role]) for role in ("student", "teacher"))
    keys = {"sessions": 1, "steps": 30, "budget": 4, "evaluate_every": 30, "expert": "none"}
    write_experiment(tmp_path / "e.toml", task=task, student=student, teacher=teacher, **keys)
    ended = tutelage(
        "run", "e.toml", "--out", "out", "--record", "said", "--workers", 1, cwd=tmp_path
    )
    assert ended.returncode == 0, ended.stderr
    assert ("left out of the observations: 'mission'" in ended.stderr) == ("image" in form)
    for role in ("student", "teacher"):
        told = (tmp_path / f"out/logs/{role}.log").read_text().splitlines()
        assert {*told} == {json.dumps([form, size])}
    results = load(tmp_path / "out")
    assert results.ledger["advised"].to_list() == [0, 1, 0, 1]
    assert results.episodes["steps"].sum() == 30
    assert (tmp_path / "out/ledger.parquet").stat().st_size < 10_000
    shown = "\n".join(show_records(tmp_path / "said"))
    assert f"state=<{state_bytes:,} bytes" in shown
    assert "total_steps=[30]" in shown
    if size == 400:
        command = ["python", tmp_path / "looking.py", "teacher"]
        assert replay_records(tmp_path / "said", "teacher", [*map(str, command)], 60, False) > 4


def test_taxis_mask_speeds_learning_and_binds_programs(tmp_path):
    keys = {"sessions": 3, "steps": 20_000, "teacher": "none"}
    masked, plain = (
        run(
            Experiment(task={"kind": "gym:Taxi-v4", "mask": mask}, **keys),
            tmp_path / str(mask),
            report=False,
            transport="direct",
        )
        for mask in (True, False)
    )
    failures = masked.episodes.filter(terminated=False)
    assert (failures["reward"] == -failures["steps"]).all()  # no illegal pick-up, which costs 10
    assert masked.sessions["reward"].min() > plain.sessions["reward"].max()

    (tmp_path / "rash.py").write_text(
        "from tutelage.agents.own import run_teacher\n"
        "run_teacher(lambda question: int(question.mask.argmin()))"
    )
    keys |= {"teacher": external(["python", "rash.py"]), "expert": "none"}
    task = {"kind": "gym:Taxi-v4", "mask": True}
    with pytest.raises(Fault, match="teacher broke a rule: an action must be one that the mask"):
        run(Experiment(tmp_path, task=task, **keys), tmp_path / "rash", workers=1)
    settings = ["task=gym:Taxi-v4", "task.mask=true", "steps=60"]
    with pytest.raises(AssertionError, match="FAILED   mask"):
        assert_conforms("teacher", ["python", "rash.py"], settings, tmp_path)
    assert_conforms("student", settings=settings)


def test_a_program_of_version_1_is_refused_only_where_it_cannot_play(tmp_path):
    teacher = external(["python", EXAMPLES / "standalone_teacher.py"])
    keys = {"task": {"kind": "gym:CartPole-v1", "wrappers": ["gymnasium.wrappers:OrderEnforcing"]}}
    keys |= {"sessions": 1, "budget": 3, "teacher": teacher, "expert": "none", "student": "random"}
    assert (
        len(run(Experiment(**keys, episodes=2), tmp_path / "a", workers=1, report=False).episodes)
        == 2
    )
    with pytest.raises(Fault, match="hello says version 1, and sessions in steps need 2"):
        run(Experiment(**keys, steps=20), tmp_path / "b", workers=1)


@pytest.mark.parametrize("algorithm", ["DQN", "PPO", "A2C"])
def test_a_stable_baselines3_model_advises_what_it_predicts(algorithm, tmp_path):
    import stable_baselines3

    model = getattr(stable_baselines3, algorithm)("MlpPolicy", "LunarLander-v3", seed=1)
    model.save(tmp_path / "model.zip")
    results = teach_lander(tmp_path, {"kind": "sb3", "load": "model.zip"})
    states = np.float32(results.ledger["state"].to_list())
    predicted = model.predict(states, deterministic=True)[0].tolist()
    assert results.ledger["advised"].to_list() == predicted
    assert len(set(predicted)) > 1
    if algorithm == "DQN":
        stable_baselines3.DQN("MlpPolicy", "CartPole-v1").save(tmp_path / "model.zip")
        with pytest.raises(BadInput, match=r"model\.zip has changed"):
            teach_lander(tmp_path, {"kind": "sb3", "load": "model.zip"})
        with pytest.raises(BadInput, match=r"trained for the actions Discrete\(2\)"):
            teach_lander(tmp_path, {"kind": "sb3", "load": "model.zip"}, "other")


def teach_lander(folder, expert, out="out"):
    teacher = {"kind": "random", "probability": 0.5}
    keys = {"sessions": 2, "steps": 300, "evaluate_every": 0, "student": "random"}
    experiment = Experiment(
        folder, task="gym:LunarLander-v3", expert=expert, teacher=teacher, **keys
    )
    return run(experiment, folder / out, workers=1, report=False)


def test_an_onnx_model_advises_its_highest_output(tmp_path):
    from onnx import TensorProto, helper, numpy_helper, save

    weights = np.random.default_rng(0).normal(size=(8, 4)).astype(np.float32)
    graph = helper.make_graph(
        [helper.make_node("MatMul", ["x", "weights"], ["values"])],
        "linear",
        [helper.make_tensor_value_info("x", TensorProto.FLOAT, ["batch", 8])],
        [helper.make_tensor_value_info("values", TensorProto.FLOAT, ["batch", 4])],
        [numpy_helper.from_array(weights, "weights")],
    )
    model = helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 17)])
    save(model, tmp_path / "model.onnx")
    ledger = teach_lander(tmp_path, {"kind": "onnx", "load": "model.onnx"}).ledger
    assert ledger["advised"].to_list() == (ledger["state"].to_list() @ weights).argmax(1).tolist()
    (tmp_path / "model.onnx").write_text("no model")
    with pytest.raises(BadInput, match="is not an ONNX model"):
        teach_lander(tmp_path, {"kind": "onnx", "load": "model.onnx"}, "other")


@pytest.mark.parametrize(
    ("kind", "library"), [("sb3", "stable_baselines3"), ("onnx", "onnxruntime")]
)
def test_a_missing_library_is_named(kind, library, monkeypatch):
    monkeypatch.setitem(sys.modules, library, None)
    with pytest.raises(BadInput, match=f"needs {library}: install Tutelage's `{kind}` extra$"):
        Experiment(expert={"kind": kind, "load": "model"})


def test_continuous_actions_run_with_the_wrapper_that_the_refusal_shows(tmp_path):
    with pytest.raises(BadInput) as refusal:
        Experiment(task="gym:Pendulum-v1")
    wrappers = str(refusal.value).partition("[task]: ")[2]
    (tmp_path / "e.toml").write_text(f'[task]\nkind = "gym:Pendulum-v1"\n{wrappers}')
    assert Experiment.from_file(tmp_path / "e.toml").world.actions == 5


@pytest.mark.parametrize("task", ["mountain-car", "gym:CartPole-v1"])
def test_a_teacher_may_see_frames(task, tmp_path):
    def remembers(question):
        np.savez(f"{question.step}", frame=question.frame, state=question.state)
        return 0

    teacher = {"kind": remembers, "frames": True}
    keys = {"sessions": 1, "episodes": 1, "budget": 6, "student": "random", "expert": "none"}
    run(Experiment(tmp_path, task=task, teacher=teacher, **keys), tmp_path / "out", report=False)
    first, last = (np.load(tmp_path / f"{step}.npz") for step in (0, 5))
    assert (first["frame"] != last["frame"]).any()
    if task.startswith("gym"):
        same = gymnasium.make("CartPole-v1", render_mode="rgb_array").unwrapped
        same.state = last["state"]
        assert (same.render() != last["frame"]).mean() < 1e-3


def test_minatar_is_filmed_although_it_draws_with_scipy(tmp_path):
    keys = {"student": "random", "teacher": "none", "sessions": 1, "episodes": 1}
    run(Experiment(task="gym:MinAtar/Breakout-v1", **keys), tmp_path, workers=1, report=False)
    assert watch(tmp_path).read_bytes().startswith(b"GIF")
