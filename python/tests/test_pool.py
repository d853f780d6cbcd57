import pickle

import pytest

import millpond
from millpond import DeviceMemoryBuffer

MIB = 1 << 20


def test_statistics_follow_buffers_and_trim_gives_memory_back(device):
    millpond.trim(device)
    millpond.reset_peak_stats(device)
    before = millpond.pool_stats(device)
    buffer = DeviceMemoryBuffer("64MiB", device)
    during = millpond.pool_stats(device)
    assert during.live_bytes == before.live_bytes + 64 * MIB
    assert during.allocations == before.allocations + 1
    del buffer
    millpond.trim(device)
    after = millpond.pool_stats(device)
    assert after.peak_live_bytes == during.live_bytes
    assert after.reserved_bytes == before.reserved_bytes
    millpond.reset_peak_stats(device)
    assert millpond.pool_stats(device).peak_live_bytes == before.live_bytes


def test_running_out_is_a_memory_error_with_the_breakdown(device):
    millpond.set_memory_limit(device, "128MiB")
    assert millpond.pool_stats(device).limit_bytes == 128 * MIB
    with pytest.raises(MemoryError, match=r"requested 1\.00 GiB.*limit 128\.00 MiB") as caught:
        DeviceMemoryBuffer("1GiB", device)
    assert isinstance(pickle.loads(pickle.dumps(caught.value)), millpond.OutOfMemoryError)
    kept = DeviceMemoryBuffer("64MiB", device)
    with pytest.raises(millpond.InvalidStateError):
        millpond.set_memory_limit(device, kept.size // 2)
    millpond.set_memory_limit(device, None)
    assert millpond.pool_stats(device).limit_bytes is None


def test_device_info(device):
    info = millpond.device_info(device)
    assert info.name and 0 < info.free_bytes <= info.total_bytes
    assert info.virtual_memory == (info.fallback_reason == "")


@pytest.mark.parametrize("spelling", ["{}", "{}:0", "{}:00", " {} : 0 "])
@pytest.mark.parametrize("case", [str.lower, str.upper])
def test_every_spelling_of_a_device_is_taken(device, spelling, case):
    name = spelling.format(case(device.partition(":")[0]))
    assert DeviceMemoryBuffer(1, name).device == device
    assert millpond.device_info(name).name == millpond.device_info(device).name


@pytest.mark.parametrize("name", ["gpu", "cuda:", "cuda:-1", "cuda:0x", "cpu:1", "", None])
def test_a_bad_device_name_is_refused(name):
    with pytest.raises(ValueError, match="a device must be"):
        millpond.pool_stats(name)


@pytest.mark.parametrize("size", [-1, 2**64, "lots", "1.5", "1\0", 1.5, None])
def test_a_bad_size_is_refused(size):
    with pytest.raises((TypeError, ValueError), match="the size must be"):
        DeviceMemoryBuffer(size, "cpu")


@pytest.mark.cuda
def test_a_gpu_that_does_not_exist_is_refused():
    with pytest.raises(millpond.InvalidArgumentError, match="no CUDA device"):
        DeviceMemoryBuffer(1, f"cuda:{millpond.device_count('cuda')}")


@pytest.mark.cuda
def test_pinned_memory_is_counted_and_its_cache_capped():
    millpond.trim("cuda")
    before = millpond.pinned_stats()
    buffer = millpond.HostMemoryBuffer("8MiB", "cuda")
    assert millpond.pinned_stats().live_bytes == before.live_bytes + 8 * MIB
    del buffer
    millpond.set_pinned_cache_limit(0)
    millpond.set_pinned_cache_limit("2GiB")
    assert millpond.pinned_stats().reserved_bytes == before.reserved_bytes
