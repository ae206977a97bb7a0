import copy

import pytest

from tests.support.gyms import MODES, Scripted, play, vector
from tf_metrics import py_metrics
from tf_metrics.gym_wrappers import observe


def lane(task, length):
    """Only a reset names the task. Every other episode ends in its length as the score."""

    def info(episode, time):
        return {"score": time * (episode % 2)} if time else {"task": task}

    return {"length": length, "info": info}


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize(("over", "run", "walk"), [("end", 3, 2), ("sum", 6, 3)])
def test_a_value_in_info_by_a_label_in_info(over, run, walk, mode):
    metric = py_metrics.InfoMetric("score", over=over, by="task", buffer_size=2)
    play(observe(vector(mode, lane("walk", 2), lane("run", 3)), [metric]), mode, 13)
    wanted = {"run": run / 2, "walk": walk / 2}
    restored = py_metrics.InfoMetric("score", over=over, by="task", buffer_size=2)
    restored.set_state(metric.get_state())
    assert metric.result() == restored.result() == copy.deepcopy(metric).result() == wanted
    assert type(metric).aggregate([metric, restored]) == wanted


def test_by_a_function_of_the_step():
    metric = py_metrics.InfoMetric("score", over="end", by=lambda step: step.action)
    env = observe(Scripted(**lane("walk", 1)), [metric])
    for action in (0, 1):
        env.reset(), env.step(action)
    assert metric.result() == {0: 0, 1: 1}


@pytest.mark.parametrize("options", [{}, {"over": "end", "missing": "skip"}])
def test_labels_need_a_value_for_each_episode(options):
    with pytest.raises(ValueError, match="a value for each episode"):
        py_metrics.InfoMetric("score", by="task", **options)
