"""All that a process needs to make a user's environment."""

import copy
from typing import TYPE_CHECKING, Any, TypeAlias

from ...protocol.specs import Value
from ...protocol.support.script_objects import unpack
from ...protocol.support.user_modules import import_beside

if TYPE_CHECKING:
    import gymnasium
    from gymnasium.envs.registration import EnvSpec

Environment: TypeAlias = "gymnasium.Env[Any, Any]"


class Recipe(Value, frozen=True):
    id: str  # "module:ID" imports the module first
    entry_point: str | None  # for an ID that only the calling script may know
    kwargs: dict[str, Any]
    objects: str | None  # the digest of a registration, and of kwargs, that are not plain data
    step_cap: int | None
    home: str  # the experiment's folder
    folder: str  # searched for modules, after the installed packages

    @property
    def label(self) -> str:
        return f"task gym:{self.id}"

    @property
    def module(self) -> str:
        return self.id.rpartition(":")[0] or (self.entry_point or "").partition(":")[0]

    def registration(self) -> tuple["EnvSpec", dict[str, Any]]:
        """With arguments of its own, which no other environment can change."""
        import gymnasium

        name = self.id.rpartition(":")[2]
        import_beside(self.home, self.folder, self.module)
        spec, objects = unpack(self.objects) if self.objects else (None, {})
        if self.entry_point and spec is None:
            spec = gymnasium.envs.registration.EnvSpec(name, self.entry_point)
        return spec or gymnasium.spec(name), copy.deepcopy(self.kwargs) | objects

    def make(self) -> Environment:
        """With no `step_cap`, it has no time limit but those inside its entry point."""
        import gymnasium

        spec, kwargs = self.registration()
        ours: dict[str, Any] = {
            "max_episode_steps": self.step_cap or -1,
            "disable_env_checker": True,
        }
        return gymnasium.make(spec, **kwargs | ours)


def layers(environment: Environment) -> list[Any]:
    """Its wrappers from the outside in, and then the environment itself."""
    found = [environment]
    while found[-1] is not found[-1].unwrapped:
        found.append(found[-1].env)  # type: ignore[attr-defined]
    return found
