"""tutelage serve, and tutelage keys"""

import re
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from ...protocol.errors import BadInput

MAX_TEACHERS = 99

Teachers = Annotated[
    int, Option(metavar="N", min=1, max=MAX_TEACHERS, help="Teachers that advise one student.")
]


def keys(
    folder: Annotated[Path, Argument(metavar="DIR", help="Where to write them.")],
    teachers: Teachers = 1,
) -> None:
    """Make a key file for each role. Copy each to the host of that role alone."""
    from ...protocol.roles import agent_names
    from ...protocol.transport.tcp import make_keys

    for path in make_keys(folder, ["orchestrator", *agent_names(teachers)]):
        print(path)


def serve(
    role: Annotated[str, Argument(help="environment, student, teacher, teacher-2, ...")],
    keys: Annotated[Path, Option(metavar="DIR", help="The folder that holds this role's key.")],
    command: Annotated[
        list[str] | None, Argument(metavar="[-- COMMAND]", help="An external agent's program.")
    ] = None,
    environment: Annotated[
        str, Option(metavar="ADDRESS", help="Where the environment listens.")
    ] = "127.0.0.1:7470",
    source: Annotated[
        str | None, Option(metavar="HOST", help="The local address that an agent calls from.")
    ] = None,
    teachers: Teachers = 1,
    record: Annotated[
        Path | None, Option(metavar="DIR", help="The environment records every message there.")
    ] = None,
    wait: Annotated[
        float, Option(metavar="SECONDS", help="How long to wait for the run to start.")
    ] = 3600,
) -> None:
    """Play one role in one run of `tutelage run --environment ADDRESS`. Start them in any order."""
    if not re.fullmatch(r"environment|student|teacher(-([2-9]|[1-9]\d))?", role):
        raise BadInput(f"no role {role!r}: choose from environment, student, teacher, teacher-2")
    if role == "environment" and (command or source):
        raise BadInput("a command and --source are for a student or a teacher")
    if role != "environment" and (record or teachers > 1):
        raise BadInput("--record and --teachers are for the environment")
    if not 0 < wait < float("inf"):
        raise BadInput(f"--wait {wait:g}: expected a positive number of seconds")

    from ...protocol.support.numba_process import load_numba

    load_numba()
    from ...protocol.transport.tcp import Address
    from ..processes.serving import serve_agent, serve_environment

    address = Address.parse(environment)
    if role == "environment":
        serve_environment(address, keys, teachers, record, wait, _say)
    else:
        source = source and Address.parse(source).host
        serve_agent(role, command or [], address, keys, source, wait, _say)


def _say(line: str) -> None:
    print(line, flush=True)
