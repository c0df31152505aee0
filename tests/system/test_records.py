"""Recording a run, showing the record, and replaying it against one role."""

import json
from collections import Counter

import msgpack
import pytest
from peers import assert_same_play, external, flawed, run_tiny
from support import tutelage

from tutelage.orchestrator import BadInput, Fault
from tutelage.orchestrator.replay.reading import find_records, read_record, show_records
from tutelage.orchestrator.replay.replay import replay_records
from tutelage.protocol.transport.recording import HEADER

KEYS = {"teacher": [{"kind": "early"}, external(flawed("teacher", "none"))]}
pytestmark = pytest.mark.xdist_group("records")


@pytest.fixture(scope="module")
def recorded(tmp_path_factory):
    folder = tmp_path_factory.mktemp("recorded")
    return run_tiny(folder, KEYS, record=folder / "record"), folder / "record"


def replay(record, role, command=(), trust=False):
    return replay_records(record, role, command, 60, trust)


def test_every_message_is_recorded_and_no_result_changes(recorded, tmp_path):
    results, folder = recorded
    entries = [entry for record in find_records(folder) for entry in read_record(record)]
    counts = Counter(msgpack.unpackb(entry.data)["type"] for entry in entries)
    counted = json.loads((results.folder / "run.json").read_text())["messages"]
    assert {kind: counts[kind] for kind in counted} == counted
    assert counts["hello"] == counts["begin"] == counts["kept"] == 4
    assert_same_play(results, run_tiny(tmp_path, KEYS, transport="direct"))


def test_a_record_is_shown_row_by_row(recorded):
    text = "\n".join(show_records(recorded[1]))
    assert "teacher > environment: hello 0 version=1 role='teacher'" in text
    assert "session 0: lane=0 episode=0 step=0 " in text
    assert "remaining=25 state=[-0.5, 0.0]" in text
    assert "... 4 rows in all" in text
    ended = tutelage("show", recorded[1], "--session", "3", cwd=recorded[1])
    assert "session 3: action=" in ended.stdout
    assert "session 0:" not in ended.stdout


@pytest.mark.parametrize(
    ("role", "command"),
    [
        ("teacher", flawed("teacher", "none")),
        ("teacher", []),
        ("student", []),
        ("environment", []),
    ],
    ids=["program", "teacher", "student", "environment"],
)
def test_an_unchanged_role_repeats_itself(recorded, role, command):
    assert replay(recorded[1], role, command) > 25


def test_replay_finds_the_first_difference(recorded):
    folder = recorded[1]
    ended = tutelage("replay", folder, "teacher", "--", *flawed("teacher", "pairs"), cwd=folder)
    assert ended.returncode == 1
    first, at, was, now, *_ = ended.stderr.splitlines()
    assert first.startswith("tutelage: the teacher differs at message ")
    assert first.endswith("in advise 2, session 0")
    assert "episode=0 step=0" in at
    assert was.endswith("worse=-1")
    assert not now.endswith("worse=-1")
    with pytest.raises(
        Fault, match=r"(?s)recorded: join 1 announcements=False.*announcements=True"
    ):
        replay(folder, "teacher", flawed("teacher", "listens"))


def test_a_record_keeps_the_bytes_that_broke_a_run(tmp_path):
    with pytest.raises(Fault):
        teacher = external(flawed("teacher", "garbage"))
        run_tiny(tmp_path, {"teacher": teacher}, record=tmp_path / "record")
    assert any(
        "not a message: 10 bytes, starting c1 ff" in s for s in show_records(tmp_path / "record")
    )


def test_code_that_a_record_names_is_imported_only_on_trust(tmp_path):
    (tmp_path / "pusher.py").write_text("def push(state):\n    return 2\n")
    expert = {"kind": "function", "function": "pusher:push"}
    run_tiny(tmp_path, {"expert": expert}, record=tmp_path / "record")
    with pytest.raises(BadInput, match="--trust"):
        replay(tmp_path / "record", "teacher")
    assert replay(tmp_path / "record", "teacher", trust=True) > 25


def test_what_is_no_record_is_refused_and_a_cut_one_is_read_to_the_cut(recorded, tmp_path):
    whole = find_records(recorded[1])[0]
    for name, content in {
        "cut": whole.read_bytes()[:-3],
        "other": b"hello",
        "damaged": HEADER + b"\xff" * 9,
    }.items():
        (tmp_path / name).write_bytes(content)
    assert list(read_record(tmp_path / "cut")) == list(read_record(whole))[:-1]
    for name, named in {
        "other": "not a Tutelage",
        "damaged": "byte 18",
        "none": "no record",
    }.items():
        with pytest.raises(BadInput, match=named):
            list(show_records(tmp_path / name))
    with pytest.raises(BadInput, match="no batch for a 'techer'"):
        replay(whole, "techer")
