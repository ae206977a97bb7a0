import ast
import pickle
import warnings

import pytest

from tests.support import processes
from tests.support.steps import episode, feed
from tf_metrics import MetricsWarning
from tf_metrics.reporting import EpisodeCollector


def test_a_warning_points_at_the_callers_line():
    collector = feed(EpisodeCollector(max_backlog=1), episode(1))
    with pytest.warns(MetricsWarning) as caught:
        collector(*episode(1))
    assert [warning.filename for warning in caught] == [__file__]


def test_the_category_is_a_user_warning_that_can_be_made_an_error():
    with warnings.catch_warnings():
        warnings.simplefilter("error", MetricsWarning)
        with pytest.raises(UserWarning, match="episodes are waiting") as raised:
            feed(EpisodeCollector(max_backlog=1), episode(1) * 2)
    assert b"_core" not in pickle.dumps(raised.value)


def test_no_other_module_warns_by_itself():
    callers = {
        path.name
        for path in (processes.ROOT / "tf_metrics").rglob("*.py")
        for node in ast.walk(ast.parse(path.read_text()))
        if isinstance(node, ast.Call) and ast.unparse(node.func) == "warnings.warn"
    }
    assert callers == {"alerts.py"}
