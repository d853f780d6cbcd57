"""The allocator behind `millpond.cupy`, with a stand-in for CuPy, which the fake cannot run."""

import threading
import weakref
from types import SimpleNamespace

import cuda_driver as driver
import pytest

import millpond

pytestmark = pytest.mark.cuda
SIZE = 1 << 20


class ExternalStream:
    def __init__(self, ptr):
        self.ptr, self.device_id = ptr, -1


class Stream:
    def __init__(self, blocking=False):
        self.ptr, self.device_id = driver.new_stream(blocking), 0

    def __del__(self):
        driver.call("cuStreamDestroy_v2", self.ptr)


class StandIn(threading.local):
    """As `cupy.cuda`."""

    Stream = Stream
    runtime = SimpleNamespace(getDevice=lambda: 0)

    def __init__(self):
        driver.use_device()
        self.current = ExternalStream(0)

    def get_current_stream(self, device_id):
        return self.current

    def UnownedMemory(self, ptr, size, owner, device_id):
        return SimpleNamespace(ptr=ptr, size=size, owner=owner)

    def MemoryPointer(self, memory, offset):
        return memory


def refuse(size, device, breakdown, retries):
    raise MemoryError(breakdown)


@pytest.fixture
def cuda():
    millpond.trim("cuda:0")
    before = millpond.pool_stats("cuda:0").live_bytes
    yield StandIn()
    driver.call("cuCtxSynchronize")
    millpond.set_memory_limit("cuda:0", None)
    assert millpond.pool_stats("cuda:0").live_bytes == before


def allocator_for(cuda, out_of_memory=refuse, null_stream=driver.LEGACY, usage=None):
    usage = usage or millpond._core.CupyUsage(lambda: 0)
    return millpond._core.cupy_allocator(cuda, out_of_memory, null_stream, usage)


@pytest.fixture
def allocate(cuda):
    return allocator_for(cuda)


def read_slowly(block, stream):
    """Gives a check that the stream, which is held up, still reads the block's old bytes."""
    result = millpond.DeviceMemoryBuffer(SIZE, "cuda:0")
    driver.fill(stream, block.ptr, SIZE, 7)
    driver.delay(stream)
    driver.copy(stream, result.data, block.ptr, SIZE)

    def check():
        driver.call("cuCtxSynchronize")
        millpond.download(data := bytearray(SIZE), result)
        assert set(data) == {7}

    return check


def overwrite_new_blocks(allocate, stream):
    for block in [allocate(SIZE) for _ in range(32)]:
        driver.fill(stream, block.ptr, SIZE, 9)


def test_blocks_are_aligned_and_reused_at_once_on_their_stream(cuda, allocate):
    assert allocate(0).ptr == 0
    assert all(block.ptr % 512 == 0 for block in [allocate(1) for _ in range(4)])
    for stream in (ExternalStream(0), Stream()):
        cuda.current = stream
        driver.delay(stream.ptr)
        assert len({allocate(SIZE).ptr for _ in range(3)}) == 1


def test_a_block_keeps_its_stream_alive(cuda, allocate):
    cuda.current = Stream()
    watched, block = weakref.ref(cuda.current), allocate(SIZE)
    check = read_slowly(block, cuda.current.ptr)
    cuda.current = Stream()
    assert watched() is not None
    del block
    assert watched() is None
    overwrite_new_blocks(allocate, cuda.current.ptr)
    check()


@pytest.mark.parametrize("how", ["current", "declared"])
def test_a_use_on_a_second_stream_delays_reuse(cuda, allocate, how):
    home, reader = Stream(), Stream()
    cuda.current = home
    block = allocate(SIZE)
    check = read_slowly(block, reader.ptr)
    if how == "current":
        cuda.current = reader
    else:
        block.owner.declare_use(reader.ptr)
    del block
    cuda.current = home
    overwrite_new_blocks(allocate, home.ptr)
    check()


@pytest.mark.parametrize("taker", ["stream", "buffer", "tag", "driver"])
@pytest.mark.parametrize("null", [False, True])
def test_a_dropped_block_goes_elsewhere_only_after_every_reader(cuda, allocate, taker, null):
    home, reader, other = ExternalStream(0) if null else Stream(), Stream(), Stream()
    cuda.current = home
    block = allocate(SIZE)
    check = read_slowly(block, reader.ptr)
    del block
    if taker == "stream":
        cuda.current = other
        overwrite_new_blocks(allocate, other.ptr)
    elif taker == "buffer":
        for buffer in [millpond.DeviceMemoryBuffer(SIZE, "cuda:0") for _ in range(32)]:
            driver.fill(other.ptr, buffer.data, SIZE, 9)
    elif taker == "tag":
        with millpond.tag_scope("elsewhere"):
            overwrite_new_blocks(allocate, home.ptr or driver.LEGACY)
    else:
        millpond.trim("cuda:0")
    check()


def test_streams_share_memory(cuda, allocate):
    for stream in (Stream(), ExternalStream(0), Stream()):
        cuda.current = stream
        driver.fill(stream.ptr or driver.LEGACY, allocate(64 * SIZE).ptr, SIZE, 1)
        driver.call("cuCtxSynchronize")
    assert millpond.pool_stats("cuda:0").reserved_bytes < 128 * SIZE


@pytest.mark.fake
def test_a_hit_on_the_null_stream_asks_the_driver_only_which_context_is_current(cuda, allocate):
    def other_calls():
        return driver.call_count() - driver.call_count("cuCtxGetCurrent")

    allocate(SIZE)
    calls = other_calls()
    for _ in range(100):
        allocate(SIZE)
    assert other_calls() == calls


def test_a_created_context_is_refused_by_name_though_the_stream_has_room(cuda, allocate):
    allocate(SIZE)
    with driver.other_context(green=False), pytest.raises(millpond.Error, match="cuCtxCreate"):
        allocate(SIZE)


def test_a_block_that_is_dropped_in_a_created_context_waits_for_its_work(cuda, allocate):
    block, result, other = allocate(SIZE), millpond.DeviceMemoryBuffer(SIZE, "cuda:0"), Stream()
    driver.fill(driver.LEGACY, block.ptr, SIZE, 7)
    driver.call("cuCtxSynchronize")
    with driver.other_context(green=False):
        driver.delay(driver.LEGACY)
        driver.copy(driver.LEGACY, result.data, block.ptr, SIZE)
        del block
        with driver.primary_context():
            cuda.current = other
            overwrite_new_blocks(allocate, other.ptr)
            driver.call("cuStreamSynchronize", other.ptr)
        driver.call("cuCtxSynchronize")
    millpond.download(data := bytearray(SIZE), result)
    assert set(data) == {7}


def test_an_external_stream_may_be_destroyed_before_its_blocks(cuda, allocate):
    cuda.current = ExternalStream(driver.new_stream())
    block = allocate(SIZE)
    check = read_slowly(block, cuda.current.ptr)
    external, cuda.current = cuda.current, Stream()
    driver.call("cuStreamDestroy_v2", external.ptr)
    del block
    overwrite_new_blocks(allocate, cuda.current.ptr)
    check()


def test_another_threads_default_stream_is_not_the_blocks(cuda):
    allocate = allocator_for(cuda, refuse, driver.PER_THREAD)
    blocks = [allocate(SIZE)]
    check = read_slowly(blocks[0], driver.PER_THREAD)

    def free_and_reuse():
        blocks.clear()
        overwrite_new_blocks(allocate, driver.PER_THREAD)

    thread = threading.Thread(target=free_and_reuse)
    thread.start()
    thread.join()
    check()


@pytest.mark.parametrize("blocking", [False, True])
def test_a_graph_keeps_what_it_allocates_and_frees(cuda, allocate, blocking):
    result, earlier = millpond.DeviceMemoryBuffer(SIZE, "cuda:0"), allocate(SIZE)
    driver.fill(driver.LEGACY, earlier.ptr, SIZE, 7)
    driver.call("cuCtxSynchronize")
    null, cuda.current = cuda.current, Stream(blocking)
    capturing = cuda.current
    with driver.capture(capturing.ptr) as replay:
        temporary = allocate(SIZE)
        driver.copy(capturing.ptr, temporary.ptr, earlier.ptr, SIZE)
        driver.copy(capturing.ptr, result.data, temporary.ptr, SIZE)
        del temporary, earlier
    cuda.current = null
    overwrite_new_blocks(allocate, driver.LEGACY)
    millpond.trim("cuda:0")
    replay()
    millpond.download(data := bytearray(SIZE), result)
    assert set(data) == {7}


def test_running_out_retries_until_the_handler_raises(cuda):
    hoard = []

    def let_go(size, device, breakdown, retries):
        if retries > 0:
            raise MemoryError(breakdown)
        hoard.pop()

    allocate = allocator_for(cuda, let_go, driver.LEGACY)
    millpond.set_memory_limit("cuda:0", "256MiB")
    hoard.extend([allocate(1), allocate(150 * SIZE)])
    assert allocate(150 * SIZE).ptr != 0
    with pytest.raises(MemoryError, match="requested 300.00 MiB"):
        allocate(300 * SIZE)


def test_a_free_during_an_exception_or_a_failure_of_cupy_loses_nothing(cuda, allocate):
    with pytest.raises(ZeroDivisionError):
        print(allocate(SIZE), 1 / 0)
    block = allocate(SIZE)
    del cuda.current, block


def test_its_limit_and_its_figures_are_for_its_own_bytes(cuda):
    limits = [8 * SIZE]
    usage = millpond._core.CupyUsage(lambda: limits[0])
    allocate = allocator_for(cuda, usage=usage)
    others = [millpond.DeviceMemoryBuffer(64 * SIZE, "cuda:0") for _ in range(2)]
    blocks = [allocate(4 * SIZE), allocate(4 * SIZE - 1)]
    with pytest.raises(MemoryError, match="^$"):
        allocate(1)
    limits[0] = 0
    usage.forget_limit(0)
    with pytest.raises(MemoryError, match="out of memory"):
        allocate(1 << 44)
    blocks.append(allocate(32 * SIZE))
    del blocks[2], others[1]
    assert (usage.used(0), usage.held(0)) == (8 * SIZE, 40 * SIZE)
    reserved = millpond.pool_stats("cuda:0").reserved_bytes
    usage.give_back(0)
    assert 32 * SIZE <= reserved - millpond.pool_stats("cuda:0").reserved_bytes < 64 * SIZE
    assert usage.held(0) == 8 * SIZE
