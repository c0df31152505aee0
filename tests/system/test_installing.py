"""The demonstration, from an installed copy, among files that have our packages' names."""

import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import polars as pl
import pytest
from support import REPOSITORY


def call(*command, cwd):
    ended = subprocess.run(list(map(str, command)), cwd=cwd, capture_output=True, text=True)
    assert ended.returncode == 0, ended.stderr
    return ended.stdout


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_the_installed_demonstration_shows_advice_helping(source, tmp_path):
    copy, home, venv = tmp_path / "copy", tmp_path / "home", tmp_path / "venv"
    shutil.copytree(
        REPOSITORY, copy, ignore=shutil.ignore_patterns(".*", "build", "runs", "*-info")
    )
    if source == "wheel":
        call(sys.executable, "-m", "pip", "wheel", "--no-deps", "-w", tmp_path, ".", cwd=copy)
        (package,) = tmp_path.glob("*.whl")
    else:
        git = ["git", "-c", "user.name=test", "-c", "user.email=test@example.org"]
        for step in (["init"], ["add", "."], ["commit", "-m", "test"]):
            call(*git, *step, cwd=copy)
        package = f"git+{copy.as_uri()}"

    call(sys.executable, "-m", "venv", venv, cwd=tmp_path)
    call(venv / "bin/pip", "install", "--no-deps", package, cwd=tmp_path)
    shutil.rmtree(copy)
    # Borrow the dependencies. A path entry does not bring along our own editable install.
    (packages,) = venv.glob("lib/python*/site-packages")
    (packages / "borrowed.pth").write_text(sysconfig.get_path("purelib"))

    home.mkdir()
    for name in ("agents", "environment"):
        (home / f"{name}.py").write_text("raise SystemExit('shadowed')")
    where = "import tutelage.agents as a; print(a.__file__)"
    assert Path(call(venv / "bin/python", "-c", where, cwd=home)).is_relative_to(venv)
    assert "report.html" in call(venv / "bin/tutelage", "run", cwd=home)
    (summary,) = home.glob("runs/*/summary.csv")
    assert pl.read_csv(summary)["steps_vs_none_high"].min() < -50
