"""scikit-build-core, which here also asks for CUDA's headers on a machine with no toolkit.

Most users of PyTorch and CuPy have only the driver, and the library needs no more at run time.
"""

import platform
import re
import subprocess
from typing import Any

from scikit_build_core import build
from scikit_build_core.build import (
    build_editable,
    build_sdist,
    build_wheel,
    get_requires_for_build_sdist,
    prepare_metadata_for_build_editable,
    prepare_metadata_for_build_wheel,
)

__all__ = [
    "build_editable",
    "build_sdist",
    "build_wheel",
    "get_requires_for_build_editable",
    "get_requires_for_build_sdist",
    "get_requires_for_build_wheel",
    "prepare_metadata_for_build_editable",
    "prepare_metadata_for_build_wheel",
]


def get_requires_for_build_wheel(config_settings: Any = None) -> list[str]:
    return [*build.get_requires_for_build_wheel(config_settings), *_header_packages()]


def get_requires_for_build_editable(config_settings: Any = None) -> list[str]:
    return [*build.get_requires_for_build_editable(config_settings), *_header_packages()]


def _header_packages() -> list[str]:
    if platform.machine() not in ("x86_64", "aarch64") or platform.libc_ver()[0] != "glibc":
        return []
    return [] if _has_toolkit() else ["nvidia-cuda-runtime==13.0.*", "nvidia-cuda-crt==13.0.*"]


def _has_toolkit() -> bool:
    try:
        banner = subprocess.check_output(["nvcc", "--version"], text=True)
    except (OSError, subprocess.CalledProcessError):
        return False
    release = re.search(r"release (\d+)\.(\d+)", banner)
    return release is not None and (int(release[1]), int(release[2])) >= (12, 5)
