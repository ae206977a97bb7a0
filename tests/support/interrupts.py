"""Presses Ctrl-C at chosen moments."""

import contextlib
import signal

import numpy as np
import pytest

needs_a_timer = pytest.mark.skipif(not hasattr(signal, "setitimer"), reason="There is no timer.")


def until_ctrl_c(action, seconds):
    """Calls `action(0)`, `action(1)` and so on. Returns how many calls are known to have ended."""
    done, pressed = 0, []

    def press(*_):
        pressed.append(True)  # Python drops an exception that lands in a finaliser.
        raise KeyboardInterrupt

    previous = signal.signal(signal.SIGALRM, press)
    try:
        with contextlib.suppress(KeyboardInterrupt):
            signal.setitimer(signal.ITIMER_REAL, seconds)
            while not pressed:
                action(done)
                done += 1
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, previous)
    return done


def moments(count):
    return np.random.default_rng(0).uniform(1e-5, 2e-3, count)
