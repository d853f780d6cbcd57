"""Runs Python source as a program of its own."""

import os
import subprocess
import sys
import tempfile
import textwrap
from pathlib import Path

import cuda_driver


def run(source, **environment):
    """Requires success, and gives the finished process."""
    if cuda_driver.kind() == "fake":
        # The program has no thread to keep the fake's queues running.
        environment["FAKE_CUDA_CONCURRENT"] = "1"
    with tempfile.TemporaryDirectory() as folder:
        program = Path(folder, "program.py")
        program.write_text(textwrap.dedent(source))
        done = subprocess.run(
            [sys.executable, program],
            cwd=folder,
            env={**os.environ, **environment},
            capture_output=True,
            text=True,
            timeout=600,
        )
    assert done.returncode == 0, done.stdout + done.stderr
    return done
