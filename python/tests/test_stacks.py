"""Python's stacks, from a recording or a snapshot as far as `millpond report`."""

import csv
import json
import os
import pickle
import subprocess
import sys
import threading

import programs
import pytest

import millpond

MIB = 1 << 20
HOSTILE = ["=1+1", " @a;\t", '"a",\r\n\\x41', "-1", "-a", "é重🙂", "bad\udcff"]


def report(trace):
    words = ["report", trace, "-o", os.devnull, "--json"]
    return json.loads(subprocess.check_output([sys.executable, "-m", "millpond", *words]))


def stacks_in(trace):
    """Of each request: (file, line, function) as the file has them, innermost first."""
    frames, stacks, found = {}, {"": []}, []
    with open(trace, encoding="utf-8", errors="surrogateescape", newline="") as file:
        next(file)
        for row in csv.DictReader(file, restval=""):
            if row["action"] == "frame":
                frames[row["id"]] = (row["file"], int(row["line"] or 0), row["function"])
            elif row["action"] == "stack":
                stacks[row["id"]] = [frames[row["frame"]], *stacks[row["stack"]]]
            elif row["action"] in ("allocate", "refuse"):
                found.append(stacks[row["stack"]])
    return found


def own_frames(stack):
    return [frame for frame in stack if not frame[0].startswith(millpond.__path__[0])]


def allocate(size=8):
    return millpond.DeviceMemoryBuffer(size, "cpu")


@pytest.fixture
def trace(tmp_path):
    return tmp_path / "trace.csv"


def test_every_line_is_the_interpreters_own(trace):
    expected = []

    def note(*_):
        frame, lines = sys._getframe(1), []
        while frame:
            lines.append(frame.f_lineno)
            frame = frame.f_back
        expected.append(lines[:500])
        return allocate()

    def generator():
        yield note()
        yield [note() for _ in range(2)]

    def recurse(depth):
        return recurse(depth - 1) if depth else note()

    gaps = "".join(
        "\n" * gap + f"note({chr(10) * gap}note())\n" for gap in (0, 1, 2, 40, 300, 5000)
    )
    millpond.start_trace(trace, stacks=True)
    exec(
        f"for _ in range(2):\n try:\n  1 / 0\n except Exception:\n  note()\n{gaps}", {"note": note}
    )
    list(generator())
    recurse(600)
    thread = threading.Thread(target=recurse, args=(3,))
    thread.start()
    thread.join()
    millpond.stop_trace()
    recorded = [[line for _, line, _ in own_frames(stack)[2:502]] for stack in stacks_in(trace)]
    assert recorded == expected


def test_code_that_takes_a_dead_ones_address_has_its_own_name(trace):
    millpond.start_trace(trace, stacks=True)
    for index in range(300):
        exec(compile("\n" * (index % 3) + "allocate()", f"cell{index // 6:03}", "exec"))
    millpond.stop_trace()
    assert [own_frames(stack)[1] for stack in stacks_in(trace)] == [
        (f"cell{index // 6:03}", index % 3 + 1, "<module>") for index in range(300)
    ]


def test_a_leak_in_an_unchanged_program(tmp_path, trace):
    program = tmp_path / "serve.py"
    program.write_text(
        """import millpond
weights = [millpond.DeviceMemoryBuffer("1MiB", "cpu") for _ in range(8)]
log = []
while True:
    for layer in range(4):
        hidden = millpond.DeviceMemoryBuffer("1MiB", "cpu")
    log.append(millpond.DeviceMemoryBuffer("1MiB", "cpu"))
"""
    )
    words = ["run", "--limit", "64MiB", "--trace", trace, "--stacks", program]
    done = subprocess.run([sys.executable, "-m", "millpond", *words], capture_output=True)
    assert b"OutOfMemoryError" in done.stderr
    summary = report(trace)
    assert [(line["file"], line["line"]) for line in summary["growing_lines"]] == [
        (str(program), 7)
    ]
    assert [(each["size_bytes"], each["line"]) for each in summary["refusals"]] == [(MIB, 6)]


C_CALLS = """
    import _thread, ctypes, os, threading, time, millpond
    path = os.path.join(os.path.dirname(millpond._core.__file__), "lib", "libmillpond.so.0")
    class Device(ctypes.Structure):
        _fields_ = [("type", ctypes.c_int32), ("index", ctypes.c_int32)]
    arguments = ctypes.byref(ctypes.c_void_p()), ctypes.c_size_t(8), ctypes.c_size_t(0), Device()
    allocate = ctypes.CDLL(path).millpond_allocate
"""


def test_a_thread_with_no_frames_and_the_end_of_the_interpreter(trace):
    program = f"""{C_CALLS}
    def work(depth):
        work(depth - 1) if depth else allocate(*arguments)
    def work_for_ever():
        while True:
            work(100)
    class Last:
        def __del__(self, allocate=allocate, arguments=arguments):
            allocate(*arguments)
    _thread.start_new_thread(allocate, arguments)
    while millpond.pool_stats("cpu").allocations == 0:
        time.sleep(0.001)
    if os.fork() == 0:
        raise SystemExit
    assert os.wait()[1] == 0
    for _ in range(3):
        threading.Thread(target=work_for_ever, daemon=True).start()
    while millpond.pool_stats("cpu").allocations < 100:
        time.sleep(0.001)
    time.last = Last()  # The threads keep this module's own names alive.
    """
    programs.run(program, MILLPOND_TRACE=str(trace), MILLPOND_STACKS="1")
    functions = [stack[0][2] for stack in stacks_in(trace)]
    assert functions[0].startswith("no Python frame, on thread")
    assert "work" in functions and any(name.endswith("__del__") for name in functions)


def frame(line, filename="train.py", name="step"):
    return {"filename": filename, "line": line, "name": name}


def event(action, address, frames, size=MIB):
    return {"action": action, "addr": address, "size": size, "stream": 0, "frames": frames}


@pytest.mark.parametrize("protocol", [None, 2, 5])
def test_a_snapshot_keeps_its_stacks_and_its_refusals(tmp_path, trace, protocol):
    inside = [frame(0, "??", "c10::cuda::malloc()"), frame(9, "/e/site-packages/torch/a.py")]
    temporary, kept, early = frame(1), frame(2), frame(3)
    events = []
    for step in range(1, 20):
        events += [event("alloc", 0, [*inside, temporary]), event("alloc", step, [*inside, kept])]
        events.append(event("free_requested", 0, [early]))
    events.append(
        {"action": "oom", "size": 2**40, "device_free": 1, "frames": [*inside, temporary]}
    )
    block = {"size": 5 * MIB, "state": "active_allocated", "frames": [early]}
    segment = {"address": 999, "total_size": 5 * MIB, "stream": 0, "blocks": [block]}
    source = {"segments": [segment], "device_traces": [events]}
    if protocol:
        (tmp_path / "snapshot").write_bytes(pickle.dumps(source, protocol))
        source = tmp_path / "snapshot"
    with pytest.warns(UserWarning, match="refused"):
        assert millpond.convert_snapshot(source, trace)[0].peak_live_bytes == 25 * MIB
    summary = report(trace)
    peak = [(line["line"], line["live_bytes"] // MIB) for line in summary["peak_lines"]]
    assert peak == [(2, 19), (3, 5), (1, 1)]
    assert [line["line"] for line in summary["growing_lines"]] == [2]
    assert [(each["size_bytes"], each["line"]) for each in summary["refusals"]] == [(2**40, 1)]


def test_the_recorder_and_the_converter_write_any_name_alike(tmp_path, trace):
    millpond.start_trace(trace, stacks=True)
    for name in HOSTILE:
        exec(compile("allocate()", name, "exec"))
    millpond.stop_trace()
    recorded = [own_frames(stack)[1][0] for stack in stacks_in(trace)]
    assert recorded == [
        "'=1+1",
        r"\x20@a\x3B\x09",
        r'"a",\x0D\x0A\x5Cx41',
        "-1",
        "'-a",
        *HOSTILE[5:],
    ]

    events = [event("alloc", index, [frame(1, name)]) for index, name in enumerate(HOSTILE)]
    (tmp_path / "snapshot").write_bytes(pickle.dumps({"segments": [], "device_traces": [events]}))
    millpond.convert_snapshot(tmp_path / "snapshot", trace)
    assert [stack[0][0] for stack in stacks_in(trace)] == recorded


@pytest.mark.parametrize(
    ("frames", "cause"), [(7, "no list"), ([7], "no dict"), ([frame(1, None)], "no text")]
)
def test_faulty_frames_are_named(trace, frames, cause):
    with pytest.raises(millpond.InvalidArgumentError, match=cause):
        millpond.convert_snapshot(
            {"segments": [], "device_traces": [[event("alloc", 0, frames)]]}, trace
        )


@pytest.mark.gpu
@pytest.mark.parametrize("recorder", ["millpond", "pytorch"])
def test_a_leak_in_a_training_loop(trace, recorder):
    pytest.importorskip("torch")
    start, stop = {
        "millpond": ("millpond.torch.install(); millpond.start_trace(path, stacks=True)", ""),
        "pytorch": (
            "torch.cuda.memory._record_memory_history()",
            "millpond.convert_snapshot(torch.cuda.memory._snapshot(), path)",
        ),
    }[recorder]
    program = f"""\
        import millpond, torch
        path, outputs = {str(trace)!r}, []
        {start}
        model = torch.nn.Linear(512, 512, device="cuda")
        for step in range(20):
            output = model(torch.randn(64, 512, device="cuda"))
            output.square().sum().backward()
            outputs.append(output.detach().clone())
        {stop}
    """
    programs.run(program)
    assert [line["line"] for line in report(trace)["growing_lines"]] == [8]
    if recorder == "millpond":
        assert any("no Python frame" in stack[0][2] for stack in stacks_in(trace))


@pytest.mark.gpu
def test_a_leak_in_cupy(trace):
    pytest.importorskip("cupy")
    program = f"""\
        import cupy, millpond
        millpond.cupy.install()
        millpond.start_trace({str(trace)!r}, stacks=True)
        sums = []
        for step in range(20):
            values = cupy.ones(1000) * step
            sums.append(values.sum())
    """
    programs.run(program)
    assert [line["line"] for line in report(trace)["growing_lines"]] == [7]
