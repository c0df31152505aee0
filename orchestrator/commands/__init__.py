"""The command line. Each command imports what it needs when it runs, so that help is instant."""

import atexit
import gc
import os
import re
import signal
import sys
from pathlib import Path
from typing import Annotated, NoReturn

import typer

from ...protocol.errors import BadInput, Fault
from .agents import check, replay, show
from .results import report, reproduce
from .run import run
from .serve import keys, serve

app = typer.Typer(
    help="Teach reinforcement-learning agents on a budget.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for command in (run, reproduce, report, check, show, replay, serve, keys):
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


def main() -> None:
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    sys.stdout.reconfigure(errors="replace")  # type: ignore[union-attr]
    atexit.register(gc.freeze)  # or the collector combs through every module on leaving
    try:
        app([_with_home(word) for word in sys.argv[1:]])
    except BadInput as error:
        _exit(2, error)
    except (Fault, OSError) as error:
        _exit(1, error)
    except SystemExit as ending:
        if ending.code == 130:  # typer's word for Ctrl-C
            resumes = sys.argv[1] in ("run", "reproduce")
            _exit(130, "interrupted; the same command resumes" if resumes else "interrupted")
        raise


def _with_home(word: str) -> str:
    """Shells leave the tilde in `--out=~/runs`."""
    return re.sub(r"^(--[\w-]+=)?~(?=/)", lambda found: f"{found[1] or ''}{Path.home()}", word)


def _exit(status: int, reason: object) -> NoReturn:
    print(f"tutelage: {reason}", file=sys.stderr, flush=True)
    sys.stdout.flush()
    os._exit(status)  # all is cleaned up, and a thread that is compiling would hold up the exit
