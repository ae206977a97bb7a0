"""The `tf-metrics` command. Needs the `cli` extra."""

from __future__ import annotations

import os
import sys

from tf_metrics import _extras

__all__ = ["main"]


def main() -> None:
    """Runs the command in `sys.argv`, and exits."""
    try:
        for package in ("click", "tqdm"):
            _extras.require(package, "cli")
    except ModuleNotFoundError as error:
        sys.exit(f"Error: {error}")
    # TensorFlow only reads and writes files here, so its notes on the hardware are noise.
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "0")
    from tf_metrics.cli._commands import commands

    commands(prog_name="tf-metrics")
