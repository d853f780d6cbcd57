"""Puts PyTorch's CUDA tensors on Millpond's pool, and copies tensors at link speed."""

from __future__ import annotations

import ctypes
from collections.abc import Iterable
from typing import Any

import torch

import millpond
from millpond import _captures
from millpond._copies import Path
from millpond.torch import _load, _neighbours, _sleep
from millpond.torch._build import allocator_library
from millpond.torch._sleep import Sleep

__all__ = ["Sleep", "download", "install", "load_file", "sleep", "upload"]

_TOO_LATE = (
    "millpond.torch.install() must come before PyTorch first uses CUDA, as its own allocator has "
    "already started. Call it earlier, or start the program with `python -m millpond run`."
)


def install() -> None:
    """Replaces PyTorch's CUDA allocator for the rest of the process. A second call does nothing.

    Pinned tensors, and large copies between pageable memory and a GPU, become Millpond's too,
    unless `MILLPOND_PASS_THROUGH` lists `pinned` or `copies`.

    It does not start CUDA, and raises `InvalidStateError` if PyTorch has. The first call for an
    installation of PyTorch compiles the allocator, which takes about half a minute.
    """
    if torch.version.cuda is None:
        raise millpond.NotSupportedError(f"PyTorch {torch.__version__} was built without CUDA")
    if torch.cuda.get_allocator_backend() == "millpond":
        return
    if torch.cuda.is_initialized():  # type: ignore[no-untyped-call, unused-ignore]
        raise millpond.InvalidStateError(_TOO_LATE)
    library = ctypes.PyDLL(str(allocator_library()))
    library.millpond_install_in_torch.restype = ctypes.c_bool
    _take_over(library.millpond_serve_torch_pinned_memory)
    # Another's kernel would be lost.
    if not torch._C._dispatch_has_kernel_for_dispatch_key("aten::copy_", "CUDA"):
        _take_over(library.millpond_stage_torch_copies)
    if not library.millpond_install_in_torch():
        raise millpond.InvalidStateError(_TOO_LATE)
    _captures.watch("cupy")
    _neighbours.prepare()


def _take_over(call: Any) -> None:
    call.restype = ctypes.c_char_p
    if fault := call():
        raise millpond.InvalidArgumentError(fault.decode(errors="backslashreplace"))


def load_file(
    path: Path, device: torch.device | str | int, *, names: Iterable[str] | None = None
) -> dict[str, torch.Tensor]:
    """As `millpond.load_safetensors`, but gives tensors, each of which can be freed alone.

    They come from PyTorch's allocator in force, on the current stream, so it needs no `install()`.
    Where that allocator is not Millpond's but the thread has a tag or the device a limit, they come
    from the pool instead, and cannot be resized.
    """
    return _load.load_file(path, torch.device(device), names)


def sleep(*objects: object, wake: Sleep | None = None) -> Sleep:
    """Moves the contents of CUDA tensors to the host, and gives their memory back.

    It takes modules, optimizers, tensors and containers of them, with their gradients and state.
    An optimizer stands for its state alone. Addresses stay. Until the wake the tensors may be
    dropped but not touched. A page that they share with any other tensor stays. `wake` comes back
    meanwhile, into the memory that these leave.

    Waits for the device, and blocks until done. After a failure these are awake, unless the error
    says otherwise, and `wake` is still asleep. For tensors that are asleep already it gives the
    same object again. Not for use during capture.
    """
    return _sleep.sleep(objects, wake)


def upload(tensor: torch.Tensor, device: torch.device | str | int = "cuda") -> torch.Tensor:
    """A new CUDA tensor with the contents of a CPU tensor: a faster `tensor.detach().to(device)`.

    Copies after the work on that device's current stream, and blocks until done. Works with any
    allocator. Not legal during capture.
    """
    device = torch.device(device)
    if tensor.device.type != "cpu" or device.type != "cuda":
        raise millpond.InvalidArgumentError(
            f"upload copies from the CPU to a CUDA device, not from {tensor.device} to {device}"
        )
    source = _dense(tensor)
    result = torch.empty_like(source, device=device)
    with torch.cuda.device(result.device):
        millpond.upload(_bytes(result), _bytes(source), stream=torch.cuda.current_stream())
    return result


def download(tensor: torch.Tensor) -> torch.Tensor:
    """As `upload`, in the other direction: a faster `tensor.detach().cpu()`."""
    if tensor.device.type != "cuda":
        raise millpond.InvalidArgumentError(
            f"download copies from a CUDA device, not from {tensor.device}"
        )
    source = _dense(tensor)
    result = torch.empty_like(source, device="cpu")
    with torch.cuda.device(source.device):
        millpond.download(_bytes(result), _bytes(source), stream=torch.cuda.current_stream())
    return result


def _dense(tensor: torch.Tensor) -> torch.Tensor:
    """The same values with no gaps between them, in any order of dimensions."""
    if tensor.layout != torch.strided or tensor.is_quantized or tensor.is_nested:
        raise millpond.NotSupportedError("sparse, quantized and nested tensors cannot be copied")
    tensor = tensor.detach().resolve_conj().resolve_neg()
    return tensor if _in_memory_order(tensor).is_contiguous() else tensor.contiguous()


def _in_memory_order(tensor: torch.Tensor) -> torch.Tensor:
    return tensor.permute(sorted(range(tensor.dim()), key=tensor.stride, reverse=True))


def _bytes(dense: torch.Tensor) -> torch.Tensor:
    return dense.as_strided([dense.numel()], [1]).view(torch.uint8)
