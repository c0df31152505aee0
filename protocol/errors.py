"""The two ways a run can go wrong. Each message is complete enough to show a user."""

import re
from collections.abc import Iterator
from contextlib import contextmanager


class BadInput(ValueError):
    """The user asked for something that cannot be done."""


class Fault(RuntimeError):
    """A run failed: for instance a role broke a rule, died or fell silent."""

    def __init__(self, message: str, role: str | None = None, rule: str | None = None) -> None:
        super().__init__(message)
        self.role = role  # the one at fault, as in "teacher-2"
        self.rule = rule  # one of `rules`

    def reworded(self, message: str) -> Fault:
        fault = type(self)(message)
        vars(fault).update(vars(self))
        return fault


def broke(role: str, rule: str, detail: str) -> Fault:
    return Fault(f"the {role} broke a rule: {rule} ({detail})", role, rule)


def printable(text: str) -> str:
    """A peer's words, with nothing left that a terminal would obey."""
    return "".join(c if c.isprintable() or c in "\n\t" else "?" for c in text)


def out_of_memory(words: str) -> str:
    """From the words of a failed allocation."""
    wanted = re.search(r" to allocate ([\d.]+ \w+)", words)
    detail = f", with {wanted[1]} more wanted" if wanted else ""
    return f"out of memory{detail}: try fewer workers or lanes, or a smaller student"


@contextmanager
def minding_memory(role: str) -> Iterator[None]:
    try:
        yield
    except MemoryError as error:
        raise Fault(f"the {role} ran {out_of_memory(str(error))}") from None


def with_traceback[Failure: (BadInput, Fault)](error: Failure, traceback: str | None) -> Failure:
    """Attach the traceback of users' code. Python shows it, and a run keeps it in its logs."""
    if traceback:
        error.add_note(printable(traceback))
    return error


def traceback_of(error: BaseException) -> str:
    return "".join(getattr(error, "__notes__", ()))
