"""Builds the kernel. pyproject.toml has all else. Without a compiler the install goes on."""

import os
from glob import glob
from pathlib import Path

import numpy
from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext

SOURCES = "tf_metrics/_engine/csrc"
# Fusing a product with a sum would make the last bit of a return depend on the processor.
FLAGS = [] if os.name == "nt" else ["-O3", "-ffp-contract=off", "-fvisibility=hidden", "-fwrapv"]


class BuildAfresh(build_ext):
    """Leaves no kernel when the build fails, since an earlier one may be of other sources."""

    def run(self):
        Path(self.build_lib, self.get_ext_filename(kernel.name)).unlink(missing_ok=True)
        if self.inplace:
            Path(self.get_ext_fullpath(kernel.name)).unlink(missing_ok=True)
        super().run()


kernel = Extension(
    "tf_metrics._engine.kernel",
    sorted(glob(f"{SOURCES}/*.c")),
    depends=sorted(glob(f"{SOURCES}/*.h")),
    include_dirs=[numpy.get_include()],
    extra_compile_args=FLAGS,
    optional=True,
)
setup(ext_modules=[kernel], cmdclass={"build_ext": BuildAfresh})
