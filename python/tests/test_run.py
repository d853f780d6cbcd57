"""`python -m millpond run` leaves a program as it is."""

import os
import subprocess
import sys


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
        "cuda, get_default_memory_pool = mock.Mock(), mock.Mock(side_effect=AssertionError)\n"
    )
    program = """if True:
        import cupy
        cupy.cuda.set_allocator.assert_called()
        assert "libcuda" not in open("/proc/self/maps").read()
    """
    environment = {**os.environ, "PYTHONPATH": str(tmp_path), "CUDA_VISIBLE_DEVICES": ""}
    done = millpond("run", "-c", program, env=environment)
    assert (done.returncode, done.stderr) == (0, "")


def test_no_program_is_bad_usage():
    done = millpond("run")
    assert done.returncode == 2 and "usage" in done.stderr
