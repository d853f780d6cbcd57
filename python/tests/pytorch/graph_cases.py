"""Captures, private pools, and what is built on them."""

import copy
import ctypes
import gc

import pytest
import torch
from torch import nn

MIB = 1 << 20


def capture(work, pool=None):
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph, pool=pool):
        result = work()
    return graph, result


def test_replays_touch_no_other_tensor_and_the_memory_returns():
    source, side = torch.zeros(16 * MIB, device="cuda"), torch.cuda.Stream()
    torch.cuda.empty_cache()
    before = torch.cuda.memory_reserved()

    def forked():
        first = source + 1
        side.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(side):
            second = first * 2
        first.record_stream(side)
        del first
        third = source + 5
        torch.cuda.current_stream().wait_stream(side)
        return (second + third)[:4].clone()

    graph, result = capture(forked)
    torch.cuda.empty_cache()
    bystanders = [torch.full_like(source, -1) for _ in range(8)]
    for value in range(3):
        source.fill_(value)
        graph.replay()
        assert result.tolist() == [3 * value + 7] * 4
    assert all(each.eq(-1).all() for each in bystanders)
    del graph, result, bystanders
    torch.cuda.empty_cache()
    assert torch.cuda.memory_reserved() <= before + 8 * MIB


@pytest.mark.parametrize("shared", [False, True])
def test_graphs_share_memory_only_when_asked(shared):
    source = torch.ones(64 * MIB, device="cuda")
    pool = torch.cuda.graph_pool_handle() if shared else None
    first, doubled = capture(lambda: (source * 2).sum(), pool)
    one = torch.cuda.memory_reserved()
    second, tripled = capture(lambda: (source * 3).sum(), first.pool() if shared else None)
    assert (torch.cuda.memory_reserved() - one < 64 * MIB) == shared
    first.replay()
    second.replay()
    assert (doubled.item(), tripled.item()) == (128 * MIB, 192 * MIB)
    del first
    gc.collect()
    torch.cuda.empty_cache()
    source.zero_()
    second.replay()
    assert tripled.item() == 0


def test_a_tensor_from_before_may_be_freed_in_a_capture():
    stream = torch.cuda.Stream()
    with torch.cuda.stream(stream):
        old = [torch.ones(MIB, device="cuda")]
    old.append(torch.ones(MIB, device="cuda"))
    old[1].record_stream(stream)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph, stream=stream):
        old.clear()
        result = torch.full((4,), 3, device="cuda")
    graph.replay()
    assert result.tolist() == [3] * 4


def test_a_mem_pool_keeps_its_blocks_apart():
    pool = torch.cuda.MemPool()
    with torch.cuda.use_mem_pool(pool):
        assert pool.use_count() == 2
        address = torch.empty(MIB, device="cuda").data_ptr()
    assert torch.empty(MIB, device="cuda").data_ptr() != address
    assert [segment["address"] for segment in pool.snapshot()] == [address]


def test_graphed_callables_train():
    model = nn.Sequential(nn.Linear(64, 64), nn.ReLU(), nn.Linear(64, 8)).cuda()
    eager, batch = copy.deepcopy(model), torch.randn(32, 64, device="cuda")
    graphed = torch.cuda.make_graphed_callables(model, (torch.zeros_like(batch),))
    graphed(batch).sum().backward()
    eager(batch).sum().backward()
    torch.testing.assert_close(model[0].weight.grad, eager[0].weight.grad)


def test_cudnn_benchmark_fits_its_workspace_to_the_limit():
    convolution = nn.Conv2d(32, 32, 3).cuda()
    images = torch.randn(16, 32, 64, 64, device="cuda")
    expected = convolution.cpu()(images.cpu())
    torch.cuda.set_per_process_memory_fraction(0.01)
    with torch.backends.cudnn.flags(enabled=True, benchmark=True, allow_tf32=False):
        found = convolution.cuda()(images)
        found.sum().backward()
    torch.testing.assert_close(found.cpu(), expected, atol=1e-3, rtol=1e-3)


def branches(batch, weight, flag):
    hidden = (batch * weight).sin()
    torch._dynamo.graph_break()
    return (hidden.cos() + batch if flag else hidden * 3).sum()


@pytest.mark.parametrize("mode", ["default", "reduce-overhead"])
def test_compile(mode):
    torch._dynamo.reset()
    checks = {"triton.slow_path_cudagraph_asserts": True, "compile_threads": 1}
    with torch._inductor.config.patch(checks):
        compiled = torch.compile(branches, mode=mode)
        weight = torch.randn(4096, device="cuda", requires_grad=True)
        # The second branch is first taken after replays, which rewinds the pool to a checkpoint.
        for flag in [True] * 4 + [False] * 4 + [True, False] * 2:
            torch.compiler.cudagraph_mark_step_begin()
            batch = torch.randn(64, 4096, device="cuda")
            (found,) = torch.autograd.grad(compiled(batch, weight, flag), weight)
            (expected,) = torch.autograd.grad(branches(batch, weight, flag), weight)
            torch.testing.assert_close(found, expected, atol=1e-3, rtol=1e-3)
            del found
    if mode == "reduce-overhead":
        manager = torch._inductor.cudagraph_trees.get_container(0).tree_manager
        assert manager.debug_checkpointing_counter > 0


def private_segments():
    return [each for each in torch.cuda.memory_snapshot() if each["segment_pool_id"] != (0, 0)]


def widen(batch, path):
    kept = [batch.repeat(times, 1).sin() for times in (1, 3, 2)]
    torch._dynamo.graph_break()
    wide = torch.cat(kept[path % 3 :]).repeat(2 + path, 1).cos()
    torch._dynamo.graph_break()
    return wide.mean(0) + kept[0].mean(0)


def test_large_graph_trees_rewind_among_scattered_holes_and_leave_nothing():
    torch._dynamo.reset()
    gc.collect()
    torch.cuda.empty_cache()
    before = len(private_segments())
    checks = {"triton.slow_path_cudagraph_asserts": True}
    with torch._inductor.config.patch(checks), torch.no_grad():
        compiled = torch.compile(widen, backend="cudagraphs", dynamic=False)
        for path in [0, 0, 0, 1, 1, 1, 2, 0, 2, 1, 2, 0]:
            torch.compiler.cudagraph_mark_step_begin()
            bystanders = [torch.full((6 * MIB,), 7.0, device="cuda") for _ in range(16)][::2]
            batch = torch.randn(4096, 2048, device="cuda")
            torch.testing.assert_close(compiled(batch, path), widen(batch, path))
            assert all(each.eq(7).all() for each in bystanders)
    assert torch._inductor.cudagraph_trees.get_container(0).tree_manager.debug_checkpointing_counter
    del compiled
    torch._dynamo.reset()
    gc.collect()
    torch.cuda.empty_cache()
    assert len(private_segments()) <= before


@pytest.mark.parametrize("offset", [0, 512])
def test_a_mem_pool_asks_its_own_allocator_for_what_it_needs_and_gives_it_back(offset):
    driver, lent = ctypes.CDLL("libcuda.so.1"), {}
    arguments = (ctypes.c_size_t, ctypes.c_int, ctypes.c_void_p)

    @ctypes.CFUNCTYPE(ctypes.c_void_p, *arguments)
    def lend(size, device, stream):
        start = ctypes.c_size_t()
        driver.cuMemAlloc_v2(ctypes.byref(start), ctypes.c_size_t(size + offset))
        lent[start.value + offset] = size
        return start.value + offset

    @ctypes.CFUNCTYPE(None, ctypes.c_void_p, *arguments)
    def take_back(start, size, device, stream):
        del lent[start]
        driver.cuMemFree_v2(ctypes.c_size_t(start - offset))

    torch.zeros(1, device="cuda")
    pointers = [ctypes.cast(each, ctypes.c_void_p).value for each in (lend, take_back)]
    allocator = torch._C._cuda_customAllocator(*pointers)
    pool = torch.cuda.MemPool(allocator)
    with torch.cuda.use_mem_pool(pool):
        for value in range(3):
            large = torch.full((16 * MIB,), value, dtype=torch.int32, device="cuda")
            small = [torch.full((100,), value, device="cuda") for _ in range(1000)]
            assert large.data_ptr() in lent
            assert large[-1].item() == small[-1][-1].item() == value
            del large, small
    assert sorted(lent.values()) == [2 * MIB, 64 * MIB]
    assert {each["address"]: each["total_size"] for each in pool.snapshot()} == lent
    del pool
    gc.collect()
    torch.cuda.empty_cache()
    assert not lent
