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
    blocks = [each for segment in torch.cuda.memory_snapshot() for each in segment["blocks"]]
    assert kept[0].data_ptr() in [each["address"] for each in blocks]


def test_the_fraction_is_a_limit_and_running_out_gives_the_breakdown():
    limit_to(torch.cuda.memory_reserved() + 512 * MIB)
    kept, failures = block(300 * MIB), torch.cuda.memory_stats()["num_ooms"]
    breakdown = r"^CUDA out of memory\. Tried to allocate 300.00 MiB.*"
    breakdown += "live .*cached .*pending .*limit .*free"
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


def test_with_caching_off_the_pool_does_not_grow():
    cached, reserved = block(MIB), torch.cuda.memory_reserved()
    torch.cuda.memory.caching_allocator_enable(False)
    try:
        plain = block(256 * MIB).fill_(1)
        del cached
    finally:
        torch.cuda.memory.caching_allocator_enable(True)
    assert torch.cuda.memory_reserved() == reserved and plain[-1] == 1


def test_a_pool_that_does_not_split_has_a_segment_for_each_tensor():
    pool = torch.cuda.MemPool(no_split=True)
    with torch.cuda.use_mem_pool(pool):
        kept = [block(size).fill_(1) for size in (4 * MIB, 4 * MIB, 100)]
    assert {each["address"] for each in pool.snapshot()} == {each.data_ptr() for each in kept}


def test_a_pool_lends_its_memory_when_the_device_runs_out():
    limit_to(torch.cuda.memory_reserved() + 500 * MIB)
    pool = torch.cuda.MemPool(use_on_oom=True)
    with torch.cuda.use_mem_pool(pool):
        address = block(400 * MIB).data_ptr()
    assert block(300 * MIB).fill_(1).data_ptr() == address
    del pool
    assert block(450 * MIB).numel()


def test_symmetric_tensors_have_segments_of_their_own_and_count_as_reserved():
    from torch.distributed import _symmetric_memory

    assert _symmetric_memory.empty(1024, device="cuda:0").fill_(1).sum() == 1024
    pool = _symmetric_memory.get_mem_pool(torch.device("cuda:0"))
    before = torch.cuda.memory_reserved()
    with torch.cuda.use_mem_pool(pool):
        tensors = [block(1024).fill_(1) for _ in range(2)]
    assert {each["address"] for each in pool.snapshot()} == {each.data_ptr() for each in tensors}
    assert torch.cuda.memory_reserved() == before + 4 * MIB


def test_a_setting_with_no_effect_warns(capfd, recwarn):
    torch._C._accelerator_setAllocatorSettings("max_split_size_mb:128")
    said = capfd.readouterr().err + "".join(str(each.message) for each in recwarn)
    assert "max_split_size_mb has no effect" in said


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
