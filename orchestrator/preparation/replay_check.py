"""Checks that stored sessions still play as they did, where no digest can tell.

That is after an upgrade of Tutelage or of a library, and for roles whose files cannot be watched:
those that are served elsewhere, and programs that are not Python.
"""

from collections import defaultdict

import numpy as np

from ...protocol.support.arrays import Array
from ...protocol.support.file_watch import TASK_CODE
from ...protocol.support.release import RELEASE
from ..execution.batching import Packing
from ..execution.outcome import Outcome
from ..execution.pairings import SessionSet, reported_sessions
from ..experiment.experiment import Experiment
from ..storage import shards
from ..storage.folder import RunFolder
from ..storage.inputs import libraries
from ..storage.manifest import CodeRecord, Manifest
from ..storage.resume import REMEDY, Mismatch
from .context import RunContext
from .prepare import prepare

Samples = dict[int, list[bytes]]
"""By tag: the records of one session of that condition, in each table."""

_NOT_COMPARED = ("lane", "expert_calls", "diverged")


def needs_replay(manifest: Manifest, experiment: Experiment, served: bool = False) -> bool:
    if manifest.releases[-1:] != [RELEASE]:
        return True
    programs = [
        name for name, code in experiment.code.items() if not code.module and name != TASK_CODE
    ]
    records = [manifest.code.get(name, CodeRecord()) for name in programs]
    unwatched = any(record.reported and not record.watched for record in records)
    upgraded = experiment.code and manifest.libraries != libraries(experiment.code.values())
    return bool(unwatched or upgraded or (served and experiment.code))


def replay_check(context: RunContext, stored: Array, packing: Packing) -> None:
    """Play the first stored session of each condition again, and refuse to go on if it differs."""
    chosen = stored & (stored.cumsum(axis=1) == 1)
    manifest = context.folder.manifest
    if manifest.finished_sessions and not stored.any():
        raise Mismatch(
            f"{context.folder.path} has lost its pieces/, so there is no telling whether its "
            f"tables would come out the same with the software as it is now: {REMEDY}"
        )
    if not chosen.any():
        return
    begun, tags = np.flatnonzero(chosen.any(axis=1)), context.folder.manifest.tags
    conditions = {tags[number]: context.experiment.conditions[number] for number in begun}
    prepared = prepare(context, list(conditions.values()))
    sets = reported_sessions(prepared, list(conditions), chosen[begun])

    earlier, now = _read(context.folder, chosen), _play(context, sets, packing)
    differing = [own for own in sets if now[own.tag] != earlier[own.tag]]
    for tag, played in _play(context, differing, packing).items():
        label = conditions[tag].label
        if played == now[tag] and not context.unrepeatable:
            raise Mismatch(
                f"a session of {label} no longer plays as it did in {context.folder.path}, so some "
                f"code or data has changed: {REMEDY}"
            )
    if differing and not context.unrepeatable:
        label = conditions[differing[0].tag].label
        context.progress.say(f"{label} does not repeat from its seed, so it cannot be checked.")


def _play(context: RunContext, sets: list[SessionSet], packing: Packing) -> Samples:
    config, samples = context.reported_config(), dict[int, list[bytes]]()
    context.progress.begin("Checking stored sessions", len(sets) * config.length)
    context.engine.play(config, sets, packing, _first_sessions, samples.update)
    return samples


def _first_sessions(outcome: Outcome) -> Samples:
    tables = [getattr(outcome.whole(), table) for table in shards.TABLES]
    tags, lanes = np.unique(outcome.lanes[:, 0], return_index=True)  # the first of each class
    return {
        tag: [_content(table[table["lane"] == lane]) for table in tables]
        for tag, lane in zip(tags.tolist(), lanes, strict=True)
    }


def _read(folder: RunFolder, chosen: Array) -> Samples:
    samples: Samples = defaultdict(lambda: [b""] * len(shards.TABLES))
    tags = folder.manifest.tags
    for place, table in enumerate(shards.TABLES):
        stored = shards.read_table(folder.path, table, tags, chosen.shape[1])
        for records, conditions, sessions, firsts, counts in stored:
            for i in np.flatnonzero(chosen[conditions, sessions]):
                own = records[firsts[i] : firsts[i] + counts[i]]
                samples[tags[conditions[i]]][place] = _content(own)
    return samples


def _content(records: Array) -> bytes:
    """Whichever lane they were played in, and whether or not they have the latest columns."""
    names = [name for name in records.dtype.names or () if name not in _NOT_COMPARED]
    return b"".join(records[name].tobytes() for name in names)
