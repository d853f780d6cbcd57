"""Python runs this at its start under `python -m millpond run`, through PYTHONPATH.

It imports nothing heavy, so that the program can still set up its environment first.
"""

from __future__ import annotations

import importlib
import importlib.machinery
import importlib.util
import os
import sys
from collections.abc import Sequence
from types import ModuleType


def _install_in(library: str) -> None:
    # A child may be another environment's Python, and a CPU build has nothing to replace.
    if importlib.util.find_spec("millpond") is None:
        return
    if library == "torch" and sys.modules["torch"].version.cuda is None:
        return
    adapter = importlib.import_module(f"millpond.{library}")
    # If the adapter is what imports the library, it is half made, and its own end comes here again.
    if hasattr(adapter, "install"):
        adapter.install()


class _InstallAfterImport:
    """Finds PyTorch and CuPy as the other finders would, and adds a last step to their import."""

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> importlib.machinery.ModuleSpec | None:
        library = name.removeprefix("millpond.")
        if library not in ("torch", "cupy"):
            return None
        later = sys.meta_path[sys.meta_path.index(self) + 1 :]
        spec = next(filter(None, (each.find_spec(name, path, target) for each in later)), None)
        if spec is None or spec.loader is None:
            return spec
        execute = spec.loader.exec_module

        def execute_and_install(module: ModuleType) -> None:
            execute(module)
            if module.__name__ == name:
                _install_in(library)

        spec.loader.exec_module = execute_and_install  # type: ignore[method-assign]
        return spec


def _run_the_hidden_sitecustomize() -> None:
    # By name, as `run` may be nested, and from another installation.
    ours = os.path.join("millpond", "_startup")
    others = [folder for folder in sys.path if not folder.endswith(ours)]
    spec = importlib.machinery.PathFinder.find_spec("sitecustomize", others)
    if spec is not None and spec.loader is not None:
        module = sys.modules["sitecustomize"] = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(module)


sys.meta_path.insert(0, _InstallAfterImport())
_run_the_hidden_sitecustomize()
