"""The cases run under `python -m millpond run -m pytest`, which test_torch.py does."""

import gc

import pytest


@pytest.fixture(autouse=True)
def empty_pool():
    import torch

    assert torch.cuda.get_allocator_backend() == "millpond"
    torch.cuda.init()
    gc.collect()
    torch.cuda.empty_cache()
    torch.cuda.reset_peak_memory_stats()
    yield
    torch.cuda.synchronize()
    torch.cuda.set_per_process_memory_fraction(1.0)
