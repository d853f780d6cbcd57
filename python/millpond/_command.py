"""Starts the `millpond` command, a program that lies inside the package."""

import os
import signal
import sys
from typing import NoReturn

from millpond import _convert_command, _core

_ABSENT = """\
This package has only `run` and `convert`. The rest need CLI11 and nlohmann/json, which its build
neither found nor could download. Build it again, with pip install --force-reinstall --no-cache-dir,
on a network or after one of
  apt-get install libcli11-dev nlohmann-json3-dev
  conda install -c conda-forge cli11 nlohmann_json"""


def _built(*names: str) -> str:
    """The path of a file that the package's build made, or "" if it made none."""
    # In an editable install, what was built is not beside the Python files.
    path = os.path.join(os.path.dirname(_core.__file__), *names)
    return path if os.path.exists(path) else ""


def _run(words: list[str]) -> int:
    """Needs no command, and gives local scripts to this very interpreter."""
    return _core.launch(
        [os.fsencode(word) for word in words],
        os.fsencode(sys.executable),
        os.fsencode(os.path.join(os.path.dirname(__file__), "_startup")),
        os.fsencode(_built("lib", "libmillpond_preload.so")),
    )


def _stand_in(words: list[str]) -> NoReturn:
    """For a package that was built without the program."""
    if words[:1] == ["--version"]:
        print(f"millpond {_core.version}")
    elif words[:1] in (["-h"], ["--help"]):
        listed = "".join(f"  {name:9}{summary}\n" for name, summary in _core.subcommands.items())
        print(f"Usage: millpond SUBCOMMAND\n\nSubcommands:\n{listed}\n{_ABSENT}")
    else:
        sys.exit(f"millpond: {_ABSENT}")
    sys.exit(0)


def main() -> NoReturn:
    """Replaces this process with the command, which gets the arguments in `sys.argv`."""
    words = sys.argv[1:]
    if words[:1] == ["convert"]:
        sys.exit(_convert_command.main(words[1:]))
    # Python ignores these, and the command would inherit that.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    if words[:1] == ["run"]:
        sys.exit(_run(words[1:]))
    if not (program := _built("bin", "millpond")):
        _stand_in(words)
    # The program comes back to this interpreter to read a snapshot.
    os.execve(program, ["millpond", *words], {**os.environ, "_MILLPOND_PYTHON": sys.executable})
