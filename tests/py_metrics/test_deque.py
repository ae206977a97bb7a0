import json
import pickle

import numpy as np
import pytest
import tensorflow as tf

from tf_metrics import py_metrics


def test_numpy_deque_casts_and_checkpoints(tmp_path):
    deque = py_metrics.NumpyDeque(3, np.int32)
    deque.extend(x + 0.5 for x in range(5))
    path = tf.train.Checkpoint(deque=deque).save(tmp_path / "ckpt")
    deque.clear()
    with pytest.raises(RuntimeError, match="empty"):
        _ = deque.last
    tf.train.Checkpoint(deque=deque).restore(path).assert_consumed()
    assert (len(deque), deque.last, deque.last.dtype, deque.mean()) == (3, 4, np.int32, 3)


@pytest.mark.parametrize(
    ("dtype", "large"), [(np.int64, 2**53 + 1), (np.int64, 2**63 - 1), (np.uint64, 2**64 - 1)]
)
def test_large_integers_are_kept_exactly(dtype, large):
    deque, restored = py_metrics.NumpyDeque(3, dtype), py_metrics.NumpyDeque(3, dtype)
    deque.extend(np.array([1, large - 2, 3], dtype))
    deque.add(large)
    restored.set_state(json.loads(json.dumps(deque.get_state())))
    for each in (deque, restored, pickle.loads(pickle.dumps(deque))):
        assert (np.array(each).tolist(), int(each.last)) == ([large - 2, 3, large], large)
