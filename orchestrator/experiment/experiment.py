"""An experiment: its keys, checked and with every default filled in, and its conditions."""

import json
import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property, partial
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple, Self

import msgspec
from msgspec.structs import replace

from ...agents.experts import EXPERTS
from ...agents.experts.settings import ExpertSettings, Learned
from ...agents.students import STUDENTS
from ...agents.students.base import StudentSettings
from ...agents.teachers import TEACHERS
from ...agents.teachers.base import Learner, TeacherSettings
from ...agents.teachers.vote import Vote
from ...environment.tasks import TASKS
from ...environment.tasks.base import TaskSettings
from ...protocol.errors import BadInput, Fault, traceback_of, with_traceback
from ...protocol.specs import Spec
from ...protocol.support.file_watch import WRITES, Note, digest
from ...protocol.support.script_objects import PACKED, references_in
from ...protocol.support.settings import (
    Registry,
    Settings,
    UsersCode,
    all_digits,
    check,
    suggestion,
)
from ..processes.survey_question import ask_survey
from .checks import check_conditions
from .condition import Condition, Member
from .fingerprints import agent_fingerprints, fingerprint
from .keys import Agents, Keys
from .parsing import (
    DEFAULT_KINDS,
    MAX_CONDITIONS,
    Table,
    as_in_a_file,
    as_table,
    first_kind,
    read_experiment,
    sweep,
    with_default_kinds,
)

SURVEY_VERSION = 2  # stored findings of another are found again


class Settled(NamedTuple):
    """What a run's folder has settled already, where the keys leave it open."""

    evaluate_every: int | None = None
    survey: Table | None = None


UNSETTLED = Settled()


@dataclass
class Listed[Agent: (StudentSettings, TeacherSettings)]:
    """A student or a teacher, as one value of each of its table's sweeps makes it."""

    settings: Agent
    swept: dict[str, float]
    names: set[str]  # its own, and that of its table
    students: list[str] | None  # a teacher's, if it does not teach all

    def teaches(self, student: Listed[StudentSettings]) -> bool:
        return self.students is None or not student.names.isdisjoint(self.students)


class Experiment:
    """Takes the keys of an experiment file. Relative paths in them start from `folder`."""

    def __init__(
        self, folder: str | PathLike[str] = ".", settled: Settled = UNSETTLED, /, **keys: Any
    ) -> None:
        self.folder, self.given = Path(folder).expanduser().resolve(), as_in_a_file(keys)
        self.survey: Table | None = None  # what a user's task was found to be like
        self.notes: list[Note] = []  # the files that it read meanwhile
        self.short_names: dict[str, str] = {}  # with swept values to six digits, for fingerprints
        keys = with_default_kinds(self.given)
        asked = check(keys, Keys)
        task = self._settings(TASKS, asked.task, "task", {})
        self.task = task.surveyed(partial(self._survey, task, asked.deadline, settled))
        self.world = self.task.world()
        self._defaults = self.task.defaults()
        self._defaults["teacher.person"] = {"frames": self.task.renders()}
        if (kind := first_kind(keys["student"])) in STUDENTS.kinds:
            self._defaults |= STUDENTS.find(kind).suited(self.world)
        suited = self._defaults.get("experiment", {})
        self.keys = Keys.filled(keys, suited, self.task, settled.evaluate_every)

        self.expert = self._expert(self.keys.expert, "expert")
        self.budgets = list(dict.fromkeys(_listed(self.keys.budget)))
        self._students = self._agents(STUDENTS, self.keys.student, "student")
        self._teachers = self._agents(TEACHERS, self.keys.teacher, "teacher")
        self.keys.check_size(
            sum(len(self._taught_by(own)) for own in self._teachers) * len(self.budgets)
        )
        self.conditions = [
            Condition(
                student.settings,
                teacher.settings,
                budget,
                self._members(teacher.settings, budget),
                student.swept | teacher.swept,
            )
            for student in self._students
            for teacher in self._teachers
            if teacher.teaches(student)
            for budget in self._budgets_of(teacher.settings)
        ]
        taught = {condition.student.name for condition in self.conditions}
        if alone := [
            own.settings.name for own in self._students if own.settings.name not in taught
        ]:
            raise BadInput(f"no teacher has {alone[0]!r} among its `students`")
        for member in self.members:
            if isinstance(member.teacher, Learner) and member.teacher.trained_with:
                self.student_named(member.teacher.trained_with)
        check_conditions(self.conditions, self.task, self.keys)

    @classmethod
    def from_file(cls, path: str | PathLike[str], assignments: Iterable[str] = ()) -> Self:
        """Read a TOML file. Each of `assignments` is a `KEY=VALUE`, as for `--set`."""
        folder, keys = read_experiment(path, assignments)
        return cls(folder, **keys)

    def agrees_with(self, settled: Settled) -> bool:
        """Whether making it again would change nothing."""
        evaluates_alike = settled.evaluate_every in (None, self.keys.evaluate_every)
        read = [note for note in self.notes if note.use == "read"]
        written = {note.path for note in self.notes if note.use in (*WRITES, "new")}
        fresh = all(digest(self.folder / n.path) == n.digest for n in read if n.path not in written)
        return evaluates_alike and fresh and settled.survey in (None, self.survey)

    @cached_property
    def code(self) -> dict[str, UsersCode]:
        """All that the user has brought, by name."""
        return {own.name: own for c in self.conditions for own in self.code_of(c)}

    def code_of(self, condition: Condition) -> list[UsersCode]:
        parts: list[Any] = [self.task, condition.student]
        for teacher, budget, expert in condition.members:
            parts += [teacher, expert] if teacher.advises and (budget or teacher.program()) else []
            if isinstance(teacher, Learner) and teacher.trained_with:
                parts.append(self.student_named(teacher.trained_with))
        return [code for part in parts if (code := part.users_code())]

    @property
    def module_folders(self) -> list[str]:
        return list({code.folder for code in self.code.values() if code.folder})

    @property
    def objects(self) -> dict[str, bytes]:
        """The Python objects that roles will ask for."""
        return _objects_of(TASKS.table(self.task), self.given)

    def _survey(
        self, task: TaskSettings, deadline: float, settled: Settled, module: str, request: object
    ) -> Table:
        asked = {key: value for key, value in TASKS.table(task).items() if key != "folder"}
        if settled.survey and settled.survey["of"] == fingerprint(asked, SURVEY_VERSION):
            findings = settled.survey["findings"]
        else:
            try:
                found = ask_survey(module, request, self.folder, deadline, _objects_of(asked))
            except BadInput as error:
                raise BadInput(f"task {task.default_name('gym')}: {error}") from None
            except Fault as fault:
                raise with_traceback(BadInput(str(fault)), traceback_of(fault)) from None
            findings, self.notes = found
        self.survey = {"of": fingerprint(asked, SURVEY_VERSION), "findings": findings}
        return dict(findings)

    def filled(self) -> Table:
        """The keys with every default filled in. They make the same experiment again."""
        keys: Table = msgspec.to_builtins(self.keys) | {
            "task": TASKS.table(self.task),
            "budget": self.budgets,
            "expert": EXPERTS.table(self.expert),
            "student": [STUDENTS.table(student.settings) for student in self._students],
            "teacher": [
                self._filled_teacher(own.settings)
                | ({"students": self._taught_by(own)} if own.students else {})
                for own in self._teachers
            ],
        }
        del keys["episodes" if self.keys.in_steps else "steps"]
        if not self.keys.save_students:  # earlier runs lack the key
            del keys["save_students"]
        plain: Table = json.loads(json.dumps(keys))
        return plain

    def fingerprints(self) -> list[str]:
        """One for each condition."""
        students, teachers = agent_fingerprints(self.filled(), self.short_names)
        return [
            fingerprint(students[student.name], teachers[teacher.name], budget)
            for student, teacher, budget, *_ in self.conditions
        ]

    def played_as(self, tags: list[int]) -> list[int]:
        """For each condition, the tag of its sessions. No budget changes those without advice."""
        keys = [
            (c.student.name, c.teacher.name, c.budget if c.teacher.advises else None)
            for c in self.conditions
        ]
        oldest = dict(sorted(zip(keys, tags, strict=True), key=lambda pair: -pair[1]))
        return [oldest[key] for key in keys]

    def _expert(self, table: str | Table | None, where: str) -> ExpertSettings:
        if table is None:
            return self.expert
        table = as_table(table)
        table = self._defaults["expert"] | table if "kind" not in table else table
        expert = self._settings(EXPERTS, table, where, self._defaults)
        if isinstance(expert, Learned) and "episodes" in table and "steps" not in table:
            return replace(expert, steps=None)
        return expert

    def student_named(self, name: str) -> StudentSettings:
        students = {own.settings.name: own.settings for own in self._students}
        if name not in students:
            raise BadInput(
                f"trained_with: no student is called {name!r}{suggestion(name, students)}"
            )
        return students[name]

    def beginner(self, table: Table, where: str) -> StudentSettings:
        """The student that suits the task, with these settings. Preparation plays it."""
        usual = self._defaults.get("beginner", DEFAULT_KINDS["student"][0])
        return self._settings(STUDENTS, usual | table, where, self._defaults)

    @property
    def members(self) -> list[Member]:
        return [member for condition in self.conditions for member in condition.members]

    def _members(self, teacher: TeacherSettings, budget: int) -> list[Member]:
        shares = [(teacher, budget)]
        if isinstance(teacher, Vote):
            shares = list(zip(self._voters(teacher), teacher.budgets(budget), strict=True))
        return [
            Member(own, share, self._expert(own.expert, f"teacher {own.name!r}: expert"))
            for own, share in shares
        ]

    def _voters(self, vote: Vote) -> list[TeacherSettings]:
        members = []
        for number, table in enumerate(vote.members):
            where = f"teacher {vote.name!r}: members.{number}"
            member = self._settings(TEACHERS, table, where, self._defaults)
            if isinstance(member, Vote) or member.class_size > 1:
                raise BadInput(f"{where} cannot be a vote, or have a class_size of its own")
            if member.own_budget(self.world) is not None:
                raise BadInput(f"{where} needs a budget of its own, so it cannot share a vote's")
            name = member.name or f"{TEACHERS.spec(member).kind} {number}"
            members.append(replace(member, name=name))
        return members

    def _filled_teacher(self, teacher: TeacherSettings) -> Table:
        table = TEACHERS.table(teacher)
        if isinstance(teacher, Vote):
            table["members"] = list(map(self._filled_teacher, self._voters(teacher)))
        if teacher.expert is not None:
            table["expert"] = EXPERTS.table(self._expert(teacher.expert, "expert"))
        return table

    def _settings[Kind: Settings](
        self, kinds: Registry[Kind], table: str | Table, where: str, defaults: dict[str, Table]
    ) -> Kind:
        table = as_table(table)
        kind = table.pop("kind", None)
        if not isinstance(kind, str):
            raise BadInput(f"{where} needs a kind: one of {', '.join(kinds.kinds)}")
        family, colon, name = kind.partition(":")  # as in "gym:Acrobot-v1"
        family = family.strip().lower()
        if kinds.role == "task" and re.search(r"-v\d+$", family):
            raise BadInput(f"{where}: unknown kind {kind!r}; did you mean 'gym:{kind}'?")
        own = kinds.find(family, where).__struct_encode_fields__
        for key in table:
            if key in Keys.__struct_fields__ and key not in own:
                raise BadInput(
                    f"unknown key '{where}.{key}'; it belongs to the whole experiment, so move it "
                    "above the first table"
                )
        suited = defaults.get(f"{kinds.role}.{family}", {})
        named = {"id": name.strip()} if colon else {}
        return kinds.load(Spec(family, suited | named | table), where).resolved(self.folder)

    def _agents[Agent: (StudentSettings, TeacherSettings)](
        self, kinds: Registry[Agent], tables: Agents, role: str
    ) -> list[Listed[Agent]]:
        agents = []
        for number, given in enumerate(_listed(tables)):
            where, table = f"{role}.{number}", as_table(given)
            students = (
                _listed(table.pop("students"))
                if role == "teacher" and "students" in table
                else None
            )
            for variant, swept in sweep(kinds, table, where):
                agent = self._settings(kinds, variant, where, self._defaults)
                name = plain = agent.name or agent.default_name(kinds.spec(agent).kind)
                for key in [key for key, value in swept.items() if isinstance(value, list)]:
                    name += f" {key}={'x'.join(map(str, swept.pop(key)))}"
                short = name + "".join(f" {key}={value:g}" for key, value in swept.items())
                name += "".join(f" {key}={all_digits(value)}" for key, value in swept.items())
                self.short_names[name] = short
                columns = {f"{role}_{key}": float(value) for key, value in swept.items()}
                agents.append(Listed(replace(agent, name=name), columns, {name, plain}, students))
            if len(agents) > MAX_CONDITIONS:
                raise BadInput(f"too many {role}s: the limit is {MAX_CONDITIONS:,} conditions")
        name, count = Counter(own.settings.name for own in agents).most_common(1)[0]
        if count > 1:
            raise BadInput(f"{count} {role}s are called {name!r}: give each a `name` of its own")
        return agents

    def _taught_by(self, teacher: Listed[TeacherSettings]) -> list[str]:
        if teacher.students is None:
            return [own.settings.name for own in self._students]
        known = sorted({name for student in self._students for name in student.names})
        for name in teacher.students or [""]:
            if name not in known:
                raise BadInput(
                    f"teacher {teacher.settings.name!r}: students: no student is called "
                    f"{name!r:.60}{suggestion(str(name), known)}"
                )
        return [own.settings.name for own in self._students if teacher.teaches(own)]

    def _budgets_of(self, teacher: TeacherSettings) -> list[int]:
        own = teacher.own_budget(self.world)
        return self.budgets if own is None else [own]


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def _objects_of(*tables: Table) -> dict[str, bytes]:
    keys = [*references_in(tables).values(), *filter(None, (t.get("objects") for t in tables))]
    if missing := [name for name, key in references_in(tables).items() if key not in PACKED]:
        raise BadInput(f"{missing[0]} stands for a script's function or class: give it as that did")
    return {key: PACKED[key] for key in keys}
