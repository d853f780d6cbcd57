"""`millpond.cupy` with CuPy itself. test_cupy_allocator.py has the finer points of stream order."""

import gc
import threading

import numpy as np
import programs
import pytest

import millpond

pytestmark = pytest.mark.gpu
MIB = 1 << 20

SLOW_COPY = """
extern "C" __global__ void slow_copy(const int* from, int* to) {
  for (const long long start = clock64(); clock64() - start < 200000000;) {}
  to[threadIdx.x] = ((const volatile int*)from)[threadIdx.x];
}"""


@pytest.fixture
def cp():
    cupy = pytest.importorskip("cupy")
    millpond.cupy.install()
    yield cupy
    cupy.cuda.set_allocator(cupy.get_default_memory_pool().malloc)
    cupy.cuda.set_pinned_memory_allocator(cupy.get_default_pinned_memory_pool().malloc)
    gc.collect()
    millpond.set_memory_limit("cuda", None)
    millpond.trim("cuda")


def live():
    return millpond.pool_stats("cuda").live_bytes


def test_arrays_come_from_the_pool(cp):
    before, own = live(), cp.get_default_memory_pool().used_bytes()
    array = cp.arange(MIB, dtype="int64")
    assert live() == before + 8 * MIB
    assert cp.get_default_memory_pool().used_bytes() == own + 8 * MIB
    assert int(array.sum()) == MIB * (MIB - 1) // 2
    assert cp.empty(0).get().shape == (0,)
    del array
    assert live() == before


def test_cuda_libraries_work(cp):
    host = np.random.default_rng(0).random((64, 64))
    array = cp.asarray(host)
    np.testing.assert_allclose((array @ array).get(), host @ host)
    np.testing.assert_allclose(cp.fft.fft(array).get(), np.fft.fft(host), atol=1e-9)
    np.testing.assert_array_equal(cp.sort(array.ravel()).get(), np.sort(host.ravel()))
    cp.fft.config.get_plan_cache().clear()


@pytest.mark.parametrize("how", ["made there", "dropped there", "declared", "another thread"])
def test_a_slow_reader_sees_the_old_bytes(cp, how):
    slow_copy = cp.RawKernel(SLOW_COPY, "slow_copy")
    reader, writer = cp.cuda.Stream(non_blocking=True), cp.cuda.Stream(non_blocking=True)
    with writer if how in ("dropped there", "declared") else reader:
        held, result = [cp.full(MIB, 7, "int32")], cp.zeros(32, "int32")
    cp.cuda.runtime.deviceSynchronize()
    with reader:
        slow_copy((1,), (32,), (held[0], result))
        if how == "dropped there":
            held.clear()
    if how == "declared":
        millpond.cupy.declare_use(held[0][1:], reader)
    elif how == "another thread":
        thread = threading.Thread(target=held.clear)
        thread.start()
        thread.join()
    del reader
    with writer:
        held[:] = []
        held.extend(cp.full(MIB, 9, "int32") for _ in range(8))
    cp.cuda.runtime.deviceSynchronize()
    assert set(result.get()) == {7}


def test_a_dropped_array_reaches_another_stream_only_after_every_reader(cp):
    slow_copy = cp.RawKernel(SLOW_COPY, "slow_copy")
    maker, reader, other = (cp.cuda.Stream(non_blocking=True) for _ in range(3))
    with maker:
        made, result = cp.full(16 * MIB, 7, "int32"), cp.zeros(32, "int32")
        cp.cuda.runtime.deviceSynchronize()
        with reader:
            slow_copy((1,), (32,), (made, result))
        del made
    with other:
        _others = [cp.full(2 * MIB, 9, "int32") for _ in range(16)]
    cp.cuda.runtime.deviceSynchronize()
    assert set(result.get()) == {7}


@pytest.mark.parametrize("served, capturing", [("cupy", "torch"), ("torch", "cupy")])
def test_a_miss_on_another_thread_breaks_no_capture_that_has_yet_to_allocate(cp, served, capturing):
    pytest.importorskip("torch", minversion="2.11")
    programs.run(f"""
        from concurrent.futures import ThreadPoolExecutor
        import millpond
        millpond.{served}.install()
        import cupy, torch

        def miss(size):
            if "{served}" == "cupy":
                with cupy.cuda.Stream(non_blocking=True):
                    cupy.empty(size, "uint8")
            else:
                with torch.cuda.stream(torch.cuda.Stream()):
                    torch.empty(size, dtype=torch.uint8, device="cuda")

        with ThreadPoolExecutor(1) as thread:
            thread.submit(miss, 32 << 20).result()
            for number, library in enumerate(["{capturing}", "{served}"]):
                before = millpond.pool_stats("cuda").reserved_bytes
                if library == "cupy":
                    stream = cupy.cuda.Stream(non_blocking=True)
                    stream.begin_capture()
                    thread.submit(miss, before + (32 << 20)).result()
                    stream.end_capture()
                else:
                    with torch.cuda.graph(torch.cuda.CUDAGraph()):
                        thread.submit(miss, before + (32 << 20)).result()
                        thread.submit(miss, before + (64 << 20)).result()
                assert millpond.pool_stats("cuda").reserved_bytes > before
    """)


def test_short_lived_streams_keep_memory_flat(cp):
    before = millpond.pool_stats("cuda").reserved_bytes
    for number in range(500):
        with cp.cuda.Stream(non_blocking=True):
            assert int(cp.full(MIB, number, "int32")[-1]) == number
    assert millpond.pool_stats("cuda").reserved_bytes <= before + 128 * MIB


@pytest.mark.filterwarnings("ignore:ExternalStream is deprecated")
def test_an_array_outlives_its_external_stream(cp):
    before, handle = live(), cp.cuda.runtime.streamCreate()
    with cp.cuda.ExternalStream(handle):
        array = cp.full(MIB, 7, "int32")
    cp.cuda.runtime.streamDestroy(handle)
    assert int(array[-1]) == 7
    del array
    assert live() == before


@pytest.mark.parametrize("non_blocking", [False, True])
def test_a_graph_replays_after_churn_and_a_trim(cp, non_blocking):
    source = cp.zeros(MIB, "float32")
    earlier = (source + 1) * 2 + source
    cp.cuda.runtime.deviceSynchronize()
    with cp.cuda.Stream(non_blocking=non_blocking) as stream:
        stream.begin_capture(cp.cuda.runtime.streamCaptureModeGlobal)
        result = (source + 1) * 2 + earlier
        del earlier
        graph = stream.end_capture()
        millpond.trim("cuda")
        bystanders = [cp.full(MIB, 9, "float32") for _ in range(8)]
        source.fill(3)
        graph.launch()
        assert set(result.get()) == {10}
        assert all(bool((each == 9).all()) for each in bystanders)


def test_running_out_collects_cycles_and_is_cupys_error(cp):
    millpond.set_memory_limit("cuda", "256MiB")
    gc.collect()
    cycle = [cp.empty(150 * MIB, "uint8")]
    cycle.append(cycle)
    del cycle
    kept = cp.empty(150 * MIB, "uint8")
    with pytest.raises(cp.cuda.memory.OutOfMemoryError, match=r"requested 150\.00 MiB.*limit"):
        cp.empty_like(kept)
    assert int(cp.ones(4).sum()) == 4


def test_pinned_memory(cp):
    import cupyx

    millpond.cupy.install(pinned=True)
    before = millpond.pinned_stats().live_bytes
    host = cupyx.empty_pinned(MIB, "uint8")
    assert millpond.pinned_stats().live_bytes == before + MIB
    cp.asarray(np.full(MIB, 7, "uint8")).get(out=host)
    assert set(host) == {7}


@pytest.mark.parametrize("per_thread", ["0", "1"])
def test_threads_trade_arrays_and_exit_is_quiet(cp, per_thread):
    done = programs.run(
        """
        from concurrent.futures import ThreadPoolExecutor
        import cupy, millpond
        millpond.cupy.install(pinned=True)

        def make(number):
            array = cupy.full(1 << 18, number) + 1
            cupy.cuda.get_current_stream().synchronize()
            return array

        with ThreadPoolExecutor(4) as threads:
            for number, array in enumerate(threads.map(make, range(200))):
                assert int(array[-1]) == number + 1
        with cupy.cuda.Stream():
            survivor = cupy.asarray([1, 2, 3])
        assert millpond.pool_stats("cuda").allocations >= 400
        """,
        CUPY_CUDA_PER_THREAD_DEFAULT_STREAM=per_thread,
    )
    assert done.stderr == ""


@pytest.mark.parametrize("torch_stream", ["default_stream", "Stream"])
def test_pytorch_and_cupy_each_take_most_of_one_limit(cp, torch_stream):
    pytest.importorskip("torch", minversion="2.8")
    programs.run(f"""
        import cupy, millpond, torch
        millpond.torch.install()
        millpond.cupy.install()
        limit = 1 << 30
        share = limit * 7 // 10
        millpond.set_memory_limit("cuda", limit)
        for _ in range(2):
            with torch.cuda.stream(torch.cuda.{torch_stream}()):
                assert torch.ones(share, dtype=torch.uint8, device="cuda")[-1].item() == 1
            with cupy.cuda.Stream(non_blocking=True):
                assert int(cupy.full(share, 2, "uint8")[-1]) == 2
        assert share <= millpond.pool_stats("cuda").peak_reserved_bytes <= limit
    """)


def test_the_default_pool_limits_counts_and_frees_the_arrays(cp):
    pool = cp.get_default_memory_pool()
    assert isinstance(pool, cp.cuda.MemoryPool)
    pool.free_all_blocks()
    before = pool.used_bytes()
    other = millpond.DeviceMemoryBuffer(512 * MIB, "cuda")
    pool.set_limit(size=before + 256 * MIB)
    try:
        array = cp.empty(200 * MIB, "uint8")
        with pytest.raises(cp.cuda.memory.OutOfMemoryError, match="limit set to"):
            cp.empty(100 * MIB, "uint8")
    finally:
        pool.set_limit(size=0)
    del array
    assert (pool.used_bytes(), pool.free_bytes()) == (before, 200 * MIB)
    reserved = millpond.pool_stats("cuda").reserved_bytes
    pool.free_all_blocks()
    assert (pool.total_bytes(), pool.n_free_blocks()) == (before, 0)
    assert millpond.pool_stats("cuda").reserved_bytes <= reserved - 196 * MIB
    del other


def test_its_variable_sets_the_limit_and_a_hook_warns_once():
    pytest.importorskip("cupy")
    program = """
        import cupy, millpond, pytest
        millpond.cupy.install()
        with pytest.raises(cupy.cuda.memory.OutOfMemoryError):
            cupy.empty(2 << 20, "uint8")
        for _ in range(2):
            with cupy.cuda.MemoryHook():
                cupy.empty(1 << 20, "uint8")
    """
    done = programs.run(program, CUPY_GPU_MEMORY_LIMIT=str(MIB))
    assert done.stderr.count("memory hooks see none") == 1
