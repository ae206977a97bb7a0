"""Builds the kernel. pyproject.toml has all else. Without a compiler the install goes on."""

import os
from glob import glob

import numpy
from setuptools import Extension, setup

SOURCES = "tf_metrics/_engine/csrc"
# Fusing a product with a sum would make the last bit of a return depend on the processor.
FLAGS = [] if os.name == "nt" else ["-O3", "-ffp-contract=off", "-fvisibility=hidden"]

kernel = Extension(
    "tf_metrics._engine.kernel",
    sorted(glob(f"{SOURCES}/*.c")),
    depends=sorted(glob(f"{SOURCES}/*.h")),
    include_dirs=[numpy.get_include()],
    extra_compile_args=FLAGS,
    optional=True,
)
setup(ext_modules=[kernel])
