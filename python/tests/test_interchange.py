"""Buffers and copies with PyTorch's and CuPy's own arrays, on their own allocators."""

import numpy as np
import pytest

import millpond
from millpond import DeviceMemoryBuffer, HostMemoryBuffer

SLEEP_CYCLES = 200_000_000


@pytest.fixture
def torch():
    return pytest.importorskip("torch", minversion="2.8")


@pytest.fixture(params=["cpu", pytest.param("cuda:0", marks=pytest.mark.gpu)])
def real_device(request):
    return request.param


@pytest.mark.parametrize("dtype", ["bfloat16", "float8_e4m3fn", "float8_e5m2", "complex64", "bool"])
def test_torch_shares_a_view(torch, real_device, dtype):
    source = torch.arange(6.0).reshape(2, 3).to(getattr(torch, dtype))
    view = DeviceMemoryBuffer(source.nbytes, real_device).view(source.dtype, source.shape)
    millpond.upload(view, source)
    tensor = torch.from_dlpack(view)
    assert (tensor.data_ptr(), tensor.dtype) == (view.data, source.dtype)
    del view
    assert tensor.cpu().tolist() == source.tolist()


def test_copies_between_tensors(torch, real_device):
    source = torch.randn(1 << 20)
    tensor, result = torch.empty_like(source, device=real_device), torch.empty_like(source)
    millpond.upload(tensor, source)
    millpond.download(result, tensor)
    assert torch.equal(result, source)
    with pytest.raises(ValueError, match="not contiguous"):
        millpond.upload(tensor[::2], source[: 1 << 19])
    with pytest.raises(BufferError, match="detach"):
        millpond.upload(tensor.requires_grad_(), source)


@pytest.mark.gpu
@pytest.mark.parametrize("stream", [None, 2], ids=["legacy", "per thread"])
def test_a_download_waits_for_torchs_current_stream(torch, stream):
    result = torch.zeros(1000).pin_memory()
    with torch.cuda.stream(torch.cuda.Stream()):
        tensor = torch.zeros(1000, device="cuda")
        torch.cuda._sleep(SLEEP_CYCLES)
        millpond.download(result, tensor.fill_(7), stream=stream)
    assert result.eq(7).all()


@pytest.mark.gpu
def test_torch_waits_for_an_asynchronous_upload(torch):
    view, source = DeviceMemoryBuffer(4000, "cuda").view("float32"), HostMemoryBuffer(4000, "cuda")
    torch.from_dlpack(source.view("float32")).fill_(7)
    assert torch.as_tensor(view, device="cuda").zero_().sum().item() == 0
    side = torch.cuda.Stream()
    with torch.cuda.stream(side):
        torch.cuda._sleep(SLEEP_CYCLES)
    millpond.upload_async(view, source, side)
    assert torch.from_dlpack(view).sum().item() == 7000


@pytest.mark.gpu
def test_cupy_shares_a_view_and_takes_copies():
    cupy = pytest.importorskip("cupy")
    source, result = np.arange(6, dtype="float32").reshape(2, 3), np.zeros((2, 3), "float32")
    view = DeviceMemoryBuffer(source.nbytes, "cuda").view(source.dtype, source.shape)
    millpond.upload(view, source)
    for array in (cupy.asarray(view), cupy.from_dlpack(view)):
        assert array.data.ptr == view.data and (array.get() == source).all()
    with cupy.cuda.Stream(non_blocking=True):
        array = cupy.empty_like(array)
        millpond.upload(array, source)
        millpond.download(result, array + 1)
    assert (result == source + 1).all()
