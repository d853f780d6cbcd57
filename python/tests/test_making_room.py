"""Tags for all threads, tags on the host, and the out-of-memory handler."""

import importlib.util
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import programs
import pytest

import millpond

MIB = 1 << 20


def written(size, device, text=b"pond"):
    buffer = millpond.DeviceMemoryBuffer(size, device)
    millpond.upload(buffer.view(shape=len(text)), text)
    return buffer


def head(buffer):
    millpond.download(text := bytearray(4), buffer.view(shape=4))
    return text


def leave_room(device, size):
    millpond.trim(device)
    millpond.set_memory_limit(device, millpond.pool_stats(device).reserved_bytes + size)


@pytest.mark.parametrize("all_threads", [False, True])
def test_a_loaders_threads_are_covered_or_the_sleep_warns(device, all_threads, recwarn):
    tag = f"loaded {all_threads}"
    with ThreadPoolExecutor(1) as loader:
        with millpond.tag_scope(tag, all_threads=all_threads):
            weights = loader.submit(written, "4MiB", device).result()
        later = loader.submit(written, "4MiB", device).result()
    millpond.sleep_tag(device, tag, "keep")
    assert millpond.tag_stats(device, tag).asleep_bytes == (4 * MIB if all_threads else 0)
    assert head(later) == b"pond"
    millpond.wake_tag(device, tag)
    assert head(weights) == b"pond"
    assert ["for all threads" in str(each.message) for each in recwarn] == [True] * (
        not all_threads
    )


@pytest.mark.cuda
def test_a_tag_overflows_only_inside_its_scope():
    leave_room("cuda", 20 * MIB)
    with millpond.tag_scope("state"):
        state = written("16MiB", "cuda")
    try:
        with millpond.overflow_scope("cuda", "state"):
            with millpond.overflow_scope("cuda:0", "state"):
                pass
            first = written("8MiB", "cuda")
        with pytest.raises(millpond.OutOfMemoryError):
            written("8MiB", "cuda")
        assert 0 < millpond.pool_stats("cuda").host_bytes < 16 * MIB
        millpond.move_tag("cuda", "state", "host")
        with pytest.raises(millpond.InvalidStateError, match="host limit"):
            millpond.set_host_limit("cuda", "8MiB")
        assert head(state) == head(first) == b"pond"
    finally:
        millpond.set_memory_limit("cuda", None)
    millpond.move_tag("cuda", "state", "device")
    assert millpond.pool_stats("cuda").host_bytes == 0 and head(state) == b"pond"


def test_what_cannot_move_says_so():
    with pytest.raises(millpond.NotSupportedError, match="host"):
        millpond.set_tag_overflow("cpu", "state", "new")
    with pytest.raises(millpond.InvalidArgumentError, match='"device" or "host"'):
        millpond.move_tag("cpu", "state", "disk")


def test_the_handler_makes_room_on_any_thread_and_its_exception_refuses(device, monkeypatch):
    spare, reports, printed = [written("8MiB", device)], [], []

    def drop_spare(report):
        reports.append((report, threading.current_thread()))
        return spare.pop() is not None

    monkeypatch.setattr(sys, "unraisablehook", printed.append)
    leave_room(device, 0)
    millpond.set_out_of_memory_handler(device, drop_spare)
    try:
        with ThreadPoolExecutor(1) as other:
            kept = other.submit(written, "8MiB", device).result()
        with pytest.raises(millpond.OutOfMemoryError):
            written("8MiB", device)
    finally:
        millpond.set_out_of_memory_handler(device, None)
    with pytest.raises(millpond.OutOfMemoryError):
        written("8MiB", device)
    (report, thread), _ = reports
    assert (report.device, report.requested_bytes, report.retries) == (device, 8 * MIB, 0)
    assert report.stats.live_bytes >= kept.size and thread is not threading.main_thread()
    assert [each.exc_type for each in printed] == [IndexError]


# Its real hooks need a GPU, and only its Python takes part here.
SAVER = """
    import millpond, threading
    from millpond.torch import _memory_saver
    _memory_saver.prepare()
    from torch_memory_saver import torch_memory_saver as saver

    def new():
        buffer = millpond.DeviceMemoryBuffer("4MiB", "cuda:0")
        millpond.upload(buffer.view(shape=4), b"pond")
        return buffer

    def head(buffer):
        millpond.download(text := bytearray(4), buffer.view(shape=4))
        return text

    def held():
        return millpond.pool_stats("cuda:0").reserved_bytes >> 20
"""
needs_saver = pytest.mark.skipif(
    not all(map(importlib.util.find_spec, ["torch", "torch_memory_saver"])),
    reason="needs PyTorch and torch_memory_saver",
)


@needs_saver
@pytest.mark.cuda
def test_the_memory_savers_regions_pause_by_name():
    program = """
    with saver.region("weights", enable_cpu_backup=True):
        weights = new()
        with saver.disable():
            plain = new()
    with saver.region("cache"):
        cache = new()
    saver.pause("never used")
    saver.pause("weights")
    assert held() == 8
    with saver.region("weights", enable_cpu_backup=True):
        late = new()
    saver.pause()
    assert held() == 4 and head(plain) == b"pond"
    saver.resume("weights")
    assert held() == 12 and head(weights) == head(late) == b"pond"
    saver.resume()
    assert held() == 16
    """
    programs.run(SAVER + program)


@needs_saver
@pytest.mark.cuda
def test_the_memory_savers_variables_make_the_whole_process_a_region():
    program = """
    made = [new()]
    (thread := threading.Thread(target=lambda: made.append(new()))).start()
    thread.join()
    with saver.disable():
        made.append(new())
    saver.pause()
    assert held() == 4
    made.append(new())
    saver.resume()
    for _ in range(130):
        saver.pause()
        small = millpond.DeviceMemoryBuffer(8, "cuda:0")
        made.append(small)
        millpond.upload(small.view(shape=4), b"pond")
        saver.resume()
    assert all(head(each) == b"pond" for each in made)
    """
    preamble = """
    import os
    os.environ["LD_PRELOAD"] = "torch_memory_saver_hook_mode_preload.abi3.so"
    """
    programs.run(preamble + SAVER + program, TMS_INIT_ENABLE="1", TMS_INIT_ENABLE_CPU_BACKUP="1")
