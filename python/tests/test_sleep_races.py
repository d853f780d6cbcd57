"""No call of the package touches a tag's memory while it is away."""

import programs
import pytest

import millpond


def test_an_export_of_a_sleeping_tag_raises(device):
    with millpond.tag_scope("exported"):
        buffer = millpond.DeviceMemoryBuffer(64, device)
        growable = millpond.GrowableBuffer(64, device)
    growable.resize(64)
    millpond.upload(buffer, b"x" * 64)
    millpond.sleep_tag(device, "exported", "keep")
    exports = [lambda view: view.__dlpack__()]
    if device == "cpu":
        exports += [bytes, bytearray, memoryview, pytest.importorskip("numpy").asarray]
    else:
        exports += [lambda view: view.__cuda_array_interface__]
    for export in exports:
        for view in (buffer, buffer.view(offset=8), growable.view()):
            with pytest.raises(millpond.InvalidStateError, match='"exported" is asleep'):
                export(view)
    millpond.wake_tag(device, "exported")
    for export in exports:
        export(buffer)


USES = {
    "download": "millpond.download(out, buffer)",
    "batch": "millpond.download_batch([(out, buffer)])",
    "upload": "millpond.upload(buffer, out)",
    "file": "millpond.upload_file(buffer, 'data')",
    "bytes": "out = bytes(buffer) if buffer.device == 'cpu' else out",
}


@pytest.mark.parametrize("use", USES.values(), ids=USES)
def test_a_use_on_another_thread_ends_first_or_raises(device, use):
    programs.run(f"""
        import pathlib, time
        from concurrent.futures import ThreadPoolExecutor
        import millpond

        DATA = b"pond" * (4 << 20)
        pathlib.Path("data").write_bytes(DATA)
        with millpond.tag_scope("weights"):
            buffer = millpond.DeviceMemoryBuffer(len(DATA), {device!r})
        millpond.upload(buffer, DATA)
        stop = False

        def keep_using():
            out, count = bytearray(DATA), 0
            while not stop:
                try:
                    {use}
                    count += 1
                except millpond.InvalidStateError:
                    time.sleep(0.0005)
            return count

        with ThreadPoolExecutor(1) as threads:
            user = threads.submit(keep_using)
            try:
                for turn in range(16):
                    time.sleep(0.001 * turn)
                    # With nothing to save, the memory goes at once.
                    millpond.sleep_tag({device!r}, "weights", "drop")
                    millpond.wake_tag({device!r}, "weights")
            finally:
                stop = True
            assert user.result() > 0
    """)
