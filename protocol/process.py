"""What every built-in role does first, as a process of its own."""

import gc
import os
import sys
import threading


def become_role() -> None:
    """Call before importing any kernels."""
    threading.Thread(target=_exit_with_parent, daemon=True).start()

    # numba imports all of scipy.linalg to look for a BLAS that no kernel uses, and the collector
    # finds nothing among modules. Together they would be a third of a role's start-up.
    gc.disable()
    sys.modules["scipy"] = None  # type: ignore[assignment]
    from numba.core.registry import cpu_target

    cpu_target.target_context.refresh()
    del sys.modules["scipy"]
    gc.freeze()
    gc.enable()


def _exit_with_parent() -> None:
    """Standard input closes however the parent ends."""
    os.read(sys.stdin.fileno(), 1)
    os._exit(1)
