"""Times the whole `tutelage run` command."""

import json
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import polars as pl
import psutil

TUTELAGE = str(Path(sys.executable).with_name("tutelage"))


class Timed(NamedTuple):
    seconds: float
    steps: int
    messages: dict[str, int]
    trio_megabytes: float  # the peak of all child processes together, shared pages counted once

    @property
    def rate(self) -> float:
        return self.steps / self.seconds


def time_command(keys: dict[str, Any], *options: str, watch_memory: bool = False) -> Timed:
    """Run an experiment into a new folder, from start-up to the report.

    Only training steps are counted, so there is no evaluation unless the keys ask for it.
    """
    keys = {"evaluate_every": 0} | keys
    with tempfile.TemporaryDirectory() as folder:
        file, out = Path(folder, "experiment.toml"), Path(folder, "out")
        given = [(key, value) for key, value in keys.items() if value is not None]
        file.write_text("".join(f"{key} = {_toml(value)}\n" for key, value in given))
        start, peak = time.perf_counter(), 0
        command = [TUTELAGE, "run", str(file), "--out", str(out), *options]
        with psutil.Popen(command, stdout=subprocess.DEVNULL) as process:
            while watch_memory and process.poll() is None:
                with suppress(psutil.Error):
                    children = process.children(recursive=True)
                    peak = max(peak, sum(child.memory_full_info().pss for child in children))
                time.sleep(0.2)
            if process.wait():
                raise SystemExit(f"the run failed: {keys}")
        seconds = time.perf_counter() - start
        steps = int(pl.read_parquet(out / "episodes.parquet")["steps"].sum())
        return Timed(
            seconds, steps, json.loads((out / "run.json").read_text())["messages"], peak / 1e6
        )


def _toml(value: Any) -> str:
    if isinstance(value, dict):
        return "{" + ", ".join(f"{key} = {_toml(item)}" for key, item in value.items()) + "}"
    return f"[{', '.join(map(_toml, value))}]" if isinstance(value, list) else json.dumps(value)
