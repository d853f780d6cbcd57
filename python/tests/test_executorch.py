import itertools
import os
import random
import runpy
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

import millpond

torch = pytest.importorskip("torch")
exir = pytest.importorskip("executorch.exir")

# ruff: noqa: E402
from executorch.exir.memory_planning import Verifier, get_node_tensor_specs, greedy
from executorch.exir.passes import MemoryPlanningPass
from executorch.exir.schema import DeviceType
from executorch.exir.tensor import TensorSpec
from executorch.runtime import Runtime
from torch._higher_order_ops.map import map as map_rows

from millpond.executorch import memory_planning_pass, plan_tensors


def spec(first, last, size, mem_id=None, inside=None, at=0):
    tensor = TensorSpec(torch.uint8, torch.Size([size]))
    tensor.lifetime = [first, last]
    tensor.mem_id = mem_id
    tensor.storage_base, tensor.storage_base_offset = inside, at
    return tensor


def random_specs(seed, count, mem_ids=(None,)):
    dice = random.Random(seed)
    starts = [dice.randrange(count) for _ in range(count)]
    return [
        spec(start, start + dice.randrange(count // 2), dice.randrange(5000), dice.choice(mem_ids))
        for start in starts
    ]


def plan(specs, alignment=16, padding=0, reserved=(), algorithm=plan_tensors, **options):
    graph = SimpleNamespace(input_mem_buffer_sizes=list(reserved))
    return algorithm(alignment, specs, graph, None, padding, **options)


def offsets(result, specs):
    return [result.spec_dict[tensor].mem_offset for tensor in specs]


@pytest.mark.parametrize("work_budget", [0, 20])
@pytest.mark.parametrize("alignment", [16, 48, 256])
@pytest.mark.parametrize("seed", range(4))
def test_random_plans_are_valid_and_never_above_greedy(seed, alignment, work_budget):
    mem_ids = (None, 1, 2, 4)
    padding, reserved = 64, [0, 768, 1536]
    specs = random_specs(seed, 120, mem_ids)
    result = plan(specs, alignment, padding, reserved, work_budget=work_budget)
    rival = plan(random_specs(seed, 120, mem_ids), alignment, padding, reserved, greedy)
    assert all(ours <= theirs for ours, theirs in zip(result.bufsizes, rival.bufsizes, strict=True))

    for tensor in specs:
        place = result.spec_dict[tensor]
        assert place.mem_id == (tensor.mem_id or 1)
        assert place.mem_offset % alignment == 0 and tensor.alignment == alignment
        assert place.mem_offset >= (reserved + [0, 0])[place.mem_id]
        assert place.mem_offset + tensor.allocated_memory + padding <= result.bufsizes[place.mem_id]
        tensor.mem_id, tensor.mem_offset = place.mem_id, place.mem_offset
    for pair in itertools.combinations(specs, 2):
        assert not (Verifier.lifetime_overlap(*pair) and Verifier.storage_overlap(*pair))


@pytest.mark.parametrize("alignment", [1, 16])
def test_greedy_takes_over_from_a_search_that_is_worse(monkeypatch, alignment):
    def stack(problem, **_):
        *starts, end = itertools.accumulate((each.size for each in problem.buffers), initial=0)
        placements = [millpond.PlanPlacement(0, start, 0) for start in starts]
        return millpond.Plan([millpond.PlanArena("cpu", end)], placements)

    monkeypatch.setattr(millpond.executorch, "plan_memory", stack)
    specs = [spec(0, 0, 32), spec(1, 1, 31), spec(1, 2, 16)]
    result = plan(specs, alignment, padding=64, reserved=[0, 160])
    # At an alignment of 1, greedy fails on these sizes.
    expected = {1: ([160, 192, 223], 303), 16: ([160, 160, 192], 272)}[alignment]
    assert (offsets(result, specs), result.bufsizes[1]) == expected


def test_an_unfinished_search_gives_one_plan_whatever_the_order_and_cores():
    specs = random_specs(0, 300)
    first = plan(specs, work_budget=30)
    live = (
        sum(each.allocated_memory for each in specs if each.lifetime[0] <= now <= each.lifetime[1])
        for now in range(300)
    )
    assert first.bufsizes[1] > max(live)
    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {min(cores)})
    try:
        second = plan(specs[::-1], work_budget=30)
    finally:
        os.sched_setaffinity(0, cores)
    assert offsets(first, specs) == offsets(second, specs)


def test_lifetimes_include_their_last_step():
    assert plan([spec(0, 1, 16), spec(1, 2, 16)]).bufsizes == [0, 32]
    assert plan([spec(0, 1, 16), spec(2, 2, 16)]).bufsizes == [0, 16]


def test_what_subgraphs_reserved_is_kept_and_followed_by_aligned_tensors():
    assert plan([]).bufsizes == [0, 0]
    assert plan([], reserved=[0, 64, 32]).bufsizes == [0, 64, 32]
    specs = [spec(0, 0, 1)]
    result = plan(specs, alignment=256, reserved=[0, 320, 32])
    assert (offsets(result, specs), result.bufsizes) == ([512], [0, 768, 32])


def test_a_tensor_inside_another_follows_it_and_keeps_it_alive():
    base = spec(0, 1, 128, mem_id=2)
    middle = spec(1, 2, 64, inside=base, at=32)
    inner = spec(2, 5, 16, inside=middle, at=16)
    result = plan([inner, spec(4, 4, 256, mem_id=2), middle, base])
    assert result.bufsizes == [0, 0, 384]
    start = result.spec_dict[base].mem_offset
    assert offsets(result, [middle, inner]) == [start + 32, start + 48]
    assert result.spec_dict[inner].mem_id == 2


def test_bad_input_is_refused():
    base = spec(0, 1, 64)
    loop = spec(0, 1, 64)
    loop.storage_base = loop
    for specs, options, message in [
        ([spec(0, 1, 16, inside=base)], {}, "not planned"),
        ([loop], {}, "leads back"),
        ([base, spec(0, 1, 32, inside=base, at=48)], {}, "offset 48"),
        ([base, spec(0, 1, 16, inside=base, at=8)], {}, "offset 8"),
        ([base], {"alignment": 0}, "alignment"),
        ([base], {"padding": -1}, "padding"),
        ([base], {"work_budget": -1}, "work_budget"),
    ]:
        with pytest.raises(millpond.InvalidArgumentError, match=message):
            plan(specs, **options)


def test_the_package_does_not_import_executorch():
    check = "import sys, millpond; sys.exit('executorch' in sys.modules or 'torch' in sys.modules)"
    subprocess.run([sys.executable, "-c", check], check=True)


def export(model, methods, planner):
    """Exports a method for each example, and has ExecuTorch check every pair of tensors."""
    graphs = {name: torch.export.export(model, inputs) for name, inputs in methods.items()}
    program = exir.to_edge(graphs).to_executorch(
        exir.ExecutorchBackendConfig(
            memory_planning_pass=planner, enable_non_cpu_memory_planning=True
        )
    )
    for name in methods:
        graph = program.exported_program(name)
        Verifier(
            graph.graph_module,
            planner.alloc_graph_input,
            planner.alloc_graph_output,
            not planner.share_mutable_buffers,
            graph.graph_signature,
        ).verify_storage_reuse()
    return program


def arenas(program):
    return [each.non_const_buffer_sizes for each in program.executorch_program.execution_plan]


def run(program, calls):
    loaded = Runtime.get().load_program(program.buffer)
    methods = {name: loaded.load_method(name) for name in dict(calls)}
    return [methods[name].execute(inputs)[0].clone() for name, inputs in calls]


def check_against_default(model, calls, prepare=lambda planner: planner, **options):
    """Returns the arenas of Millpond's plan and of the default, having run both and the model."""
    methods = dict(calls)
    ours = export(model, methods, prepare(memory_planning_pass(**options)))
    default = export(model, methods, prepare(MemoryPlanningPass(**options)))
    outputs = run(ours, calls)
    torch.testing.assert_close(outputs, run(default, calls), rtol=0, atol=0)
    torch.testing.assert_close(outputs, [model(*inputs) for _, inputs in calls])
    for small, large in zip(arenas(ours), arenas(default), strict=True):
        assert all(a <= b for a, b in zip(small, large, strict=True))
    return arenas(ours), arenas(default)


def tagging(tag):
    """Makes a planner first call `tag` with the number and the spec of each computed tensor."""

    def prepare(planner):
        plan_graph = planner.run

        def tag_and_plan(graph_module, signature):
            computed = (node for node in graph_module.graph.nodes if "out" in node.kwargs)
            for number, node in enumerate(computed):
                tag(number, get_node_tensor_specs(node)[0])
            return plan_graph(graph_module, signature)

        planner.run = tag_and_plan
        return planner

    return prepare


class Bottlenecks(torch.nn.Module):
    def __init__(self):
        super().__init__()
        torch.manual_seed(0)
        widths = [40, 56, 24, 64, 48, 40]
        self.layers = torch.nn.ModuleList(map(torch.nn.Linear, widths, widths[1:]))

    def forward(self, x):
        y = x
        for layer in self.layers:
            y = layer(y).view(2, -1).relu().view(x.shape[0], -1)
        return x + y


FORWARD = [("forward", (torch.linspace(-1, 1, 64 * 40).view(64, 40),))]


def test_an_export_runs_in_a_smaller_arena():
    ours, default = check_against_default(Bottlenecks(), FORWARD)
    assert ours[0][1] < default[0][1]


def test_an_export_with_custom_arenas_and_unplanned_input():
    spread = tagging(lambda number, tensor: setattr(tensor, "mem_id", 1 + number % 3))
    ours, _ = check_against_default(
        Bottlenecks(), FORWARD, spread, alloc_graph_input=False, alignment=256
    )
    assert len(ours[0]) == 4 and all(ours[0][1:])


def test_each_device_gets_an_arena_of_its_own():
    def tag(number, tensor):
        if number % 3 != 0:
            tensor.device, tensor.device_index = DeviceType.CUDA, number % 3 - 1

    program = export(Bottlenecks(), dict(FORWARD), tagging(tag)(memory_planning_pass()))
    devices = program.executorch_program.execution_plan[0].non_const_buffer_device
    assert [(each.buffer_idx, each.device_index) for each in devices] == [(2, 0), (3, 1)]
    for node in program.exported_program().graph.nodes:
        if "out" in node.kwargs:
            tensor = node.meta["spec"]
            assert tensor.mem_id == (
                1 if tensor.device == DeviceType.CPU else 2 + tensor.device_index
            )
            assert tensor.mem_offset + tensor.nbytes() <= arenas(program)[0][tensor.mem_id]


class Branches(torch.nn.Module):
    def forward(self, flag, x):
        kept = x * 3
        chosen = torch.cond(flag, lambda y: (y + 1).sin() * y, lambda y: y.cos(), (kept + x,))
        chosen = chosen * 2
        return map_rows(lambda row, y: (row * 2).tanh() + y.sum(0), chosen, kept) + kept


def test_an_export_with_cond_and_map():
    x = torch.linspace(-1, 1, 96).view(4, 24)
    check_against_default(Branches(), [("forward", (torch.tensor(on), x)) for on in (True, False)])


class Accumulator(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("total", torch.zeros(24))

    def forward(self, x):
        self.total.add_((x * 2).sin().sum(0))
        return (x + self.total).cos() * x


@pytest.mark.parametrize("shared", [False, True])
def test_state_survives_between_calls(shared):
    long, short = (torch.linspace(-1, 2, rows * 24).view(rows, 24) for rows in (8, 1))
    calls = [("prefill", (long,))] * shared + [("decode", (short,))] * 3
    ours, _ = check_against_default(Accumulator(), calls, share_mutable_buffers=shared)
    assert all(len(sizes) == 2 + shared for sizes in ours)


def test_the_example_writes_a_program_that_runs(tmp_path, monkeypatch):
    path = tmp_path / "example.pte"
    monkeypatch.setattr(sys, "argv", ["export.py", str(path)])
    example = runpy.run_path(str(Path(__file__).parents[2] / "examples/executorch/export.py"))
    loaded = Runtime.get().load_program(path)
    method = loaded.load_method("forward")
    inputs = example["inputs"]
    torch.testing.assert_close(method.execute(inputs)[0], example["model"](*inputs))
