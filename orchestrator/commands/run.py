"""tutelage run"""

import os
from pathlib import Path
from typing import Annotated

from typer import Argument, Context, Option

from ...protocol.errors import BadInput
from ..cluster.connect import WAIT

SHIPPED = Path(__file__).parent.parent / "experiments"
DEMONSTRATIONS = {"tiles": SHIPPED / "demonstration.toml", "neural": SHIPPED / "neural.toml"}
SURVEYS = 2  # launchers for trying a user's task and expert

Workers = Annotated[
    int | None,
    Option(
        metavar="N",
        help="Trios of processes; on a cluster, how many to wait for. [default: one for each core]",
    ),
]
Assignments = Annotated[
    list[str] | None,
    Option("--set", metavar="KEY=VALUE", help="Change a key, as in student.alpha=0.1."),
]


def run(
    context: Context,
    file: Annotated[
        Path | None, Argument(help="An experiment in TOML. [default: a demonstration]")
    ] = None,
    out: Annotated[
        Path | None,
        Option(metavar="DIR", help="The same folder again resumes. [default: in runs/]"),
    ] = None,
    demo: Annotated[
        str | None, Option(metavar="tiles|neural", help="Which demonstration, with no FILE.")
    ] = None,
    workers: Workers = None,
    lanes: Annotated[int | None, Option(metavar="N", help="Sessions in each message.")] = None,
    transport: Annotated[str, Option(metavar="zmq|direct|fused", help="How ticks travel.")] = "zmq",
    assignments: Assignments = None,
    record: Annotated[
        Path | None, Option(metavar="DIR", help="Record every message there.")
    ] = None,
    environment: Annotated[
        str | None, Option(metavar="ADDRESS", help="Use roles started with `tutelage serve`.")
    ] = None,
    keys: Annotated[Path | None, Option(metavar="DIR", help="Keys for --environment.")] = None,
    scheduler: Annotated[
        str | None, Option(metavar="ADDRESS", help="Run on this Dask scheduler's workers.")
    ] = None,
    tls_ca_file: Annotated[
        Path | None, Option(metavar="FILE", help="The CA that signed the cluster's certificates.")
    ] = None,
    tls_cert: Annotated[
        Path | None, Option(metavar="FILE", help="Your certificate, for the scheduler.")
    ] = None,
    tls_key: Annotated[
        Path | None, Option(metavar="FILE", help="Its key. [default: in the certificate's file]")
    ] = None,
    wait: Annotated[
        float, Option(metavar="SECONDS", help="For workers to come, or the scheduler to answer.")
    ] = WAIT,
    keep_stored: Annotated[
        bool, Option("--keep-stored", help="Resume although code has changed since.")
    ] = False,
    dry_run: Annotated[
        bool, Option("--dry-run", help="Show the conditions and the work, and write nothing.")
    ] = False,
) -> None:
    """Run an experiment, print its summary, and write its results and report."""
    if demo and (file or demo.lower() not in DEMONSTRATIONS):
        raise BadInput("--demo is `tiles` or `neural`, and takes the place of FILE")
    os.environ["OPENBLAS_NUM_THREADS"] = "1"  # this process is about to fork, so no threads
    from ...protocol.support.numba_process import load_numba
    from ..processes.cores import usable_cores
    from ..processes.group import preforked_launchers

    load_numba()
    trios_here = transport == "zmq" and not (dry_run or scheduler or environment)
    context.with_resource(preforked_launchers((workers or usable_cores()) * trios_here + SURVEYS))

    from .. import running

    experiment, out = running.find_folder(
        file or DEMONSTRATIONS[(demo or "tiles").lower()], out, keep_stored, assignments or []
    )
    if dry_run:
        from ..execution.batching import Packing
        from .dry_run import print_plan

        Packing.chosen(transport, lanes, workers)
        print_plan(experiment, out, keep_stored)
        return
    tls = tls_ca_file, tls_cert, tls_key
    results = running.run(
        experiment,
        out,
        workers=workers,
        lanes=lanes,
        transport=transport,
        keep_stored=keep_stored,
        record=record,
        environment=environment,
        keys=keys,
        scheduler=scheduler,
        tls=tls if any(tls) else None,
        wait=wait,
    )
    from ..report.tables import print_summary

    print_summary(results)
    print(f"Report: {out / 'report.html'}")
    if (out / "logs").is_dir():
        print(f"What the roles printed: {out / 'logs'}")
