"""What any release has stored opens whole. The samples are in testdata/."""

import json
import math
import shutil

import numpy as np
import pytest
import tensorflow as tf

from tests.support import samples
from tests.support.steps import Reference, feed
from tf_metrics import compare, writers
from tf_metrics._core.state import VERSION

pytestmark = pytest.mark.parametrize("version", range(1, VERSION + 1))


@pytest.fixture
def folder(version):
    return samples.TESTDATA / f"v{version}"


@pytest.fixture(scope="module")
def unbroken():
    found = samples.Run().play(0, None).results()
    assert found["returns"] == np.float32(np.mean(feed(Reference(), samples.recorded()).returns))
    return found


def assert_resumes(run, restored, unbroken):
    found = run.play(samples.SAVED_AT, None).results()
    keys = found.keys() & restored.keys()
    np.testing.assert_equal({k: found[k] for k in keys}, {k: unbroken[k] for k in keys})


def test_a_checkpoint(folder, unbroken):
    run = samples.Run()
    tf.train.Checkpoint(**run.trackable).read(str(folder / "checkpoint")).assert_consumed()
    assert_resumes(run, run.trackable, unbroken)


def test_states(folder, unbroken):
    run, saved = samples.Run(), json.loads((folder / "states.json").read_text())
    for name, state in saved.items():
        run.stateful()[name].set_state(state)
    assert_resumes(run, saved, unbroken)


@pytest.mark.parametrize("name", ["log.jsonl", "events.out.tfevents.0"])
def test_a_log_is_read_and_continued(name, folder, tmp_path):
    path = shutil.copyfile(folder / name, tmp_path / name)
    is_jsonl = path.suffix == ".jsonl"
    with writers.JsonlWriter(path) if is_jsonl else writers.TensorBoardWriter(tmp_path) as writer:
        writer.write(4, {"loss": 2})
    curve = compare.read_scalars(tmp_path)["loss"]
    np.testing.assert_equal(curve[:2], ([1, 2, 3, 4], [0.5, math.nan, -math.inf, 2]))
