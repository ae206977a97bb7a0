"""Words the outcome of each command."""

from __future__ import annotations

import json
import shlex
from collections.abc import Iterable, Sequence

from tf_metrics._core import text
from tf_metrics._core.types import Data
from tf_metrics.compare._seeds import Method, score_name

_VERDICTS = {
    "better": "{group} is better than {baseline}",
    "worse": "{group} is worse than {baseline}",
    "no clear difference": "These runs show no clear difference between {group} and {baseline}",
    "too few runs": "There are too few runs to tell {group} from {baseline}",
}


def as_json(outcome: Data) -> str:
    return json.dumps(text.strict_json(outcome), indent=2, allow_nan=False)


def summary(outcome: Data) -> str:
    rows = outcome["rows"]
    return _table([key.replace("_", " ") for key in rows[0]], (row.values() for row in rows))


def aggregate(outcome: Data) -> str:
    rows = ((each["tag"], len(each["runs"]), each["points"]) for each in outcome["tags"])
    command = f"tensorboard --logdir {shlex.quote(text.printable(outcome['out']))}"
    return (
        f"{_table(['tag', 'runs', 'points'], rows)}\n\n"
        f"Wrote the {_method(outcome)}. See the Custom Scalars tab of:\n  {command}"
    )


def compare(outcome: Data) -> str:
    keys = "name", "runs", "estimate", "low", "high"
    rows = ([group[key] for key in keys] for group in outcome["groups"])
    score = score_name(outcome["last"], outcome["step"])
    p = "corrected p" if len(outcome["comparisons"]) > 1 else "p"
    lines = [
        f"{text.printable(outcome['tag'])}: {score}, {_method(outcome)}\n",
        _table(["group", "runs", "score", "low", "high"], rows),
    ]
    for each in outcome["comparisons"]:
        chance = "P({group} beats {baseline}) = {probability_of_improvement:.2f}"
        lines.append("")
        for line in (
            chance + ", from {low:.2f} to {high:.2f}",
            _VERDICTS[each["verdict"]] + f" ({p} = {each['p_value']:.2g}).",
        ):
            lines.append(text.printable(line.format(**each)))
    return "\n".join(lines)


def export(outcome: Data) -> str:
    return f"Wrote {outcome['rows']:,} rows to {text.printable(outcome['out'])}."


def _method(outcome: Data) -> Method:
    return Method._make(outcome[field] for field in Method._fields)


def _table(header: Sequence[str], rows: Iterable[Iterable[object]]) -> str:
    """Text is aligned to the left, and numbers to the right."""
    columns = []
    for name, *values in zip(header, *rows, strict=True):
        cells = [name, *map(text.cell, values)]
        pad, width = str.ljust if isinstance(values[0], str) else str.rjust, max(map(len, cells))
        columns.append([pad(cell, width) for cell in cells])
    return "\n".join("  ".join(line) for line in zip(*columns, strict=True))
