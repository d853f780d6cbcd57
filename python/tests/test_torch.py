"""Installing the allocator, each time in a new process. pytorch/ has what it must then do."""

import os
import subprocess
import sys
from pathlib import Path

import programs
import pytest

torch = pytest.importorskip("torch")
if torch.version.cuda is None:
    pytest.skip("needs PyTorch built for CUDA", allow_module_level=True)

SUITE = Path(__file__).parent / "pytorch"
RUN = [sys.executable, "-m", "millpond", "run"]


def test_it_is_built_once_and_starts_no_cuda():
    program = """
        import millpond, torch
        millpond.torch.install()
        millpond.torch.install()
        assert torch.cuda.get_allocator_backend() == "millpond"
        assert not torch.cuda.is_initialized()
    """
    programs.run(program)
    programs.run(program, CXX="no-such-compiler")


def test_a_missing_compiler_is_named(tmp_path):
    program = """
        import millpond, pytest, torch
        with pytest.raises(millpond.NotFoundError, match="compiler.*no-such-compiler"):
            millpond.torch.install()
        assert torch.cuda.get_allocator_backend() == "native"
    """
    programs.run(program, CXX="no-such-compiler", XDG_CACHE_HOME=str(tmp_path))


@pytest.mark.parametrize("first", ["torch", "millpond.torch"])
def test_run_installs_it_at_the_import(first):
    program = f"import {first}, torch; print(torch.cuda.get_allocator_backend())"
    assert subprocess.check_output([*RUN, "-c", program], text=True) == "millpond\n"


@pytest.mark.parametrize(("passed", "has_kernel"), [("", True), ("pinned,copies", False)])
def test_a_variable_leaves_copies_to_pytorch(passed, has_kernel):
    program = f"""
        import millpond, torch
        millpond.torch.install()
        assert torch._C._dispatch_has_kernel_for_dispatch_key("aten::copy_", "CUDA") == {has_kernel}
    """
    programs.run(program, MILLPOND_PASS_THROUGH=passed)


@pytest.mark.gpu
def test_too_late_is_an_error_that_changes_nothing():
    programs.run("""
        import millpond, pytest, torch
        ones = torch.ones(4, device="cuda")
        with pytest.raises(millpond.InvalidStateError, match="before PyTorch first uses CUDA"):
            millpond.torch.install()
        assert (ones + ones).sum() == 8 and torch.cuda.get_allocator_backend() == "native"
    """)


@pytest.mark.gpu
def test_a_step_of_distributed_data_parallel_under_torchrun():
    ranks = min(torch.cuda.device_count(), 2)
    torchrun = [sys.executable, "-m", "torch.distributed.run", f"--nproc-per-node={ranks}"]
    subprocess.run(
        [*torchrun, "--master-addr=127.0.0.1", *RUN[1:], SUITE / "distributed_step.py"],
        env={"NCCL_SOCKET_IFNAME": "lo", **os.environ},
        check=True,
        timeout=300,
    )


@pytest.mark.gpu
@pytest.mark.parametrize("cases", sorted(path.name for path in SUITE.glob("*_cases.py")))
def test_what_pytorch_asks_of_an_allocator(cases):
    pytest_command = [*RUN, "-m", "pytest", "-v", "-p", "no:cacheprovider", "--durations=5"]
    subprocess.run([*pytest_command, SUITE / cases], check=True, timeout=900)


@pytest.mark.parametrize(("options", "warnings"), [([], 1), (["--preload"], 0)])
def test_a_server_that_needs_legacy_ipc_is_told_of_the_preload(tmp_path, options, warnings):
    (folder := tmp_path / "vllm/distributed/device_communicators").mkdir(parents=True)
    (folder / "custom_all_reduce.py").touch()
    program = "import torch, vllm.distributed.device_communicators.custom_all_reduce"
    done = subprocess.run(
        [*RUN, *options, "-c", program], cwd=tmp_path, capture_output=True, text=True, check=True
    )
    assert done.stderr.count("--disable-custom-all-reduce") == warnings


def test_nccl_is_kept_from_registering_every_page():
    program = """
        import millpond, os, pytest, torch
        with pytest.warns(match="has no effect"):
            millpond.torch.install()
        assert os.environ["TORCH_NCCL_USE_TENSOR_REGISTER_ALLOCATOR_HOOK"] == "0"
        assert os.environ["NCCL_GRAPH_REGISTER"] == "0"
    """
    programs.run(program, TORCH_NCCL_USE_TENSOR_REGISTER_ALLOCATOR_HOOK="1")
