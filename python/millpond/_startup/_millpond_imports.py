"""Adds a step to the import of a library.

Python loads this at its start under `run`, before the package, so it imports none of Millpond.
"""

from __future__ import annotations

import importlib.machinery
import sys
from collections.abc import Callable, Sequence
from types import ModuleType


class _Finder:
    """Finds a module as the other finders would, and calls `step` when it has been run."""

    def __init__(self, name: str, step: Callable[[], None]) -> None:
        self._name, self._step = name, step

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> importlib.machinery.ModuleSpec | None:
        if name != self._name:
            return None
        later = sys.meta_path[sys.meta_path.index(self) + 1 :]
        spec = next(filter(None, (each.find_spec(name, path, target) for each in later)), None)
        if spec is None or spec.loader is None:
            return spec
        execute = spec.loader.exec_module

        def execute_and_step(module: ModuleType) -> None:
            execute(module)
            if module.__name__ == name:
                self._step()

        spec.loader.exec_module = execute_and_step  # type: ignore[method-assign]
        return spec


def after_import(name: str, step: Callable[[], None]) -> None:
    """Calls `step` now if the module has been imported, and otherwise at the end of its import."""
    if sys.modules.get(name) is not None:
        step()
    else:
        sys.meta_path.insert(0, _Finder(name, step))
