"""Roles under a test's control: an environment with one real program attached, and its opposite."""

import copy
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ...agents.experts import NO_EXPERT
from ...agents.experts.settings import Nobody
from ...agents.experts.tiled import from_table
from ...agents.teachers.base import Learner
from ...agents.teachers.early import Early
from ...agents.teachers.vote import Vote
from ...environment.play_batch import play_batch
from ...protocol import rows
from ...protocol.errors import BadInput
from ...protocol.messages import Begin, Join, Progress
from ...protocol.referee import bound_action
from ...protocol.roles import BuiltStudent, BuiltTeacher
from ...protocol.rows import NO_ACTION
from ...protocol.specs import Batch
from ...protocol.support.arrays import Array
from ...protocol.support.user_modules import as_in_a_role
from ...protocol.tick import blank_replies
from ...protocol.transport.proxies import RemoteStudent, RemoteTeacher
from ..execution.pairings import File, Pairing, PreparedTeacher, SessionConfig, SessionRef
from ..execution.worker import records_of
from ..experiment.experiment import Experiment
from ..experiment.parsing import assign
from ..processes.group import Program, run_program


class ScriptedStudent:
    """Intends `script(session, observation)`, and follows advice."""

    def __init__(self, script: Callable[[int, Any], int]) -> None:
        self.script = script

    def build(self, begin: Begin) -> BuiltStudent:
        self.sessions = [lane.session for lane in begin.brief.lanes]
        return BuiltStudent(self)

    def announce(self, observations: Array, announcements: Array) -> None:
        self.act(observations, announcements)
        self.intended = announcements["action"].tolist()

    def follow(self, observations: Array, advice: Array, steps: Array) -> None:
        steps["action"] = [*map(bound_action, self.intended, advice, strict=True)]

    def act(self, observations: Array, steps: Array) -> None:
        steps["action"] = [self.script(self.sessions[seen.lane], seen) for seen in observations]


class ScriptedTeacher:
    """Advises `script(session, question)`, which may be None. It notes every step that it sees."""

    def __init__(self, script: Callable[[int, Any], int | None]) -> None:
        self.script = script
        self.steps: dict[int, list[tuple[int, int, int]]] = defaultdict(list)

    def build(self, begin: Begin) -> BuiltTeacher:
        self.sessions = [lane.session for lane in begin.brief.lanes]
        return BuiltTeacher(self, Join(0, announcements=True, watches=True))

    def advise(self, questions: Array, advice: Array, expert_calls: Array) -> None:
        for i, asked in enumerate(questions):
            session = self.sessions[asked.lane]
            if asked.step:
                step = int(asked.episode), int(asked.step) - 1, int(asked.previous)
                self.steps[session].append(step)
            action = self.script(session, asked) if asked.open else None
            advice[i] = NO_ACTION if action is None else action, NO_ACTION


_BUILT_IN: dict[str, dict[str, Any]] = {
    "student": {"kind": "sarsa"},
    "teacher": {"kind": "mistake-correcting", "threshold": 1},
}
_KEYS = {"task": {"kind": "mountain-car", "step_cap": 150}, "episodes": 3, "deadline": 10}


class Lesson(NamedTuple):
    """Records of a batch. `lane` is a place in the `budgets` that it was given."""

    episodes: Array
    ledger: Array


class ScriptedEnvironment:
    """Plays whole lessons under the real referee, or single exchanges that a test makes up."""

    def __init__(self, role: str, program: Program, experiment: Experiment) -> None:
        self.role, self.program, self.experiment = role, program, experiment
        self.world = world = experiment.world
        # Arbitrary values, so that no expert has to be planned. A test may put its own here.
        shape = min(9 ** len(world.low), 4096), world.actions
        values = np.random.default_rng(0).normal(size=shape)
        self.expert = from_table(values, world.dimensions, 8) if world.is_vector else {}
        self._built: Any = None

    @cached_property
    def remote(self) -> Any:
        """The program, once it has said hello."""
        return (RemoteStudent if self.role == "student" else RemoteTeacher)(self.program.connection)

    def lesson(
        self,
        opposite: ScriptedStudent | ScriptedTeacher,
        budgets: Mapping[int, int],
        evaluate_every: int = 0,
    ) -> Lesson:
        """Play the sessions numbered as the keys of `budgets`. A broken rule raises Fault."""
        self.end()
        batch = self._batch(budgets, evaluate_every)
        factories: list[Any] = [self.remote.build, opposite.build]
        student, teacher = factories if self.role == "student" else factories[::-1]
        with as_in_a_role(self.experiment.folder, self.experiment.module_folders):
            reports = play_batch(batch, student, [teacher], fused=False)
            parts = [report.finished for report in reports if isinstance(report, Progress)]
        entry = rows.ledger_entry(self.world, batch.ledger_states)
        lanes = list(range(len(budgets)))
        return Lesson(
            records_of([part.episodes for part in parts], rows.EPISODE, lanes),
            records_of([part.ledger for part in parts], entry, lanes),
        )

    def begin(self, budget: int = 100) -> BuiltStudent | BuiltTeacher:
        """Start a batch of one session, for `consult`, `observe` and `advise`."""
        self.end()
        batch = self._batch({0: budget})
        brief = batch.student if self.role == "student" else batch.teachers[0]
        frame = self.experiment.task.frame_shape() if batch.frames else []
        self._begin, self._budget = Begin.of(batch, self.world, brief, frame), budget
        self._built = self.remote.build(self._begin)
        built: BuiltStudent | BuiltTeacher = self._built
        return built

    def end(self) -> None:
        built, self._built = self._built, None
        if built:
            built.keep()

    def consult(self, **fields: Any) -> int | None:
        """Ask a teacher one open question with these fields. Returns its advice."""
        self._built or self.begin()
        usual = {"open": 1, "remaining": self._budget, "previous": -1, "announced": -1}
        _, advice, _, calls = blank_replies(1)
        self.remote.advise(_row(self._begin.question_row, usual | fields), advice, calls)
        return None if advice[0].action == rows.NO_ACTION else int(advice[0].action)

    def observe(self, **fields: Any) -> int:
        """Show a student one observation. Returns what it announces; `advise` must follow."""
        self._built or self.begin()
        announcements = blank_replies(1).announcements
        self.remote.announce(_row(self._begin.observation_row, fields), announcements)
        return int(announcements[0].action)

    def advise(self, action: int | None) -> int:
        """Give a student advice, or None. Returns the step that it takes."""
        _, advice, steps, _ = blank_replies(1)
        advice[0] = rows.NO_ACTION if action is None else action, rows.NO_ACTION
        self.remote.follow(None, advice, steps)
        return int(steps[0].action)

    def _batch(self, budgets: Mapping[int, int], evaluate_every: int = 0) -> Batch:
        keys, condition = self.experiment.keys, self.experiment.conditions[0]
        teacher = condition.teacher if self.role == "teacher" else Early()
        nobody = self.role == "teacher" and isinstance(condition.members[0].expert, Nobody)
        files = {"expert": File(NO_EXPERT if nobody else "expert", self.expert)}
        refs = [
            SessionRef(
                Pairing(condition.student, (PreparedTeacher(teacher, budget, files),)), session
            )
            for session, budget in budgets.items()
        ]
        task = self.experiment.task
        config = SessionConfig(
            task, keys.length, keys.seed, "check", evaluate_every, in_steps=keys.in_steps
        )
        return config.batch(refs)


@contextmanager
def scripted_environment(
    role: str, command: Sequence[str] = (), settings: Sequence[str] = (), cwd: str | Path = "."
) -> Iterator[ScriptedEnvironment]:
    """Start a program, or with no command the built-in role. `settings` are as for `--set`."""
    if role not in _BUILT_IN:
        raise BadInput(f"no role {role!r} to check: choose from teacher, student")
    if isinstance(command, str):
        raise BadInput(f"a command is a list of words, as in {command.split()}")
    keys: dict[str, Any] = copy.deepcopy(_KEYS)
    words = [*map(str, command)]
    if any(setting.startswith(f"{role}.kind") for setting in settings):
        keys[role] = {}
    elif words and "tutelage.agents" not in words:
        keys[role] = {"kind": "external", "command": words}
    else:
        keys[role] = dict(_BUILT_IN[role])
    keys.setdefault("student", "random")  # a scripted one plays in its place
    for setting in settings:
        assign(keys, setting)
    experiment = Experiment(cwd, **keys)
    teacher = experiment.conditions[0].teacher
    if role == "teacher" and teacher.is_auto():
        raise BadInput(f"nothing is tuned for a check: give teacher.{teacher.tuned} a value")
    if role == "teacher" and (isinstance(teacher, Learner | Vote) or teacher.practice()):
        raise BadInput("nothing is trained or assembled for a check: choose a simpler teacher.kind")
    with run_program(role, words, experiment.keys.deadline, experiment.folder) as program:
        yield ScriptedEnvironment(role, program, experiment)


def _row(row: np.dtype[Any], fields: dict[str, Any]) -> Array:
    one = np.zeros(1, row)
    one["mask"] = 1
    for name, value in fields.items():
        one[name] = value
    return one
