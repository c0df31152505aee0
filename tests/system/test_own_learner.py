"""Learners with a loop of their own, what programs hand back, and the page that shows them."""

import re
import subprocess
import sys
import time

import cloudpickle
import gymnasium
import numpy as np
import polars as pl
import pytest
from peers import assert_same_play
from support import REPOSITORY, row_of, tutelage

from tutelage.agents.own.spaces import space_of
from tutelage.environment.gym.spaces import world_of
from tutelage.orchestrator import BadInput, Experiment, Fault, run, watch
from tutelage.orchestrator.conformance import assert_conforms

cloudpickle.register_pickle_by_value(sys.modules[__name__])  # as if it were a script


class Lock(gymnasium.Env):
    """Pays only for seven right actions in a row, which random play finds once in 2,187 tries."""

    observation_space, action_space = gymnasium.spaces.Discrete(8), gymnasium.spaces.Discrete(3)

    def reset(self, seed=None, options=None):
        self.place = 0
        return 0, {}

    def step(self, action):
        right = action == (self.place + 1) % 3
        self.place += int(right)
        return self.place, float(self.place == 7), not right or self.place == 7, False, {}


def play(folder, student, options={}, **keys):  # noqa: B006
    usual = {
        "task": Lock,
        "expert": lambda place: (place + 1) % 3,
        "sessions": 1,
        "teacher": "early",
    }
    usual |= {} if "episodes" in keys else {"steps": 40}
    experiment = Experiment(student=student, **usual | keys)
    return run(experiment, folder, **{"workers": 1, "report": False} | options)


def with_dqn(env, session):
    from stable_baselines3 import DQN

    from tutelage.agents.own.stable_baselines import TakenActions

    model = DQN("MlpPolicy", env, 3e-3, target_update_interval=20, gamma=0.9, seed=session.seed)
    env.act_with(lambda observation: model.predict(observation, deterministic=True)[0])
    try:
        model.learn(session.steps, TakenActions())
    finally:
        np.save(session.folder / "actions.npy", model.replay_buffer.actions[:50].ravel())


def with_ppo(env, session):
    from stable_baselines3 import PPO

    from tutelage.agents.own.stable_baselines import TakenActions

    class Checked(TakenActions):
        def _on_rollout_end(self):
            if not (session.folder / "actions.npy").exists():
                np.save(session.folder / "actions.npy", model.rollout_buffer.actions[:50].ravel())
            seen, taken = (
                own[:, 0]
                for own in (model.rollout_buffer.observations, model.rollout_buffer.actions)
            )
            chances = model.policy.get_distribution(model.policy.obs_to_tensor(seen.ravel())[0])
            given = chances.distribution.logits.detach().numpy()[
                range(len(seen)), taken.ravel().astype(int)
            ]
            session.log(error=abs(given - model.rollout_buffer.log_probs.ravel()).max())

    model = PPO("MlpPolicy", env, 3e-3, n_steps=100, batch_size=50, gamma=0.9, seed=session.seed)
    env.act_with(lambda observation: model.predict(observation, deterministic=True)[0])
    model.learn(10**9, Checked())


@pytest.mark.parametrize("train", [with_dqn, with_ppo])
def test_stable_baselines3_learns_from_the_actions_that_were_taken(train, tmp_path):
    teachers = ["none", {"kind": "early", "noise": 0.1}]
    results = play(tmp_path, train, steps=1000, sessions=2, budget=700, teacher=teachers)
    advised, alone = row_of(results, "early"), row_of(results, "none")
    assert advised["final_reward"] == 1
    assert advised["unaided_reward"] > alone["unaided_reward"] + 0.1
    ledger = results.ledger.filter(session=0).head(50)
    assert (ledger["announced"] != ledger["advised"]).any()
    stored = np.load(results.folder_of(0, teacher="early") / "actions.npy")
    assert stored.tolist() == ledger["advised"].to_list()
    if train is with_ppo:
        assert results.measures["value"].max() < 1e-5


def test_the_example_in_cleanrls_style_learns_and_advice_helps(tmp_path):
    def one_hot():
        return gymnasium.wrappers.FlattenObservation(Lock())

    student = {
        "kind": "external",
        "command": ["python", str(REPOSITORY / "examples/cleanrl_style.py")],
    }
    keys = {
        "steps": 1200,
        "sessions": 2,
        "budget": 400,
        "teacher": ["none", {"kind": "early", "noise": 0.1}],
    }
    results = play(
        tmp_path, student, task=one_hot, expert=lambda place: (place.argmax() + 1) % 3, **keys
    )
    assert row_of(results, "early")["final_reward"] == 1
    assert (
        row_of(results, "early")["unaided_reward"] > row_of(results, "none")["unaided_reward"] + 0.1
    )
    assert Experiment.from_file(REPOSITORY / "examples/cleanrl-style.toml").conditions


def at_random(env, session):
    env.act_with(lambda observation: np.random.randint(3))
    if session.options.get("asks"):
        env.ask_with(lambda place: place == 0)
    while True:
        env.reset()
        ended = False
        while not ended:
            *_, terminated, truncated, info = env.step(np.random.randint(3))
            ended = terminated or truncated
            session.log(advised=info["advised"], action=info["action"])


def counting_its_steps(env, session):
    env.reset()
    for _ in range(session.steps):
        if any(env.step(0)[2:4]):
            env.reset()
    (session.folder / "model").write_text("saved")


def test_the_code_after_a_loop_that_counts_its_steps_runs(tmp_path):
    results = play(tmp_path, counting_its_steps, evaluate_every=0)
    assert (results.folder_of(0) / "model").read_text() == "saved"


def test_a_learner_that_samples_from_its_spaces_repeats_from_the_seed(tmp_path):
    def sampling(env, session):
        session.log(seen=env.observation_space.sample(), drawn=env.np_random.random())
        while True:
            env.reset()
            while not any(env.step(env.action_space.sample())[2:4]):
                pass

    keys = {"teacher": "none", "sessions": 2, "evaluate_every": 0}
    first, again = (play(tmp_path / name, sampling, **keys) for name in ("first", "again"))
    assert first.episodes.equals(again.episodes)
    assert first.measures.equals(again.measures)
    one, other = (first.episodes.filter(session=n)["steps"].to_list() for n in (0, 1))
    assert one != other


def test_a_learner_is_told_what_happened_and_evaluation_changes_nothing(tmp_path):
    student = {"kind": at_random, "may_ask": True, "options": {"asks": True}}
    results = play(tmp_path / "a", student, episodes=12, sessions=2, budget=5)
    assert results.ledger["step"].to_list() == [0] * 10
    told = results.measures.filter(pl.col("value") == 1, name="advised")
    assert told.select("session", "episode").equals(results.ledger.select("session", "episode"))
    last = results.measures.group_by("session", maintain_order=True).last()["total_steps"]
    assert last.equals(results.episodes.filter(episode=11)["total_steps"])
    unevaluated = play(tmp_path / "b", student, episodes=12, sessions=2, budget=5, evaluate_every=0)
    assert unevaluated.episodes.equals(results.episodes)


def stops_early(env, session):
    env.reset()
    env.step(1)


def resets_midway(env, session):
    env.reset()
    env.step(1)
    env.reset()


def gives_no_policy(env, session):
    while True:
        env.reset()
        while not any(env.step(0)[2:4]):
            pass


@pytest.mark.parametrize(
    ("train", "named"),
    [
        (stops_early, "ended after 1 of the session's 40 steps"),
        (resets_midway, "middle of an episode"),
        (gives_no_policy, "env.act_with"),
    ],
)
def test_a_loop_that_breaks_the_rules_is_told_how(train, named, tmp_path):
    with pytest.raises(Fault, match=named):
        play(tmp_path, train)


def test_a_long_update_does_not_trip_the_deadline(tmp_path):
    def loop(env, session):
        env.reset()
        time.sleep(3)
        env.step(0)

    class Slow:
        def __init__(self, session):
            pass

        def choose(self, seen):
            return 0

        def learn(self, transition):
            time.sleep(3)

    results = play(tmp_path, [loop, Slow], steps=1, deadline=0.3, evaluate_every=0)
    assert results.episodes["steps"].to_list() == [1, 1]


@pytest.mark.parametrize(
    "space",
    [
        gymnasium.spaces.Box(-np.inf, np.array([1, 2], "f4")),
        gymnasium.spaces.Box(0, 255, (4, 9, 9), np.uint8),
        gymnasium.spaces.Tuple(
            [gymnasium.spaces.Discrete(3, start=-1), gymnasium.spaces.Discrete(2)]
        ),
        gymnasium.spaces.Dict(
            a=gymnasium.spaces.MultiBinary(3), b=gymnasium.spaces.MultiDiscrete([2, 5])
        ),
    ],
)
def test_a_learners_environment_has_the_tasks_own_spaces(space):
    task = Lock()
    task.observation_space = space
    assert space_of(world_of(task, False)[0].own_form) == space


class Diarist:
    """A student or a teacher."""

    def __init__(self, session):
        self.session = session
        assert not list(session.folder.iterdir())

    def choose(self, seen):
        return int(self.session.rng.integers(3)) if not seen.evaluating else 0

    def learn(self, transition):
        self.session.log(reward=transition.reward)

    def advise(self, question):
        self.session.log(left=question.remaining)
        return question.best

    def finish(self):
        (self.session.folder / "notes").mkdir()
        (self.session.folder / "notes/end.txt").write_text(
            f"{self.session.label} {self.session.number}"
        )


def test_measures_and_files_reach_the_run_and_its_report_from_a_cluster_too(tmp_path):
    from distributed import Client, LocalCluster

    keys = {"teacher": ["none", Diarist], "sessions": 3, "budget": [4, 6]}
    here = play(tmp_path / "here", Diarist, {"report": True}, **keys)
    cluster = LocalCluster(
        n_workers=1, threads_per_worker=1, dashboard_address=None, host="127.0.0.1"
    )
    with cluster, Client(cluster) as client:
        there = play(tmp_path / "there", Diarist, {"client": client, "lanes": 2}, **keys)
    assert_same_play(here, there)
    assert here.measures.equals(there.measures)
    left = there.measures.filter(role="teacher", budget=4, session=1)
    assert left["value"].to_list() == [4, 3, 2, 1]
    for role in ("student", "teacher"):
        folder = there.folder_of(2, role, teacher="Diarist", budget=6)
        assert (folder / "notes/end.txt").read_text() == "Diarist with Diarist at budget 6 2"
    assert "left (teacher)" in (here.folder / "report.html").read_text()
    assert "measures" in here.figures()


def test_a_session_whose_files_were_lost_is_played_again(tmp_path):
    class Dies(Diarist):
        def finish(self):
            if not (tmp_path / "died").exists():
                (tmp_path / "died").touch()
                raise OSError("no luck")
            super().finish()

    with pytest.raises(Fault, match="no luck"):
        play(tmp_path / "out", Dies, sessions=2)
    results = play(tmp_path / "out", Dies, {"keep_stored": True}, sessions=2)
    assert (results.folder_of(1) / "notes/end.txt").exists()


@pytest.mark.parametrize("name", ["file/0/../../../x", "file/0//tmp/x", "file/9/x", "weights"])
def test_nothing_that_is_handed_back_leaves_its_folder(name, tmp_path):
    class Rogue(Diarist):
        def finish(self):
            self.session._outputs.keep = lambda: {name: np.zeros(1, np.uint8)}

    with pytest.raises(Fault, match="neither a log nor a file"):
        play(tmp_path, Rogue)


def test_batches_respect_the_memory_and_cores_that_a_program_declares(tmp_path, monkeypatch):
    class Timed(Diarist):
        def __init__(self, session):
            import os

            self.session = session
            session.log(began=time.time(), threads=int(os.environ.get("OMP_NUM_THREADS", 1)))

        def finish(self):
            time.sleep(0.5)
            self.session.log(ended=time.time())

    def overlap(results):
        began, ended = (results.measures.filter(name=name)["value"] for name in ("began", "ended"))
        return began.max() < ended.min()

    for module in ("admission", "batching"):
        monkeypatch.setattr(
            f"tutelage.orchestrator.execution.{module}.usable_memory", lambda: 2**30
        )
        monkeypatch.setattr(f"tutelage.orchestrator.execution.{module}.usable_cores", lambda: 2)
    two = {"workers": 2}
    assert overlap(play(tmp_path / "plain", Timed, sessions=2))
    assert not overlap(play(tmp_path / "large", {"kind": Timed, "memory": 600}, two, sessions=2))
    wide = play(tmp_path / "wide", {"kind": Timed, "cores": 2}, two | {"lanes": 1}, sessions=2)
    assert not overlap(wide)
    assert wide.measures.filter(name="threads")["value"].to_list() == [2, 2]
    with pytest.raises(BadInput, match="needs 2,000 MiB"):
        play(tmp_path / "huge", {"kind": Timed, "memory": 2000})


def test_the_pages_snippets_run(tmp_path):
    page = (REPOSITORY / "docs/own-learner.md").read_text()
    for text, name in re.findall(r"```python\n(# (\S+)\n.*?)```", page, re.S):
        (tmp_path / name).write_text(text)
    (tmp_path / "experiment.toml").write_text(re.search(r"```toml\n(.*?)```", page, re.S)[1])
    ended = tutelage("run", "experiment.toml", "--out", "results", "--workers", 1, cwd=tmp_path)
    assert ended.returncode == 0, ended.stderr

    def output(script):
        return subprocess.check_output(
            [sys.executable, script], cwd=tmp_path, text=True, timeout=280
        )

    assert re.search("exploration.*model.zip", output("read.py"), re.S)
    assert "unaided_steps" in output("saving.py")
    assert_conforms("student", ["python", "batched.py"], cwd=tmp_path)

    by_one = re.findall(
        r"```python\n(.*?)```", (REPOSITORY / "docs/own-agents.md").read_text(), re.S
    )[1]
    (tmp_path / "single.py").write_text(by_one)
    students = [
        {"kind": "external", "name": n, "command": ["python", f"{n}.py"]}
        for n in ("single", "batched")
    ]
    keys = {"sessions": 4, "episodes": 3, "task": {"kind": "mountain-car", "start": "random"}}
    results = run(
        Experiment(tmp_path, student=students, teacher="regret", **keys),
        tmp_path / "both",
        report=False,
    )
    single, batched = results.episodes.partition_by("student", include_key=False)
    assert single.equals(batched)
    assert single["steps"].min() < 200


def test_a_gymnasium_task_is_filmed_as_an_mp4_and_own_code_needs_its_experiment(tmp_path):
    import av

    keys = {"task": "gym:CartPole-v1", "episodes": 2, "sessions": 1, "teacher": "early"}
    experiment = Experiment(expert=lambda state: int(state[2] + state[3] > 0), **keys)
    run(experiment, tmp_path, workers=1, report=False)
    with pytest.raises(BadInput, match="--experiment"):
        watch(tmp_path)
    with av.open(watch(tmp_path, tmp_path / "film.mp4", experiment=experiment)) as film:
        frames = [frame.to_ndarray(format="gray") for frame in film.decode(video=0)]
    assert len(frames) > 100
    assert (frames[0] != frames[50]).any()
