"""Turns a run's pieces into its tables and its summary."""

from pathlib import Path
from typing import Any

from . import folder, pieces
from .loading import Results
from .summary import write_summary
from .tables import write_tables


def finish(path: Path, record: dict[str, Any]) -> Results:
    for condition, tag in zip(record["conditions"], record["tags"], strict=True):
        condition["tag"] = tag
    write_tables(path, record)
    record["messages"] = pieces.message_counts(path)
    record["finished_sessions"] = record["experiment"]["sessions"]
    folder.save_record(path, record)  # from here on, `load` reads the new tables
    results = Results(path, record)
    write_summary(path / "summary.csv", results.summary)
    return results
