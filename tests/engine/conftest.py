import pytest

from tests.engine import twins


@pytest.fixture(params=["kernel", "reference"])
def twin(request):
    return twins.twin(request.param)


@pytest.fixture
def kernel():
    """The compiled module itself."""
    return twins.twin("kernel").module
