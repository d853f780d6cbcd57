"""`python -m millpond run` leaves a program as it is."""

import os
import signal
import subprocess
import sys

import pytest

from millpond import _core

PRELOAD = os.path.join(os.path.dirname(_core.__file__), "lib", "libmillpond_preload.so")


def millpond(*arguments, **options):
    command = [sys.executable, "-m", "millpond", *arguments]
    return subprocess.run(command, capture_output=True, text=True, **options)


def test_the_script_gets_its_arguments_folder_and_exit_status(tmp_path):
    (tmp_path / "beside.py").write_text("status = 7")
    script = tmp_path / "a script.py"
    script.write_text(
        "import sys, beside\n"
        "print(__name__, sys.argv[1:], {'torch', 'cupy', 'millpond'} & set(sys.modules))\n"
        "sys.exit(beside.status)"
    )
    done = millpond("run", script, "--help", "b c")
    assert (done.returncode, done.stdout) == (7, "__main__ ['--help', 'b c'] set()\n")


def test_the_users_own_path_and_sitecustomize_still_count_in_a_nested_run(tmp_path):
    (tmp_path / "sitecustomize.py").write_text("import builtins; builtins.mark = 'mine'")
    nested = ["run", "-m", "millpond", "run", "-c", "print(mark)"]
    done = millpond(*nested, env={**os.environ, "PYTHONPATH": str(tmp_path)})
    assert (done.stdout, done.stderr) == ("mine\n", "")


def test_importing_cupy_switches_it_over_and_starts_no_cuda(tmp_path):
    (tmp_path / "cupy.py").write_text(
        "from unittest import mock\n"
        "cuda, pool = mock.MagicMock(MemoryPool=object), mock.Mock()\n"
        "get_default_memory_pool = lambda: pool\n"
    )
    program = """if True:
        import cupy
        cupy.cuda.set_allocator.assert_called()
        assert not cupy.pool.mock_calls and not cupy.cuda.runtime.getDevice.called
        assert "libcuda" not in open("/proc/self/maps").read()
    """
    environment = {**os.environ, "PYTHONPATH": str(tmp_path), "CUDA_VISIBLE_DEVICES": ""}
    done = millpond("run", "-c", program, env=environment)
    assert (done.returncode, done.stderr) == (0, "")


def test_no_program_is_bad_usage():
    done = millpond("run")
    assert done.returncode == 2 and "usage" in done.stderr


def test_a_command_on_the_path_gets_the_signals_that_a_shell_would_give_it():
    if not os.path.exists(PRELOAD):
        pytest.skip("this build has no CUDA")
    done = millpond("run", "sh", "-c", "echo $LD_PRELOAD; kill -PIPE $$; echo ignored")
    assert (done.returncode, done.stdout) == (-signal.SIGPIPE, PRELOAD + "\n")


def test_an_argument_need_not_be_utf8():
    done = millpond("run", "-c", "import os, sys; print(os.fsencode(sys.argv[1]))", b"\xff")
    assert done.stdout == "b'\\xff'\n"


def test_an_interpreter_without_the_package_says_that_it_is_not_switched_over(tmp_path):
    (tmp_path / "cupy.py").touch()
    program = "import sys; sys.modules['millpond'] = None; import cupy"
    done = millpond("run", "-c", program, cwd=tmp_path)
    assert done.returncode == 0 and "lacks the millpond package" in done.stderr


@pytest.mark.cuda
def test_another_librarys_last_release_leaves_the_programs_pinned_memory():
    program = """if True:
        import ctypes, millpond
        cuda, context = ctypes.CDLL("libcuda.so.1"), ctypes.c_void_p()
        assert cuda.cuInit(0) == cuda.cuDevicePrimaryCtxRetain(ctypes.byref(context), 0) == 0
        pinned = millpond.HostMemoryBuffer(1 << 20, "cuda")
        assert cuda.cuDevicePrimaryCtxRelease_v2(0) == 0
        flags, active = ctypes.c_uint(), ctypes.c_int()
        cuda.cuDevicePrimaryCtxGetState(0, ctypes.byref(flags), ctypes.byref(active))
        print(active.value)
    """
    done = millpond("run", "--preload", "-c", program)
    assert (done.stdout, done.stderr) == ("1\n", "")


@pytest.mark.cuda
def test_preloaded_calls_share_the_pool_and_its_limit_but_take_no_tag():
    program = """if True:
        import ctypes
        cuda, context, block = ctypes.CDLL("libcuda.so.1"), ctypes.c_void_p(), ctypes.c_void_p()
        assert cuda.cuInit(0) == cuda.cuDevicePrimaryCtxRetain(ctypes.byref(context), 0) == 0
        assert cuda.cuCtxSetCurrent(context) == 0
        size = ctypes.c_size_t(600 << 20)
        assert cuda.cuMemAlloc_v2(ctypes.byref(block), size) == cuda.cuMemFree_v2(block) == 0

        import millpond
        with millpond.tag_scope("weights"):
            own = millpond.DeviceMemoryBuffer(600 << 20, "cuda")
            assert cuda.cuMemAlloc_v2(ctypes.byref(block), size) == 2
            millpond.sleep_tag("cuda", "weights", "drop")
            assert cuda.cuMemAlloc_v2(ctypes.byref(block), size) == 0
        print(millpond.pool_stats("cuda").live_bytes >> 20)
    """
    done = millpond("run", "--preload", "--limit", "1GiB", "-c", program)
    assert (done.stdout, done.stderr) == ("600\n", "")
