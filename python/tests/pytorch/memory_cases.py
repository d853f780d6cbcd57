"""Statistics, limits and failures."""

import pytest
import torch

import millpond

MIB = 1 << 20


def block(size):
    return torch.empty(size, dtype=torch.uint8, device="cuda")


def limit_to(size):
    total = torch.cuda.get_device_properties(0).total_memory
    torch.cuda.set_per_process_memory_fraction(size / total)
    assert torch.cuda.get_per_process_memory_fraction() == pytest.approx(size / total, rel=0.02)


def test_allocated_bytes_and_their_peak():
    before = torch.cuda.memory_allocated()
    small, large = block(1), block(100 * MIB + 1)
    assert small.data_ptr() % 512 == 0 and large.data_ptr() % 512 == 0
    assert torch.cuda.memory_allocated() == before + 100 * MIB + 1024
    del large
    assert torch.cuda.memory_allocated() == before + 512
    assert torch.cuda.max_memory_allocated() == before + 100 * MIB + 1024
    torch.cuda.reset_peak_memory_stats()
    assert torch.cuda.max_memory_allocated() == before + 512
    assert torch.accelerator.memory_allocated() == before + 512


def test_reserved_bytes_their_peak_and_empty_cache():
    before, free = torch.cuda.memory_reserved(), torch.cuda.mem_get_info()[0]
    block(1024 * MIB)
    held = torch.cuda.memory_reserved()
    assert held == millpond.pool_stats("cuda").reserved_bytes >= 1024 * MIB
    torch.cuda.empty_cache()
    assert torch.cuda.memory_reserved() <= before
    assert torch.cuda.mem_get_info()[0] >= free - 8 * MIB
    assert torch.cuda.max_memory_reserved() == held
    torch.cuda.reset_peak_memory_stats()
    assert torch.cuda.max_memory_reserved() == torch.cuda.memory_reserved()


def test_memory_stats_count_only_pytorchs_blocks():
    torch.cuda.reset_accumulated_memory_stats()
    before = torch.cuda.memory_stats()
    kept = block(3 * MIB - 1), millpond.DeviceMemoryBuffer(MIB, "cuda")
    block(100)
    change = {key: value - before[key] for key, value in torch.cuda.memory_stats().items()}
    assert change["requested_bytes.all.current"] == 3 * MIB - 1
    assert change["allocated_bytes.large_pool.current"] == 3 * MIB
    assert change["allocated_bytes.small_pool.freed"] == 512
    assert (change["allocation.all.allocated"], change["active.all.current"]) == (2, 1)
    assert "Allocated memory" in torch.cuda.memory_summary()
    assert kept[0].data_ptr() in [segment["address"] for segment in torch.cuda.memory_snapshot()]


def test_the_fraction_is_a_limit_and_running_out_gives_the_breakdown():
    limit_to(torch.cuda.memory_reserved() + 512 * MIB)
    kept, failures = block(300 * MIB), torch.cuda.memory_stats()["num_ooms"]
    breakdown = r"CUDA out of memory\..*requested 300.*live .*cached .*pending .*limit .*free"
    with pytest.raises(torch.cuda.OutOfMemoryError, match=breakdown):
        block(300 * MIB)
    assert torch.cuda.memory_stats()["num_ooms"] == failures + 1
    assert kept.fill_(1)[-1] == 1 and block(100 * MIB).numel()
    torch.cuda.set_per_process_memory_fraction(1.0)
    assert block(1024 * MIB).numel()


@pytest.mark.parametrize("size", [1 << 40, 1 << 62])
def test_more_than_the_device_has_is_out_of_memory(size):
    with pytest.raises(torch.cuda.OutOfMemoryError):
        block(size)


def test_the_profiler_sees_memory():
    activities = [torch.profiler.ProfilerActivity.CPU]
    with torch.profiler.profile(activities=activities, profile_memory=True) as profile:
        kept = block(5 * MIB)
    assert kept.numel() in [event.device_memory_usage for event in profile.events()]


def test_raw_blocks():
    before = torch.cuda.memory_allocated()
    address = torch.cuda.caching_allocator_alloc(MIB, stream=torch.cuda.Stream())
    assert torch.cuda.memory_allocated() == before + MIB
    torch.cuda.caching_allocator_delete(address)
    with pytest.raises(RuntimeError, match="invalid device pointer"):
        torch.cuda.caching_allocator_delete(address)


@pytest.mark.parametrize(
    "call",
    [
        lambda: block(8).untyped_storage()._share_cuda_(),
        lambda: torch.cuda.memory._record_memory_history(),
        lambda: torch.cuda.memory.caching_allocator_enable(False),
        lambda: torch.cuda.MemPool(use_on_oom=True),
        lambda: torch.cuda.MemPool(no_split=True),
    ],
)
def test_what_is_unsupported_says_so(call):
    with pytest.raises(NotImplementedError, match="Millpond does not support"):
        call()


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.bool, torch.complex64, torch.int64])
def test_upload_and_download_keep_values_and_layout(dtype):
    whole = torch.randint(0, 3, (8, 16, 96, 64)).to(dtype)
    last = whole.contiguous(memory_format=torch.channels_last)
    for tensor in (
        whole,
        last,
        whole[1:],
        whole[..., ::2],
        whole.conj(),
        whole[0, 0, 0, 0],
        last[:0],
    ):
        there = millpond.torch.upload(tensor)
        assert there.is_cuda and torch.equal(there, tensor.cuda())
        assert torch.equal(millpond.torch.download(there), tensor)
    assert millpond.torch.upload(last).stride() == last.stride()
