"""The run's folder: crashes, full disks, damage, extending, and the tables."""

import errno
import fcntl
import itertools
import os
import random
import shutil

import numpy as np
import polars as pl
import pytest
from clusters import assert_identical, snippet, stored_shards
from msgspec.structs import replace
from polars.testing import assert_frame_equal
from support import EVERY_STAGE, WORLD, tutelage, write_experiment

from tutelage.orchestrator import BadInput, Experiment, Fault, load, run
from tutelage.orchestrator.execution import pairings
from tutelage.orchestrator.results import finished_run
from tutelage.orchestrator.storage import session_files, shards, tables
from tutelage.orchestrator.storage.folder import RunFolder, claim
from tutelage.orchestrator.storage.manifest import read_manifest

pytestmark = pytest.mark.xdist_group("results")


def play(out, home=".", lanes=4, **changes):
    experiment = Experiment(home, **EVERY_STAGE | changes)
    return run(experiment, out, transport="fused", workers=1, lanes=lanes, report=False)


@pytest.fixture(scope="module")
def whole(tmp_path_factory):
    return play(tmp_path_factory.mktemp("whole"), lanes=100)


@pytest.fixture(scope="module")
def short(tmp_path_factory):
    return play(tmp_path_factory.mktemp("short"), sessions=2)


@pytest.fixture
def out(short, tmp_path):
    """A finished run of two sessions."""
    return shutil.copytree(short.folder, tmp_path / "out")


def assert_reads_as(results, reference):
    for table in ("episodes", "ledger", "evaluations", "summary"):
        assert_frame_equal(getattr(results, table), getattr(reference, table), check_exact=True)


def fill_disk_after(writes, monkeypatch):
    count = itertools.count()

    def fsync(_):
        if next(count) >= writes:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr(os, "fsync", fsync)


def test_an_extension_plays_only_the_new_sessions(out, whole):
    before = stored_shards(out)
    held = load(out)
    play(out)
    assert_identical(out, whole.folder)
    assert before.items() < stored_shards(out).items()
    assert sum(len(np.load(path)["finished"]) for path in out.glob("pieces/*")) == 3 * 6
    assert held.episodes["session"].max() == 1  # results agree with the record they came with


def test_an_extension_can_stop_at_any_write_and_lose_nothing(short, whole, tmp_path, monkeypatch):
    seen = []
    for writes in itertools.count():
        out = shutil.copytree(short.folder, tmp_path / str(writes))
        with monkeypatch.context() as patch:
            fill_disk_after(writes, patch)
            try:
                play(out)
                break
            except Fault as error:
                assert f"cannot write {out}" in str(error)
                assert "No space left on device" in str(error)
        seen.append((results := load(out)).record["experiment"]["sessions"])
        assert_reads_as(results, short if seen[-1] == 2 else whole)
        stored = stored_shards(out)
        play(out)
        assert_identical(out, whole.folder)
        assert stored.items() <= stored_shards(out).items()
    assert seen.count(2) > 6
    assert seen[-2:] == [6, 6]


def test_an_extension_can_be_given_up(out, short, monkeypatch):
    with monkeypatch.context() as patch, pytest.raises(Fault):
        fill_disk_after(3, patch)
        play(out)
    play(out, sessions=2)
    assert_identical(out, short.folder)


def test_finished_sessions_are_never_dropped(out):
    play(out, sessions=4)
    with pytest.raises(BadInput, match="of 4 sessions"):
        play(out, sessions=2)


def test_a_run_that_never_finished_is_not_loaded(tmp_path, monkeypatch):
    fill_disk_after(4, monkeypatch)
    with pytest.raises(Fault):
        play(tmp_path)
    with pytest.raises(BadInput, match="not finished"):
        load(tmp_path)


def test_any_damage_to_a_piece_is_noticed_or_harmless(out):
    path, *others = out.glob("pieces/*.npz")
    for other in others:
        other.unlink()
    sound, chance = path.read_bytes(), random.Random(0)

    def content():
        return [
            list(map(bytes, p))
            for t in shards.TABLES
            for p in shards.read_table(out, t, [0, 1, 2], 2)
        ]

    expected, noticed = content(), 0
    for place in chance.sample(range(len(sound)), 150):
        flipped = bytes([sound[place] ^ 1 << chance.randrange(8)])
        for damaged in (sound[:place], sound[:place] + flipped + sound[place + 1 :]):
            path.write_bytes(damaged)
            if shards.scan(out, [0, 1, 2], 2).damaged:
                noticed += 1
            else:
                assert content() == expected
    assert noticed > 200


def test_damaged_and_missing_files_are_made_again(out, short, capsys):
    first, second, *_ = out.glob("pieces/*.npz")
    first.write_bytes(first.read_bytes()[:100])
    second.unlink()
    (out / "ledger.parquet").write_bytes(b"PAR1")
    (draft := out / "pieces" / ".0.tutelage-draft").write_text("left by a crash")
    with pytest.raises(BadInput, match=r"ledger\.parquet is missing or damaged"):
        _ = load(out).ledger
    play(out, sessions=2)
    assert f"{first.name} is damaged" in capsys.readouterr().err
    assert_identical(out, short.folder)
    assert not draft.exists()


def test_a_session_stored_twice_counts_once(out, whole):
    for path in whole.folder.glob("pieces/*.npz"):
        shutil.copy(path, out / "pieces" / f"copy-{path.name}")
    play(out)
    assert_identical(out, whole.folder)


def test_tables_built_in_many_parts_are_the_same(out, whole, monkeypatch):
    monkeypatch.setattr(tables, "ROWS_AT_ONCE", 25)
    monkeypatch.setattr(finished_run, "ROWS_AT_ONCE", 25)
    results = play(out)
    assert [len(part) for part in results.parts("episodes")] == [20] * 9
    assert_reads_as(results, whole)


def test_several_trainings_get_a_column(whole, tmp_path):
    shutil.copytree(whole.folder / "pieces", tmp_path / "pieces")
    none, early, importance = whole.manifest.conditions
    conditions = [none, replace(early, trainings=2), replace(importance, trainings=4)]
    tables.write_tables(tmp_path, 6, conditions, True, WORLD)
    episodes = pl.read_parquet(tmp_path / "episodes.parquet").filter(episode=0)
    assert episodes["training"].to_list() == [*[None] * 6, 0, 0, 1, 1, 0, 0, 0, 1, 2, 3, 0, 1]
    assert "training" in pl.read_parquet_schema(tmp_path / "ledger.parquet")
    assert "training" not in whole.episodes.columns


def test_a_run_with_no_advice_has_an_empty_ledger(whole, tmp_path):
    ledger = play(tmp_path, teacher={"kind": "none"}).ledger
    assert (ledger.height, ledger.schema) == (0, whole.ledger.schema)


@pytest.mark.parametrize("library", ["polars", "pandas"])
def test_the_docs_load_a_run_from_its_tables_alone(library, whole, tmp_path, monkeypatch, capsys):
    if library == "pandas":
        pytest.importorskip("pandas")
        pytest.importorskip("pyarrow")
    rest = shutil.ignore_patterns("pieces", "experts", "*.csv")
    shutil.copytree(whole.folder, tmp_path / "results", ignore=rest)
    monkeypatch.chdir(tmp_path)
    exec(snippet("results.md", f"example: {library}"), {})
    assert "importance" in capsys.readouterr().out


def test_the_docs_make_figures(whole, tmp_path, monkeypatch):
    shutil.copytree(whole.folder, tmp_path / "results")
    monkeypatch.chdir(tmp_path)
    exec(snippet("results.md", "example: matplotlib"), {})
    assert b"/Type3" not in (tmp_path / "early.pdf").read_bytes()  # which journals refuse
    command = snippet("results.md", "example: figures").split()
    assert tutelage(*command[1:], cwd=tmp_path).returncode == 0
    drawing = (tmp_path / "figures/learning.svg").read_text()
    assert (">early<" in drawing, ">importance<" in drawing) == (True, False)


def test_a_second_run_on_the_folder_is_refused(out, tmp_path):
    file = write_experiment(tmp_path / "e.toml", **EVERY_STAGE)
    with claim(out, Experiment(**EVERY_STAGE)):
        before = {path: path.stat().st_mtime_ns for path in out.rglob("*")}
        ended = tutelage("run", file, "--out", out, cwd=tmp_path)
        assert {path: path.stat().st_mtime_ns for path in out.rglob("*")} == before
    assert ended.returncode == 2
    assert "another run is writing" in ended.stderr


def test_somebody_elses_files_are_left_alone(tmp_path):
    (tmp_path / "summary.csv").write_text("mine")
    with pytest.raises(BadInput, match="holds no run"):
        play(tmp_path)
    assert [path.name for path in tmp_path.iterdir()] == ["summary.csv"]


def test_a_run_of_another_format_is_not_resumed(out):
    RunFolder(out, read_manifest(out), out).update(format=99)
    with pytest.raises(BadInput, match="has format 99"):
        play(out)


def test_conditions_can_be_added_anywhere_and_only_they_are_played(whole, tmp_path):
    play(tmp_path, teacher=EVERY_STAGE["teacher"][1:2])
    before = stored_shards(tmp_path)
    play(tmp_path)
    assert_identical(tmp_path, whole.folder)
    assert before.items() < stored_shards(tmp_path).items()
    assert sum(len(np.load(path)["finished"]) for path in tmp_path.glob("pieces/*")) == 3 * 6


@pytest.mark.parametrize("writes", [3, 7])
def test_added_conditions_can_be_given_up(out, short, writes, monkeypatch):
    with monkeypatch.context() as patch, pytest.raises(Fault):
        fill_disk_after(writes, patch)
        play(out, sessions=2, budget=[5, 30], lanes=100)
    assert_reads_as(load(out), short)
    play(out, sessions=2)
    assert_identical(out, short.folder)


def test_finished_conditions_are_never_dropped_or_changed(out):
    with pytest.raises(BadInput, match="sarsa with early at budget 30 is changed or left out"):
        play(out, teacher=["none", "early", "importance"])


def test_a_mistake_found_before_anything_is_stored_does_not_spoil_the_folder(short, tmp_path):
    with pytest.raises(BadInput, match="did you mean 'alpha'"):
        play(tmp_path, expert={"kind": "learned", "student": {"alhpa": 0.1}})
    assert_reads_as(play(tmp_path, sessions=2), short)


def test_another_release_resumes_only_if_it_plays_the_same(out, whole, monkeypatch):
    RunFolder(out, read_manifest(out), out).update(releases=["an earlier one"])
    before = (out / "run.json").read_bytes()
    with monkeypatch.context() as patch, pytest.raises(BadInput, match="no longer plays as it did"):
        patch.setattr(pairings, "derive_seed", lambda *path: 1)
        play(out)
    assert (out / "run.json").read_bytes() == before
    assert len(play(out).record["releases"]) == 2
    assert_identical(out, whole.folder)


def test_damaged_tuning_is_done_again(out, whole):
    (out / "tuned.json").write_text("")
    assert_reads_as(play(out), whole)


def test_a_loaded_file_counts_by_its_content_and_not_its_place(short, whole, tmp_path):
    (home := tmp_path / "home").mkdir()
    shutil.copy(next(short.folder.glob("experts/*")), home / "expert.npz")
    expert = {"kind": "learned", "load": "expert.npz"}
    play(home / "out", home, sessions=2, expert=expert)

    home = home.rename(tmp_path / "moved")
    play(home / "out", home, expert=expert)
    assert_identical(home / "out", whole.folder)
    borrowed = play(tmp_path / "unnamed", home, sessions=2, expert={"load": "expert.npz"})
    assert borrowed.record["experts"][0]["kind"] == "learned"  # though the task's is "optimal"

    (home / "expert.npz").write_bytes(b"another")
    with pytest.raises(BadInput, match="'expert' differs"):
        play(home / "out", home, expert=expert)


def always(action, path, like):
    """An expert's file that prefers this action, or whose weights are this float."""
    arrays = dict(np.load(next(like.folder.glob("experts/*"))))
    arrays["weights"][:] = np.eye(3)[action] if isinstance(action, int) else action
    np.savez(path, **arrays)


def test_a_new_file_at_the_same_path_gives_its_own_results(short, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    own = {"kind": "early", "expert": {"load": "expert.npz"}}
    folders = []
    for action in (0, 2, 0):
        always(action, "expert.npz", short)
        results = play(None, sessions=2, teacher=own)
        assert set(results.ledger["advised"]) == {action}
        folders.append(results.folder)
    assert folders[0] == folders[2] != folders[1]

    # In one folder, which a full disk had left with the first expert alone.
    with monkeypatch.context() as patch, pytest.raises(Fault):
        patch.setattr(session_files, "make_shard", lambda *_: None)
        play("out", sessions=2, teacher=own)
    always(2, "expert.npz", short)
    assert set(play("out", sessions=2, teacher=own).ledger["advised"]) == {2}


def test_an_expert_whose_weights_are_not_finite_is_refused(short, tmp_path):
    always(float("nan"), tmp_path / "expert.npz", short)
    with pytest.raises(BadInput, match=r"expert\.npz holds an expert whose weights are not finite"):
        play(tmp_path / "out", tmp_path, expert={"load": "expert.npz"})
    with pytest.raises(BadInput, match="every learner of the expert blew up"):
        play(
            tmp_path / "b",
            expert={"kind": "learned", "learners": 2, "episodes": 60, "student": {"alpha": 1}},
        )


@pytest.mark.parametrize(
    "damage", [lambda b: b"", lambda b: b[:999], lambda b: b[:999] + b"?" + b[1000:]]
)
def test_a_damaged_prepared_file_is_made_again(damage, out, whole, capsys):
    (path,) = out.glob("experts/*")
    path.write_bytes(damage(path.read_bytes()))
    play(out)
    assert f"{path.name} is damaged, so it is made again" in capsys.readouterr().err
    assert_identical(out, whole.folder)


@pytest.mark.parametrize("table", ["episodes", "ledger", "evaluations"])
def test_damage_inside_a_table_is_named(table, out):
    path = out / f"{table}.parquet"
    path.write_bytes(b"PAR1" + bytes(600) + path.read_bytes()[604:])
    for read in (lambda results: getattr(results, table), lambda results: results.figures()):
        with pytest.raises(BadInput, match=f"{table}.parquet is missing or damaged"):
            read(load(out))


def test_a_file_system_without_locks_will_do(out, whole, monkeypatch):
    def flock(*_):
        raise OSError(errno.ENOLCK, os.strerror(errno.ENOLCK))

    monkeypatch.setattr(fcntl, "flock", flock)
    assert_reads_as(play(out), whole)


def test_tables_are_not_overwritten_after_an_upgrade_that_cannot_be_checked(out):
    shutil.rmtree(out / "pieces")
    RunFolder(out, read_manifest(out), out).update(releases=["an earlier one"])
    with pytest.raises(BadInput, match="has lost its pieces/"):
        play(out)
