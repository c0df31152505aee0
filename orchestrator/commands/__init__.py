"""The command line. Each command imports what it needs when it runs, so that help is instant."""

import atexit
import gc
import os
import signal
import sys
from typing import NoReturn

import typer

from ...protocol.errors import BadInput, Fault
from .check import check
from .records import replay, show
from .report import report
from .reproduce import reproduce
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


def main() -> None:
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    sys.stdout.reconfigure(errors="replace")  # type: ignore[union-attr]
    atexit.register(gc.freeze)  # or the collector combs through every module on leaving
    try:
        app()
    except BadInput as error:
        _exit(2, error)
    except (Fault, OSError) as error:
        _exit(1, error)
    except SystemExit as ending:
        if ending.code == 130:  # typer's word for Ctrl-C
            resumes = sys.argv[1] in ("run", "reproduce")
            _exit(130, "interrupted; the same command resumes" if resumes else "interrupted")
        raise


def _exit(status: int, reason: object) -> NoReturn:
    print(f"tutelage: {reason}", file=sys.stderr, flush=True)
    sys.stdout.flush()
    os._exit(status)  # all is cleaned up, and a thread that is compiling would hold up the exit
