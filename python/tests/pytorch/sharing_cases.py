"""Tensors that pass between processes."""

import pytest
import torch
from other_process import OtherProcess
from torch.multiprocessing.reductions import reduce_tensor

import millpond

MIB = 1 << 20
RECEIVE = "tensor = sent[0](*sent[1])"
ADD_ONE = RECEIVE + "; tensor.add_(1); del tensor"
SEND = "tensor = torch.ones(1 << 24, device='cuda'); result = reduce_tensor(tensor)"

# As vLLM's all-reduce registers a tensor.
LEGACY_IPC = """
import ctypes
driver = ctypes.CDLL("libcuda.so.1")
class Handle(ctypes.Structure):
    _fields_ = [("bytes", ctypes.c_uint8 * 64)]
def check(status):
    assert status == 0, status
def register(address):
    base, handle = ctypes.c_uint64(), Handle()
    check(driver.cuPointerGetAttribute(ctypes.byref(base), 11, ctypes.c_uint64(address)))
    check(driver.cuIpcGetMemHandle(ctypes.byref(handle), base))
    return bytes(handle), address - base.value
def read(handle, offset, size):
    base, host = ctypes.c_uint64(), ctypes.create_string_buffer(size)
    check(driver.cuIpcOpenMemHandle_v2(ctypes.byref(base), Handle.from_buffer_copy(handle), 1))
    check(driver.cuMemcpyDtoH_v2(host, ctypes.c_uint64(base.value + offset), ctypes.c_size_t(size)))
    check(driver.cuIpcCloseMemHandle(base))
    return set(host.raw)
"""


@pytest.fixture(scope="module")
def others():
    """Started together, as each takes seconds."""
    started = {
        "millpond": OtherProcess(),
        "doomed sender": OtherProcess(),
        "doomed receiver": OtherProcess(),
        "plain segments": OtherProcess(MILLPOND_VIRTUAL_MEMORY="0"),
        "default": OtherProcess(None),
        "preloaded": OtherProcess(["--preload"]),
        "preloaded too": OtherProcess(["--preload"]),
    }
    yield started
    assert [each.end() for name, each in started.items() if "doomed" not in name] == [0] * 5


def ones(size):
    return torch.ones(size, dtype=torch.uint8, device="cuda")


@pytest.mark.parametrize("size", [100, MIB, 300 * MIB])
def test_the_receiver_writes_to_the_senders_tensor(others, size):
    before, tensor, after = ones(size), ones(size), ones(size)
    for view in (tensor, tensor[size // 2 :]):
        others["millpond"].run(ADD_ONE, sent=reduce_tensor(view))
    assert (tensor[: size // 2] == 2).all() and (tensor[size // 2 :] == 3).all()
    assert (before == 1).all() and (after == 1).all()


def test_tensors_of_moved_pages_and_of_private_pools_are_sent(others):
    tensors = [ones(64 * MIB) for _ in range(16)][::2]
    reserved = torch.cuda.memory_reserved()
    moved = ones(400 * MIB)
    assert torch.cuda.memory_reserved() < reserved + 64 * MIB
    with torch.cuda.use_mem_pool(pool := torch.cuda.MemPool()):
        private = ones(3 * MIB)
    for tensor in (moved, private):
        others["millpond"].run(ADD_ONE, sent=reduce_tensor(tensor))
        assert (tensor == 2).all()
    assert all((each == 1).all() for each in tensors) and pool.use_count() == 1


def test_a_dropped_tensor_lasts_for_its_receiver_and_then_goes_back_to_the_driver(others):
    reserved = torch.cuda.memory_reserved()
    others["millpond"].run(RECEIVE, sent=reduce_tensor(ones(512 * MIB)))
    assert ones(512 * MIB).fill_(7).numel()
    torch.cuda.empty_cache()
    assert others["millpond"].run("result = bool((tensor == 1).all()); del tensor")
    torch.cuda.ipc_collect()
    torch.cuda.empty_cache()
    assert torch.cuda.memory_reserved() <= reserved + 2 * MIB


def test_a_producer_reuses_what_its_receiver_is_done_with(others):
    for _ in range(20):
        others["millpond"].run(ADD_ONE, sent=reduce_tensor(ones(128 * MIB)))
    assert torch.cuda.max_memory_reserved() < torch.cuda.memory_allocated() + 400 * MIB


def test_a_tag_sleeps_once_its_receiver_has_let_go_or_died(others):
    with millpond.tag_scope("weights"):
        tensor = ones(64 * MIB)
    for name in ("millpond", "doomed receiver"):
        others[name].run(RECEIVE, sent=reduce_tensor(tensor))
    for let_go in (lambda: others["millpond"].run("del tensor"), others[name].process.kill):
        with pytest.raises(millpond.InvalidStateError, match="still in use in process"):
            millpond.sleep_tag("cuda", "weights", "keep")
        let_go()
    others[name].end()
    millpond.sleep_tag("cuda", "weights", "keep")
    millpond.wake_tag("cuda", "weights")
    others["millpond"].run(ADD_ONE, sent=reduce_tensor(tensor))
    assert (tensor == 2).all()


def test_a_received_tensor_outlives_its_sender(others):
    sender = others["doomed sender"]
    rebuild, arguments = sender.run(SEND)
    tensor = rebuild(*arguments)
    late = sender.run("first = tensor; " + SEND)
    sender.process.kill()
    sender.end()
    assert (tensor.add_(1) == 2).all()
    with pytest.raises(RuntimeError):
        late[0](*late[1])
    assert (ones(100) == 1).all()


@pytest.mark.parametrize("sender", ["default", "plain segments", "preloaded"])
def test_a_tensor_is_received_from(others, sender):
    rebuild, arguments = others[sender].run(SEND)
    rebuild(*arguments).add_(1)
    assert others[sender].run("result = bool((tensor == 2).all()); del tensor")


def test_pytorchs_own_allocator_refuses_the_handle_and_goes_on(others):
    with pytest.raises(RuntimeError, match="CUDA error"):
        others["default"].run(RECEIVE, sent=reduce_tensor(ones(MIB)))
    assert others["default"].run("result = int(torch.ones(3, device='cuda').sum())") == 3


def test_legacy_ipc_reaches_live_tensors_and_a_graphs_freed_buffers(others):
    sender, receiver = others["preloaded"], others["preloaded too"]
    make = """
live = torch.full([5 << 20], 1, dtype=torch.uint8, device="cuda")
with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
    freed = torch.full([40 << 20], 2, dtype=torch.uint8, device="cuda").data_ptr()
    in_its_place = torch.empty(2 << 20, dtype=torch.uint8, device="cuda")
graph.replay()
torch.cuda.synchronize()
result = [(*register(live[1 << 20 :].data_ptr()), 4 << 20), (*register(freed), 40 << 20)]
"""
    parts = sender.run(LEGACY_IPC + make)
    read_all = "result = [read(*each) for each in parts]"
    assert receiver.run(LEGACY_IPC + read_all, parts=parts) == [{1}, {2}]


def double_each(inbox, outbox):
    for tensor in iter(inbox.get, None):
        outbox.put(result := tensor * 2)
        del tensor, result


def test_queues_of_torch_multiprocessing():
    spawn = torch.multiprocessing.get_context("spawn")
    inbox, outbox = spawn.Queue(), spawn.Queue()
    (worker := spawn.Process(target=double_each, args=(inbox, outbox), daemon=True)).start()
    for value in range(50):
        inbox.put(torch.full([1 + value * 100_000], value, device="cuda"))
    assert all((outbox.get(timeout=60) == 2 * value).all() for value in range(50))
    inbox.put(None)
    worker.join(30)
    assert worker.exitcode == 0
