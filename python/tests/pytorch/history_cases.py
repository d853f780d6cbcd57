"""PyTorch's own ways to look at memory, and at its streams."""

import json
import pickle
import subprocess
import sys

import pytest
import torch
from torch.cuda import _memory_viz, memory

MIB = 1 << 20


@pytest.fixture(autouse=True)
def history_ends():
    yield
    memory._record_memory_history(None)


def make(size=MIB):
    return torch.empty(size, dtype=torch.uint8, device="cuda")


def drop(tensors):
    tensors.clear()


def names_in(entry):
    return [frame["name"] for frame in entry.get("frames", ())]


def test_a_live_block_has_the_stack_that_made_it(tmp_path):
    memory._record_memory_history("state", stacks="python")
    kept = make(12345)
    blocks = [each for segment in memory._snapshot()["segments"] for each in segment["blocks"]]
    (found,) = [each for each in blocks if each["address"] == kept.data_ptr()]
    assert found["requested_size"] == 12345 and names_in(found)[0] == "make"
    del kept
    torch.cuda.empty_cache()
    assert memory._snapshot()["device_traces"][0][-1]["action"] == "segment_unmap"


@pytest.mark.parametrize("context", ["state", "alloc", "all"])
def test_each_level_keeps_its_stacks(context):
    memory._record_memory_history(context=context, stacks="python")
    memory._set_memory_metadata("step 1")
    drop([make()])
    torch.cuda.empty_cache()
    memory._set_memory_metadata("")
    entries = memory._snapshot()["device_traces"][0]
    names = {name for entry in entries for name in names_in(entry)}
    assert ("make" in names) == (context != "state")
    assert ("drop" in names) == ("empty_cache" in names) == (context == "all")
    assert {entry["user_metadata"] for entry in entries} == {"step 1"}


def test_pytorchs_tools_read_a_snapshot_of_training_with_a_graph(tmp_path):
    memory._record_memory_history(stacks="python")
    model = torch.nn.Sequential(*(torch.nn.Linear(2048, 2048) for _ in range(4))).cuda()
    optimizer = torch.optim.Adam(model.parameters())
    for rows in (512, 8192, 100, 20000):
        with torch.profiler.record_function("step"):
            model(torch.randn(rows, 2048, device="cuda")).sum().backward()
            optimizer.step()
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        kept = make(30 * MIB).fill_(1)
    with pytest.raises(torch.cuda.OutOfMemoryError):
        make(1 << 40)
    memory._dump_snapshot(path := str(tmp_path / "snapshot.pickle"))
    with open(path, "rb") as file:
        snapshot = pickle.load(file)
    assert sum(each["total_size"] for each in snapshot["segments"]) == torch.cuda.memory_reserved()
    assert "oom" in {entry["action"] for entry in snapshot["device_traces"][0]}
    assert "total_allocated" in _memory_viz.segsum(snapshot)
    assert "raise OutOfMemoryError" in _memory_viz.trace(snapshot)
    assert "MemoryViz" in _memory_viz.trace_plot(snapshot) + _memory_viz.segment_plot(snapshot)
    convert = [sys.executable, "-m", "millpond", "convert", path, "-o", tmp_path / "trace.csv"]
    subprocess.run(convert, check=True)
    graph.replay()
    assert kept[-1] == 1


def test_native_stacks_are_kept_too():
    memory._record_memory_history(stacks="all")
    torch.rand(100, device="cuda")
    assert "::rand" in json.dumps(memory._snapshot())


def test_the_stream_sanitizer_finds_a_race_and_accepts_reuse():
    program = """if True:
        import pytest, torch
        from torch.cuda import _gpu_trace, _sanitizer
        seen = []
        _gpu_trace.register_callback_for_memory_allocation(seen.append)
        _gpu_trace.register_callback_for_memory_deallocation(seen.append)
        _sanitizer.enable_cuda_sanitizer()
        address = torch.ones(1 << 24, device="cuda").data_ptr()
        assert seen == [address, address]
        torch.cuda.empty_cache()
        with torch.cuda.stream(torch.cuda.Stream()):
            reused = torch.ones(1 << 24, device="cuda")
        with pytest.raises(_sanitizer.CUDASanitizerErrors):
            reused.mul_(2)
    """
    subprocess.run([sys.executable, "-c", program], check=True)
