"""Loads numba quickly. This module imports no kernel, so a process may fork after using it."""

import gc
import sys


def load_numba() -> None:
    """A process of ours calls this before it imports any kernels, or scipy."""
    # numba imports all of scipy.linalg to look for a BLAS that no kernel uses, and the collector
    # finds nothing among modules. Together they would be a third of a role's start-up.
    gc.disable()
    hidden = sys.modules.setdefault("scipy", None) is None  # type: ignore[arg-type]
    from numba.core.registry import cpu_target

    cpu_target.target_context.refresh()
    if hidden:  # one that is loaded must stay, or it would be loaded again without its parts
        del sys.modules["scipy"]
    gc.freeze()
    gc.set_threshold(100_000)  # at the usual 700, each tick of a Python task would set it off
    gc.enable()
