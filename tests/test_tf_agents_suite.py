"""TF-Agents' own tests, run on our modules."""

import pytest

from tests.support import processes


@pytest.mark.parametrize(
    ("module", "flags", "at_least"),
    [
        ("metrics.py_metric_test", ["--graph"], 6),
        ("metrics.py_metrics_test", [], 30),
    ],
)
def test_passes_on_our_modules(module, flags, at_least):
    output = processes.run("-m", "tests.support.swap_in", f"tf_agents.{module}", *flags)
    assert int(output.split()[-1]) >= at_least
