"""Experts: they know what each action is worth. When to say so is the teacher's business."""

from typing import Protocol

from ...protocol.compiled import Array


class Expert(Protocol):
    def appraise(self, questions: Array, values: Array) -> None:
        """For each open question, write the value of every action into that row of `values`."""
