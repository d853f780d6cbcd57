"""`python -m millpond run ...` runs a program on Millpond; the rest is the `millpond` command."""

import os
import sys
from pathlib import Path

from millpond import _command

_USAGE = """usage: python -m millpond run (SCRIPT | -m MODULE | -c CODE) [ARGUMENT...]

Runs a Python program, unchanged, with PyTorch and CuPy on Millpond's pool. Each is switched over
when it is imported, in the program and in the Python processes that it starts."""


def _run(arguments: list[str]) -> None:
    if not arguments:
        print(_USAGE, file=sys.stderr)
        sys.exit(2)
    if arguments[0] in ("-h", "--help"):
        print(_USAGE)
        sys.exit(0)
    folders = [str(Path(__file__).parent / "_startup"), os.environ.get("PYTHONPATH", "")]
    environment = {**os.environ, "PYTHONPATH": os.pathsep.join(filter(None, folders))}
    # A new interpreter gives the program exactly the start that it would have had.
    os.execve(sys.executable, [sys.executable, *arguments], environment)


if __name__ == "__main__":
    if sys.argv[1:2] == ["run"]:
        _run(sys.argv[2:])
    else:
        _command.main()
