"""A metric's window, given to each writer."""

import io
import json

import pytest

from tests.support import events
from tests.support.steps import episode, feed
from tf_metrics import py_metrics, writers


@pytest.fixture(params=["statistic", "history"])
def row(request):
    """Three returns, under the tag `R`."""
    metric = py_metrics.EpisodeReturnMetric("R", prefix="", statistic="histogram")
    feed(metric, episode(10) + episode(60) + episode(20))
    return [metric] if request.param == "statistic" else {"R": metric.history}


def test_tensorboard(row, tmp_path):
    with writers.TensorBoardWriter(tmp_path) as writer:
        writer.write(1, row)
    ((tag, [(step, buckets)]),) = events.read(tmp_path).items()
    assert (tag, step, events.plugin(tmp_path, tag)) == ("R", 1, "histograms")
    assert events.extent(buckets) == (10, 60, 3)


def test_jsonl(row, tmp_path):
    with writers.JsonlWriter(tmp_path / "log.jsonl") as writer:
        writer.write(1, row)
    assert json.loads(writer.path.read_text())["R"] == [10, 60, 20]


def test_the_console_behind_a_multi_writer(row):
    stream = io.StringIO()
    writers.MultiWriter([writers.ConsoleWriter(stream)]).write(1, row)
    assert stream.getvalue() == "step 1\n  R  count 3, mean 30, min 10, max 60\n"


def test_prometheus(row):
    pytest.importorskip("prometheus_client")
    with writers.PrometheusWriter(0, host="127.0.0.1") as writer:
        writer.write(1, row)
        (family,) = (each for each in writer.collect() if each.name == "R")
    assert [sample.value for sample in family.samples] == [3, 30, 10, 60]


def test_one_episode_is_a_histogram_and_none_is_no_point(tmp_path):
    metric = py_metrics.EpisodeReturnMetric("R", statistic=["histogram", "max"], by=lambda _: "a")
    with writers.TensorBoardWriter(tmp_path) as writer:
        writer.write(0, [metric])
        writer.write(1, [feed(metric, episode(7))])
    found = events.read(tmp_path)
    assert {tag: (len(points), events.plugin(tmp_path, tag)) for tag, points in found.items()} == {
        "Metrics/R/a/histogram": (1, "histograms"),
        "Metrics/R/a/max": (1, "scalars"),
    }
