"""HistoryBuffer, beside fvcore's."""

import tracemalloc

import harness
import numpy as np
from fvcore.common.history_buffer import HistoryBuffer as Theirs

from tf_metrics.history_buffer import HistoryBuffer as Ours

FULL = 1_000_000
VALUES = np.random.default_rng(0).random(FULL).tolist()


def fill(buffer, values, iterations=False):
    if iterations:
        for index, value in enumerate(values):
            buffer.update(value, index)
    else:
        for value in values:
            buffer.update(value)
    return buffer


def bytes_an_entry(iterations):
    tracemalloc.start()
    fill(fill(Ours(), VALUES, iterations), VALUES[:200_000], iterations)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak / FULL


if __name__ == "__main__":
    for given in (False, True):
        times = harness.best_of(
            *(lambda c=c, g=given: fill(c(), VALUES, g) for c in (Ours, Theirs))
        )
        label = "`update`, filling" + (", with iterations" if given else "")
        harness.row(label, *(time / FULL for time in times), 1)

    ours, theirs = fill(Ours(), VALUES), fill(Theirs(), VALUES)
    assert ours.values() == theirs.values()
    for name, size, target in [
        ("median", 20, 8),
        ("avg", 20, 6),
        ("median", 1000, 8),
        ("avg", 1000, 10),
    ]:
        methods = getattr(ours, name), getattr(theirs, name)
        np.testing.assert_allclose(methods[0](size), methods[1](size), rtol=1e-12)
        times = harness.best_of(*(harness.repeat(2000, method, size) for method in methods))
        harness.row(f"`{name}` of {size:,}", *(time / 2000 for time in times), target)

    # Ours runs long enough to pay for its trimming many times over.
    mine, peer = harness.best_of(lambda: fill(ours, VALUES), lambda: fill(theirs, VALUES[-1000:]))
    assert ours.avg(1000) == np.mean(VALUES[-1000:]) == theirs.avg(1000)
    harness.row("`update`, full at 1,000,000", mine / FULL, peer / 1000, 300)
    plain, stamped = bytes_an_entry(False), bytes_an_entry(True)
    print(f"Peak bytes an entry: {plain:.1f}; with iterations: {stamped:.1f}")
