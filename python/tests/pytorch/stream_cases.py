"""A slow reader must see the old bytes, whatever is allocated and written meanwhile."""

import contextlib
import ctypes

import pytest
import torch

SIZES = [1000, 10 << 20]


def lag():
    torch.cuda._sleep(100_000_000)


def scribble(size):
    return [torch.full((size,), 7, dtype=torch.uint8, device="cuda") for _ in range(80)]


def read_late(size, declare):
    source = torch.ones(size, dtype=torch.uint8, device="cuda")
    seen, side = torch.empty_like(source), torch.cuda.Stream()
    # Loading a kernel, or growing the pool, may wait for the device.
    scribble(size), lag(), seen.copy_(source)
    torch.cuda.synchronize()
    # It covers the stream's work up to the free, and not only up to this call.
    if declare:
        source.record_stream(side)
    with torch.cuda.stream(side):
        lag()
        seen.copy_(source)
    del source
    scribble(size)
    torch.cuda.synchronize()
    return bool(seen.eq(1).all())


@pytest.mark.parametrize("size", SIZES)
@pytest.mark.parametrize("private", [False, True])
def test_record_stream(size, private):
    pool = torch.cuda.MemPool()
    with torch.cuda.use_mem_pool(pool) if private else contextlib.nullcontext():
        assert read_late(size, declare=True)


def test_the_same_without_record_stream_is_a_race():
    assert not all(read_late(size, declare=False) for size in SIZES)


def test_recorded_blocks_come_back():
    side = torch.cuda.Stream()
    for _ in range(200):
        torch.empty(64 << 20, dtype=torch.uint8, device="cuda").record_stream(side)
    assert torch.cuda.max_memory_reserved() < 1 << 30


@pytest.mark.parametrize("size", SIZES)
def test_a_tensor_may_outlive_its_external_stream(size):
    runtime, handle = torch.cuda.cudart(), ctypes.c_void_p()
    seen = torch.empty(size, dtype=torch.uint8, device="cuda")
    runtime.cudaStreamCreate(ctypes.addressof(handle))
    with torch.cuda.stream(torch.cuda.ExternalStream(handle.value)):
        source = torch.ones_like(seen)
        lag()
        seen.copy_(source)
    runtime.cudaStreamDestroy(handle.value)
    del source
    with torch.cuda.stream(torch.cuda.Stream()):
        scribble(size)
    torch.cuda.synchronize()
    assert seen.eq(1).all()
