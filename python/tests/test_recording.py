"""Recordings and PyTorch's snapshots, each as far as `millpond replay`."""

import json
import os
import pickle
import random
import subprocess
import sys

import programs
import pytest

import millpond

pytestmark = pytest.mark.filterwarnings("ignore:the (program was refused|history of)")

MIB = 1 << 20
FRAMES = [{"filename": "model.py", "line": line, "name": "forward"} for line in range(300)]


def command(*arguments):
    words = [sys.executable, "-m", "millpond", *arguments, "--json"]
    done = subprocess.run(words, capture_output=True, text=True)
    return done.returncode, json.loads(done.stdout), done.stderr


def replay(trace, *options):
    status, figures, messages = command("replay", trace, "--device", "cpu", *options)
    assert status == 0, messages
    return figures


def event(action, address, size, time_us, stream=0):
    fields = {"action": action, "addr": address, "size": size, "stream": stream}
    return {**fields, "time_us": 1_700_000_000_000_000 + time_us, "frames": list(FRAMES)}


def snapshot():
    """The history of cuda:0 begins with 20 MiB reserved and two blocks live."""
    blocks = [
        {"size": 512, "requested_size": 500, "state": "active_allocated"},
        {"size": 1024, "requested_size": 1000, "state": "active_allocated"},
        {"size": 20 * MIB - 1536, "requested_size": 0, "state": "inactive"},
    ]
    segment = {"address": 0x1000, "total_size": 20 * MIB, "stream": 0, "segment_pool_id": (0, 0)}
    first = [
        event("free_completed", 0x9000, 77, 0),
        event("segment_alloc", 2**40, 30 * MIB, 1),
        event("alloc", 2**40, 29 * MIB, 2, stream=-5),
        event("free_requested", 0x1200, 700, 4),
        event("free_completed", 0x1200, 700, 5),
        event("free_requested", 2**40, 29 * MIB, 6, stream=-5),
        event("segment_free", 2**40, 30 * MIB, 7),
        {"action": "oom", "size": 2**50, "stream": 0, "device_free": 1},
        event("alloc", 0x1200, 1000, 5),
    ]
    third = [event("segment_map", 0, 2 * MIB, 3), event("alloc", 0x1200, 64, 3)]
    return {
        "segments": [
            {**segment, "device": 0, "blocks": blocks},
            {**segment, "device": 2, "total_size": 2 * MIB, "blocks": []},
        ],
        "device_traces": [first, [], third],
        "allocator_settings": {"garbage_collection_threshold": 0.5, "expandable_segments": False},
    }


def test_a_recording_replays_and_plans(tmp_path, device):
    trace = tmp_path / "trace.csv"
    earlier = millpond.DeviceMemoryBuffer(64, device)
    millpond.start_trace(trace)
    with pytest.raises(millpond.InvalidStateError):
        millpond.start_trace(tmp_path / "second.csv")
    with millpond.tag_scope('=a, "b"'):
        kept = millpond.DeviceMemoryBuffer(3000, device)
    del earlier
    millpond.DeviceMemoryBuffer(500, device)
    millpond.stop_trace()
    figures = replay(trace)
    assert (figures["peak_live_bytes"], figures["warnings"]) == (kept.size + 500, [])

    trace.write_bytes(trace.read_bytes()[:-10])
    status, plan, messages = command("plan", trace, "--trace-device", device)
    assert (status, plan["buffers"]) == (0, 2) and "cut short" in messages


@pytest.mark.parametrize("protocol", [None, 2, 4, 5])
def test_a_history_that_begins_mid_run_on_two_devices(tmp_path, protocol):
    source, trace = snapshot(), tmp_path / "trace.csv"
    if protocol:
        source = tmp_path / "snapshot.pickle"
        source.write_bytes(pickle.dumps(snapshot(), protocol))
    assert millpond.convert_snapshot(source, trace) == [
        millpond.SnapshotSummary(
            device="cuda:0",
            allocations=4,
            earlier_allocations=2,
            peak_live_bytes=29 * MIB + 1200,
            peak_reserved_bytes=50 * MIB,
        ),
        millpond.SnapshotSummary(
            device="cuda:2",
            allocations=1,
            earlier_allocations=0,
            peak_live_bytes=64,
            peak_reserved_bytes=2 * MIB,
        ),
    ]
    assert trace.read_text().splitlines()[2 + 2 * len(FRAMES) :] == [
        "allocate,2,700,0,0,cuda:0,",
        "allocate,4,500,0,0,cuda:0,",
        f"allocate,1,{29 * MIB},{2**64 - 5},2000,cuda:0,,300",
        "allocate,1,64,0,3000,cuda:2,,300",
        "free,2,700,0,4000,cuda:0,",
        f"free,1,{29 * MIB},{2**64 - 5},6000,cuda:0,",
        f"refuse,,{2**50},0,6000,cuda:0,",
        "allocate,3,1000,0,6000,cuda:0,,300",
        "# end",
    ]


def test_a_snapshot_with_no_stacks_or_refusals_is_of_version_one(tmp_path):
    events = [{**event("alloc", 0, 8, 0), "frames": []}]
    millpond.convert_snapshot({"segments": [], "device_traces": [events]}, tmp_path / "trace.csv")
    assert (tmp_path / "trace.csv").read_text() == (
        "# millpond trace 1\naction,id,size,stream,time_ns,device,tag\n"
        "allocate,1,8,0,0,cuda:0,\n# end\n"
    )


def test_the_command_converts_and_replay_agrees(tmp_path):
    source, trace = tmp_path / "snapshot.pickle", tmp_path / "trace.csv"
    source.write_bytes(pickle.dumps(snapshot()))
    assert command("convert", source, "-o", source)[0] == 2
    assert command("convert", tmp_path / "absent", "-o", trace)[0] == 2
    first, third = command("convert", source, "-o", trace)[1]["devices"]
    figures = replay(trace)
    assert figures["peak_live_bytes"] == first["peak_live_bytes"]
    assert "refused" in figures["warnings"][0] and "--trace-device" in figures["warnings"][1]
    assert replay(trace, "--trace-device", "cuda:2")["peak_live_bytes"] == third["peak_live_bytes"]


@pytest.mark.parametrize("protocol", [0, 2, 5])
def test_a_pickle_that_would_run_code_is_refused(tmp_path, protocol):
    class MakesFolder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    source = tmp_path / "snapshot.pickle"
    source.write_bytes(pickle.dumps(MakesFolder(), protocol))
    with pytest.raises(millpond.InvalidArgumentError, match="names a global"):
        millpond.convert_snapshot(source, tmp_path / "trace.csv")
    assert list(tmp_path.iterdir()) == [source]


FAULTY = {
    "empty": (b"", "cut short"),
    "huge memo": (b"\x80\x04Nr\xff\xff\xff\xff.", "damaged"),
    "huge text": (b"\x80\x04X\xff\xff\xff\xffa.", "cut short"),
    "deep key": (b"\x80\x04})" + b"\x85M\0\0\x86" * 2000 + b"Ns.", "no dict with segments"),
    "many dicts": (b"\x80\x04" + b"}" * 50_000 + b".", "more lists and dicts"),
    "repeats": ({"segments": [], "device_traces": [[event("alloc", 0, 1, 0)]] * 9}, "used twice"),
    "negative": ({"segments": [], "device_traces": [[event("alloc", 0, -1, 0)]]}, '"size"'),
    "no history": ({"segments": [], "device_traces": [[]]}, "_record_memory_history"),
    "segments alone": ([], "_record_memory_history"),
}


@pytest.mark.parametrize(("content", "cause"), FAULTY.values(), ids=FAULTY)
def test_a_faulty_snapshot_is_refused_and_the_trace_kept(tmp_path, content, cause):
    source, trace = tmp_path / "snapshot.pickle", tmp_path / "trace.csv"
    source.write_bytes(content if isinstance(content, bytes) else pickle.dumps(content))
    trace.write_text("earlier")
    with pytest.raises(millpond.InvalidArgumentError, match=cause):
        millpond.convert_snapshot(source, trace)
    assert trace.read_text() == "earlier"


def test_damage_raises_no_other_error(tmp_path):
    plain = snapshot()
    for history in plain["device_traces"]:
        for each in history:
            each["frames"] = FRAMES[:2]
    whole, dice, refused = pickle.dumps(plain), random.Random(0), 0
    source = tmp_path / "snapshot.pickle"
    for _ in range(1000):
        damaged = bytearray(whole)
        damaged[dice.randrange(len(whole))] = dice.choice(whole)
        source.write_bytes(damaged)
        try:
            millpond.convert_snapshot(source, os.devnull)
        except millpond.InvalidArgumentError:
            refused += 1
    assert 0 < refused < 1000


@pytest.mark.gpu
@pytest.mark.parametrize("expandable", [False, True])
def test_a_real_snapshot_has_pytorchs_own_peaks(tmp_path, expandable):
    pytest.importorskip("torch")
    program = f"""
        import torch
        model = torch.nn.Linear(2048, 2048, device="cuda")
        dropped = torch.empty(30_000_001, device="cuda")
        torch.cuda.memory._record_memory_history(stacks="python")
        torch.cuda.reset_peak_memory_stats()
        for rows in (100, 9000, 3000):
            model(torch.randn(rows, 2048, device="cuda")).sum().backward()
            dropped = None
        torch.cuda.empty_cache()
        torch.cuda.memory._dump_snapshot({str(tmp_path / "snapshot.pickle")!r})
        stats = torch.cuda.memory_stats()
        print(stats["requested_bytes.all.peak"], stats["reserved_bytes.all.peak"])
    """
    done = programs.run(program, PYTORCH_CUDA_ALLOC_CONF=f"expandable_segments:{expandable}")
    peaks = tuple(map(int, done.stdout.split()))
    (summary,) = millpond.convert_snapshot(tmp_path / "snapshot.pickle", tmp_path / "trace.csv")
    assert (summary.peak_live_bytes, summary.peak_reserved_bytes) == peaks
    assert summary.earlier_allocations == 3
    assert replay(tmp_path / "trace.csv")["peak_live_bytes"] == summary.peak_live_bytes
