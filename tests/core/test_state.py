import json
import math

import numpy as np
import pytest

from tf_metrics._core import state
from tf_metrics.history_buffer import HistoryBuffer


def test_values_survive_strict_json():
    value = {
        "$": ["float", "nan"],
        ("a", 1): {50: (b"\x00\xff", None, -math.inf, "é", 2**70)},
        "array": np.arange(6, dtype=np.int16).reshape(2, 3).T,
    }
    back = state.unpack(state.from_bytes("test", state.to_bytes(state.pack(value))))
    np.testing.assert_equal(back, value)
    assert back["array"].dtype == np.int16


def test_objects_are_refused():
    with pytest.raises(TypeError, match="got <object"):
        state.pack([object()])


def test_any_damaged_byte_is_noticed():
    data = state.to_bytes(HistoryBuffer().get_state())
    for index in range(len(data)):
        for damaged in (data[:index], data[:index] + bytes([data[index] ^ 1]) + data[index + 1 :]):
            with pytest.raises(ValueError, match="Loss: the saved state is damaged"):
                state.from_bytes("Loss", damaged)


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda s: s.update(version=state.VERSION + 1), "Upgrade tf_metrics"),
        (lambda s: s.update(kind="other"), "kind 'history', got 'other'"),
        (lambda s: s.pop("data"), "a state from get_state"),
        (lambda s: s["data"].pop("sum"), "does not fit"),
        (lambda s: s["data"].update(count=0), "does not fit"),
        (lambda s: s["data"].update(values={"$": ["array", "<f8", [1], "?"]}), "damaged"),
    ],
)
def test_a_refused_state_changes_nothing(spoil, message):
    source, target = HistoryBuffer(), HistoryBuffer()
    source.extend([1, 2])
    target.update(5)
    saved = json.loads(json.dumps(source.get_state()))
    spoil(saved)
    with pytest.raises(ValueError, match=message):
        target.set_state(saved)
    assert (target.values(), target.global_avg()) == ([(5, 0)], 5)
