"""Python runs this as it starts, in a program that Tutelage has started."""

import importlib.util
import os
import sys
from contextlib import suppress
from pathlib import Path

_here = Path(__file__).parent
sys.path[:] = [entry for entry in sys.path if entry != str(_here)]

# By its path and under its own name: this Python may have no Tutelage, or may import it later.
_name = "tutelage.protocol.support.file_watch"
_spec = importlib.util.spec_from_file_location(_name, _here.parent / "file_watch.py")
if _spec and _spec.loader and sys.version_info >= (3, 9):
    sys.modules[_name] = _watch = importlib.util.module_from_spec(_spec)
    _spec.loader.exec_module(_watch)
    _watch.watch_as(os.environ.get(_watch.CODE, ""))

# The installation may have a sitecustomize of its own, which this one has hidden.
_ours = sys.modules.pop("sitecustomize")
with suppress(ImportError):
    importlib.import_module("sitecustomize")
sys.modules.setdefault("sitecustomize", _ours)
