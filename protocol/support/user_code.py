"""Calls into users' code, which may be slow, may fail, and may draw from a global generator."""

import inspect
import threading
import traceback
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from .. import rules
from ..errors import BadInput, Fault, with_traceback
from .file_watch import is_users_file, watch_as
from .module_state import ModuleState
from .seeds import global_generators

# Seconds that one call may take, beyond the deadline.
TO_CALL, TO_BUILD = 10.0, 600.0


@dataclass
class Activity:
    """What the heartbeat knows of this process's work."""

    allowance: float | None = None  # for one call; None while nothing excuses a late reply
    calls: int = 0
    lock: threading.Lock = field(default_factory=threading.Lock)  # held to use the role's socket

    def allow(self, allowance: float | None) -> float | None:
        """Returns the allowance that was in force."""
        with self.lock:
            before, self.allowance, self.calls = self.allowance, allowance, self.calls + 1
        return before


ACTIVITY = Activity()


def one_by_one[Item](items: Iterable[Item]) -> Iterator[Item]:
    """The call for each item gets the whole deadline, however many lanes share the reply."""
    for item in items:
        ACTIVITY.calls += 1
        yield item


@contextmanager
def busy(allowance: float | None) -> Iterator[None]:
    before = ACTIVITY.allow(allowance)
    try:
        yield
    finally:
        ACTIVITY.allow(before)


@contextmanager
def running(code: str, label: str, allowance: float = TO_CALL) -> Iterator[None]:
    """Run some `code`, as run.json names it. What it raises becomes a fault of `label`."""
    watch_as(code)
    try:
        with busy(allowance):
            yield
    except Fault, BadInput:
        raise
    except (Exception, SystemExit) as error:
        raise failure(label, error) from error


def takes(function: Any, parameter: str) -> bool:
    with suppress(ValueError):  # compiled code may have no signature
        return parameter in inspect.signature(function).parameters
    return False


def failure(label: str, error: BaseException) -> Fault:
    """Names the exception and the innermost line of the user's. It has the whole traceback too."""
    frames = traceback.extract_tb(error.__traceback__)
    own = [frame for frame in frames if is_users_file(frame.filename)]
    where = "".join(
        f" ({Path(frame.filename).name}, line {frame.lineno}, in {frame.name})"
        for frame in (own or frames)[-1:]
    )
    said = " ".join(str(error).split())[:300]
    fault = Fault(f"the {label} failed: {type(error).__name__}: {said}{where}")
    return with_traceback(fault, "".join(traceback.format_exception(error)))


class ChanceGuard:
    """Stops a batch in which sessions turn out to share a global generator."""

    def __init__(self, role: str) -> None:
        self.role, self.state = role, global_generators()

    def check(self) -> None:
        if global_generators() != self.state:
            reason = f"the {self.role} drew from a global generator, which its sessions share"
            raise Fault(reason, self.role, rules.STANDS_ALONE)


def check_unchanged(state: ModuleState, role: str) -> None:
    """Stops a batch in which sessions turn out to share a variable."""
    state.note_changes()
    if shared := state.changed - state.harmless:
        reason = f"the {role} changed {min(shared)}, which its sessions share"
        raise Fault(reason, role, rules.STANDS_ALONE)
