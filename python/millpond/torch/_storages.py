"""Finds the CUDA memory of modules, optimizers, tensors and containers of them."""

from __future__ import annotations

import numbers
from collections.abc import Iterable, Iterator, Mapping

import torch

_WITHOUT_MEMORY = (type(None), numbers.Number, str, bytes, torch.dtype, torch.device)
_SPARSE_PARTS = {
    torch.sparse_coo: ("_indices", "_values"),
    torch.sparse_csr: ("crow_indices", "col_indices", "values"),
    torch.sparse_bsr: ("crow_indices", "col_indices", "values"),
    torch.sparse_csc: ("ccol_indices", "row_indices", "values"),
    torch.sparse_bsc: ("ccol_indices", "row_indices", "values"),
}


def cuda_storages(objects: Iterable[object]) -> list[torch.UntypedStorage]:
    """Each once. Raises `TypeError` for an object that might hide tensors."""
    found: dict[tuple[int, int], torch.UntypedStorage] = {}
    # The objects are kept, so that no id is used again.
    seen: dict[int, object] = {}
    # An optimizer's own entries may be anything.
    waiting = [(each, True) for each in objects]
    while waiting:
        each, is_strict = waiting.pop()
        if id(each) in seen or isinstance(each, _WITHOUT_MEMORY):
            continue
        seen[id(each)] = each
        if isinstance(each, torch.UntypedStorage):
            if each.device.type == "cuda" and each.nbytes():
                found[each.data_ptr(), each.nbytes()] = each
        else:
            is_strict = is_strict and not isinstance(each, torch.optim.Optimizer)
            waiting += [(part, is_strict) for part in _parts(each, is_strict)]
    return list(found.values())


def _parts(each: object, is_strict: bool) -> Iterable[object]:
    if isinstance(each, torch.Tensor):
        return _tensor_parts(each)
    if isinstance(each, torch.nn.Module):
        return [*each.parameters(), *each.buffers()]
    if isinstance(each, torch.optim.Optimizer):
        # Its parameters are the model's, which may have to stay awake.
        return [each.state]
    if isinstance(each, Mapping):
        return each.values()
    if isinstance(each, list | tuple | set) or (is_strict and isinstance(each, Iterable)):
        return each
    if is_strict:
        raise TypeError(
            f"cannot find the tensors in a {type(each).__name__}: give modules, optimizers, "
            "tensors or containers of them"
        )
    return []


def _tensor_parts(tensor: torch.Tensor) -> Iterator[object]:
    if tensor.is_leaf or tensor.retains_grad:
        yield tensor.grad
    if hasattr(tensor, "__tensor_flatten__"):
        yield from (getattr(tensor, name) for name in tensor.__tensor_flatten__()[0])
    elif tensor.layout in _SPARSE_PARTS:
        yield from (getattr(tensor.detach(), name)() for name in _SPARSE_PARTS[tensor.layout])
    elif tensor.is_cuda and not torch.nn.parameter.is_lazy(tensor):
        yield tensor.untyped_storage()
