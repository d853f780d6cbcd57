"""Exports models with ExecuTorch's planner and with Millpond's, runs both, and compares them.

The weights are random. Exits with 1 if the two programs' outputs differ at all, or if they are not
close to PyTorch's.
"""

# mypy: no-warn-return-any

import argparse
import itertools
import sys
import time
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
import torchvision
from decoder import VOCABULARY, Decoder
from executorch.exir import ExecutorchBackendConfig, to_edge
from executorch.exir.memory_planning import MemoryPlanningAlgorithmSuite, Verifier, greedy
from executorch.exir.passes import MemoryPlanningPass
from executorch.exir.passes.constant_prop_pass import constant_prop_pass
from executorch.runtime import Runtime

from millpond.executorch import plan_tensors

Calls = list[tuple[str, tuple[torch.Tensor, ...]]]


@dataclass
class Figures:
    tensors: int
    lower_bound: int
    arena: int
    seconds: float


def vision(model: torch.nn.Module, side: int) -> tuple[torch.nn.Module, Calls]:
    """Fits the batch norms first, or the outputs of random weights would vanish or overflow."""
    for module in model.modules():
        if isinstance(module, torch.nn.BatchNorm2d):
            module.momentum = 1
    model.train()(torch.randn(2, 3, side, side))
    return model.eval(), [("forward", (torch.randn(1, 3, side, side),))]


def decoder() -> tuple[torch.nn.Module, Calls]:
    steps = [("prefill", 0, 64)] + [("decode", at, at + 1) for at in range(64, 72)]
    return Decoder().eval(), [
        (name, (torch.randint(VOCABULARY, (1, end - start)), torch.arange(start, end)))
        for name, start, end in steps
    ]


MODELS: dict[str, Callable[[], tuple[torch.nn.Module, Calls]]] = {
    "resnet50": lambda: vision(torchvision.models.resnet50(), 224),
    "inception_v3": lambda: vision(
        torchvision.models.inception_v3(aux_logits=False, init_weights=False), 299
    ),
    "decoder": decoder,
}


def peak_live_bytes(specs: list[Any]) -> int:
    changes: Counter[int] = Counter()
    for spec in specs:
        changes[spec.lifetime[0]] += spec.allocated_memory
        changes[spec.lifetime[1] + 1] -= spec.allocated_memory
    return max(itertools.accumulate(changes[step] for step in sorted(changes)))


def export_and_run(
    model: torch.nn.Module, calls: Calls, algorithm: Callable[..., Any]
) -> tuple[dict[str, Figures], list[torch.Tensor]]:
    figures = []

    def measured(alignment: int, specs: list[Any], *others: Any) -> Any:
        start = time.perf_counter()
        result = algorithm(alignment, specs, *others)
        seconds = time.perf_counter() - start
        figures.append(Figures(len(specs), peak_live_bytes(specs), result.bufsizes[1], seconds))
        return result

    graphs = {name: torch.export.export(model, inputs) for name, inputs in dict(calls).items()}
    planner = MemoryPlanningPass(
        MemoryPlanningAlgorithmSuite([measured]), share_mutable_buffers=len(graphs) > 1
    )
    edge = to_edge(graphs)
    if isinstance(model, Decoder):
        # Otherwise its arena is mostly weights, transposed at each call.
        for name in graphs:
            constant_prop_pass(edge.exported_program(name))
    program = edge.to_executorch(ExecutorchBackendConfig(memory_planning_pass=planner))
    loaded = Runtime.get().load_program(program.buffer)
    methods = {name: loaded.load_method(name) for name in graphs}
    by_method = dict(zip(graphs, figures, strict=True))
    for plan in program.executorch_program.execution_plan:
        graph = program.exported_program(plan.name)
        verifier = Verifier(graph.graph_module, True, True, False, graph.graph_signature)
        verifier.verify_storage_reuse()
        assert plan.non_const_buffer_sizes[1] == by_method[plan.name].arena
    return by_method, [methods[name].execute(inputs)[0].clone() for name, inputs in calls]


def compare(name: str) -> bool:
    torch.manual_seed(0)
    model, calls = MODELS[name]()
    default, default_outputs = export_and_run(model, calls, greedy)
    ours, outputs = export_and_run(model, calls, plan_tensors)
    identical = all(map(torch.equal, outputs, default_outputs))
    eager = torch.stack([model(*inputs) for _, inputs in calls])
    error = float((torch.stack(outputs) - eager).abs().max() / eager.abs().max())
    for method, new in ours.items():
        old = default[method]
        print(
            f"| {name} {method} | {new.tensors} | {old.arena:,} | {new.arena:,} "
            f"| {new.lower_bound:,} | {1 - new.arena / old.arena:.1%} "
            f"| {old.seconds * 1e3:.0f} / {new.seconds * 1e3:.0f} "
            f"| {'identical' if identical else 'DIFFERENT'} | {error:.0e} |",
            flush=True,
        )
    return identical and error < 1e-3


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", choices=MODELS, action="append", help="by default, all")
    names = parser.parse_args().model or MODELS
    print(
        "| Method | Tensors | Default, bytes | Millpond | Lower bound | Saved "
        "| Planning, ms: default / Millpond | Outputs | Error against PyTorch |\n"
        + "|---" * 9
        + "|"
    )
    with torch.no_grad():
        return 0 if all([compare(name) for name in names]) else 1


if __name__ == "__main__":
    sys.exit(main())
