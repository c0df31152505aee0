"""Keeps docs/protocol.md true: its row layouts, fields and limits, and its appendix's exchange."""

import re
import threading
from contextlib import closing
from typing import get_args

import msgpack
import numpy as np
import pytest
from peers import EXAMPLES
from support import REPOSITORY

from tutelage.agents.experts.tiled import from_table
from tutelage.orchestrator.conformance import CHECKS
from tutelage.orchestrator.execution.trio import LaunchOptions, Trio
from tutelage.orchestrator.replay.reading import find_records, read_record
from tutelage.protocol import messages, rows
from tutelage.protocol.specs import Batch, Brief, Lane, Spec
from tutelage.protocol.transport import connection
from tutelage.protocol.world import StateForm, World

SPECIFICATION = (REPOSITORY / "docs/protocol.md").read_text()
MASKED = World(7, [0.0] * 5, [1.0] * 5, False, 10, masked=True)


def section(title):
    return re.search(rf"^#+ {title}\n(.*?)(?=^#+ |\Z)", SPECIFICATION, re.M | re.S)[1]


def real_exchange(folder):
    """One step of Mountain Car between the built-in student and the example teacher."""
    expert = from_table(np.array([[0.0, 0.0, 2.0]]), 2, 0)
    student = Brief([Lane(0, 11, budget=5)], [Spec("sarsa")])
    teacher = Brief([Lane(0, 12, budget=5)], [Spec("external", {}, {"expert": "e"})], {"e": expert})
    batch = Batch(Spec("mountain-car", {"step_cap": 1}), 1, [10], [0], student, [teacher])
    launch = LaunchOptions(60.0, EXAMPLES, folder)
    with closing(Trio(((), ("python", "teacher.py")), launch, threading.Event())) as trio:
        list(trio.play(batch))
    entries = read_record(*find_records(folder))
    return [e for e in entries if "orchestrator" not in (e.sender, e.receiver)]


def in_words(value):
    if isinstance(value, bytes):
        return f"{len(value)} bytes"
    return "a map" if isinstance(value, dict) else "nil" if value is None else str(value).lower()


def spelled_out(entry):
    """The message's bytes, with a line or more for each field."""
    lines, pieces = [f"{entry.sender} > {entry.receiver}"], [entry.data[:1]]
    notes = [f"a map of {entry.data[0] - 0x80}"]
    for key, value in msgpack.unpackb(entry.data).items():
        pieces.append(msgpack.packb(key) + msgpack.packb(value))
        notes.append(f"{key}: {in_words(value)}")
    assert b"".join(pieces) == entry.data
    for piece, note in zip(pieces, notes, strict=True):
        for start in range(0, len(piece), 24):
            lines.append(
                f"  {piece[start : start + 24].hex(' '):73}{'' if start else note}".rstrip()
            )
    return "\n".join(lines)


def transcript(folder):
    said = [e for e in real_exchange(folder) if msgpack.unpackb(e.data)["type"] != "busy"]
    return "\n".join(map(spelled_out, said))


def test_the_exchange_is_a_real_one(tmp_path):
    appendix = (REPOSITORY / "docs/protocol-exchange.md").read_text()
    assert f"```text\n{transcript(tmp_path)}\n```" in appendix


@pytest.mark.parametrize(
    ("title", "row"),
    [
        ("Observation", rows.observation(MASKED, look_ahead=True, in_steps=True)),
        ("Question", rows.question(MASKED, in_steps=True, frame=(2, 4, 3))),
        ("Announcement", rows.ANNOUNCEMENT),
        ("Advice", rows.ADVICE),
        ("Step", rows.STEP),
    ],
)
def test_row_layouts(title, row):
    def value(formula):
        return eval(formula, {"D": 5, "A": 7, "S": 40, "M": 7, "T": 8, "H": 2, "W": 4})

    table = re.findall(r"^\| `(.+?)` \| `(\w+)` \| `(\w+)(?:\[(.+)\])?` \|", section(title), re.M)
    documented = [
        (value(offset), name, kind, np.atleast_1d(value(shape)).tolist() if shape else [])
        for offset, name, kind, shape in table
    ]
    assert documented == [
        (offset, name, field.base.name, list(field.shape))
        for name, (field, offset) in row.fields.items()
    ]


def test_every_message_and_field_is_specified():
    for kind in get_args(messages.AnyMessage):
        (line,) = re.findall(rf"^\| `{messages.name(kind)}` \|.*", SPECIFICATION, re.M)
        assert all(f"`{field}`" in line for field in kind.__struct_fields__[1:]), line
    for kind in (World, StateForm, Brief, Lane, Spec):
        assert all(f"| `{field}` |" in section("Begin") for field in kind.__struct_fields__)


def test_limits_and_checks_are_as_documented():
    for seconds in (connection.START_GRACE, connection.BUSY_FOR, connection.MAX_BUSY):
        assert f" {seconds:g} s" in section("Deadlines")
    for size in (messages.MAX_BYTES, messages.MAX_REPLY_BYTES):
        assert f" {size >> 20} MiB" in section("Limits")
    for check in CHECKS:
        assert f"| `{check.name}` | {check.only or 'both'} | {check.rule} |" in section("Rules")
