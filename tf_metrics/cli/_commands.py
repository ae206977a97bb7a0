"""The commands' arguments and help. Their work is imported only when one runs."""

from __future__ import annotations

import sys
import warnings
from collections.abc import Callable
from pathlib import Path

import click

from tf_metrics import MetricsWarning, __version__
from tf_metrics._core.text import printable

_Command = Callable[..., None]

_PATH = click.Path(path_type=Path)

_logdir = click.argument("logdir", type=_PATH)
_tags = click.option("--tag", "tags", multiple=True, help="Only this tag. May be repeated.")
_lower = click.option("--lower-is-better", is_flag=True, help="As for a loss.")


def _common(command: _Command) -> _Command:
    help_runs = "Only runs whose path below the folder matches, such as '*/eval'. May be repeated."
    command = click.option("--json", "as_json", is_flag=True, help="Print JSON.")(command)
    return click.option("--runs", "patterns", multiple=True, metavar="GLOB", help=help_runs)(
        command
    )


def _method(statistic: str, reps: int) -> Callable[[_Command], _Command]:
    level = click.FloatRange(0, 1, min_open=True, max_open=True)
    options = [
        ("--statistic", click.Choice(["iqm", "mean", "median"]), statistic, "Across the runs."),
        ("--confidence", level, 0.95, "The level of the intervals."),
        ("--reps", click.IntRange(100, 10**7), reps, "Bootstrap resamples."),
        ("--seed", click.IntRange(0), 0, "For the resampling."),
    ]

    def decorate(command: _Command) -> _Command:
        for name, kind, default, text in reversed(options):
            command = click.option(name, type=kind, default=default, help=text)(command)
        return command

    return decorate


def _run(work: str, **arguments: object) -> None:
    """Prints the outcome of a function of `_work`, with each warning or error as one line."""
    import tqdm

    from tf_metrics.cli import _output, _work

    as_json, said = arguments.pop("as_json"), set()

    def warn(message: object, category: type, *_: object) -> None:
        if issubclass(category, MetricsWarning) and str(message) not in said:
            said.add(str(message))
            tqdm.tqdm.write(f"Warning: {printable(str(message))}", sys.stderr)

    try:
        with warnings.catch_warnings():
            warnings.simplefilter("always", MetricsWarning)
            warnings.showwarning = warn  # type: ignore[assignment]
            outcome = getattr(_work, work)(**arguments)
    except (ModuleNotFoundError, OSError, ValueError) as error:
        cause = getattr(error, "strerror", None)
        where = getattr(error, "filename", None) or arguments.get("out") or arguments.get("plot")
        raise click.ClickException(
            printable(f"{where}: {cause}" if cause else str(error))
        ) from None
    click.echo(_output.as_json(outcome) if as_json else getattr(_output, work)(outcome))


@click.group(context_settings={"help_option_names": ["-h", "--help"], "show_default": True})
@click.version_option(__version__)
def commands() -> None:
    """Reads folders of runs, from TensorBoard event files or JSONL, and never changes them."""


@commands.command()
@_logdir
@_tags
@_lower
@_common
def summary(**arguments: object) -> None:
    """List each run's tags, with last, best and count."""
    _run("summary", **arguments)


@commands.command()
@_logdir
@click.option("--out", type=_PATH, required=True, help="The folder for the new run.")
@_tags
@_method("mean", 2000)
@click.option("--points", type=click.IntRange(2), default=1000, help="At most this many a tag.")
@_common
def aggregate(**arguments: object) -> None:
    """Write the seeds as one line with a band, for TensorBoard."""
    _run("aggregate", **arguments)


@commands.command()
@click.argument("groups", nargs=-1, required=True, type=_PATH, metavar="A B...")
@click.option("--tag", required=True, help="The score.")
@click.option("--plot", type=_PATH, help="Draw a figure to this .pdf, .svg or .png file.")
@click.option("--last", type=click.IntRange(1), default=1, help="Average a run's last points.")
@click.option("--step", type=int, help="Score each run at this step, not at its end.")
@_lower
@_method("iqm", 50_000)
@_common
def compare(**arguments: object) -> None:
    """Say whether B beats A. Each is a folder of seeds."""
    _run("compare", **arguments)


@commands.command()
@_logdir
@click.option("--out", type=_PATH, required=True, help="The CSV file.")
@_tags
@_common
def export(**arguments: object) -> None:
    """Write every point as a row of CSV."""
    _run("export", **arguments)
