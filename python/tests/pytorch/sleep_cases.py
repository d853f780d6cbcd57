"""Whole models that sleep, swap, or live on the host."""

import gc
import subprocess
import sys
import threading
from pathlib import Path

import pytest
import torch
from serving_cases import captured
from torch import nn

import millpond

MIB = 1 << 20
WIDTH = 4096


def new_model(layers=4):
    torch.manual_seed(layers)
    return nn.Sequential(*(nn.Linear(WIDTH, WIDTH, device="cuda") for _ in range(layers)))


def size_of(model):
    return sum(each.nbytes for each in model.parameters())


def reserved():
    return millpond.pool_stats("cuda").reserved_bytes


def scribble(size):
    torch.full((size,), 255, dtype=torch.uint8, device="cuda")
    torch.cuda.empty_cache()


def step(model, optimizer):
    optimizer.zero_grad()
    model(torch.ones(64, WIDTH, device="cuda")).square().mean().backward()
    optimizer.step()


@torch.no_grad()
def test_a_model_interleaved_with_another_sleeps_alone_under_its_graph():
    pairs = [(new_model(1), new_model(1)) for _ in range(4)]
    model, other = (nn.Sequential(*each) for each in zip(*pairs, strict=True))
    batch = torch.randn(4, WIDTH, device="cuda")
    graph, output = captured(lambda: model(batch))
    graph.replay()
    expected, others = output.clone(), other(batch)
    for _ in range(2):
        asleep = millpond.torch.sleep(model)
        assert asleep.freed_bytes + asleep.kept_bytes == size_of(model)
        assert asleep.freed_bytes > 0 and asleep.kept_bytes > 0
        assert millpond.torch.sleep(model) is asleep
        with pytest.raises(millpond.InvalidStateError, match="asleep already"):
            millpond.torch.sleep(model, other)
        scribble(size_of(model))
        assert torch.equal(other(batch), others)
        asleep.wake()
        asleep.wake()
        output.zero_()
        graph.replay()
        assert torch.equal(output, expected)


def test_a_trainer_goes_on_as_if_it_had_not_slept():
    def train(sleeps):
        model = new_model()
        optimizer = torch.optim.AdamW(model.parameters())
        for _ in range(3):
            step(model, optimizer)
            if sleeps:
                asleep = millpond.torch.sleep({"both": [model, optimizer], "steps": 3})
                assert asleep.freed_bytes + asleep.kept_bytes == 4 * size_of(model)
                assert asleep.freed_bytes > 3.5 * size_of(model)
                scribble(asleep.freed_bytes)
                asleep.wake()
        return [part.detach().cpu() for each in model.parameters() for part in (each, each.grad)]

    assert all(map(torch.equal, train(False), train(True)))


def test_an_optimizer_or_a_borrowed_part_takes_nothing_else_along():
    model = new_model()
    step(model, optimizer := torch.optim.AdamW(model.parameters()))
    flat = torch.ones(16 * MIB, device="cuda")
    asleep = millpond.torch.sleep(optimizer, torch.from_dlpack(flat[:MIB]))
    assert asleep.freed_bytes + asleep.kept_bytes == 2 * size_of(model) + 4 * MIB
    assert model(flat[-WIDTH:]).isfinite().all()
    asleep.wake()


def test_every_kind_of_tensor_is_found_and_anything_else_is_named():
    dense = torch.ones(4 * MIB, device="cuda")
    kinds = [dense[5:], dense.to_sparse(), dense.view(2048, -1).to_sparse_csr(), torch.ones(1)]
    asleep = millpond.torch.sleep(iter(kinds))
    assert asleep.freed_bytes + asleep.kept_bytes >= 7 * dense.nbytes
    asleep.wake()
    assert all(each.to_dense().eq(1).all() for each in kinds)
    with pytest.raises(TypeError, match="in a Thread"):
        millpond.torch.sleep([dense, threading.Thread()])
    with pytest.warns(match="no CUDA tensor"):
        assert millpond.torch.sleep(nn.Linear(2, 2)).freed_bytes == 0


def test_a_model_that_is_dropped_asleep_leaves_nothing():
    millpond.torch.sleep(new_model())
    gc.collect()
    torch.cuda.empty_cache()
    assert millpond.pool_stats("cuda").asleep_bytes == 0


@torch.no_grad()
def test_two_models_swap_in_the_room_of_the_larger_and_a_refusal_changes_nothing():
    batch = torch.randn(4, WIDTH, device="cuda")
    large = new_model(8)
    expected = [large(batch)]
    torch.cuda.empty_cache()
    room = reserved()
    asleep = millpond.torch.sleep(large)
    small = new_model(5)
    expected.append(small(batch))
    torch.cuda.empty_cache()
    millpond.set_memory_limit("cuda", reserved())
    with pytest.raises(millpond.OutOfMemoryError):
        millpond.torch.sleep(small, wake=asleep)
    millpond.set_memory_limit("cuda", room + 8 * MIB)
    assert torch.equal(small(batch), expected[1])
    for awake in (0, 1, 0):
        asleep = millpond.torch.sleep((large, small)[1 - awake], wake=asleep)
        assert torch.equal((large, small)[awake](batch), expected[awake])
    millpond.set_memory_limit("cuda", None)


def test_what_pytorch_keeps_for_every_model_takes_no_tag():
    torch._C._cuda_clearCublasWorkspaces()
    with millpond.tag_scope("trainer", all_threads=True):
        model = new_model().half()
        optimizer = torch.optim.SGD(model.parameters(), momentum=0.9)
        model(batch := torch.ones(64, WIDTH, device="cuda").half()).sum().backward()
        optimizer.step()
        graph = captured(lambda: torch.rand_like(batch) @ batch.T)
    tagged = millpond.tag_stats("cuda", "trainer").live_bytes
    assert 3 * size_of(model) <= tagged < 3 * size_of(model) + 2 * MIB
    millpond.sleep_tag("cuda", "trainer", "keep")
    other, batch = new_model().half(), torch.ones(64, WIDTH, device="cuda").half()
    other(batch).sum().backward()
    captured(lambda: torch.rand_like(batch) @ batch.T)[0].replay()
    torch.cuda.synchronize()
    millpond.wake_tag("cuda", "trainer")
    graph[0].replay()


@torch.no_grad()
def test_a_model_on_the_host_is_used_as_any_other():
    with millpond.tag_scope("cold"):
        model = new_model()
    batch = torch.randn(4, WIDTH, device="cuda")
    graph, output = captured(lambda: model(batch))
    graph.replay()
    expected, weight = output.clone(), model[0].weight
    on_cpu = weight.cpu()
    for residence, on_host in (("host", size_of(model)), ("device", 0)):
        millpond.move_tag("cuda", "cold", residence)
        assert on_host <= millpond.pool_stats("cuda").host_bytes <= 1.1 * on_host
        assert torch.equal(weight.cpu(), on_cpu) and weight[1, 1].item() == on_cpu[1, 1]
        assert torch.equal(weight[:8].cpu(), on_cpu[:8])
        for source in (on_cpu, on_cpu.pin_memory(), weight.clone()):
            weight.zero_().copy_(source, non_blocking=True)
            output.zero_()
            graph.replay()
            assert torch.equal(output, expected)
        millpond.torch.sleep(model).wake()
        assert torch.equal(model(batch), expected)


def test_a_job_that_is_too_large_goes_on_with_its_state_on_the_host():
    def train():
        model = new_model()
        optimizer = torch.optim.AdamW(model.parameters(), fused=True)
        for _ in range(3):
            with millpond.overflow_scope("cuda", "state"):
                optimizer.zero_grad()
                model(torch.ones(2048, WIDTH, device="cuda")).square().mean().backward()
            with millpond.tag_scope("state"):
                optimizer.step()
        return [each.detach().cpu() for each in model.parameters()]

    millpond.reset_peak_stats("cuda")
    expected = train()
    assert millpond.pool_stats("cuda").peak_host_bytes == 0
    millpond.set_memory_limit("cuda", int(millpond.pool_stats("cuda").peak_live_bytes / 1.2))
    assert all(map(torch.equal, train(), expected))
    assert millpond.pool_stats("cuda").peak_host_bytes > 0
    millpond.set_memory_limit("cuda", None)


def test_the_handler_may_put_a_model_to_sleep_from_autograds_thread():
    spare, model, asleep = new_model(8), new_model(), []
    loss = model(torch.ones(64, WIDTH, device="cuda")).sum()
    torch.cuda.empty_cache()
    millpond.set_memory_limit("cuda", reserved() + 4 * MIB)

    def make_room(report):
        asleep.append(millpond.torch.sleep(spare))
        return report.retries == 0

    millpond.set_out_of_memory_handler("cuda", make_room)
    try:
        loss.backward()
    finally:
        millpond.set_out_of_memory_handler("cuda", None)
        millpond.set_memory_limit("cuda", None)
    asleep[0].wake()
    assert all(map(torch.equal, spare.parameters(), new_model(8).parameters()))


@torch.no_grad()
def test_a_program_written_for_the_memory_saver():
    saver = pytest.importorskip("torch_memory_saver").torch_memory_saver
    with saver.region("model", enable_cpu_backup=True):
        model = new_model()
    batch = torch.randn(4096, WIDTH, device="cuda")
    expected, weight = model(batch), model[1].weight.cpu()
    with saver.cuda_graph(graph := torch.cuda.CUDAGraph(), tag="graph"):
        output = model(batch)
    before = reserved()
    saver.pause()
    assert before - reserved() >= size_of(model) + 2 * batch.nbytes
    assert saver.get_cpu_backup(batch) is None
    assert torch.equal(saver.get_cpu_backup(model[1].weight), weight)
    saver.get_cpu_backup(model[1].weight, zero_copy=True).neg_()
    scribble(size_of(model))
    saver.resume()
    model[1].weight.neg_()
    graph.replay()
    assert torch.equal(output, expected)


def test_the_example_of_taking_turns():
    example = Path(__file__).parents[3] / "examples/taking_turns/main.py"
    subprocess.run([sys.executable, example], check=True, timeout=300)
