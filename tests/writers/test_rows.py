"""What a row may hold."""

import collections
import dataclasses
import json
import math

import numpy as np
import pytest
import tensorflow as tf

from tests.support.steps import episode, feed
from tf_metrics import metric_utils, py_metrics, tf_metrics, writers
from tf_metrics._core.empty import EMPTY

LossInfo = collections.namedtuple("LossInfo", "loss extra")


@dataclasses.dataclass
class Extra:
    entropy: object
    unused: tuple = ()


class Rows(writers.Writer):
    def _write(self, step, row):
        self._step, self.row = step, row


def flat(values):
    """The row that a backend gets, which is the same through a MultiWriter."""
    direct, member = Rows(), Rows()
    direct.write(0, values), writers.MultiWriter([member]).write(0, values)
    assert repr(direct.row) == repr(member.row)
    return {key: np.asarray(value).tolist() for key, value in direct.row.items()}


def test_empty_is_left_out_and_nan_is_written():
    row = flat({"a": {"empty": EMPTY}, "nan": math.nan})
    assert list(row) == ["nan"]
    assert math.isnan(row["nan"])


def test_records_have_flat_keys():
    info = LossInfo(tf.constant(1.0), Extra(np.float32(2)))
    assert flat({"train": info}) == {"train/loss": 1, "train/extra/entropy": 2}
    assert flat(info) == {"loss": 1, "extra/entropy": 2}
    assert flat(Extra(LossInfo(3, ()))) == {"entropy/loss": 3}


def test_an_array_of_one_is_a_scalar_and_a_sample_of_one_is_not():
    returns = feed(py_metrics.EpisodeReturnMetric(statistic="histogram"), episode(7))
    row = {"a": np.array([7.0]), "t": tf.constant([[7]]), "list": [7], "history": returns.history}
    assert flat([row, {"h": returns}]) == {
        "a": 7,
        "t": 7,
        "list": [7],
        "history": [7],
        "h": [7],
    }


def test_metrics_and_values_mix():
    full, empty = feed(py_metrics.AverageReturnMetric(), episode(3)), tf_metrics.MaxReturnMetric()
    tag = "Metrics/AverageReturn"
    assert flat([full, empty, {"loss": 1}]) == {tag: 3, "loss": 1}
    assert flat({"return": full, "best": empty, "loss": 1}) == {"return": 3, "loss": 1}
    group = metric_utils.MetricsGroup([full])
    assert flat({"a": [full, empty], "b": group}) == {f"a/{tag}": 3, f"b/{tag}": 3}
    assert flat(LossInfo(full, empty)) == {tag: 3}


@pytest.mark.parametrize("call", [lambda w: w.write(0, {"x": 1}), lambda w: w.resume(0)])
def test_tracing_is_refused(call):
    with pytest.raises(RuntimeError, match="only once"):
        tf.function(call, autograph=False)(Rows())


def test_what_is_in_a_graph_is_refused_with_the_remedy():
    writer = Rows()
    with tf.Graph().as_default(), tf.compat.v1.Session() as session:
        metric, variable = tf_metrics.AverageReturnMetric(), tf.Variable(1)
        for arguments in [(0, [metric]), (0, {"x": variable + 1}), (variable, {})]:
            with pytest.raises(TypeError, match=r"session\.run"):
                writer.write(*arguments)
        writer.write(0, [py_metrics.EnvironmentSteps(), {"x": session.run(tf.constant(2))}])
    assert writer.row == {"Metrics/EnvironmentSteps": 0, "x": 2}


@pytest.mark.parametrize("make", [writers.JsonlWriter, writers.TensorBoardWriter])
def test_numbers_that_no_reader_takes_are_refused(make, tmp_path):
    with make(tmp_path / "log") as writer:
        with pytest.raises(ValueError, match=r"below 2\*\*63"):
            writer.write(2**63, {"x": 1})
        with pytest.raises(ValueError, match=r"'x'.*a float can hold"):
            writer.write(0, {"x": 10**400})
        writer.write(2**63 - 1, {"x": 1})
        writer.resume(2**63 - 2)


def test_jsonl_refuses_a_url(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(ValueError, match="a local path"):
        writers.JsonlWriter("ram://x/y")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("last", [b"", b"\r"])
def test_jsonl_continues_a_log_with_cr_line_ends(last, tmp_path):
    path = tmp_path / "log"
    path.write_bytes(b'{"step": 0}\r{"step": 1}' + last)
    with writers.JsonlWriter(path) as writer:
        writer.write(2, {})
    assert [json.loads(line)["step"] for line in path.read_text().splitlines()] == [0, 1, 2]
