import numpy as np
import pytest
import tensorflow as tf
from tf_agents.trajectories import trajectory as theirs

from tf_metrics import trajectory as ours


@pytest.mark.parametrize("name", ["first", "mid", "last", "boundary", "single_step"])
@pytest.mark.parametrize("convert", [lambda x: 1.0, np.array, tf.constant])
def test_constructors_equal_tf_agents(name, convert):
    args = (
        {"pixels": convert([3, 4])},
        convert([0, 1]),
        (),
        convert([1.0, 2.0]),
        convert([1.0, 1.0]),
    )
    mine, peer = getattr(ours, name)(*args), getattr(theirs, name)(*args)
    assert mine._fields == peer._fields
    for a, b in zip(tf.nest.flatten(mine), tf.nest.flatten(peer), strict=True):
        assert (type(a), a.dtype) == (type(b), b.dtype)
        np.testing.assert_array_equal(a, b)
    for test in ("is_first", "is_mid", "is_last", "is_boundary"):
        np.testing.assert_array_equal(getattr(mine, test)(), getattr(peer, test)())


def test_step_type():
    assert [ours.StepType(i) for i in range(3)] == [0, 1, 2]
    assert ours.StepType(2) is ours.StepType.LAST
    with pytest.raises(ValueError, match="got 3"):
        ours.StepType(3)
