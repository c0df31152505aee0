"""Mistake correcting over arrays: one call answers every session in a tick."""

import numpy as np

from tutelage.agents.own import SILENT, run_teacher


class Corrector:
    def __init__(self, sessions):
        self.thresholds = np.array([s.options.get("threshold", 1.0) for s in sessions])

    def advise(self, questions):
        mistaken = questions.announced != questions.best
        important = questions.importance > self.thresholds[questions.lane]
        return np.where(mistaken & important, questions.best, SILENT)


run_teacher(Corrector, announcements=True, batched=True)
