"""The two ways a run can go wrong. Each message is complete enough to show a user."""


class BadInput(ValueError):
    """The user asked for something that cannot be done."""


class Fault(RuntimeError):
    """A role broke a rule, died or fell silent."""


def broke(role: str, rule: str, detail: str) -> Fault:
    return Fault(f"the {role} broke a rule: {rule} ({detail})")


def culprit(fault: object) -> str:
    """The role at fault: every message starts by naming it, as in "the teacher broke a rule"."""
    return str(fault).removeprefix("the ").partition(" ")[0]


def printable(text: str) -> str:
    """A peer's words, with nothing left that a terminal would obey."""
    return "".join(c if c.isprintable() or c in "\n\t" else "?" for c in text)
