"""Runs Python in a new process."""

import os
import subprocess
import sys
import textwrap
from pathlib import Path

ROOT = Path(__file__).parents[2]


def environment(**more):
    return {**os.environ, "PYTHONPATH": str(ROOT), **more}


def run(*args, cwd=None, status=0):
    """Returns the output of `python *args`, which must end with `status`."""
    done = subprocess.run(
        [sys.executable, *map(str, args)],
        capture_output=True,
        text=True,
        cwd=cwd,
        env=environment(),
        timeout=600,
    )
    assert done.returncode == status, done.stdout[-3000:] + done.stderr[-3000:]
    return done.stdout


def script(code, *args, **options):
    return run("-c", textwrap.dedent(code), *args, **options)
