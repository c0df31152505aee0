"""Experts that other libraries trained. Each becomes a function from a state to action values.

It is called on one state at a time, because a network rounds differently for each size of batch,
and a session must not depend on its neighbours.
"""

import json
import zipfile
from collections.abc import Callable
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from ...protocol.errors import BadInput
from ...protocol.support.arrays import Array
from ...protocol.support.file_watch import digest
from ...protocol.support.seeds import same_draws_everywhere
from ...protocol.world import World

Values = Callable[[Any], Array]


def open_sb3(path: str, world: World) -> Values:
    """The Q-values of a DQN, or the logits of a PPO or an A2C."""
    import torch

    policy = _sb3_policy(path, digest(Path(path)))
    if getattr(policy.action_space, "n", None) != world.actions:
        raise BadInput(
            f"{path} was trained for the actions {policy.action_space}, and this task has "
            f"{world.actions}"
        )
    wanted = getattr(policy.observation_space, "spaces", None)

    def values(observation: Any) -> Array:
        if isinstance(wanted, dict) and isinstance(observation, dict):
            observation = {key: np.asarray(observation[key]) for key in wanted}
        try:
            tensor = policy.obs_to_tensor(observation)[0]
        except ValueError, AssertionError:
            raise BadInput(
                f"{path} was trained on the observations {policy.observation_space}, which this "
                "task's are not: give it the same task.wrappers"
            ) from None
        with torch.inference_mode():
            if hasattr(policy, "q_net"):
                return np.asarray(policy.q_net(tensor)[0])
            return np.asarray(policy.get_distribution(tensor).distribution.logits[0])

    return values


@lru_cache(4)
def _sb3_policy(path: str, _digest: str) -> Any:
    import stable_baselines3
    import torch

    try:
        with zipfile.ZipFile(path) as archive:
            saved = json.loads(archive.read("data"))
    except zipfile.BadZipFile, KeyError, ValueError:
        raise BadInput(f"{path} is not a model that Stable-Baselines3 saved") from None
    marks = {"exploration_fraction": "DQN", "clip_range": "PPO", "gae_lambda": "A2C"}
    if not (name := next((name for mark, name in marks.items() if mark in saved), None)):
        raise BadInput(f"{path} holds no DQN, PPO or A2C")
    torch.set_num_threads(1)  # its trio has one core
    # None of these is needed to act. Schedules are pickled code, which another Python may not run.
    unused = {"buffer_size": 1, "seed": None, "learning_rate": 0.0, "clip_range": 0.0}
    unused |= {"lr_schedule": None, "exploration_schedule": None}
    with same_draws_everywhere():
        model = getattr(stable_baselines3, name).load(path, device="cpu", custom_objects=unused)
    model.policy.set_training_mode(False)
    return model.policy


def open_onnx(path: str, world: World) -> Values:
    """The model has an input for each array of an observation. Its first output is the answer."""
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    try:
        model = onnxruntime.InferenceSession(
            Path(path).read_bytes(), options, providers=["CPUExecutionProvider"]
        )
    except Exception as error:  # its errors have no common class
        raise BadInput(f"{path} is not an ONNX model that can be run: {error}") from None
    form, inputs, first = world.own_form, model.get_inputs(), [model.get_outputs()[0].name]
    leaves = form.leaves()
    by_name = {leaf.name: place for place, leaf in enumerate(leaves)}
    if all(own.name in by_name for own in inputs):
        places = [by_name[own.name] for own in inputs]
    elif len(inputs) == len(leaves):
        places = list(range(len(leaves)))
    else:
        raise BadInput(
            f"{path} has the inputs {[own.name for own in inputs]}, and this task's observations "
            f"have {len(leaves)} arrays"
        )
    feeds = [
        (own.name, place, _dtype(own.type), _shape(own, leaves[place].shape, path))
        for own, place in zip(inputs, places, strict=True)
    ]

    def values(observation: Any) -> Array:
        parts = form.take_apart([observation])
        given = {
            name: np.array(parts[at], dtype).reshape(shape) for name, at, dtype, shape in feeds
        }
        return np.asarray(model.run(first, given)[0])

    return values


def _dtype(name: str) -> str:
    inner = name.removeprefix("tensor(").removesuffix(")")
    return {"float": "float32", "double": "float64"}.get(inner, inner)


def _shape(wanted: Any, shape: list[int], path: str) -> list[int]:
    """One observation as the input takes it: in a batch or alone, and as it is or flattened."""
    size = int(np.prod(shape))
    for option in ([1, *shape], shape, [1, size], [size]):
        sides = zip(wanted.shape, option, strict=False)
        if len(wanted.shape) == len(option) and all(
            not isinstance(a, int) or a == b for a, b in sides
        ):
            return option
    raise BadInput(
        f"{path} takes {wanted.name!r} in the shape {wanted.shape}, and this task gives {shape}"
    )
