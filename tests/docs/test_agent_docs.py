"""Runs the snippets and commands of docs/own-agents.md and docs/hosts.md."""

import os
import random
import re
import subprocess
import sys
from pathlib import Path

import pytest
from peers import assert_same_play
from support import REPOSITORY

from tutelage.orchestrator import load
from tutelage.orchestrator.conformance import assert_conforms


def blocks(page, language):
    text = (REPOSITORY / "docs" / page).read_text()
    return re.findall(rf"^```{language}\n(.*?)^```", text, re.M | re.S)


def shell(script, folder):
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    pipes = {"capture_output": True, "text": True, "timeout": 280}
    ended = subprocess.run(
        ["bash", "-ec", script], cwd=folder, env=os.environ | {"PATH": path}, **pipes
    )
    assert ended.returncode == 0, ended.stderr
    return ended.stdout


@pytest.fixture
def folder(tmp_path):
    names = "teacher.py", "student.py", "test_teacher.py", "experiment.toml"
    texts = blocks("own-agents.md", "python") + blocks("own-agents.md", "toml")
    for name, text in zip(names, texts, strict=True):
        (tmp_path / name).write_text(text)
    return tmp_path


def test_the_commands_for_ones_own_teacher(folder):
    output = shell("".join(blocks("own-agents.md", "sh")) + "pytest -q test_teacher.py", folder)
    for said in ("passed all", "report.html", "session 0: action=", "No difference", "2 passed"):
        assert said in output
    assert_conforms("student", ["python", "student.py"], cwd=folder)


@pytest.mark.skipif(sys.platform != "linux", reason="needs many loopback addresses")
def test_the_commands_for_separate_hosts(folder):
    keys, commands, _forwarded = blocks("hosts.md", "sh")
    host = "127.{}.{}.1".format(*random.SystemRandom().choices(range(1, 255), k=2))
    *roles, run = commands.replace("arena.example.org", host).splitlines()
    together = "".join(f"{role} & started+=($!)\n" for role in roles)
    ending = 'for role in "${started[@]}"; do wait $role; done'
    guard = "trap 'kill $(jobs -p) 2>/dev/null || true' EXIT\n"
    shell(f"{guard}{keys}{together}{run} --out served\n{ending}", folder)
    shell("tutelage run experiment.toml --out local", folder)
    assert_same_play(load(folder / "served"), load(folder / "local"))
