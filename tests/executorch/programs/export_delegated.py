"""Writes delegated.pte, whose methods plan their delegate's input and output on a CUDA device.

It needs ExecuTorch and no GPU. The tests supply the delegate, which copies its input to both
its outputs.
"""

# mypy: allow-subclassing-any, no-warn-return-any

from pathlib import Path
from typing import Any, final

import torch
from executorch.exir import ExecutorchBackendConfig, to_edge
from executorch.exir.backend.backend_api import to_backend
from executorch.exir.backend.backend_details import BackendDetails, PreprocessResult
from executorch.exir.backend.compile_spec_schema import CompileSpec


@final
class DeviceCopy(BackendDetails):
    @staticmethod
    def preprocess(edge_program: Any, compile_specs: Any) -> PreprocessResult:
        return PreprocessResult(b"copy")


class Clone(torch.nn.Module):
    def forward(self, x: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        return x.clone(), x.clone()


class AroundDelegate(torch.nn.Module):
    def __init__(self, example: torch.Tensor, device: str) -> None:
        super().__init__()
        clone = to_edge(torch.export.export(Clone(), (example,))).exported_program()
        specs = [CompileSpec("target_device", device.encode())]
        self.delegate = to_backend(DeviceCopy.__name__, clone, specs)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        first, second = self.delegate(x + x)
        return first * second


def method(elements: int, device: str) -> torch.export.ExportedProgram:
    example = torch.ones(elements)
    return torch.export.export(AroundDelegate(example, device), (example,))


if __name__ == "__main__":
    methods = {
        "small": method(1 << 10, "cuda:0"),
        "large": method(3 << 18, "cuda:0"),
        "absent_device": method(1 << 10, "cuda:99"),
    }
    config = ExecutorchBackendConfig(enable_non_cpu_memory_planning=True)
    program = to_edge(methods).to_executorch(config)
    Path(__file__).with_name("delegated.pte").write_bytes(program.buffer)
