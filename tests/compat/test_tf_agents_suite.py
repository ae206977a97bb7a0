"""TF-Agents' own tests, run on our modules."""

import pkgutil

import tf_agents.metrics

from tests.support import processes

NEEDS_A_GRAPH = "tf_agents.metrics.py_metric_test"


def passed(mode, *modules):
    return int(processes.run("-m", "tests.support.swap_in", mode, *modules).split()[-1])


def test_in_a_graph():
    assert passed("graph", NEEDS_A_GRAPH) >= 6


def test_eagerly():
    found = pkgutil.iter_modules(tf_agents.metrics.__path__, "tf_agents.metrics.")
    modules = {module.name for module in found if module.name.endswith("_test")} - {NEEDS_A_GRAPH}
    assert passed("eager", *sorted(modules), "tf_agents.eval.metric_utils_test") >= 94
