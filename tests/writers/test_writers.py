import concurrent.futures
import io
import json
import math
import re
import shutil
import warnings

import numpy as np
import pytest
import tensorflow as tf

from tests.support import events
from tests.support.steps import FIRST, LAST, episode, feed, step
from tf_metrics import metric_utils, py_metrics, stats, tf_metrics, writers

ODD = '=a "b"\\\n\x1b[2J <i>é</i>'


def rows(path):
    def refuse(constant):
        raise AssertionError(f"{constant} is not strict JSON")

    found = [json.loads(line, parse_constant=refuse) for line in path.read_text().splitlines()]
    assert all(row.pop("wall_time") > 0 for row in found)
    return found


def test_jsonl_rows(tmp_path):
    mean = stats.MeanStats()
    mean.push(2)
    with writers.JsonlWriter(tmp_path / "new/log.jsonl") as writer:
        writer.write(
            tf.Variable(0), {"a": {"b": np.float32(0.5), ("c", 1): tf.constant(2**60 + 1)}}
        )
        writer.write(1, {"late": mean, ODD: ODD, "none": None, "mixed": ["a", 1]})
        writer.write(2, {"n": math.nan, "i": math.inf, "v": np.float32([[1, -np.inf]])})
    assert rows(writer.path) == [
        {"step": 0, "a/b": 0.5, "a/c/1": 2**60 + 1},
        {"step": 1, "late": 2, ODD: ODD, "none": None, "mixed": '["a", 1]'},
        {"step": 2, "n": "NaN", "i": "Infinity", "v": [[1, "-Infinity"]]},
    ]
    with pytest.raises(ValueError, match="after close"):
        writer.write(3, {})


@pytest.mark.parametrize(
    ("number", "values", "message"),
    [
        (0, {"step": 1}, "'step'"),
        (0, {"wall_time": 1}, "'wall_time'"),
        (0, {"a/b": 1, "a": {"b": 2}}, "'a/b'"),
        (0, {"ok": 1, "thing": object()}, "'thing'"),
        (0, [1], "a metric"),
        (0, 1, "a mapping"),
        (0.5, {}, "`step`"),
        ([1, 2], {}, "`step`"),
    ],
)
def test_a_refused_row_writes_nothing(number, values, message, tmp_path):
    with (
        writers.JsonlWriter(tmp_path / "log") as writer,
        pytest.raises((TypeError, ValueError), match=message),
    ):
        writer.write(number, values)
    assert rows(writer.path) == []


@pytest.mark.filterwarnings("ignore:.*torn")
def test_jsonl_resumes_after_a_cut_at_any_byte(tmp_path):
    path = tmp_path / "log"
    with writers.JsonlWriter(path) as writer:
        writer.write(0, {"x": "é"}), writer.write(1, {"x": [1]})
    content = path.read_bytes()
    for end in range(len(content) + 1):
        path.write_bytes(content[:end])
        with writers.JsonlWriter(path) as writer:
            writer.write(9, {})
        assert [row["step"] for row in rows(path)] == [*range(content[:end].count(b"}")), 9]


def test_jsonl_leaves_another_kind_of_file_alone(tmp_path):
    (tmp_path / "notes").write_text("my notes")
    with pytest.raises(ValueError, match="notes does not end in a JSON row"):
        writers.JsonlWriter(tmp_path / "notes")
    assert (tmp_path / "notes").read_text() == "my notes"


def test_tensorboard_rows(tmp_path):
    with tf.Graph().as_default(), writers.TensorBoardWriter(tmp_path) as writer:
        writer.write(3, {"a": {"b": 1}, ODD: ODD, "none": None, "empty": [], "same": [2, 2]})
        writer.write(4, {"late": True, "h": np.array([1, 2, 2, np.nan, 31])})
    found = events.read(tmp_path)
    (_, buckets), same = found.pop("h")[0], found.pop("same")
    assert found == {"a/b": [(3, 1)], ODD: [(3, ODD.encode())], "late": [(4, 1)]}
    assert (buckets[0], buckets[-1], same) == ([1, 2, 3], [30, 31, 1], [(3, [[2, 2, 2]])])
    assert [events.plugin(tmp_path, tag) for tag in ("a/b", ODD, "h")] == [
        "scalars",
        "text",
        "histograms",
    ]


def test_tensorboard_takes_tensorflows_paths():
    with writers.TensorBoardWriter("ram://logs") as writer:
        writer.write(1, {"x": 2})
    (name,) = tf.io.gfile.listdir("ram://logs")
    assert list(tf.compat.v1.train.summary_iterator(f"ram://logs/{name}"))[-1].step == 1


def test_a_list_of_metrics(tmp_path):
    returns = feed(py_metrics.EpisodeReturnMetric(statistic=["max"]), episode([1, 2]))
    actions = feed(tf_metrics.ChosenActionHistogram(), [step(FIRST, LAST, action=np.int32(4))])
    empty = metric_utils.MetricsGroup(
        [py_metrics.AverageReturnMetric(), tf_metrics.MaxReturnMetric()]
    )
    with writers.JsonlWriter(tmp_path / "log") as writer:
        writer.write(0, [returns, actions, empty, tf_metrics.EnvironmentSteps(prefix="")])
    assert rows(writer.path)[0] == {
        "step": 0,
        "Metrics/EpisodeReturn/max/0": 1,
        "Metrics/EpisodeReturn/max/1": 2,
        "Metrics/ChosenActionHistogram": [4],
        "EnvironmentSteps": 0,
    }


def test_the_console_shows_control_codes_as_text():
    stream = io.StringIO()
    writers.ConsoleWriter(stream).write(1, {ODD: ODD, "h": [1, 3], "steps": 12_345_678.0})
    lines = stream.getvalue().splitlines()
    assert len(lines) == 4
    assert all(line.isprintable() for line in lines)
    assert lines[2].endswith("count 2, mean 2, min 1, max 3")
    assert lines[3].endswith("12345678")


def test_a_failing_backend_costs_the_others_nothing(tmp_path):
    full, good = writers.JsonlWriter("/dev/full"), writers.JsonlWriter(tmp_path / "log")
    with writers.MultiWriter([full, good]) as writer:
        with pytest.warns(RuntimeWarning, match="JsonlWriter.write failed.*/dev/full"):
            writer.write(0, {"x": 1})
        good.close()
        with pytest.warns(RuntimeWarning), pytest.raises(OSError, match="/dev/full"):
            writer.write(1, {"x": 1})
    assert rows(good.path) == [{"step": 0, "x": 1}]


@pytest.mark.parametrize("make", [writers.JsonlWriter, writers.TensorBoardWriter])
def test_an_unwritable_folder_is_named(make, tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(OSError, match=re.escape(str(tmp_path / "file/logs"))):
        make(tmp_path / "file/logs")


@pytest.mark.parametrize("remove", [shutil.rmtree, lambda path: path.rename(f"{path}.old")])
def test_rows_go_on_after_the_folder_is_removed(remove, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with writers.JsonlWriter("run/log") as jsonl, writers.TensorBoardWriter("run") as board:
        monkeypatch.chdir(tmp_path.parent)
        with warnings.catch_warnings():
            warnings.simplefilter("error")
            jsonl.write(0, {"x": 0}), board.write(0, {"x": 0})
        remove(tmp_path / "run")
        with pytest.warns(UserWarning, match="deleted or moved") as caught:
            for number in (1, 2):
                jsonl.write(number, {"x": number}), board.write(number, {"x": number})
    assert [warning.filename for warning in caught] == [__file__] * 2
    assert rows(tmp_path / "run/log") == [{"step": 1, "x": 1}, {"step": 2, "x": 2}]
    assert events.read(tmp_path / "run") == {"x": [(1, 1), (2, 2)]}


def test_threads_share_writers(tmp_path):
    backends = writers.JsonlWriter(tmp_path / "log"), writers.TensorBoardWriter(tmp_path / "tb")
    with concurrent.futures.ThreadPoolExecutor(4) as pool:
        for writer in backends:
            list(pool.map(lambda i, w=writer: w.write(i, {f"x{i}": i}), range(200)))
    assert sorted(row["step"] for row in rows(tmp_path / "log")) == list(range(200))
    assert events.read(tmp_path / "tb") == {f"x{i}": [(i, i)] for i in range(200)}
