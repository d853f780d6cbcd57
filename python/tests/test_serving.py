"""Growable and shared buffers, tags, and the options for peers and RDMA."""

import os
import socket
import subprocess
import sys
import threading

import numpy as np
import programs
import pytest

import millpond

MIB = 1 << 20


def read(source):
    result = bytearray(source.size)
    millpond.download(result, source)
    return bytes(result)


def live(device):
    return millpond.pool_stats(device).live_bytes


def test_growth_keeps_the_pointer_and_bytes_and_a_failure_changes_nothing(device):
    millpond.trim(device)
    buffer = millpond.GrowableBuffer("1TiB", device)
    assert (buffer.size, buffer.capacity, buffer.device, read(buffer)) == (0, 1 << 40, device, b"")
    buffer.resize(4)
    millpond.upload(buffer, b"mill")
    first = buffer.view()
    buffer.resize("8MiB")
    millpond.upload(buffer.view(offset=8 * MIB - 4), b"pond")
    millpond.set_memory_limit(device, millpond.pool_stats(device).reserved_bytes + 8 * MIB)
    with pytest.raises(millpond.OutOfMemoryError):
        buffer.resize("1GiB")
    with pytest.raises(millpond.InvalidArgumentError, match="capacity"):
        buffer.resize("2TiB")
    assert (buffer.size, buffer.data, read(first)) == (8 * MIB, first.data, b"mill")
    assert read(buffer)[-4:] == b"pond"


@pytest.mark.parametrize(
    "hold",
    [
        lambda buffer: buffer.view(),
        lambda buffer: buffer.view("int32", 1, offset=16).view(),
        lambda buffer: buffer.__dlpack__(),
    ],
)
def test_it_never_shrinks_under_a_view(device, hold):
    buffer = millpond.GrowableBuffer("1GiB", device)
    buffer.resize("32MiB")
    grown, low, held = live(device), buffer.view(shape=16), hold(buffer)
    with pytest.raises(millpond.InvalidStateError, match="still covers"):
        buffer.resize(16)
    assert buffer.size == 32 * MIB
    del held
    buffer.resize(low.size)
    assert live(device) <= grown - 28 * MIB


@pytest.mark.parametrize("export", [np.asarray, np.from_dlpack, memoryview])
def test_an_array_keeps_a_growable_buffer(export):
    before = live("cpu")
    buffer = millpond.GrowableBuffer("1GiB", "cpu")
    buffer.resize("4MiB")
    array = export(buffer.view())
    with pytest.raises(millpond.InvalidStateError):
        buffer.resize(0)
    with pytest.raises(TypeError, match=r"view\(\)"):
        np.asarray(buffer)
    del buffer
    array[-1] = 7
    assert array[-1] == 7 and live("cpu") >= before + 4 * MIB
    del array
    assert live("cpu") == before


def test_scopes_nest_and_belong_to_their_thread():
    seen = []
    with millpond.tag_scope("outer"):
        with pytest.raises(KeyError), millpond.tag_scope("größe"):
            seen.append(millpond.current_tag())
            raise KeyError
        thread = threading.Thread(target=lambda: seen.append(millpond.current_tag()))
        thread.start()
        thread.join()
        for bad in ("", "a\0b", "a\nb", "x" * 256):
            with pytest.raises(millpond.InvalidArgumentError):
                millpond.set_current_tag(bad)
        seen.append(millpond.current_tag())
    assert seen == ["größe", None, "outer"] and millpond.current_tag() is None


@pytest.mark.parametrize("contents", ["keep", "drop"])
def test_a_tag_sleeps_and_wakes(device, contents):
    data = os.urandom(4 * MIB)
    with millpond.tag_scope(contents):
        buffers = (
            millpond.DeviceMemoryBuffer(4 * MIB, device),
            millpond.GrowableBuffer("1GiB", device),
        )
    buffers[1].resize(4 * MIB)
    millpond.upload_batch((buffer, data) for buffer in buffers)
    with pytest.raises(millpond.InvalidArgumentError, match='"keep" or "drop"'):
        millpond.sleep_tag(device, contents, True)
    with pytest.raises(millpond.NotFoundError):
        millpond.sleep_tag(device, "never set", contents)

    millpond.sleep_tag(device, contents, contents)
    asleep = millpond.tag_stats(device, contents)
    assert (asleep.reserved_bytes, asleep.asleep_bytes) == (0, 8 * MIB)
    for buffer in buffers:
        with pytest.raises(millpond.InvalidStateError):
            read(buffer)

    millpond.wake_tag(device, contents)
    assert millpond.tag_stats(device, contents).live_bytes == 8 * MIB
    for buffer in buffers:
        if contents == "drop":
            millpond.upload(buffer, data)
        assert read(buffer) == data
    with pytest.raises(millpond.InvalidStateError, match="not asleep"):
        millpond.wake_tag(device, contents)


EXPORTER = """
import socket, sys
import millpond
buffer = millpond.SharedBuffer(8, sys.argv[1])
millpond.upload(buffer, b"millpond")
channel = socket.socket(fileno=0)
socket.send_fds(channel, [b"."], buffer.export_descriptors())
channel.recv(1)
seen = bytearray(8)
millpond.download(seen, buffer)
channel.send(seen)
channel.recv(1)
"""


def test_two_processes_share_bytes_that_outlive_the_exporter(device):
    ours, theirs = socket.socketpair()
    with theirs:
        exporter = subprocess.Popen(
            [sys.executable, "-c", EXPORTER, device],
            stdin=theirs,
            env={**os.environ, "FAKE_CUDA_CONCURRENT": "1"},
        )
    with exporter, ours:
        _, descriptors, _, _ = socket.recv_fds(ours, 1, 8)
        buffer = millpond.SharedBuffer.import_descriptors(descriptors)
        for descriptor in descriptors:
            os.close(descriptor)
        assert (buffer.device, buffer.access, read(buffer)) == (device, "read_write", b"millpond")
        millpond.upload(buffer.view(offset=4), b"race")
        ours.send(b".")
        assert ours.recv(8) == b"millrace"
        exporter.kill()
    view = buffer.view(offset=4)
    del buffer
    assert read(view) == b"race"


def imported(buffer, export="read_write", access="read_write"):
    descriptors = buffer.export_descriptors(export)
    try:
        return millpond.SharedBuffer.import_descriptors(descriptors, access)
    finally:
        for descriptor in descriptors:
            os.close(descriptor)


@pytest.mark.parametrize("asked", [{"export": "read_only"}, {"access": "read_only"}])
def test_read_only_is_honoured(device, asked):
    original = millpond.SharedBuffer(4, device)
    millpond.upload(original, b"pond")
    buffer = imported(original, **asked)
    assert buffer.access == imported(buffer).access == "read_only"
    view = buffer.view("int16")
    with pytest.raises(millpond.InvalidArgumentError, match="read-only"):
        millpond.upload(view, b"mill")
    with pytest.raises(BufferError, match="read-only"):
        view.__dlpack__()
    assert not millpond._core.read_dlpack(view.__dlpack__(max_version=(1, 0)))[-1]
    if device == "cpu":
        assert memoryview(view).readonly and not np.asarray(view).flags.writeable
    else:
        assert view.__cuda_array_interface__["data"] == (view.data, True)
    assert read(view) == b"pond"


def test_foreign_descriptors_are_refused_and_left_open(tmp_path):
    (tmp_path / "file").write_bytes(bytes(4096))
    with open(tmp_path / "file", "rb") as file:
        for descriptors in ([], [file.fileno()], [file.fileno()] * 2, [-1, 2**40]):
            with pytest.raises(millpond.InvalidArgumentError):
                millpond.SharedBuffer.import_descriptors(descriptors)
        assert len(file.read()) == 4096
    with pytest.raises(millpond.InvalidArgumentError, match="read_only"):
        millpond.SharedBuffer(1, "cpu").export_descriptors("r")


@pytest.mark.fake
def test_peer_access_and_rdma():
    program = """
        import millpond, pytest
        millpond.enable_peer_access("cuda:0", "cuda:1")
        with pytest.raises(millpond.NotSupportedError):
            millpond.enable_peer_access("cuda:0", "cuda:4")

        buffer = millpond.DeviceMemoryBuffer(1, "cuda:0")
        with pytest.raises(millpond.InvalidStateError):
            millpond.enable_rdma("cuda:0")
        del buffer
        millpond.enable_rdma("cuda:0")
        with millpond.tag_scope("a"), pytest.raises(millpond.NotSupportedError, match="RDMA"):
            millpond.sleep_tag("cuda:0", "a", "drop")
    """
    programs.run(program, FAKE_CUDA_DEVICE_COUNT="5")
