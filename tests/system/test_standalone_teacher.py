"""The example teacher that is written from docs/protocol.md, with none of Tutelage's code."""

import ast
import sys

from peers import EXAMPLES, assert_same_play, external, run_tiny

from tutelage.orchestrator import run
from tutelage.orchestrator.conformance import assert_conforms

PROGRAM = EXAMPLES / "standalone_teacher.py"


def test_it_imports_only_pyzmq_msgpack_and_numpy():
    modules = set()
    for node in ast.walk(ast.parse(PROGRAM.read_text())):
        if isinstance(node, ast.Import):
            modules |= {alias.name for alias in node.names}
        elif isinstance(node, ast.ImportFrom):
            modules.add(node.module)
    assert modules - sys.stdlib_module_names == {"zmq", "msgpack", "numpy"}


def test_it_conforms():
    assert_conforms("teacher", ["python", PROGRAM.name], cwd=EXAMPLES)


def test_its_experiment_gives_the_built_in_ledger(tmp_path):
    results = run(EXAMPLES / "standalone-teacher.toml", tmp_path, workers=1, report=False)
    assert_same_play(results, results, "mistake-correcting", "standalone")


def test_hashed_tiles_and_two_thresholds_in_one_batch_give_the_built_in_ledgers(tmp_path):
    thresholds, teachers = (0.5, 2.0), []
    for threshold in thresholds:
        own = {"threshold": threshold}
        teachers.append({"kind": "mistake-correcting", "name": f"built in {threshold}", **own})
        teachers.append(external(["python", PROGRAM], name=f"standalone {threshold}", options=own))
    keys = {
        "task": {"kind": "mountain-car", "step_cap": 200},
        "expert": {
            "kind": "learned",
            "learners": 1,
            "episodes": 30,
            "student": {"most_tiles": 500},
        },
        "budget": 400,
        "teacher": teachers,
    }
    results = run_tiny(tmp_path, keys)
    for threshold in thresholds:
        assert_same_play(results, results, f"built in {threshold}", f"standalone {threshold}")
