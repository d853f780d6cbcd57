"""`millpond convert`, and snapshots given straight to the other subcommands."""

import json
import os
import pickle
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

import millpond

MIB = 1 << 20
MILLPOND = f"{sys.executable} -m millpond"


def event(action, size, address=0):
    return {"action": action, "addr": address, "size": size, "stream": 0}


def snapshot(events, live, reserved):
    blocks = [{"size": live, "state": "active_allocated"}]
    segment = {"address": 0, "total_size": reserved, "stream": 0, "blocks": blocks}
    return {"segments": [segment], "device_traces": [events]}


GROWTH = [event("segment_alloc", 900 * MIB), event("alloc", 900 * MIB)]
WHOLE = snapshot(GROWTH, 900 * MIB, 900 * MIB)
ONE_EVENT = snapshot([event("free_completed", MIB, 100 * MIB)], 100 * MIB, 1000 * MIB)
LAST_STEP = snapshot([event("alloc", 100 * MIB)], 100 * MIB, 1000 * MIB)
REFUSED = snapshot([*GROWTH, event("oom", 500 * MIB)], 900 * MIB, 900 * MIB)


@pytest.fixture
def shell(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(script, content=WHOLE):
        Path("in.pickle").write_bytes(pickle.dumps(content))
        return subprocess.run(["bash", "-c", script], capture_output=True, text=True)

    return run


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (WHOLE, None),
        (snapshot([event("oom", 900 * MIB), *GROWTH], 900 * MIB, 900 * MIB), None),
        (ONE_EVENT, "_record_memory_history()"),
        (LAST_STEP, "too short"),
        (REFUSED, "500.00 MiB"),
    ],
)
def test_every_route_warns_of_what_the_snapshot_cannot_show(shell, content, words):
    for arguments in (
        "convert in.pickle -o trace.csv",
        "replay trace.csv --device cpu",
        "replay in.pickle --device cpu",
        "report in.pickle -o page.html",
        "plan in.pickle",
    ):
        done = shell(f"{MILLPOND} {arguments} --json", content)
        assert done.returncode == 0, done.stderr
        warnings = json.loads(done.stdout)["warnings"]
        assert len(warnings) == (words is not None), arguments
        assert words is None or (words in warnings[0] and words in done.stderr), arguments
    assert words is None or words in Path("page.html").read_text()


def test_the_function_warns_too(tmp_path):
    with pytest.warns(UserWarning, match="too short"):
        millpond.convert_snapshot(ONE_EVENT, tmp_path / "trace.csv")


def test_a_faulty_snapshot_is_bad_input_to_replay(shell):
    done = shell(f"{MILLPOND} replay in.pickle", {"segments": []})
    assert done.returncode == 2 and "in.pickle: the snapshot has no history" in done.stderr


def test_a_dash_is_standard_input_or_output(shell):
    done = shell(f"{MILLPOND} convert - -o - <in.pickle | {MILLPOND} replay - --device cpu --json")
    assert json.loads(done.stdout)["peak_live_bytes"] == 900 * MIB
    assert os.listdir() == ["in.pickle"]
    assert shell(f"cat in.pickle | {MILLPOND} plan - --json").returncode == 0
    assert shell(f"{MILLPOND} convert - -o in.pickle <in.pickle").returncode == 2


def test_a_failed_write_keeps_the_old_trace(shell):
    done = shell(f"echo old >trace.csv; ulimit -f 0; {MILLPOND} convert in.pickle -o trace.csv")
    assert (done.returncode, done.stderr) == (1, "millpond: trace.csv: File too large\n")
    assert Path("trace.csv").read_text() == "old\n"
    assert sorted(os.listdir()) == ["in.pickle", "trace.csv"]


@pytest.mark.parametrize("output", ["folder/", "trace.csv >/dev/full"])
def test_an_output_that_cannot_be_written_is_one_line(shell, output):
    done = shell(f"{MILLPOND} convert in.pickle -o {output}")
    assert (done.returncode, done.stderr.count("\n")) == (1, 1), done.stderr


def test_the_trace_is_written_through_a_link_and_keeps_its_mode(shell):
    done = shell(f"touch old; chmod 640 old; ln -s old link; {MILLPOND} convert in.pickle -o link")
    assert done.returncode == 0 and Path("link").is_symlink()
    assert Path("old").read_text().endswith("# end\n") and Path("old").stat().st_mode == 0o100640


def test_a_small_snapshot_needs_little_memory(shell):
    done = shell(f"ulimit -v 1000000; {MILLPOND} convert in.pickle -o trace.csv")
    assert done.returncode == 0, done.stderr


def test_ctrl_c_is_one_line(tmp_path):
    os.mkfifo(source := tmp_path / "in.pickle")
    words = [*MILLPOND.split(), "convert", source, "-o", tmp_path / "trace.csv"]
    with subprocess.Popen(words, stderr=subprocess.PIPE, text=True) as job, open(source, "wb"):
        time.sleep(0.05)
        job.send_signal(signal.SIGINT)
        assert (job.wait(), job.stderr.read()) == (130, "millpond: interrupted\n")
