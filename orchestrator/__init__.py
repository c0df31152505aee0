"""Runs experiments and reads their results.

from tutelage.orchestrator import Experiment, run

results = run(Experiment(sessions=30, budget=100, teacher=[{"kind": "early"}]))
print(results.summary)
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from ..protocol.errors import BadInput, Fault
from ..protocol.support.operating_system import refuse_windows

if TYPE_CHECKING:
    from .experiment.experiment import Experiment
    from .film import watch
    from .loading import Results, load
    from .results.comparison import compare
    from .running import run

__all__ = ["BadInput", "Experiment", "Fault", "Results", "compare", "load", "run", "watch"]

_HOMES = {
    "Experiment": ".experiment.experiment",
    "Results": ".loading",
    "load": ".loading",
    "run": ".running",
    "compare": ".results.comparison",
    "watch": ".film",
}


def __getattr__(name: str) -> Any:
    """Import on first use, so that the command line starts without numba and polars."""
    if name not in _HOMES:
        raise AttributeError(name)
    refuse_windows()
    return getattr(import_module(_HOMES[name], __name__), name)
