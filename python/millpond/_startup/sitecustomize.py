"""Python runs this at its start under `millpond run`, through PYTHONPATH.

It imports nothing heavy, so that the program can still set up its environment first.
"""

from __future__ import annotations

import importlib
import importlib.machinery
import importlib.util
import os
import sys
from functools import partial

from _millpond_imports import after_import

# Neither starts CUDA, so a program may still fork, choose its GPUs, or have none.
_INSTALLERS = {"torch": "install", "cupy": "_set_allocator"}


def _install_in(library: str) -> None:
    # A CPU build has nothing to replace.
    if library == "torch" and sys.modules["torch"].version.cuda is None:
        return
    if importlib.util.find_spec("millpond") is None:
        # The preloaded library serves the framework's own allocator.
        if "libmillpond_preload" not in os.environ.get("LD_PRELOAD", ""):
            print(
                f"millpond: {library} keeps its own allocator, as {sys.executable} lacks the "
                "millpond package; install that, or add --preload",
                file=sys.stderr,
            )
        return
    adapter = importlib.import_module(f"millpond.{library}")
    # If the adapter is what imports the library, it is half made, and its own end comes here again.
    if install := getattr(adapter, _INSTALLERS[library], None):
        install()


def _offer_python_stacks() -> None:
    # The package reads them, and a program on the preloaded library may never import it.
    if (
        os.environ.get("MILLPOND_STACKS")
        and "libmillpond_preload" in os.environ.get("LD_PRELOAD", "")
        and importlib.util.find_spec("millpond") is not None
    ):
        importlib.import_module("millpond")


def _run_the_hidden_sitecustomize() -> None:
    # By name, as `run` may be nested, and from another installation.
    ours = os.path.join("millpond", "_startup")
    others = [folder for folder in sys.path if not folder.endswith(ours)]
    spec = importlib.machinery.PathFinder.find_spec("sitecustomize", others)
    if spec is not None and spec.loader is not None:
        module = sys.modules["sitecustomize"] = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(module)


for _module in ("torch", "cupy", "millpond.torch", "millpond.cupy"):
    after_import(_module, partial(_install_in, _module.removeprefix("millpond.")))
_offer_python_stacks()
_run_the_hidden_sitecustomize()
