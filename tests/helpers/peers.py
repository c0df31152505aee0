"""What the tests of other people's programs have in common."""

import tempfile
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil
from polars.testing import assert_frame_equal
from support import REPOSITORY, alive, wait_until

from tutelage.orchestrator import Experiment, run
from tutelage.orchestrator.storage import shards

EXAMPLES = REPOSITORY / "examples"
TINY = {
    "task": {"kind": "mountain-car", "step_cap": 20},
    "expert": {"kind": "optimal", "segments": 40},
    "sessions": 4,
    "episodes": 2,
    "budget": 25,
    "teacher": {"kind": "early"},
}


def flawed(role, flaw, from_session=None):
    rest = [] if from_session is None else [str(from_session)]
    return ["python", str(REPOSITORY / "tests/helpers/flawed_peer.py"), role, flaw, *rest]


def external(command, **settings):
    return {"kind": "external", "command": [*map(str, command)], **settings}


def run_tiny(folder, keys=(), /, **options):
    folder.mkdir(exist_ok=True)
    experiment = Experiment(folder, **TINY | dict(keys))
    return run(experiment, folder / "out", **{"workers": 1, "report": False} | options)


def assert_same_play(one, other, teacher=None, other_teacher=None):
    """Equal episodes and a ledger that is equal and not empty, whatever the teachers' names."""
    # Two teachers that give the same advice may call their experts differently, or not count.
    ignored = ["teacher", "giver", *["expert_calls"] * (teacher != other_teacher)]
    for table in ("episodes", "ledger"):
        frames = [
            (frame.filter(teacher=name) if name else frame).drop(*ignored, strict=False)
            for frame, name in (
                (getattr(one, table), teacher),
                (getattr(other, table), other_teacher),
            )
        ]
        assert frames[0].height
        assert_frame_equal(*frames, check_exact=True)


def kept_sessions(out, sessions=4):
    return shards.scan(out, [0], sessions)[0][0].nonzero()[0].tolist()


@contextmanager
def leaving_nothing(monkeypatch, folder):
    """Afterwards no socket file is left, and no process that was started in the folder."""

    def strays():
        for process in psutil.process_iter():
            with suppress(psutil.Error):
                if Path(process.cwd()).is_relative_to(folder) and alive(process):
                    yield process

    with tempfile.TemporaryDirectory(dir="/tmp") as sockets:
        monkeypatch.setenv("TMPDIR", sockets)
        monkeypatch.setattr(tempfile, "tempdir", sockets)
        yield
        wait_until(lambda: not list(strays()) and not list(Path(sockets).glob("tutelage-*")), 10)
