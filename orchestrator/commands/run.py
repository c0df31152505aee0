"""tutelage run"""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

DEMONSTRATION = Path(__file__).parent.parent / "experiments" / "demonstration.toml"

Workers = Annotated[
    int | None, Option(metavar="N", help="Trios of processes. [default: one for each core]")
]
Assignments = Annotated[
    list[str] | None,
    Option("--set", metavar="KEY=VALUE", help="Change a key, as in student.alpha=0.1."),
]


def run(
    file: Annotated[
        Path | None, Argument(help="An experiment in TOML. [default: a demonstration]")
    ] = None,
    out: Annotated[
        Path | None,
        Option(metavar="DIR", help="The same folder again resumes. [default: in runs/]"),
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
) -> None:
    """Run an experiment, print its summary, and write its results and report."""
    from .. import running
    from ..experiment import Experiment
    from ..report.terminal import print_summary

    file = file or DEMONSTRATION
    experiment = Experiment.from_file(file, assignments or [])
    out = out or running.default_folder(experiment, file.stem)
    results = running.run(
        experiment,
        out,
        workers=workers,
        lanes=lanes,
        transport=transport,
        record=record,
        environment=environment,
        keys=keys,
    )
    print_summary(results)
    print(f"Report: {out / 'report.html'}")
