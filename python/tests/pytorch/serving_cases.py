"""Tags, growable buffers and shared buffers under PyTorch's models and graphs."""

import os
import socket
import subprocess
import sys

import pytest
import torch
from torch import nn

import millpond

MIB = 1 << 20


def captured(work):
    side = torch.cuda.Stream()
    side.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(side):
        work()
    torch.cuda.current_stream().wait_stream(side)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        result = work()
    return graph, result


@torch.no_grad()
def test_a_model_sleeps_and_wakes_under_its_graph():
    with millpond.tag_scope("weights"):
        model = nn.Sequential(*(nn.Linear(8192, 8192, device="cuda") for _ in range(8)))
    size = sum(each.nbytes for each in model.parameters())
    addresses = [each.data_ptr() for each in model.parameters()]
    batch = torch.randn(4, 8192, device="cuda")
    graph, output = captured(lambda: model(batch))
    graph.replay()
    replayed, eager = output.clone(), model(batch)
    assert millpond.tag_stats("cuda", "weights").live_bytes >= size

    for _ in range(2):
        torch.cuda.synchronize()
        free_before = torch.cuda.mem_get_info()[0]
        millpond.sleep_tag("cuda", "weights", "keep")
        assert torch.cuda.mem_get_info()[0] - free_before >= 0.99 * size
        # Another user of the device writes over the pages that were given back.
        torch.full((size,), 255, dtype=torch.uint8, device="cuda")
        torch.cuda.empty_cache()
        millpond.wake_tag("cuda", "weights")

        assert [each.data_ptr() for each in model.parameters()] == addresses
        assert torch.equal(model(batch), eager)
        output.zero_()
        graph.replay()
        assert torch.equal(output, replayed)


def test_a_tensor_and_its_graph_outlast_the_growth_of_their_buffer():
    cache = millpond.GrowableBuffer("64GiB", "cuda")
    cache.resize("4MiB")
    head = torch.from_dlpack(cache.view("int32")).zero_()
    graph, _ = captured(lambda: head.add_(1))
    cache.resize("256MiB")
    whole = torch.from_dlpack(cache.view("int32"))
    whole[MIB:] = 5
    graph.replay()
    assert whole.data_ptr() == head.data_ptr() == cache.data
    assert whole[:MIB].eq(2).all() and whole[MIB:].eq(5).all()

    with pytest.raises(millpond.InvalidStateError, match="still covers"):
        cache.resize("4MiB")
    del whole
    cache.resize("4MiB")
    graph.replay()
    assert head.eq(3).all()


WORKER = """
import socket
import millpond, torch
channel = socket.socket(fileno=0)
buffer = millpond.SharedBuffer.import_descriptors(socket.recv_fds(channel, 1, 8)[1])
assert buffer.access == "read_only"
layer = torch.nn.Linear(4096, 4096, bias=False, device="meta")
weight = torch.from_dlpack(buffer.view("float32", (4096, 4096)))
layer.load_state_dict({"weight": weight}, assign=True)
assert layer.weight.data_ptr() == buffer.data
while True:
    channel.send(b"%d" % layer(torch.ones(1, 4096, device="cuda")).max().item())
    if not channel.recv(1):
        break
"""


def test_two_processes_use_one_copy_of_the_weights():
    buffer = millpond.SharedBuffer("64MiB", "cuda")
    weight = torch.from_dlpack(buffer.view("float32", (4096, 4096))).fill_(2)
    torch.cuda.synchronize()
    ours, theirs = socket.socketpair()
    with theirs:
        worker = subprocess.Popen([sys.executable, "-c", WORKER], stdin=theirs)
    with worker, ours:
        descriptors = buffer.export_descriptors("read_only")
        socket.send_fds(ours, [b"."], descriptors)
        for descriptor in descriptors:
            os.close(descriptor)
        assert ours.recv(16) == b"8192"
        weight.fill_(3)
        torch.cuda.synchronize()
        ours.send(b".")
        assert ours.recv(16) == b"12288"
    assert worker.returncode == 0
