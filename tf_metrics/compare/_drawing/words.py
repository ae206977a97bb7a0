"""What the terminal, the figures and the report call things."""

from __future__ import annotations

from tf_metrics._core.types import Data

NAMES = {"iqm": "IQM", "mean": "mean", "median": "median", "optimality_gap": "optimality gap"}
VERDICTS = {
    "better": "{group} is better than {baseline}",
    "worse": "{group} is worse than {baseline}",
    "no clear difference": "These runs show no clear difference between {group} and {baseline}",
    "too few runs": "There are too few runs to tell {group} from {baseline}",
}


def percent(share: float) -> str:
    return f"{share * 100:g}%"


def interval(statistic: str, confidence: float) -> str:
    return f"{NAMES[statistic]} with {percent(confidence)} interval"


def extent(report: Data) -> str:
    methods, tasks = report["methods"], len(report["tasks"])
    counts = {
        "method": len(methods),
        "task": tasks,
        "run": sum(m["runs"] for m in methods.values()),
    }
    first, second, third = (
        f"{count:,} {noun}{'s' * (count > 1)}" for noun, count in counts.items()
    )
    return f"{first}, {second} and {third}"


def capital(text: str) -> str:
    return text[:1].upper() + text[1:]
