"""A test rule that runs pytest. The native `py_test` fetches rule sets, so it cannot run offline."""

_SCRIPT = """#!/bin/sh
# $PYTHON, or else the checkout's own environment, found through a link that leads back there.
checkout=$(dirname "$(readlink -f pyproject.toml)")
export HOME="$TEST_TMPDIR" PYTHONDONTWRITEBYTECODE=1
exec "${{PYTHON:-$checkout/.venv/bin/python}}" -m pytest -q -p no:cacheprovider \\
    --junitxml="$XML_OUTPUT_FILE" {files} "$@"
"""

def _pytest_test(ctx):
    script = ctx.actions.declare_file(ctx.label.name + ".sh")
    files = " ".join([file.short_path for file in ctx.files.srcs])
    ctx.actions.write(script, _SCRIPT.format(files = files), is_executable = True)
    runfiles = ctx.runfiles(ctx.files.srcs + ctx.files.data)
    return [DefaultInfo(executable = script, runfiles = runfiles)]

pytest_test = rule(
    implementation = _pytest_test,
    test = True,
    attrs = {
        "srcs": attr.label_list(allow_files = [".py"]),
        "data": attr.label_list(allow_files = True),
    },
)
