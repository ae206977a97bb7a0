from tests.support import processes


def test_on_two_logical_cpus():
    arguments = "-q", "-p", "no:cacheprovider", "tests/support/mirrored.py"
    assert " passed" in processes.run("-m", "pytest", *arguments, cwd=processes.ROOT)
