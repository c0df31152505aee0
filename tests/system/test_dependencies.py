"""A short use of every dependency. .ci/lowest runs this on the lowest versions that are allowed."""

import subprocess

from clusters import assert_identical, dask_cluster, make_certificate, tls_flags
from support import TUTELAGE, tutelage, write_experiment

KEYS = {
    "task": {"kind": "gym:CartPole-v1", "step_cap": 30},
    "expert": {"kind": "learned", "learners": 1, "episodes": 10},
    "sessions": 4,
    "episodes": 4,
    "evaluate_every": 2,
    "budget": [5, 20],
    "teacher": [{"kind": "none"}, {"kind": "early"}],
}


def succeeds(*arguments, cwd):
    ended = tutelage(*arguments, cwd=cwd)
    assert ended.returncode == 0, ended.stderr
    assert all("expert is poor" in line for line in ended.stderr.splitlines()), ended.stderr
    return ended.stdout


def test_a_gymnasium_task_with_its_report_here_and_on_dask(tmp_path):
    file = write_experiment(tmp_path / "e.toml", **KEYS)
    assert "early" in succeeds("run", file, "--out", "here", "--workers", 1, cwd=tmp_path)
    assert "data:image/svg" in (tmp_path / "here/report.html").read_text()
    succeeds("report", "here", "--figures", "figures", cwd=tmp_path)
    assert (tmp_path / "figures/learning.pdf").read_bytes().startswith(b"%PDF")

    # Not beside the first run, whose expert it would copy.
    certificate = make_certificate(tmp_path / "cluster.pem")
    with dask_cluster(tmp_path, "ash", tls=certificate) as cluster:
        options = ["--out", "apart/there", "--scheduler", cluster.address, *tls_flags(certificate)]
        succeeds("run", file, *options, cwd=tmp_path)
    assert_identical(tmp_path / "apart/there", tmp_path / "here")


def test_the_built_in_task_with_a_progress_bar(tmp_path, monkeypatch):
    monkeypatch.setenv("FORCE_COLOR", "1")  # so rich takes the pipe for a terminal
    monkeypatch.setenv("TERM", "xterm")
    keys = {"task": "mountain-car", "expert": {"kind": "optimal", "segments": 40}}
    file = write_experiment(tmp_path / "e.toml", **KEYS | keys)
    ended = tutelage("run", file, "--out", "out", "--workers", 1, cwd=tmp_path)
    assert ended.returncode == 0, ended.stderr
    assert "Teaching" in ended.stderr
    assert (tmp_path / "out/report.html").exists()


def test_help_and_wrong_usage(tmp_path):
    assert "reproduce" in succeeds("--help", cwd=tmp_path)
    assert "--workers" in succeeds("run", "--help", cwd=tmp_path)
    assert "Tutelage" in succeeds("--version", cwd=tmp_path)
    for words, named in [("serve", "Missing argument"), ("run --workers x", "--workers")]:
        ended = subprocess.run([*TUTELAGE, *words.split()], capture_output=True, text=True)
        assert (ended.returncode, named in ended.stderr) == (2, True), ended.stderr
