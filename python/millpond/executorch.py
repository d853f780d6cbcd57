"""Millpond's planner as a memory planning algorithm for ExecuTorch's export."""

import functools
from collections import defaultdict
from collections.abc import Iterable
from typing import Any

from executorch.exir.memory_planning import (
    MemoryAlgoResult,
    MemoryPlanningAlgorithmSuite,
    SpecAllocResult,
    greedy,
)
from executorch.exir.passes.memory_planning_pass import MemoryPlanningPass
from executorch.exir.tensor import TensorSpec
from torch.export import ExportGraphSignature
from torch.fx import GraphModule

from millpond._errors import InvalidArgumentError
from millpond._plan import PlanBuffer, PlanProblem, plan_memory

__all__ = ["memory_planning_pass", "plan_tensors"]

_DEFAULT_MEM_ID = 1
_DEFAULT_WORK_BUDGET = 2000


def memory_planning_pass(
    *, work_budget: int = _DEFAULT_WORK_BUDGET, **options: Any
) -> MemoryPlanningPass:
    """Returns a `MemoryPlanningPass` that uses `plan_tensors`, and takes its other `options`."""
    algorithm = functools.partial(plan_tensors, work_budget=work_budget)
    return MemoryPlanningPass(MemoryPlanningAlgorithmSuite([algorithm]), **options)


def plan_tensors(
    alignment: int,
    specs: Iterable[TensorSpec],
    graph_module: GraphModule,
    graph_signature: ExportGraphSignature | None,
    extra_padding: int = 0,
    *,
    work_budget: int = _DEFAULT_WORK_BUDGET,
) -> MemoryAlgoResult:
    """An algorithm for a `MemoryPlanningAlgorithmSuite`, in place of ExecuTorch's `greedy`.

    No arena is larger than a valid one of `greedy`'s, and one version of Millpond gives the same
    plan on every run and machine. Tensors keep the `mem_id` that they have.

    Args:
        work_budget: Ends the search of an arena that is not yet proved smallest. A unit is about
            a millisecond.

    Raises:
        InvalidArgumentError: An argument is out of range, or a tensor's `storage_base` cannot
            hold it.
    """
    if alignment < 1 or extra_padding < 0:
        raise InvalidArgumentError(
            f"the alignment ({alignment}) must be positive, and the padding ({extra_padding}) "
            "must not be negative"
        )
    sizes = {spec: _round_up(spec.nbytes(), alignment) for spec in specs}
    homes = {spec: _find_home(spec, sizes, alignment) for spec in sizes}

    # The graphs of cond, map and the like have been planned, at the start of each arena.
    reserved = list(getattr(graph_module, "input_mem_buffer_sizes", None) or ())
    arenas = _gather_buffers(homes, sizes, alignment)
    bufsizes = reserved + [0] * (max([_DEFAULT_MEM_ID, *arenas]) + 1 - len(reserved))

    @functools.cache
    def greedy_plan() -> MemoryAlgoResult | None:
        try:
            return greedy(alignment, list(sizes), graph_module, graph_signature, extra_padding)
        except AssertionError:
            # It sorts by sizes at the default alignment, and can fail at a smaller one.
            return None

    offsets: dict[TensorSpec, int] = {}
    for mem_id, buffers in arenas.items():
        plan = plan_memory(PlanProblem(list(buffers.values())), work_budget=work_budget)
        relative = [placement.offset for placement in plan.placements]
        size = plan.arenas[0].size
        # Greedy takes quadratic time, and cannot beat a proof.
        if not plan.optimal and (rival := greedy_plan()) is not None:
            rival_size = rival.bufsizes[mem_id] - bufsizes[mem_id] - extra_padding
            if rival_size < size:
                relative = [rival.spec_dict[spec].mem_offset - bufsizes[mem_id] for spec in buffers]
                size = rival_size
        start = _round_up(bufsizes[mem_id], alignment)
        offsets.update((spec, start + at) for spec, at in zip(buffers, relative, strict=True))
        bufsizes[mem_id] = start + size + extra_padding

    results = {}
    for spec, (owner, offset) in homes.items():
        spec.realign(alignment)
        # Tensors whose bytes overlap must have one object id, so each arena is one object.
        results[spec] = SpecAllocResult(_mem_id(owner), 0, offsets[owner] + offset)
    return MemoryAlgoResult(results, bufsizes)


def _find_home(
    spec: TensorSpec, sizes: dict[TensorSpec, int], alignment: int
) -> tuple[TensorSpec, int]:
    """Returns the tensor that owns the bytes of `spec`, and their offset in it."""
    offset = 0
    seen = {spec}
    while (base := spec.storage_base) is not None:
        at = spec.storage_base_offset
        if base not in sizes:
            raise InvalidArgumentError(f"the storage_base of {spec} is not planned with it")
        if base in seen:
            raise InvalidArgumentError(f"the storage_base of {spec} leads back to it")
        if at < 0 or at % alignment != 0 or at + sizes[spec] > sizes[base]:
            raise InvalidArgumentError(
                f"{spec} cannot lie at offset {at} of its storage_base, which has "
                f"{sizes[base]} bytes, with an alignment of {alignment}"
            )
        seen.add(base)
        spec, offset = base, offset + at
    return spec, offset


def _gather_buffers(
    homes: dict[TensorSpec, tuple[TensorSpec, int]], sizes: dict[TensorSpec, int], alignment: int
) -> dict[int, dict[TensorSpec, PlanBuffer]]:
    """Returns, by `mem_id`, a buffer for each owner that lives as long as any tensor in it."""
    arenas: dict[int, dict[TensorSpec, PlanBuffer]] = defaultdict(dict)
    for spec, (owner, _) in homes.items():
        # ExecuTorch's lifetimes include their last step.
        lower, upper = spec.lifetime[0], spec.lifetime[1] + 1
        buffer = arenas[_mem_id(owner)].setdefault(
            owner, PlanBuffer(lower, upper, sizes[owner], alignment=alignment)
        )
        buffer.lower, buffer.upper = min(buffer.lower, lower), max(buffer.upper, upper)
    return arenas


def _mem_id(spec: TensorSpec) -> int:
    return _DEFAULT_MEM_ID if spec.mem_id is None else int(spec.mem_id)


def _round_up(size: int, alignment: int) -> int:
    return -(-size // alignment) * alignment
