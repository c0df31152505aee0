"""The parts of the critic-critic scripts that use Tutelage's internals, and so break unnoticed."""

import importlib

from support import REPOSITORY


def script(folder, name, monkeypatch):
    monkeypatch.syspath_prepend(REPOSITORY / folder)
    return importlib.import_module(name)


def test_the_pictures_script_follows_a_session(monkeypatch):
    pictures = script("docs", "make_critic_critic", monkeypatch)
    session = pictures.first_session(pictures.shipped(""), "mediocre")
    assert len(session.paths) == 80
    assert len(session.keep()["confidences"])


def test_the_benchmark_times_the_longest_reply(monkeypatch, capsys):
    script("benchmarks", "critic_critic", monkeypatch).longest_reply()
    assert "lanes fit an example at once" in capsys.readouterr().out
