"""With the fake driver's folder in LD_LIBRARY_PATH, "cuda" is that driver and there is no GPU."""

import cuda_driver
import pytest

import millpond

NEEDS = {
    "gpu": ("a GPU", {"gpu"}),
    "cuda": ("a GPU or the fake driver", {"gpu", "fake"}),
    "fake": ("the fake driver", {"fake"}),
}


def pytest_configure(config):
    for marker, (what, _) in NEEDS.items():
        config.addinivalue_line("markers", f"{marker}: needs {what}")


def pytest_runtest_setup(item):
    for marker, (what, kinds) in NEEDS.items():
        if item.get_closest_marker(marker) and cuda_driver.kind() not in kinds:
            pytest.skip(f"needs {what}")


@pytest.fixture(autouse=True)
def no_races():
    """On the fake driver, a test also fails if its oracle saw a race."""
    on_fake = cuda_driver.kind() == "fake"
    if on_fake:
        cuda_driver.keep_fake_running()
    yield
    assert not on_fake or cuda_driver.take_violations() == []


@pytest.fixture(params=["cpu", pytest.param("cuda:0", marks=pytest.mark.cuda)])
def device(request):
    yield request.param
    millpond.set_memory_limit(request.param, None)


@pytest.fixture
def streams():
    """Two handles of streams that wait for no other."""
    cuda_driver.use_device()
    handles = cuda_driver.new_stream(), cuda_driver.new_stream()
    yield handles
    cuda_driver.call("cuCtxSynchronize")
    for handle in handles:
        cuda_driver.call("cuStreamDestroy_v2", handle)
