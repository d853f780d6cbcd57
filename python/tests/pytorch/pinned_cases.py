"""Pinned tensors."""

import os
import threading

import pytest
import torch
from torch.utils.data import DataLoader, TensorDataset

import millpond

MIB = 1 << 20


def pinned(size, value=0):
    tensor = torch.empty(size, dtype=torch.uint8, pin_memory=True)
    # PyTorch's own fill waits for all its threads, which is slow on a busy host.
    tensor.numpy().fill(value)
    return tensor


def test_they_have_their_own_size_and_pytorchs_statistics():
    torch._C._host_emptyCache()
    before, live = torch.cuda.host_memory_stats(), millpond.pinned_stats().live_bytes
    tensor = pinned(130 * MIB)
    assert tensor.is_pinned() and tensor[5:].is_pinned() and tensor.data_ptr() % 4096 == 0
    assert millpond.pinned_stats().live_bytes == live + 130 * MIB
    change = {key: value - before[key] for key, value in torch.cuda.host_memory_stats().items()}
    assert change["allocated_bytes.current"] == change["active_bytes.current"] == 130 * MIB
    assert change["num_host_alloc"] == change["host_alloc_time.count"] == 1
    del tensor
    torch._C._host_emptyCache()
    after = torch.cuda.host_memory_stats()
    assert after["allocated_bytes.current"] == before["allocated_bytes.current"]
    assert pinned(0).numel() == 0


@pytest.mark.parametrize("view", [lambda whole: whole, lambda whole: whole[1024:]])
def test_one_is_not_reused_under_its_copy(view):
    with torch.cuda.stream(stream := torch.cuda.Stream()):
        source = pinned(8 * MIB, 1)
        torch.cuda._sleep(8_000_000_000)
        copy = view(source).cuda(non_blocking=True)
    del source
    others = [pinned(8 * MIB, 2) for _ in range(8)]
    assert not stream.query()
    stream.synchronize()
    assert (copy == 1).all() and (others[0] == 2).all()


def test_one_that_a_capture_makes_stays_with_its_graph():
    result = torch.zeros(MIB, dtype=torch.uint8, device="cuda")
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        result.copy_(pinned(MIB, 3), non_blocking=True)
    others = [pinned(MIB, 4) for _ in range(8)]
    graph.replay()
    assert (result == 3).all() and (others[0] == 4).all()


@pytest.mark.parametrize("mode", ["global", "thread_local"])
def test_a_loaders_pinning_thread_goes_on_during_a_capture(mode):
    data = torch.arange(64, dtype=torch.float32)[:, None].expand(-1, 1 << 18)
    sizes = [1, 1, 2, 3, 5, 8, 13, 21]
    batches = [range(sum(sizes[:n]), sum(sizes[: n + 1])) for n in range(len(sizes))]
    loader = iter(
        DataLoader(TensorDataset(data), batch_sampler=batches, num_workers=1, pin_memory=True)
    )
    early = [next(loader)[0] for _ in range(2)]
    on_gpu = torch.cat([each.cuda(non_blocking=True) for each in early])
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph(), capture_error_mode=mode):
        doubled = on_gpu * 2
        (dropper := threading.Thread(target=early.clear)).start()
        dropper.join()
        late = [batch for (batch,) in loader]
    graph.replay()
    assert all(each.is_pinned() for each in late)
    assert torch.equal(torch.cat([doubled.cpu() / 2, *late]), data[: sum(sizes)])


def test_a_forked_worker_reads_one_and_drops_it():
    tensors = [pinned(4 * MIB, 5)]
    if (child := os.fork()) == 0:
        os._exit(0 if (tensors.pop().numpy() == 5).all() else 1)
    assert os.waitpid(child, 0)[1] == 0
    assert (tensors[0].cuda() == 5).all()
