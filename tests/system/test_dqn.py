"""The neural student: its equations against plain versions, and then whole runs."""

import sys

import numpy as np
import pytest
import textbook_dqn as textbook
from clusters import assert_identical, dask_cluster
from jax import numpy as jnp
from peers import EXAMPLES, assert_same_play, external
from support import WORLD, one_row, row_of

from tutelage.agents.network import Inputs, first_weights, forward, layers_in
from tutelage.agents.students.dqn import networks, replay
from tutelage.agents.students.dqn.losses import DoubleQ, Imitation, WithMargin, averaged_outputs
from tutelage.agents.students.dqn.networks import Design, Networks
from tutelage.agents.students.dqn.settings import PRESETS
from tutelage.orchestrator import BadInput, Experiment, Fault, run
from tutelage.orchestrator.conformance import assert_conforms
from tutelage.protocol import rows
from tutelage.protocol.world import StateForm, World

MASKED = World(actions=3, low=WORLD.low, high=WORLD.high, discrete=False, step_cap=6, masked=True)
AS_THEY_ARE = Inputs.of(WORLD, [0, 0], [1, 1])
SMALL = {"kind": "dqn", "hidden": 16, "batch_size": 16, "train_every": 4, "learning_starts": 100}
CAR = {
    "task": {"kind": "mountain-car", "start": "random", "step_cap": 100},
    "expert": {"kind": "optimal", "segments": 40},
    "sessions": 3,
    "steps": 1200,
    "evaluate_every": 400,
    "budget": 20,
    "student": [
        SMALL | {"name": use, "advice": use, "buffer_size": 500} for use in ("imitate", "margin")
    ],
    "teacher": ["none", "regret"],
}
BALANCER = """
import numpy as np

def values(state):
    lean = np.dot(state, [0.1, 0.5, 10, 2])
    return [-lean, lean]
"""
NODE = external(["node", EXAMPLES / "network_teacher.js"], name="node")


def play(folder, keys, **options):
    folder.mkdir(exist_ok=True)
    options = {"transport": "direct", "workers": 1, "report": False} | options
    return run(Experiment(folder, **keys), folder / "out", **options)


def design_of(outputs, inputs=AS_THEY_ARE):
    return Design(inputs, inputs.sizes(0, [7, 5], outputs), learning_rate=0.01, target_rate=0.2)


def some_layers(sizes, seed=0):
    return layers_in(3 * first_weights(seed, sizes), sizes)


def some_transitions(random, world, heads):
    """The same batch for us and for the textbook, and the heads that learn from each row."""
    ours, plain, learning = replay.blank_batch(1, world, 8, heads * (heads > 1)), [], []
    ours.states[:] = 3 * random.normal(size=ours.states.shape)
    for state, reached, numbers in zip(*ours.states[0], ours.numbers[0], strict=True):
        head = int(random.integers(3)), random.normal(), random.choice([0, 0.9, 0.729])
        allowed = random.permutation(3)[: random.integers(1, 3) if world.masked else 3].tolist()
        sampled = random.random(heads) < 0.5
        numbers[:] = (
            *head,
            *np.isin(range(3 * world.masked), allowed),
            *sampled[: heads * (heads > 1)],
        )
        plain.append(textbook.Transition(state, *head, reached, allowed))
        learning.append(np.flatnonzero(sampled) if heads > 1 else [0])
    return replay.Transitions(*(own[0] for own in ours)), plain, learning


@pytest.fixture(params=[True, False], ids=["in turns", "at once, as on a GPU"])
def either_way_over_lanes(request, monkeypatch):
    monkeypatch.setattr(networks, "ON_CPU", networks.ON_CPU and request.param)
    for name in ("_learner", "_repeated_learner", "_reader"):
        monkeypatch.setattr(networks, name, getattr(networks, name).__wrapped__)  # uncached


@pytest.mark.usefixtures("either_way_over_lanes")
@pytest.mark.parametrize(
    ("world", "heads"), [(WORLD, 1), (MASKED, 1), (MASKED, 3)], ids=["plain", "masks", "heads"]
)
def test_updates_are_the_textbooks(world, heads):
    random, loss = np.random.default_rng(0), DoubleQ(3, world.masked)
    ours = Networks(design_of(3 * heads), [1, 2], "q", alike=False)
    plain = [
        textbook.DoubleDqn(ours.layers(n), ours.layers(n, second=True), 3, 0.01, 0.2)
        for n in range(2)
    ]
    for update in range(12):
        wanted = np.array([update % 3 == 1, True])
        batches, *given = zip(*(some_transitions(random, world, heads) for _ in plain), strict=True)
        ours.learn(loss, wanted, replay.Transitions(*map(np.stack, zip(*batches, strict=True))))
        for lane in np.flatnonzero(wanted):
            plain[lane].update(*(own[lane] for own in given))

    for lane, own in enumerate(plain):
        assert min(np.abs(own.errors)) < 1 < max(np.abs(own.errors))  # both parts of Huber's loss
        for second, expected in ((False, own.layers), (True, own.target)):
            for layer, plain_layer in zip(ours.layers(lane, second), expected, strict=True):
                for part, plain_part in zip(layer, plain_layer, strict=True):
                    np.testing.assert_allclose(part, plain_part, atol=1e-5)


@pytest.mark.parametrize(("size", "n_steps"), [(100, 3), (7, 3), (3, 5), (7, 1)])
def test_returns_stop_at_an_episodes_end_and_at_the_latest_step(size, n_steps):
    random, batch = np.random.default_rng(0), replay.blank_batch(1, MASKED, 600, 0)
    memory, history = replay.empty_replay([5], MASKED, size, batch, 0.9, n_steps), []
    episodes = [(6, 1, 0), (1, 1, 0), (5, 0, 1), (2, 1, 1), (1, 0, 1), (9, 0, 0)]
    for length, terminated, truncated in episodes:
        for step in range(length + 1):
            seen = {
                "state": [len(history), -len(history)],
                "reward": random.normal(),
                "terminated": terminated and step == length,
                "truncated": truncated and step == length,
                "mask": random.permutation([1, 1, 0]),
            }
            row = one_row(rows.observation(MASKED), **seen)[0]
            memory.add_step(row, np.float32(seen["state"]), seen["reward"])
            history.append(seen | {"action": int(random.integers(3))})
            memory.add_action(0, history[-1]["action"])
            if len(history) == 1:
                continue

            memory.draw_batch(0)
            firsts, places = np.unique(batch.states[0, 0, :, 0].astype(int), return_index=True)
            stored = range(max(len(history) - size, 0), len(history) - 1)
            assert firsts.tolist() == [
                n for n in stored if not (history[n]["terminated"] or history[n]["truncated"])
            ]
            for first, place in zip(firsts, places, strict=True):
                numbers, plain = (
                    batch.numbers[0, place],
                    textbook.n_step(history, first, n_steps, 0.9),
                )
                assert batch.states[0, :, place].tolist() == [plain.state, plain.reached]
                np.testing.assert_allclose(numbers[: replay.MASK], plain[1:4], atol=1e-6)
                assert np.flatnonzero(numbers[replay.MASK :]).tolist() == plain.allowed


@pytest.mark.parametrize("xp", [np, jnp], ids=["numpy", "jax"])
@pytest.mark.parametrize(
    ("shape", "channels", "strides"), [((7, 9, 3), 2, (1,)), ((2, 43, 50), 0, (4, 2))]
)
def test_convolutions_are_a_plain_loops(shape, channels, strides, xp):
    world = World(3, [], [], False, 6, StateForm(list(shape), "uint8"))
    inputs = Inputs.of(world, [], [100.0])
    assert inputs.strides == strides
    layers = some_layers(inputs.sizes(4, [5], 3))
    images = np.random.default_rng(0).integers(256, size=(2, *shape), dtype=np.uint8)
    ours = forward(xp, inputs, layers, xp.asarray(images.reshape(2, -1)))
    for values, image in zip(ours, images, strict=True):
        units = np.moveaxis(image, channels, -1) / 100
        for (weights, biases), stride in zip(layers, strides, strict=False):
            units = np.maximum(textbook.convolve(units, weights, stride) + biases, 0)
        plain = textbook.outputs(layers[len(strides) :], units.ravel())
        np.testing.assert_allclose(values, plain, atol=1e-4)
    assert not np.allclose(*ours)


def some_advice():
    """Examples for us; and each one's state, advised action and rivals. Some are pairs."""
    random, pieces, plain = np.random.default_rng(0), replay.no_pieces([0], MASKED, 12), []
    for number in range(12):
        state, (advised, other, third) = np.float32(random.normal(size=2)), random.permutation(3)
        mask, worse = np.ones(3), other if number % 3 == 1 else -1
        mask[third] = number % 3 != 2
        seen = one_row(rows.observation(MASKED), mask=mask)[0]
        pieces.add_piece(seen, state, one_row(rows.ADVICE, action=advised, worse=worse)[0])
        plain.append((state, advised, [other] if number % 3 else [other, third]))
    return replay.Examples(pieces.states[0], pieces.labels[0], 0), plain


def test_the_margin_loss_is_added_for_the_last_head():
    design, td, (examples, advice) = design_of(6), DoubleQ(3, False), some_advice()
    layers, target = some_layers(design.sizes), some_layers(design.sizes, 1)
    batch, *_ = some_transitions(np.random.default_rng(0), WORLD, 1)
    shortfalls = [
        textbook.margin_loss(textbook.outputs(layers, state)[3:], *piece, margin=0.3)
        for state, *piece in advice
    ]
    assert min(shortfalls) == 0 < max(shortfalls)
    rehearsed = examples.states[None], examples.labels[None], None
    whole = WithMargin(td, 0.3)(design, layers, target, (batch, rehearsed, 0.5))
    added = float(whole - td(design, layers, target, batch))
    assert added == pytest.approx(0.5 * np.mean(shortfalls), abs=1e-4)


def test_the_imitation_loss_is_cross_entropy_and_spares_the_shortcut_from_decay():
    design, (examples, advice) = design_of(3, Inputs.read(AS_THEY_ARE.arrays())), some_advice()
    *deep, shortcut = layers = some_layers(design.sizes)
    surprises = [
        textbook.cross_entropy(
            textbook.outputs(deep, state) + textbook.outputs([shortcut], state), *piece
        )
        for state, *piece in advice
    ]
    plain = np.mean(surprises) + 0.01 * sum(np.square(weights).sum() for weights, _ in deep)
    assert float(Imitation(0.01)(design, layers, None, examples)) == pytest.approx(plain, rel=1e-5)


@pytest.mark.usefixtures("either_way_over_lanes")
def test_repeated_updates_are_single_ones_and_each_lane_reads_its_own_network():
    repeated, single, untaught = (Networks(design_of(3), [1, 2], "imitation") for _ in range(3))
    (states, labels, _), _ = some_advice()
    batches = states.reshape(2, 2, 3, -1), labels.reshape(2, 2, 3, -1), np.zeros((2, 2), "i4")
    second = np.array([False, True])
    repeated.learn(Imitation(), second, replay.Examples(*batches), repeated=True)
    for number in range(2):
        single.learn(Imitation(), second, replay.Examples(*(own[:, number] for own in batches)))

    read = repeated.read(averaged_outputs, np.array([True, True]), states[:2])
    for lane, expected in enumerate([untaught, single]):
        plain = textbook.outputs(expected.layers(lane, second=True), states[lane])
        np.testing.assert_allclose(read[lane], plain, atol=1e-5)
    assert not np.allclose(read[1], untaught.read(averaged_outputs, second, states[:2])[1])


@pytest.fixture(scope="module")
def car(tmp_path_factory):
    results = play(tmp_path_factory.mktemp("car"), CAR)
    advised = results.sessions.filter(teacher="regret")
    assert advised["advice"].min() > 0
    assert advised["steps"].n_unique() > 3
    return results


on_the_car = pytest.mark.xdist_group("dqn on the car")


@on_the_car
@pytest.mark.parametrize("options", [{"lanes": 1}, {"transport": "zmq", "workers": 2}], ids=str)
def test_no_way_of_running_changes_a_session(options, car, tmp_path):
    assert_identical(play(tmp_path, CAR, **options).folder, car.folder)


@on_the_car
def test_dask_changes_no_session(car, tmp_path):
    with dask_cluster(tmp_path / "cluster", "ash") as cluster:
        there = play(tmp_path, CAR, client=cluster.client, workers=None, transport="zmq")
    assert_identical(there.folder, car.folder)


@on_the_car
def test_a_run_that_is_extended_is_the_same(car, tmp_path):
    play(tmp_path, CAR | {"sessions": 1, "teacher": "regret"})
    extended = play(tmp_path, CAR)
    assert_same_play(extended, car)
    assert extended.evaluations.equals(car.evaluations)
    assert extended.summary.equals(car.summary)


@on_the_car
def test_evaluation_changes_no_training(car, tmp_path):
    unevaluated = play(tmp_path, CAR | {"evaluate_every": 0})
    assert len(car.evaluations) == 12 * 3
    assert_same_play(unevaluated, car)


@pytest.mark.parametrize("preset", PRESETS)
def test_a_preset_asks_and_its_sessions_are_their_own(preset, tmp_path):
    """Alone, each is evaluated at other times too."""
    keys = CAR | {"sessions": 2, "steps": 600, "budget": 1000, "teacher": "early"}
    quick = {"preset": preset, "learning_rate": 0.01, "train_every": 1, "learning_starts": 20}
    quick |= {"ask_threshold": 0.02} if preset == "rcmp" else {}  # so few units agree slowly
    keys |= {"student": SMALL | quick, "evaluate_every": 250}
    together = play(tmp_path / "together", keys)
    assert together.summary["student"].to_list() == [preset]
    assert all(0 < pieces < 600 for pieces in together.sessions["advice"])
    assert_same_play(play(tmp_path / "alone", keys | {"evaluate_every": 0}, lanes=1), together)


@pytest.fixture(scope="module")
def pole(tmp_path_factory):
    folder = tmp_path_factory.mktemp("pole")
    (folder / "balancer.py").write_text(BALANCER)
    keys = {
        "task": {"kind": "gym:CartPole-v1", "step_cap": 200},
        "expert": {"kind": "function", "function": "balancer:values"},
        "sessions": 3,
        "steps": 4000,
        "budget": 50,
        "student": "dqn",
        "teacher": ["none", "regret", {"kind": "regret", "name": "wrong", "noise": 1}],
        "save_students": True,
    }
    return play(folder, keys)


@pytest.mark.xdist_group("dqn on the pole")
def test_a_little_advice_makes_it_learn(pole):
    advised, alone = (pole.sessions.filter(teacher=name)["score"] for name in ("regret", "none"))
    assert advised.min() > alone.max()
    assert advised.mean() > 0.8 > alone.mean() + 0.15


@pytest.mark.xdist_group("dqn on the pole")
def test_a_wholly_wrong_teacher_loses_the_lead(pole):
    """Its imitator falls sooner than random play does, which scores 0."""
    assert pole.sessions.filter(teacher="wrong")["late_score"].min() > 0.2
    assert row_of(pole, "wrong")["late_score"] > 0.95 * row_of(pole, "none")["late_score"]


def test_every_policy_keeps_to_the_mask_and_so_does_the_node_teacher(tmp_path):
    """On Taxi an illegal pick-up or drop-off costs 10, and any other step costs at most 1."""
    task = {"kind": "gym:Taxi-v4", "mask": True, "step_cap": 30}
    keys = {
        "task": task,
        "expert": {"kind": "learned", "learners": 1, "steps": 200, "student": SMALL},
        "sessions": 1,
        "steps": 400,
        "evaluate_every": 100,
        "budget": 40,
        "student": [
            SMALL,
            SMALL | {"name": "margin", "advice": "margin"},
            SMALL | {"preset": "air"},
        ],
        "teacher": [{"kind": "mistake-correcting", "threshold": 0}, NODE],
    }
    results = play(tmp_path, keys, transport="zmq")
    for played in (results.episodes, results.evaluations):
        assert (played["reward"] >= -played["steps"]).all()
    assert results.sessions["advice"].min() > 0
    assert_same_play(results, results, "mistake-correcting", "node")


def test_it_learns_an_expert_and_takes_advice_on_minatar(tmp_path):
    student = SMALL | {"filters": 2}
    keys = {
        "task": {"kind": "gym:MinAtar/Breakout-v1", "step_cap": 30},
        "expert": {"kind": "learned", "learners": 1, "steps": 200, "student": student},
        "sessions": 2,
        "steps": 300,
        "budget": 10,
        "student": student,
        "teacher": "early",
    }
    results = play(tmp_path, keys)
    assert results.sessions["advice"].to_list() == [10, 10]
    assert results.episodes["steps"].sum() == 600
    assert not results.sessions["diverged"].any()
    (stored,) = tmp_path.glob("out/experts/*.npz")
    with np.load(stored) as file:
        assert file["weights-0"].shape == (3, 3, 4, 2)

    keys |= {"expert": {"kind": "learned", "load": str(stored)}, "student": "random"}
    with pytest.raises(Fault, match="needs short vectors as states, not images"):
        play(tmp_path / "node", keys | {"teacher": NODE}, transport="zmq")


SOLVABLE = """
import gymnasium
from pathlib import Path
from gymnasium.envs.classic_control import CartPoleEnv

class Counted(CartPoleEnv):
    def step(self, action):
        with Path(__file__).with_name("steps").open("a") as tally:
            tally.write(".")
        return super().step(action)

gymnasium.register("Solvable-v0", Counted, max_episode_steps=20, reward_threshold=18)
"""


def test_its_expert_is_a_dqn_that_stops_when_the_task_is_solved(tmp_path):
    (tmp_path / "solvable.py").write_text(SOLVABLE)
    keys = {
        "task": "gym:solvable:Solvable-v0",
        "expert": {"learners": 1, "steps": 40_000},
        "sessions": 1,
        "steps": 100,
        "evaluate_every": 0,
        "student": SMALL,
        "teacher": "early",
    }
    results = play(tmp_path, keys)
    (expert,) = results.manifest.experts
    assert (expert["kind"], expert["poor"]) == ("learned", False)
    assert 2000 < (tmp_path / "steps").stat().st_size < 20_000
    (stored,) = tmp_path.glob("out/experts/*.npz")
    with np.load(stored, allow_pickle=False) as file:
        shapes = {name: file[name].shape for name in file}
    assert [shapes[f"weights-{n}"] for n in range(4)] == [(4, 64), (64, 64), (64, 2), (4, 2)]


@pytest.mark.xdist_group("dqn on the pole")
def test_the_node_teacher_conforms_and_gives_the_built_in_ledger(pole, tmp_path):
    """Its expert is a saved imitator, which has hidden layers and a shortcut."""
    assert_conforms("teacher", ["node", "network_teacher.js"], cwd=EXAMPLES)
    saved = min(pole.folder.glob("sessions/*-regret-*/*/student/student.npz"))
    with np.load(saved) as file:
        assert file["weights-3"].any()
    keys = {
        "task": {"kind": "gym:CartPole-v1", "step_cap": 200},
        "expert": {"kind": "learned", "load": str(saved)},
        "sessions": 2,
        "steps": 400,
        "student": "random",
        "teacher": [
            {"kind": "mistake-correcting", "threshold": 1.5},
            NODE | {"options": {"threshold": 1.5}},
        ],
    }
    results = play(tmp_path, keys, transport="zmq")
    assert set(results.ledger["advised"]) == {0, 1}
    assert_same_play(results, results, "mistake-correcting", "node")


def test_a_list_of_lists_sweeps_the_layers(tmp_path):
    keys = CAR | {"sessions": 1, "steps": 50, "evaluate_every": 0, "teacher": "none"}
    student = SMALL | {"hidden": [[16], [8, 4]]}
    assert len(play(tmp_path, keys | {"student": student, "save_students": True}).summary) == 2
    layers = []
    for saved in tmp_path.glob("out/sessions/*/0/student/student.npz"):
        with np.load(saved) as file:
            layers.append([len(file[name]) for name in sorted(file) if "biases" in name][:-2])
    assert sorted(layers) == [[8, 4], [16]]


def test_a_learning_rate_that_blows_up_is_reported(tmp_path):
    """Its values are absurd, and yet finite."""
    student = SMALL | {"hidden": [[16, 16]], "learning_rate": [0.001, 1e6]}
    keys = CAR | {"sessions": 2, "steps": 400, "student": student, "teacher": "none"}
    assert play(tmp_path, keys).summary["diverged"].to_list() == [0, 2]


def test_without_jax_it_is_refused_in_one_line(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "jax", None)
    with pytest.raises(BadInput, match=r"^[^\n]*'dqn' needs jax: install [^\n]*`neural` extra$"):
        play(tmp_path, CAR)
    assert not (tmp_path / "out").exists()
