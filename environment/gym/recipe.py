"""All that a process needs to make a user's environment."""

import copy
import sys
from typing import TYPE_CHECKING, Any

from msgspec import field

from ...protocol.errors import BadInput
from ...protocol.specs import Value
from ...protocol.support.script_objects import is_reference, new_classes, resolve, unpack
from ...protocol.support.user_modules import import_beside, module_of

if TYPE_CHECKING:
    import gymnasium
    from gymnasium.envs.registration import EnvSpec

type Environment = gymnasium.Env[Any, Any]


LIBRARIES = {"MinAtar/": "minatar.gym", "MiniGrid-": "minigrid", "ALE/": "ale_py"}
"""The module that registers the IDs which start in each way."""


class Wrapper(Value, frozen=True):
    name: str  # "module:Name"
    kwargs: dict[str, Any] = field(default_factory=dict)


class Recipe(Value, frozen=True):
    id: str  # "module:ID" imports the module first
    entry_point: str | None  # for an ID that only the calling script may know
    kwargs: dict[str, Any]
    objects: str | None  # the digest of a registration, and of kwargs, that are not plain data
    step_cap: int | None
    home: str  # the experiment's folder
    folder: str  # searched for modules, after the installed packages
    wrappers: list[Wrapper]
    registered_limit: int | None  # counted inside the wrappers, which may repeat actions

    @property
    def label(self) -> str:
        return f"task gym:{self.id}"

    @property
    def module(self) -> str:
        module, _, name = self.id.rpartition(":")
        known = next((own for start, own in LIBRARIES.items() if name.startswith(start)), "")
        if known and known.startswith(module) and not self.entry_point:
            return known
        return module or module_of(self.entry_point or "")

    def registration(self) -> tuple[EnvSpec, dict[str, Any]]:
        """With arguments of its own, which no other environment can change."""
        import gymnasium

        name = self.id.rpartition(":")[2]
        import_beside(self.home, self.folder, self.module)
        spec, objects = unpack(self.objects) if self.objects else (None, {})
        if self.entry_point and spec is None:
            spec = gymnasium.envs.registration.EnvSpec(name, self.entry_point)
        if spec is None and name not in gymnasium.registry:  # MinAtar waits to be asked
            getattr(sys.modules.get(self.module), "register_envs", dict)()
        return spec or gymnasium.spec(name), copy.deepcopy(self.kwargs) | objects

    def make(self) -> Environment:
        """With no `step_cap`, it has no time limit but those inside its entry point."""
        import gymnasium

        with new_classes():
            spec, kwargs = self.registration()
            if self.entry_point and is_reference(self.entry_point):
                environment = _checked(resolve(self.entry_point)(**kwargs), self.id)
            else:
                ours: dict[str, Any] = {
                    "max_episode_steps": self._inner_limit or -1,
                    "disable_env_checker": True,
                }
                environment = gymnasium.make(spec, **kwargs | ours)
                if not self.wrappers:
                    return environment
            for wrapper in self.wrappers:
                import_beside(self.home, self.folder, module_of(wrapper.name))
                wrapped = resolve(wrapper.name)(environment, **copy.deepcopy(wrapper.kwargs))
                environment = _checked(wrapped, wrapper.name)
        if self.step_cap:
            return gymnasium.wrappers.TimeLimit(environment, self.step_cap)
        return environment

    @property
    def _inner_limit(self) -> int | None:
        if not self.wrappers:
            return self.step_cap
        return self.registered_limit and max(self.registered_limit, self.step_cap or 0)


def _checked(made: object, maker: str) -> Environment:
    import gymnasium

    if not isinstance(made, gymnasium.Env):
        raise BadInput(f"{maker} must return a gymnasium.Env, not {made!r:.60}")
    return made


def layers(environment: Environment) -> list[Any]:
    """Its wrappers from the outside in, and then the environment itself."""
    found = [environment]
    while found[-1] is not found[-1].unwrapped:
        found.append(found[-1].env)  # type: ignore[attr-defined]
    return found
