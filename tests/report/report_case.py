"""Runs the command, which $MILLPOND names, in a new folder for each test."""

import os
import subprocess
import tempfile
import unittest
from pathlib import Path

SOURCE = Path(__file__).resolve().parents[2]
MIB = 1 << 20
TRACE = b"action,id,size,stream\n"
PLAN = b"id,lower,upper,size,offset\n"

# `row` outlives its parent, and `guest` lies in the gap of `cache`.
SHAPES = b"""id,lower,upper,size,offset,gaps,alias,alias_offset,memory
input,0,3,4096,8192,,,,sram
row,2,9,2048,9216,,input,1024,sram
cache,0,9,8192,0,3-6@0:1024,,,sram
guest,3,5,4096,4096,,,,sram
far,0,9,100,900,,,,hbm
"""


class ReportCase(unittest.TestCase):
    def setUp(self) -> None:
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        self.folder = Path(folder.name)
        self.input = self.folder / "in.csv"
        self.page = self.folder / "page.html"

    def millpond(self, *arguments: str | Path, **env: str) -> subprocess.CompletedProcess[bytes]:
        command = [os.environ["MILLPOND"], *arguments]
        return subprocess.run(command, cwd=self.folder, env=os.environ | env, capture_output=True)

    def report(self, text: bytes, *more: str, **env: str) -> subprocess.CompletedProcess[bytes]:
        self.input.write_bytes(text)
        return self.millpond("report", self.input, "-o", self.page, *more, **env)
