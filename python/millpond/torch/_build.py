"""Compiles the allocator against the installed PyTorch, and keeps the result."""

from __future__ import annotations

import fcntl
import hashlib
import os
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import torch

from millpond import _core
from millpond._errors import NotFoundError, NotSupportedError

_SOURCES = Path(__file__).parent / "csrc"
_PACKAGE = Path(_core.__file__).parent
_TORCH = Path(torch.__file__).parent


def _compiler() -> list[str]:
    named = shlex.split(os.environ.get("CXX", ""))
    for command in [named] if named else [["c++"], ["g++"], ["clang++"]]:
        if shutil.which(command[0]):
            return command
    wanted = f"CXX names {named[0]}, which was not found" if named else "none was found"
    raise NotFoundError(
        "Millpond builds its PyTorch allocator at first use and needs a C++20 compiler, but "
        f"{wanted}. Install one (on Debian or Ubuntu: apt install g++), or set CXX."
    )


def _header_folders() -> Iterator[Path]:
    for variable in ("CUDA_HOME", "CUDA_PATH"):
        if os.environ.get(variable):
            yield Path(os.environ[variable], "include")
    yield from sorted(_TORCH.parent.glob("nvidia/*/include"))
    if nvcc := shutil.which("nvcc"):
        yield Path(nvcc).resolve().parents[1] / "include"
    yield from (Path("/usr/local/cuda/include"), Path("/usr/include"))
    yield _TORCH.parent / "triton/backends/nvidia/include"


def _cuda_headers() -> list[Path]:
    """The runtime's headers for PyTorch's CUDA, and then `crt/`, which wheels ship apart."""
    major = int(str(torch.version.cuda).split(".")[0])

    def has_runtime(folder: Path) -> bool:
        header = folder / "cuda_runtime_api.h"
        text = header.read_text(errors="replace") if header.is_file() else ""
        version = re.search(r"#define\s+CUDART_VERSION\s+(\d+)", text)
        return version is not None and int(version[1]) // 1000 == major

    runtime = next(filter(has_runtime, _header_folders()), None)
    crt = next((each for each in _header_folders() if (each / "crt/host_config.h").is_file()), None)
    if runtime is None or crt is None:
        raise NotFoundError(
            f"Millpond needs the headers of CUDA {major} to build its PyTorch allocator. "
            "Install that toolkit, and set CUDA_HOME if it is not in /usr/local/cuda."
        )
    # Naming the system's own folder would upset the order of the standard headers.
    return [folder for folder in (runtime, crt) if folder != Path("/usr/include")]


def loaded(*stems: str) -> list[str]:
    """The copies of these libraries that this process has loaded, so that no second one is."""
    with open("/proc/self/maps") as maps:
        paths = {Path(line[line.index("/") :].rstrip("\n")) for line in maps if "/" in line}
    return sorted(str(path) for path in paths if re.split(r"[.-]", path.name)[0] in stems)


def _sources(pattern: str) -> list[Path]:
    return sorted(_SOURCES.rglob(pattern))


def _compile(output: Path) -> None:
    if not (_PACKAGE / "include/millpond/cuda.h").exists():
        raise NotSupportedError("this build of Millpond was made without the CUDA toolkit")
    command = [*_compiler(), "-std=c++20", "-O2", "-DNDEBUG", "-shared", "-fPIC"]
    command += [
        "-fvisibility=hidden",
        f"-D_GLIBCXX_USE_CXX11_ABI={torch.compiled_with_cxx11_abi():d}",
    ]
    for folder in (_SOURCES, _PACKAGE / "include", _TORCH / "include", *_cuda_headers()):
        command += ["-isystem", str(folder)]
    command += ["-o", str(output), "-x", "c++", "-", "-x", "none"]
    command += loaded("libmillpond", "libc10", "libc10_cuda", "libtorch_cpu", "libcudart")
    # As one unit, since nearly all of the time goes to PyTorch's headers.
    unit = "".join(f"#include <{source.relative_to(_SOURCES)}>\n" for source in _sources("*.cpp"))
    if sys.stderr is not None and sys.stderr.isatty():
        print("millpond: compiling the allocator for this PyTorch, once", file=sys.stderr)
    done = subprocess.run(command, input=unit, capture_output=True, text=True, check=False)
    if done.returncode != 0:
        raise NotSupportedError(
            f"Millpond's allocator did not compile against PyTorch {torch.__version__}:\n"
            f"{shlex.join(command)}\n{done.stderr[:4000]}"
        )


def _fingerprint() -> str:
    digest = hashlib.sha256(f"{torch.__version__} {torch.version.git_version} {_TORCH}".encode())
    for path in sorted([Path(__file__), *_sources("*.*"), *_PACKAGE.glob("include/**/*.h")]):
        digest.update(path.read_bytes())
    return digest.hexdigest()[:24]


def _cache_folder(library_name: str) -> Path:
    folder = Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"), "millpond")
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        if os.access(folder, os.W_OK) or (folder / library_name).exists():
            return folder
    except OSError:
        pass
    # Never a shared, predictable path: another user could put code there.
    return Path(tempfile.mkdtemp(prefix="millpond-"))


def allocator_library() -> Path:
    """The built allocator. Of several processes that start together, one compiles it."""
    name = f"torch-{_fingerprint()}.so"
    library = _cache_folder(name) / name
    if not library.exists():
        with open(library.with_suffix(".lock"), "w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not library.exists():
                with tempfile.TemporaryDirectory(dir=library.parent) as scratch:
                    _compile(Path(scratch, name))
                    Path(scratch, name).replace(library)
    return library
