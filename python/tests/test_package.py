"""What is installed, and how a process starts and ends."""

import importlib.metadata
import json
import subprocess
import sys
import sysconfig
from pathlib import Path

import programs
import pytest

import millpond

BUILT = Path(millpond._core.__file__).parent
COMMAND = Path(sysconfig.get_path("scripts"), "millpond")
SUBCOMMANDS = ["run", "info", "replay", "report", "convert", "plan", "check"]


def test_importing_starts_nothing_heavy():
    programs.run("""
        import sys
        import millpond
        millpond.plan_memory(millpond.PlanProblem([], [millpond.PlanMemory("cuda")]))
        millpond.upload(millpond.DeviceMemoryBuffer(1, "cpu"), b"x")
        assert not {"torch", "cupy", "numpy", "executorch"} & set(sys.modules)
        assert "libcuda" not in open("/proc/self/maps").read()
    """)


def test_the_package_has_one_library_and_its_headers():
    library = BUILT / "lib/libmillpond.so.0"
    assert list(BUILT.rglob("libmillpond.*")) == [library]
    assert (BUILT / "include/millpond/millpond.h").exists()
    assert str(library.resolve()) in Path("/proc/self/maps").read_text()
    needs = subprocess.check_output(["ldd", BUILT / "bin/millpond"], text=True)
    assert f"{BUILT}/bin/../lib/libmillpond.so.0" in needs


def test_there_is_one_version():
    assert millpond.__version__ == importlib.metadata.version("millpond")
    assert millpond.__version__ in subprocess.check_output([COMMAND, "--version"], text=True)


def test_the_command_passes_on_its_output_and_status():
    assert json.loads(subprocess.check_output([COMMAND, "info", "--json"]))["devices"]
    assert subprocess.run([COMMAND, "plan"], capture_output=True).returncode == 2


def listed_subcommands(help_text):
    lines = help_text.split("Subcommands:\n" if "Subcommands:" in help_text else "SUBCOMMANDS:\n")
    return [line.split()[0] for line in lines[1].split("\n\n")[0].splitlines() if line[2] != " "]


def test_the_help_is_the_same_by_either_name_and_has_every_subcommand():
    text = subprocess.check_output([COMMAND, "--help"], text=True)
    assert text == subprocess.check_output([sys.executable, "-m", "millpond", "--help"], text=True)
    assert listed_subcommands(text) == SUBCOMMANDS and "needs the Python" not in text
    for name in SUBCOMMANDS:
        assert f"millpond {name}" in subprocess.check_output([COMMAND, name, "--help"], text=True)


def test_a_build_without_the_command_says_how_to_get_it(monkeypatch, tmp_path, capsys):
    from millpond import _command

    monkeypatch.setattr(millpond._core, "__file__", str(tmp_path / "_core.so"))
    monkeypatch.setattr(_command.signal, "signal", lambda *_: None)
    monkeypatch.setattr(sys, "argv", ["millpond", "info"])
    with pytest.raises(SystemExit, match="libcli11-dev"):
        _command.main()
    monkeypatch.setattr(sys, "argv", ["millpond", "--help"])
    with pytest.raises(SystemExit, match="^0$"):
        _command.main()
    assert listed_subcommands(capsys.readouterr().out) == SUBCOMMANDS


def test_with_no_gpu_cuda_is_an_error_that_says_why():
    programs.run(
        """
        import millpond, pytest
        assert millpond.device_count("cuda") == 0
        with pytest.raises(millpond.NotFoundError, match="CUDA"):
            millpond.DeviceMemoryBuffer(1, "cuda")
        """,
        CUDA_VISIBLE_DEVICES="-1",
        FAKE_CUDA_DEVICE_COUNT="0",
    )


def test_exit_is_quiet_with_buffers_and_exports_alive(device):
    done = programs.run(f"""
        import millpond, numpy
        buffer = millpond.DeviceMemoryBuffer(64, {device!r})
        capsule = buffer.__dlpack__()
        pinned = numpy.from_dlpack(millpond.HostMemoryBuffer(64, {device!r}))
        millpond.download_async(pinned, buffer, 0)
    """)
    assert done.stderr == ""


DAEMON_CALLS = {
    "allocating": 'millpond.HostMemoryBuffer(64, "cpu")',
    "raising": 'millpond.DeviceMemoryBuffer(64, "cpu", alignment=3)',
    "in __index__": 'millpond.DeviceMemoryBuffer(Slow(), "cpu")',
    "in a handler": 'millpond.DeviceMemoryBuffer("1GiB", "cpu")',
    "in a generator": "millpond.plan_memory(millpond.PlanProblem(iter(nap, False)))",
    "in progress": "millpond.plan_memory(PROBLEM, progress=nap)",
}


@pytest.mark.parametrize("call", DAEMON_CALLS.values(), ids=DAEMON_CALLS)
def test_exit_is_quiet_with_a_daemon_thread_in_the_library(call):
    done = programs.run(f"""
        import threading, time
        import millpond

        def nap(*_, sleep=time.sleep):
            sleep(0.002)
            return False

        class Slow:
            def __index__(self):
                return int(nap())

        # The thread is then inside Python code, under the extension's frames, when it is ended.
        millpond.Error.__init__ = lambda *_: nap() or None
        millpond.set_memory_limit("cpu", "64MiB")
        millpond.set_out_of_memory_handler("cpu", nap)
        PROBLEM = millpond.PlanProblem(
            [millpond.PlanBuffer(lower=0, upper=1, size=3, alignment=n) for n in (5, 7, 11)]
        )

        def churn():
            while True:
                try:
                    {call}
                except millpond.Error:
                    pass

        class SlowToExit:
            def __del__(self, sleep=time.sleep):
                sleep(0.05)

        threading.Thread(target=churn, daemon=True).start()
        time.slow_to_exit = SlowToExit()
        time.sleep(0.05)
    """)
    assert done.stderr == ""


@pytest.mark.cuda
def test_a_forked_child_keeps_the_cpu():
    programs.run("""
        import os
        import millpond, pytest
        buffer = millpond.DeviceMemoryBuffer(4, "cuda")
        pinned = millpond.HostMemoryBuffer(4, "cuda")
        millpond.upload_async(buffer, pinned, 0)
        if os.fork() == 0:
            millpond.upload(millpond.DeviceMemoryBuffer(4, "cpu"), b"pond")
            with pytest.raises(millpond.InvalidStateError, match="forked"):
                millpond.upload(buffer, b"pond")
            os._exit(0)
        assert os.wait()[1] == 0
    """)


def test_the_stub_names_what_the_extension_has():
    stub = Path(millpond.__file__).with_name("_core.pyi").read_text()
    for name in dir(millpond._core):
        assert name.startswith("_") or any(f"{name}{end}" in stub for end in "(:"), name
    assert Path(millpond.__file__).with_name("py.typed").exists()
