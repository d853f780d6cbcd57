"""Exports a small model with Millpond's planner. Usage: python export.py PROGRAM.pte"""

import sys
from pathlib import Path

import torch
from executorch.exir import ExecutorchBackendConfig, to_edge

import millpond.executorch

model = torch.nn.Sequential(torch.nn.Linear(32, 64), torch.nn.ReLU(), torch.nn.Linear(64, 8))
inputs = (torch.randn(4, 32),)

config = ExecutorchBackendConfig(memory_planning_pass=millpond.executorch.memory_planning_pass())
program = to_edge(torch.export.export(model, inputs)).to_executorch(config)

Path(sys.argv[1]).write_bytes(program.buffer)
