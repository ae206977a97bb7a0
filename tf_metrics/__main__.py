"""`python -m tf_metrics script.py ARGS` runs a TF-Agents script on our metrics, with no edit."""

from __future__ import annotations

import argparse
import os
import runpy
import sys

from tf_metrics import patch_tf_agents


def main() -> None:
    parser = argparse.ArgumentParser(
        "python -m tf_metrics",
        description="Runs a TF-Agents script with tf_metrics in place of TF-Agents' metrics.",
        epilog="To read logs, use the tf-metrics command.",
    )
    parser.add_argument("-m", dest="is_module", action="store_true", help="run a module by name")
    parser.add_argument("script", help="the script's path, or with -m its module")
    parser.add_argument("args", nargs=argparse.REMAINDER, help="passed on to the script")
    given = parser.parse_args()
    if not (given.is_module or os.path.exists(given.script)):
        parser.error(f"there is no file {given.script!r}")
    patch_tf_agents()
    sys.argv = sys.argv[sys.argv.index(given.script, 1) :]
    if given.is_module:
        runpy.run_module(given.script, run_name="__main__", alter_sys=True)
    else:
        sys.path[0] = os.path.dirname(os.path.realpath(given.script))
        runpy.run_path(given.script, run_name="__main__")


if __name__ == "__main__":
    main()
