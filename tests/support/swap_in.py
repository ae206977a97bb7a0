"""Runs TF-Agents' own test modules, from its wheel, with our modules in place of theirs.

usage: python -m tests.support.swap_in {eager,graph} MODULE...
Prints how many tests ran without being skipped.
"""

import importlib
import sys
import types
import unittest

import tensorflow as tf
from absl import flags

import tf_metrics

mode, *names = sys.argv[1:]
if mode == "graph":
    tf.compat.v1.disable_eager_execution()
flags.FLAGS.mark_as_parsed()


def modules_under_test(test_module):
    for key, value in vars(test_module).items():
        if isinstance(value, types.ModuleType):
            package, _, short = value.__name__.rpartition(".")
            if package in ("tf_agents.metrics", "tf_agents.eval"):
                yield key, package, short


# The first import shows which modules are tested. The second builds the test cases on ours.
tested = {
    module: list(modules_under_test(module)) for module in map(importlib.import_module, names)
}
suite = unittest.TestSuite()
for module, targets in tested.items():
    for _, package, short in targets:
        setattr(sys.modules[package], short, getattr(tf_metrics, short))
    importlib.reload(module)
    assert targets
    assert all(getattr(module, key).__name__.startswith("tf_metrics.") for key, _, _ in targets)
    suite.addTest(unittest.defaultTestLoader.loadTestsFromModule(module))

result = unittest.TextTestRunner().run(suite)
print(result.testsRun - len(result.skipped))
sys.exit(not result.wasSuccessful())
