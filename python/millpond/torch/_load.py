"""Gives the tensors of a checkpoint their memory."""

from __future__ import annotations

from collections.abc import Iterable

import torch

import millpond
from millpond import _core, _streams
from millpond._copies import Path
from millpond._safetensors.header import Entry
from millpond._safetensors.load import load


def load_file(
    path: Path, device: torch.device, names: Iterable[str] | None
) -> dict[str, torch.Tensor]:
    if device.type == "cpu":
        name, stream, is_on_pool = "cpu", _streams.LEGACY, False
    elif device.type == "cuda":
        current = torch.cuda.current_stream(device)
        device = current.device
        name, stream = str(device), _streams.handle_of(current)
        is_on_pool = torch.cuda.get_allocator_backend() == "millpond"
    else:
        raise millpond.InvalidArgumentError(f"load_file loads to the CPU or CUDA, not to {device}")

    def allocate(entry: Entry) -> tuple[torch.Tensor, int]:
        dtype = getattr(torch, entry.dtype)
        # In deterministic mode `empty` fills the tensor, which it cannot do for this type.
        made_as = torch.uint8 if entry.dtype == "float4_e2m1fn_x2" else dtype
        tensor = torch.empty(entry.shape, dtype=made_as, device=device)
        if made_as != dtype:
            tensor = tensor.view(dtype).detach()
        return tensor, tensor.data_ptr()

    def borrow_from_pool(entry: Entry) -> tuple[torch.Tensor, int]:
        if not entry.size:
            return allocate(entry)
        buffer = millpond.DeviceMemoryBuffer(entry.size, name)
        tensor = torch.from_dlpack(buffer).view(getattr(torch, entry.dtype))
        return tensor.view(entry.shape).detach(), buffer.data

    borrows = not is_on_pool and (
        _core.is_tagging() or millpond.pool_stats(name).limit_bytes is not None
    )
    return load(path, names, name, stream, borrow_from_pool if borrows else allocate)
