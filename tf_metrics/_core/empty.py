"""Tells "nothing to report" from a NaN that was observed."""

from __future__ import annotations

import math


class _Empty(float):
    __slots__ = ()
    __module__ = "tf_metrics"

    def __reduce__(self) -> str:
        return "EMPTY"


#: The statistic of nothing. It is a NaN to whoever computes with it, and writers leave it out.
EMPTY: float = _Empty(math.nan)
