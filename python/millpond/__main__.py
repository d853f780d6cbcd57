"""`python -m millpond` is the `millpond` command, with `run` and `convert` added."""

import os
import sys
from pathlib import Path

from millpond import _command, _convert_command

_USAGE = """usage: python -m millpond run (SCRIPT | -m MODULE | -c CODE) [ARGUMENT...]

Runs a Python program, unchanged, with PyTorch and CuPy on Millpond's pool. Each is switched over
when it is imported, in the program and in the Python processes that it starts."""

_ADDED = """With python -m millpond there are two more subcommands than those below:
  run      Run a Python program with PyTorch and CuPy on the pool
  convert  Turn a memory snapshot of PyTorch into a trace
"""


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
    elif sys.argv[1:2] == ["convert"]:
        sys.exit(_convert_command.main(sys.argv[2:]))
    else:
        if sys.argv[1:] in (["-h"], ["--help"]):
            print(_ADDED, flush=True)
        _command.main()
