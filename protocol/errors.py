"""The two ways a run can go wrong. Each message is complete enough to show a user."""


class BadInput(ValueError):
    """The user asked for something that cannot be done."""


class Fault(RuntimeError):
    """A role broke a rule, died or fell silent."""
