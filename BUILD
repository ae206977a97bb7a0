load("//:tests/pytest.bzl", "pytest_test")

filegroup(
    name = "tf_metrics_sources",
    # The kernel is the one that installing the project compiled in place, if it could.
    srcs = glob(
        [
            "tf_metrics/**/*.py",
            "tf_metrics/_engine/kernel.*",
        ],
        allow_empty = True,
    ) + ["tf_metrics/py.typed"],
    visibility = ["//visibility:public"],
)

filegroup(
    name = "test_support",
    srcs = glob(
        [
            "docs/**",
            "examples/*.py",
            "requirements/*.txt",
            "testdata/**",
            "tests/**/*.py",
        ],
        exclude = ["tests/**/test_*.py"],
    ) + [
        "LICENSE",
        "README.md",
        "conftest.py",
        "pyproject.toml",
    ],
)

# One target for each folder of tests: a process a file would mostly import TensorFlow.
[
    pytest_test(
        name = (folder.replace("/", "_") or "top_") + "tests",
        size = "large",
        timeout = "eternal",
        srcs = glob(["tests/" + folder + "test_*.py"]),
        data = [
            ":test_support",
            ":tf_metrics_sources",
        ],
    )
    for folder in {path[len("tests/"):path.rindex("/") + 1]: None for path in glob(["tests/**/test_*.py"])}
]
