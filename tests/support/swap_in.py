"""Runs one of TF-Agents' own test modules, from its wheel, with our modules in place of theirs.

usage: python -m tests.support.swap_in tf_agents.metrics.py_metrics_test [--graph]
"""

import importlib
import sys
import types
import unittest

import tensorflow as tf
from absl import flags

import tf_metrics

name = sys.argv[1]
if "--graph" in sys.argv:
    tf.compat.v1.disable_eager_execution()
flags.FLAGS.mark_as_parsed()

# The first import shows which modules it tests. The second builds its test cases on ours.
module = importlib.import_module(name)
swapped = []
for key, value in list(vars(module).items()):
    if isinstance(value, types.ModuleType):
        package, _, short = value.__name__.rpartition(".")
        if package in ("tf_agents.metrics", "tf_agents.eval"):
            setattr(sys.modules[package], short, getattr(tf_metrics, short))
            swapped.append(key)
importlib.reload(module)
assert swapped and all(getattr(module, key).__name__.startswith("tf_metrics.") for key in swapped)

result = unittest.TextTestRunner().run(unittest.defaultTestLoader.loadTestsFromModule(module))
print(result.testsRun - len(result.skipped))
sys.exit(not result.wasSuccessful())
