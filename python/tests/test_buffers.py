import io

import numpy as np
import pytest

import millpond
from millpond import DeviceMemoryBuffer, HostMemoryBuffer

NUMPY_DTYPES = [
    *(f"{kind}{bits}" for kind in ("int", "uint") for bits in (8, 16, 32, 64)),
    *("bool", "float16", "float32", "float64", "complex64", "complex128"),
]


class LegacyProducer:
    def __init__(self, view):
        self.__dlpack_device__ = view.__dlpack_device__
        self.view = view

    def __dlpack__(self, stream=None):
        return self.view.__dlpack__(stream=stream)


def live(device):
    return millpond.pool_stats(device).live_bytes


def test_a_buffer_has_its_size_device_and_alignment(device):
    buffer = DeviceMemoryBuffer("1KiB", device, alignment="2MiB")
    assert (buffer.size, buffer.device, buffer.shape) == (1024, device, (1024,))
    assert buffer.data != 0 and buffer.data % (2 << 20) == 0
    assert DeviceMemoryBuffer(0, device).data == 0
    assert HostMemoryBuffer(1, device).device == "cpu"
    with pytest.raises(ValueError, match="power of two"):
        DeviceMemoryBuffer(1, device, alignment=3)


@pytest.mark.parametrize("dtype", NUMPY_DTYPES)
@pytest.mark.parametrize(
    "consume", [np.asarray, np.from_dlpack, lambda view: np.from_dlpack(LegacyProducer(view))]
)
def test_numpy_sees_a_views_type_shape_and_address(dtype, consume):
    buffer = DeviceMemoryBuffer(1024, "cpu")
    array = consume(buffer.view(np.dtype(dtype), (2, 3, 4), offset=16))
    assert (array.dtype, array.shape, array.ctypes.data) == (dtype, (2, 3, 4), buffer.data + 16)
    assert array.flags.c_contiguous


@pytest.mark.parametrize("shape", [(), (0,), (3, 0, 2)])
def test_scalars_and_empty_arrays_are_exported(shape):
    view = DeviceMemoryBuffer(4 if shape == () else 0, "cpu").view(np.float32, shape)
    assert np.asarray(view).shape == np.from_dlpack(view).shape == shape


def test_host_memory_is_writable_through_each_protocol(device):
    buffer = HostMemoryBuffer(8, device)
    assert io.BytesIO(b"millpond").readinto(buffer.view("bfloat16", (2, 2))) == 8
    np.from_dlpack(buffer)[0] = ord("M")
    memoryview(buffer)[4] = ord("P")
    assert bytes(buffer) == b"MillPond"
    assert not hasattr(buffer, "__cuda_array_interface__")


@pytest.mark.parametrize(
    "export", [memoryview, np.from_dlpack, lambda buffer: buffer.view("int8", 1, offset=3)]
)
def test_a_consumer_keeps_the_memory_alive(export):
    before = live("cpu")
    kept = export(DeviceMemoryBuffer(4096, "cpu"))
    assert live("cpu") == before + 4096
    del kept
    assert live("cpu") == before


@pytest.mark.parametrize(
    ("max_version", "name"),
    [(None, "dltensor"), ((0, 8), "dltensor"), ((1, 0), "dltensor_versioned")],
)
def test_an_unused_capsule_holds_and_then_frees_the_memory(device, max_version, name):
    before = live(device)
    capsule = DeviceMemoryBuffer(4096, device).__dlpack__(max_version=max_version)
    assert f'"{name}"' in repr(capsule) and live(device) == before + 4096
    del capsule
    assert live(device) == before


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"dtype": "float32", "shape": (2, 2)}, "needs 16 bytes"),
        ({"dtype": "float32"}, "no whole number"),
        ({"dtype": "float32", "shape": 1, "offset": 2}, "not aligned"),
        ({"offset": 11}, "past the end"),
        ({"offset": -1}, "offset must be"),
        ({"shape": (-1, -1)}, "negative"),
        ({"shape": (0, 2**40, 2**40)}, "too large"),
        ({"dtype": np.dtype(">f4")}, "dtype must be"),
    ],
)
def test_a_bad_view_is_refused(arguments, message):
    with pytest.raises(ValueError, match=message):
        DeviceMemoryBuffer(10, "cpu").view(**arguments)


def test_exports_that_cannot_be_made_are_refused():
    buffer = DeviceMemoryBuffer(8, "cpu")
    for options in ({"copy": True}, {"dl_device": (2, 0)}):
        with pytest.raises(BufferError, match="no copy"):
            buffer.__dlpack__(**options)
    with pytest.raises(ValueError, match="no stream"):
        buffer.__dlpack__(stream=1)
    with pytest.raises(BufferError, match="DLPack"):
        memoryview(buffer.view("bfloat16"))


@pytest.mark.cuda
def test_gpu_memory_has_the_cuda_interface_and_no_host_one():
    view = DeviceMemoryBuffer(64, "cuda").view("float32", (2, 3), offset=8)
    interface = view.__cuda_array_interface__
    assert interface["data"] == (view.data, False)
    assert (interface["shape"], interface["typestr"]) == ((2, 3), "<f4")
    assert view.__dlpack_device__() == (2, 0)
    for consume in (memoryview, np.asarray):
        with pytest.raises((BufferError, TypeError), match="millpond.download"):
            consume(view)
