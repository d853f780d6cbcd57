"""With the fake driver's folder in LD_LIBRARY_PATH, "cuda" is that driver and there is no GPU."""

import ctypes
import functools

import pytest

import millpond


@functools.cache
def driver_kind():
    """What "cuda" is here: "gpu", "fake" or None."""
    if millpond.device_count("cuda") == 0:
        return None
    return "fake" if hasattr(ctypes.CDLL("libcuda.so.1"), "_ZN9fake_cuda11advance_allEv") else "gpu"


NEEDS = {
    "gpu": ("a GPU", {"gpu"}),
    "cuda": ("a GPU or the fake driver", {"gpu", "fake"}),
    "fake": ("the fake driver", {"fake"}),
}


def pytest_configure(config):
    for marker, (what, _) in NEEDS.items():
        config.addinivalue_line("markers", f"{marker}: needs {what}")


def pytest_collection_modifyitems(items):
    for item in items:
        for marker, (what, kinds) in NEEDS.items():
            if item.get_closest_marker(marker) and driver_kind() not in kinds:
                item.add_marker(pytest.mark.skip(reason=f"needs {what}"))


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=pytest.mark.cuda)])
def device(request):
    return request.param
