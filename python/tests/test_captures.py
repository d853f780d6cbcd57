"""The captures of CuPy and PyTorch are announced, so that no miss on another thread breaks them.

Stand-ins play both libraries, which the fake driver cannot run. test_cupy.py has the real ones.
"""

import os
import sys
from pathlib import Path

import programs
import pytest

pytestmark = pytest.mark.cuda

LIBRARIES = {
    "cupy": """
import ctypes, types
import cuda_driver as driver

def begin(stream, mode=0):
    driver.call("cuStreamBeginCapture_v2", stream, mode)

def end(stream):
    driver.call("cuStreamEndCapture", stream, ctypes.byref(ctypes.c_void_p()))

class Base:
    def begin_capture(self, mode=0):
        begin(self.ptr, mode)

    def end_capture(self):
        end(self.ptr)

class Stream(Base):
    def __init__(self):
        self.ptr, self.device_id = driver.new_stream(), 0

    def __del__(self):
        driver.call("cuStreamDestroy_v2", self.ptr)

space = types.SimpleNamespace
runtime = space(streamBeginCapture=begin, streamEndCapture=end)
cuda = space(Stream=Stream, stream=space(_BaseStream=Base), runtime=runtime)
""",
    "torch": """
from cupy import begin, driver, end, space

class Graph:
    def capture_begin(self):
        self.stream = driver.new_stream()
        begin(self.stream)

    def capture_end(self):
        end(self.stream)

version = space(cuda="13.0")
cuda = space(CUDAGraph=Graph, get_allocator_backend=lambda: "native")
""",
}

START = """
import threading, cuda_driver, millpond, pytest
from millpond import _captures

def is_fenced():
    "Whether another thread's miss gets back what waits for a device-wide event."
    def miss():
        for _ in range(2):
            millpond.DeviceMemoryBuffer(32 << 20, "cuda:0")
    before = millpond.pool_stats("cuda:0").fence_calls
    thread = threading.Thread(target=miss)
    thread.start()
    thread.join()
    return millpond.pool_stats("cuda:0").fence_calls != before

cuda_driver.use_device()
import cupy
_captures.watch("cupy")
_captures.watch("torch")
import torch
stream, graph = cupy.cuda.Stream(), torch.cuda.CUDAGraph()
"""


@pytest.fixture
def run(tmp_path):
    for name, source in LIBRARIES.items():
        (tmp_path / f"{name}.py").write_text(source)
    path = os.pathsep.join(map(str, [tmp_path, Path(__file__).parent, *sys.path]))
    return lambda *lines: programs.run(START + "\n".join(lines), PYTHONPATH=path)


@pytest.mark.parametrize(
    "begin, end",
    [
        ("stream.begin_capture()", "stream.end_capture()"),
        ("cupy.cuda.runtime.streamBeginCapture(stream.ptr)", "stream.end_capture()"),
        ("stream.begin_capture(mode=2)", "cupy.cuda.runtime.streamEndCapture(stream=stream.ptr)"),
        ("graph.capture_begin()", "graph.capture_end()"),
    ],
)
def test_no_device_wide_event_is_recorded_from_its_start_to_its_end(run, begin, end):
    run(begin, "assert not is_fenced()", end, "assert is_fenced()")


def test_a_start_that_fails_leaves_the_capture_before_it_announced(run):
    run(
        "stream.begin_capture()",
        "with pytest.raises(AssertionError): stream.begin_capture()",
        "assert not is_fenced()",
        "stream.end_capture()",
        "assert is_fenced()",
    )


@pytest.mark.fake
def test_a_capture_ends_with_its_stream(run):
    run("stream.begin_capture()", "del stream", "assert is_fenced()")
