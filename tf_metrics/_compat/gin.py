"""Lets gin's bindings reach our metrics: those for TF-Agents' of the same kind, and our own.

gin matches a selector by its ending, so a second `AverageReturnMetric` would make the short names
of the first ambiguous. Ours are therefore registered under a name of one word, and their public
path is entered in gin's table as an alias, which matches only when it is given in full.
"""

from __future__ import annotations

import copy
import functools
import importlib.util
import inspect
from collections.abc import Callable, Iterable, Mapping
from typing import Any

gin: Any = importlib.import_module("gin") if importlib.util.find_spec("gin") else None

_PYTHON = (
    "AverageEpisodeLengthMetric",
    "AverageReturnMetric",
    "EnvironmentSteps",
    "NumberOfEpisodes",
)
_IN_GRAPH = (
    "AverageReturnMultiMetric",
    "ChosenActionHistogram",
    "MaxReturnMetric",
    "MinReturnMetric",
)
#: For each of our modules, the module that TF-Agents registers its counterparts under, and those.
THEIRS = {
    "py_metrics": ("tf_agents.metrics.py_metrics", (*_PYTHON, "CounterMetric")),
    "tf_metrics": ("tf_agents", (*_PYTHON, *_IN_GRAPH)),
    "metric_utils": (
        "tf_agents.eval.metric_utils",
        ("compute", "compute_summaries", "eager_compute"),
    ),
}


def configure(namespace: dict[str, Any], names: Iterable[str]) -> None:
    """Makes `names` configurable, given the `globals()` of one of our public modules."""
    if not hasattr(gin, "get_bindings"):
        return
    package = namespace["__name__"]
    module, shared = THEIRS.get(package.rpartition(".")[2], ("", ()))
    for name in names:
        target, path = namespace[name], f"{package}.{name}"
        selectors = [f"{module}.{name}", path] if name in shared else [path]
        if isinstance(target, type):
            target.__init__ = _bound(target.__init__, selectors, target)  # type: ignore[misc]
        else:
            target = namespace[name] = _bound(target, selectors, None)
            target.__module__ = package
        with gin.unlock_config():
            gin.external_configurable(target, path.replace(".", "_"), "tf_metrics")
        table = gin.config._REGISTRY._selector_map
        table.setdefault(path, table[f"tf_metrics.{path.replace('.', '_')}"])


def stand_in(namespace: Mapping[str, Any]) -> None:
    """Registers a module of ours under TF-Agents' names, where it takes the place of theirs."""
    module, names = THEIRS.get(namespace["__name__"].rpartition(".")[2], ("", ()))
    for name in names:
        with gin.unlock_config():
            gin.external_configurable(namespace[name], name, module)


def _bound(
    function: Callable[..., Any], selectors: list[str], cls: type | None
) -> Callable[..., Any]:
    positional = list(inspect.signature(function).parameters)

    @functools.wraps(function)
    def call(*args: Any, **given: Any) -> Any:
        # A built-in metric is made of another, whose bindings are not meant for it.
        if cls is not None and _nearest_of_ours(type(args[0])) is not cls:
            return function(*args, **given)
        bindings = {k: v for selector in selectors for k, v in _bindings(selector).items()}
        for name in [*positional[: len(args)], *given]:
            if given.get(name) is not gin.REQUIRED:
                bindings.pop(name, None)
        return function(*args, **{**given, **copy.deepcopy(bindings)})  # A copy resolves `@name()`.

    return call


def _bindings(selector: str) -> dict[str, Any]:
    if selector not in gin.config._REGISTRY:
        return {}
    return gin.get_bindings(selector, resolve_references=False)


def _nearest_of_ours(cls: type) -> type:
    return next(base for base in cls.__mro__ if base.__module__.startswith("tf_metrics."))
