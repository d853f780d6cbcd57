"""Starts the `millpond` command, a program that lies inside the package."""

import os
import signal
import sys
from typing import NoReturn

from millpond import _core

_ABSENT = """\
millpond: this package was built without the command, which needs CLI11 and nlohmann/json.
Install their headers, for example with one of
  apt-get install libcli11-dev nlohmann-json3-dev
  conda install -c conda-forge cli11 nlohmann_json
and then build the package again, with pip install --force-reinstall --no-cache-dir."""


def main() -> NoReturn:
    """Replaces this process with the command, which gets the arguments in `sys.argv`."""
    # In an editable install, what was built is not beside the Python files.
    program = os.path.join(os.path.dirname(_core.__file__), "bin", "millpond")
    if not os.path.exists(program):
        sys.exit(_ABSENT)
    # Python ignores these, and the command would inherit that.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    os.execv(program, ["millpond", *sys.argv[1:]])
