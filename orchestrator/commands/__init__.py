"""The command line. Each command imports what it needs when it runs, so that help is instant."""

import logging
import re
import signal
import sys
from pathlib import Path
from typing import Annotated, NoReturn

import typer

from ...protocol.errors import BadInput
from ...protocol.support.operating_system import raise_open_file_limit, refuse_windows
from .agents import check, replay, show
from .results import report, reproduce, watch
from .run import run
from .serve import keys, serve
from .streams import protect_streams
from .teach import teach

app = typer.Typer(
    help="Teach reinforcement-learning agents on a budget.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for command in (run, teach, report, watch, reproduce, check, show, replay, serve, keys):
    app.command()(command)


def _print_version(asked: bool) -> None:
    if asked:
        from ...protocol.support.release import RELEASE

        print(RELEASE)
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Show it and exit.")
    ] = False,
) -> None:
    pass


def main() -> NoReturn:
    try:
        refuse_windows()
    except BadInput as error:
        print(f"tutelage: {error}", file=sys.stderr)
        sys.exit(2)
    from ..processes.descendants import adopt_orphans, children
    from . import ending

    raise_open_file_limit()
    output = protect_streams()
    output.exit_on_failure = sys.argv[1:2] == ["show"]  # printing is all that it does
    inherited = children()  # such as the `tee` of `> >(tee log)`
    adopt_orphans()
    status = 1
    try:
        try:
            ending.interrupt_on_signals()
            ending.silence_shortages_in_threads()
            status = _run_command([_with_home(word) for word in sys.argv[1:]])
        except BaseException as error:
            status = ending.explain(error)
        output.exit_on_failure = False
        sys.stdout.flush()
        if output.failure and not status:
            status = 1
            ending.tell(f"cannot write to standard output: {output.failure.strerror}")
    finally:
        ending.leave(status, inherited)


def _run_command(words: list[str]) -> int:
    from ..processes.descendants import fork_and_supervise
    from .ending import tell

    # These transports play a user's environment in this process, which it can end in any way.
    in_process = re.match(r"run .*--transport[= ](direct|fused)\b", " ".join(words), re.DOTALL)
    if in_process and (status := fork_and_supervise()) is not None:
        if status < 0:
            tell(f"the run died of signal {-status} ({signal.strsignal(-status)})")
        return status if status >= 0 else 128 - status
    # matplotlib warns at length of a font cache that it cannot write, and works without it.
    logging.getLogger("matplotlib").setLevel(logging.ERROR)
    app(words)
    return 0


def _with_home(word: str) -> str:
    """Shells leave the tilde in `--out=~/runs`."""
    return re.sub(r"^(--[\w-]+=)?~(?=/)", lambda found: f"{found[1] or ''}{Path.home()}", word)
