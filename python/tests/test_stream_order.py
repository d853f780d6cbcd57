"""Each test holds up one stream, so that a missing wait gives wrong bytes or a race on the fake."""

import _thread
import threading
import weakref
from types import SimpleNamespace

import cuda_driver as driver
import numpy as np
import programs
import pytest

import millpond
from millpond import DeviceMemoryBuffer, HostMemoryBuffer

pytestmark = pytest.mark.cuda
SIZE = 4096


def on_device(value=0):
    buffer = DeviceMemoryBuffer(SIZE, "cuda")
    millpond.upload(buffer, bytes([value]) * SIZE)
    return buffer


def pinned(value=0):
    buffer = HostMemoryBuffer(SIZE, "cuda")
    np.asarray(buffer)[:] = value
    return buffer


def values(buffer, **options):
    data = bytearray(SIZE)
    millpond.download(data, buffer, **options)
    return set(data)


@pytest.mark.parametrize(
    "wrap",
    [
        lambda handle: handle,
        lambda handle: SimpleNamespace(__cuda_stream__=lambda: (0, handle)),
        lambda handle: SimpleNamespace(cuda_stream=handle),
        lambda handle: SimpleNamespace(ptr=handle),
    ],
)
def test_a_blocking_copy_comes_after_its_stream(streams, wrap):
    buffer = on_device()
    driver.delay(streams[0])
    driver.fill(streams[0], buffer.data, SIZE, 7)
    assert values(buffer, stream=wrap(streams[0])) == {7}


def test_batches_and_files_come_after_their_stream(streams):
    buffer = on_device()
    for clear in (
        lambda: millpond.upload_batch([(buffer, bytes(SIZE))], stream=streams[0]),
        lambda: millpond.upload_file(buffer, "/dev/zero", stream=streams[0]),
    ):
        driver.delay(streams[0])
        driver.fill(streams[0], buffer.data, SIZE, 7)
        clear()
        assert values(buffer, stream=streams[0]) == {0}


def test_the_cuda_interfaces_stream_is_waited_for(streams):
    buffer = on_device()
    interface = {**buffer.__cuda_array_interface__, "stream": streams[0]}
    driver.delay(streams[0])
    driver.fill(streams[0], buffer.data, SIZE, 7)
    assert values(SimpleNamespace(__cuda_array_interface__=interface)) == {7}


@pytest.mark.parametrize("uploads", [True, False])
def test_the_cuda_interfaces_stream_waits_for_an_asynchronous_copy(streams, uploads):
    buffer, result, host = on_device(), on_device(), pinned(7)
    interface = {**buffer.__cuda_array_interface__, "stream": streams[0]}
    array = SimpleNamespace(__cuda_array_interface__=interface)
    driver.fill(streams[0], buffer.data, SIZE, 1)
    driver.delay(streams[1])
    if uploads:
        millpond.upload_async(array, host, streams[1])
        driver.copy(streams[0], result.data, buffer.data, SIZE)
        assert values(result, stream=streams[0]) == {7}
    else:
        millpond.download_async(host, array, streams[1])
        driver.fill(streams[0], buffer.data, SIZE, 9)
        assert set(np.asarray(host)) == {1}


@pytest.mark.parametrize("green", [True, False])
def test_copies_follow_the_null_stream_of_another_context_and_outlive_it(green):
    buffer, source, result = on_device(), pinned(7), pinned()
    with driver.other_context(green):
        driver.delay(driver.LEGACY)
        driver.fill(driver.LEGACY, buffer.data, SIZE, 5)
        assert values(buffer) == {5}
        driver.delay(driver.LEGACY)
        driver.fill(driver.LEGACY, buffer.data, SIZE, 6)
        millpond.download_async(result, buffer, driver.LEGACY)
        millpond.upload_async(buffer, source, driver.LEGACY)
    assert set(np.asarray(result)) == {6}
    assert values(buffer) == {7}


def test_a_wrong_cuda_interface_is_refused():
    buffer, host = on_device(), np.zeros(SIZE, "uint8")
    for change, message in (
        ({"data": (buffer.data, True)}, "read-only"),
        ({"data": (host.ctypes.data, False)}, "unknown to CUDA"),
        ({"strides": (2,)}, "not contiguous"),
        ({"mask": buffer}, "mask"),
    ):
        array = SimpleNamespace(
            __cuda_array_interface__={**buffer.__cuda_array_interface__, **change}
        )
        with pytest.raises(ValueError, match=message):
            millpond.upload(array, host)


@pytest.mark.parametrize("protocol", ["dlpack", "interface"])
def test_an_export_comes_after_an_asynchronous_upload(streams, protocol):
    buffer, result, source = on_device(), on_device(), pinned(7)
    driver.delay(streams[0])
    millpond.upload_async(buffer, source, streams[0])
    if protocol == "dlpack":
        buffer.view("float32").__dlpack__(stream=streams[1])
    else:
        assert buffer.__cuda_array_interface__["stream"] is None
    driver.copy(streams[1], result.data, buffer.data, SIZE)
    assert values(result, stream=streams[1]) == {7}


@pytest.mark.parametrize("consume", [np.asarray, np.from_dlpack])
def test_copies_of_the_same_bytes_keep_their_order(streams, consume):
    buffer, source, result = on_device(), pinned(7), pinned()
    driver.delay(streams[0])
    millpond.upload_async(buffer, source, streams[0])
    millpond.download_async(result, buffer, streams[1])
    assert set(consume(result)) == {7}


def test_a_blocking_copy_comes_after_an_asynchronous_one(streams):
    buffer, source = on_device(), bytearray([7]) * SIZE
    driver.delay(streams[0])
    millpond.upload_async(buffer, source, streams[0])
    source[:] = bytes(SIZE)
    assert values(buffer) == {7}


@pytest.mark.fake
def test_nothing_waits_that_need_not(streams):
    buffer, source = DeviceMemoryBuffer(2 * SIZE, "cuda"), pinned(7)
    first, second = buffer.view(shape=SIZE), buffer.view(offset=SIZE)
    with driver.stalled(streams[0]):
        millpond.upload_async(first, source, streams[0])
        first.__dlpack__(stream=streams[0])
        millpond.upload_async(second, source, streams[1])
        assert values(second) == {7}


def test_a_dropped_source_is_kept_until_its_copy_has_run(streams):
    buffer, source = on_device(), np.asarray(pinned(7))
    watched = weakref.ref(source)
    driver.delay(streams[0])
    millpond.upload_async(buffer, source, streams[0])
    del source
    assert watched() is not None
    assert values(buffer) == {7}
    assert watched() is None


def test_a_free_covers_a_consumers_stream(streams):
    buffer, result = on_device(7), on_device()
    driver.delay(streams[0])
    driver.copy(streams[0], result.data, buffer.data, SIZE)
    del buffer
    others = [on_device(9) for _ in range(20)]
    assert values(result, stream=streams[0]) == {7}
    assert values(others[0]) == {9}


def test_pinned_copies_are_captured_and_others_refused_without_harm(streams):
    buffer, source, result = on_device(), pinned(), pinned()
    with driver.capture(streams[0]) as replay:
        millpond.upload_async(buffer, source, streams[0])
        buffer.__dlpack__(stream=streams[0])
        millpond.download_async(result, buffer, streams[0])
        with pytest.raises(millpond.InvalidStateError, match="capture"):
            millpond.upload_async(buffer, bytes(SIZE), streams[0])
        with pytest.raises(millpond.InvalidStateError, match="capture"):
            millpond.upload(buffer, source, stream=streams[0])
    np.asarray(source)[:] = 7
    replay()
    assert set(bytes(result)) == {7}


@pytest.mark.fake
def test_ctrl_c_ends_a_wait_for_a_stream(streams):
    buffer = on_device()
    with driver.stalled(streams[0]), pytest.raises(KeyboardInterrupt):
        threading.Timer(0.05, _thread.interrupt_main).start()
        values(buffer, stream=streams[0])


@pytest.mark.fake
def test_arrays_on_another_gpu_are_found_there():
    programs.run(
        """
        import ctypes, types
        import millpond
        buffer = millpond.DeviceMemoryBuffer(4, "cuda:1")
        assert buffer.__dlpack_device__() == (2, 1)
        array = types.SimpleNamespace(__cuda_array_interface__=buffer.__cuda_array_interface__)
        millpond.upload_async(array, b"pond", 0)
        millpond.download(result := bytearray(4), buffer)
        assert result == b"pond"
        assert millpond.DeviceMemoryBuffer(4, "cuda").device == "cuda:0"

        driver, context = ctypes.CDLL("libcuda.so.1"), ctypes.c_void_p()
        driver.cuDevicePrimaryCtxRetain(ctypes.byref(context), 1)
        driver.cuCtxSetCurrent(context)
        assert millpond.DeviceMemoryBuffer(4, "cuda").device == "cuda:1"
        """,
        FAKE_CUDA_DEVICE_COUNT="2",
    )
