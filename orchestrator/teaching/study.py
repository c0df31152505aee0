"""Runs a person's sessions one after another, each as an extension of the same run."""

import sys
from functools import partial
from pathlib import Path
from typing import Any

from ...agents.teachers.person import Person
from ...environment.tasks import TASKS
from ...protocol.errors import BadInput
from ..experiment.condition import Condition
from ..experiment.experiment import Experiment
from ..experiment.parsing import Table, first_kind, read_experiment, with_default_kinds
from ..loading import Results
from ..processes.descendants import start_detached
from ..report.tables import headline_of
from ..running import find_folder, run
from ..storage import shards
from ..storage.journal import Journal
from ..storage.manifest import read_manifest
from ..storage.resume import settled_in
from .lesson import PRACTICE, Setting
from .server import Server

MOST_SESSIONS = 1000
REASONS = {
    "important": "It thinks that this choice matters a lot.",
    "uncertain": "The actions look equally good to it here.",
    "visits": "It has seldom been here before.",
    "heads": "Its estimates of the actions disagree here.",
    "state-novelty": "It has seldom seen anything like this.",
    "advice-novelty": "You have not advised it in a place like this.",
    "imitator": "It cannot guess what you would say here.",
    "adaptive": "It is less sure than usual here.",
}


def hold_study(
    file: Path, out: Path | None, assignments: list[str], port: int, opens_browser: bool
) -> None:
    home, keys = read_experiment(file, assignments)
    keys |= {"teacher": _teachers(keys), "sessions": MOST_SESSIONS}
    experiment, path = find_folder(Experiment(home, **keys), out, name=file.stem)
    (place,) = [n for n, c in enumerate(experiment.conditions) if isinstance(c.teacher, Person)]
    setting = _setting(experiment, place, path)
    about = _about(experiment, experiment.conditions[place], setting)
    server = Server(setting, about, path / "report.html", port)
    with server.running():
        print(
            f"Teach at {server.address}\nThe run is in {path}. Ctrl-C stops, and loses nothing.",
            flush=True,
        )
        if opens_browser:
            start_detached([sys.executable, "-m", "webbrowser", "-t", server.address])
        for sessions in range(max(len(setting.journal.starts), 1), MOST_SESSIONS + 1):
            extended = Experiment(home, settled_in(path, home), **keys | {"sessions": sessions})
            results = run(extended, path, workers=1, desk=server.desk)
            server.call(server.lesson.conclude, _outcome(results, sessions - 1, setting.journal))
            print(f"Report: {path / 'report.html'}", flush=True)
            if server.next_choice() == "quit":
                return


def _teachers(keys: Table) -> list[Table]:
    """Those of the file, with no advice first, one to compare with, and the person."""
    usual = with_default_kinds({"student": keys["student"]})["teacher"]
    given = [] if keys["teacher"] == usual else keys["teacher"]
    teachers = given if isinstance(given, list) else [given]
    kinds = {first_kind(own) for own in teachers}
    has_expert = "expert" not in keys or first_kind(keys["expert"]) != "none"
    wanted = ["none", *["regret"] * (has_expert and kinds <= {"none", "person"}), "person"]
    return [*({"kind": kind} for kind in wanted if kind not in kinds), *teachers]


def _setting(experiment: Experiment, place: int, path: Path) -> Setting:
    condition, journal = experiment.conditions[place], Journal(path)
    person = condition.teacher
    assert isinstance(person, Person)
    fingerprint = experiment.fingerprints()[place]
    if any(start.condition != fingerprint for start in journal.starts.values()):
        raise BadInput(
            f"{path} was taught with other settings of the student, the budget or the person: "
            "choose another --out"
        )
    reason = ""
    if condition.student.asks():
        reason = REASONS.get(getattr(condition.student, "ask", ""), "It does not say why.")
    silent = next(n for n, own in enumerate(experiment.conditions) if not own.teacher.advises)
    actions = person.actions or experiment.task.action_names()
    return Setting(
        journal, fingerprint, actions, reason, person.speed, partial(_episodes, path, silent)
    )


def _episodes(path: Path, place: int, session: int) -> list[tuple[int, float]]:
    """Those of a stored session of the condition at this place."""
    tags = [read_manifest(path).tags[place]]
    for records, _, sessions, firsts, counts in shards.read_table(
        path, "episodes", tags, session + 1
    ):
        for first, count in zip(
            firsts[sessions == session], counts[sessions == session], strict=True
        ):
            return list(records[first : first + count][["steps", "reward"]].tolist())
    return []


def _about(experiment: Experiment, condition: Condition, setting: Setting) -> dict[str, Any]:
    return {
        "task": experiment.task.default_name(TASKS.spec(experiment.task).kind),
        "goal": experiment.task.goal(),
        "budget": condition.budget,
        "actions": setting.actions,
        "names": experiment.task.state_names(),
        "practice": PRACTICE,
        "asks": bool(setting.reason),
    }


def _outcome(results: Results, session: int, journal: Journal) -> dict[str, Any]:
    """How the person's student did, beside those of the other teachers on the same seeds."""
    measure, _ = headline_of(results)
    rows = []
    for condition in results.manifest.conditions:
        (row,) = results.sessions.filter(**condition.key, session=session).iter_rows(named=True)
        teacher = {"kind": condition.kind, "name": condition.teacher}
        rows.append(teacher | {"value": row[measure], "advice": row["advice"]})
    return {"measure": measure, "rows": rows, "participant": journal.starts[session].participant}
