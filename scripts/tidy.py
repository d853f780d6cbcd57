"""Runs clang-tidy on every source that the given builds can compile.

Usage: tidy.py BUILD... [-- PATH...], where the paths limit the check to those files and folders.

Nearly all of clang-tidy's time goes to the system's headers, so the files of a folder that share
their flags are checked as one unit. Only a file that fails alone fails the check, as two in a unit
may just have clashed over a private name.
"""

import json
import os
import re
import shlex
import subprocess
import sys
import tempfile
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).resolve().parent.parent


class Command(NamedTuple):
    directory: str
    flags: tuple[str, ...]


def list_sources(paths: list[str]) -> set[Path]:
    listing = ["git", "ls-files", "-z", "--cached", "--others", "--exclude-standard", "--", *paths]
    names = subprocess.check_output(listing, cwd=ROOT, text=True).split("\0")
    return {ROOT / name for name in names if name.endswith((".c", ".cpp"))}


def sources_in(file: Path) -> list[Path]:
    """The file itself, or those that it includes if CMake made it for a unity build."""
    if file.parent.name != "Unity":
        return [file]
    return [Path(name) for name in re.findall(r'#include "(.*)"', file.read_text())]


def read_commands(builds: list[str]) -> dict[Path, Command]:
    """The first command of each file."""
    commands: dict[Path, Command] = {}
    for build in builds:
        for entry in json.loads(Path(build, "compile_commands.json").read_text()):
            words = shlex.split(entry["command"])
            # CMake ends each command with -o OBJECT -c SOURCE.
            flags = (word for word in words[1 : words.index("-o")] if not word.startswith("-O"))
            command = Command(entry["directory"], tuple(flags))
            for source in sources_in(Path(entry["file"])):
                commands.setdefault(source.resolve(), command)
    return commands


def find_faults(sources: list[Path], command: Command) -> str:
    """What clang-tidy has against the files as one unit, or nothing."""
    with tempfile.NamedTemporaryFile("w", suffix=sources[0].suffix) as unit:
        unit.writelines(f'#include "{source}"\n' for source in sources)
        unit.flush()
        # The sources are headers to clang-tidy now, so no header but the system's is filtered out.
        options = ["--quiet", f"--config-file={ROOT / '.clang-tidy'}", "--header-filter=.*"]
        main_file = unit.name if len(sources) > 1 else sources[0]
        run = subprocess.run(
            ["clang-tidy", *options, main_file, "--", *command.flags, "-ferror-limit=0"],
            cwd=command.directory,
            capture_output=True,
            text=True,
        )
    if run.returncode == 0:
        return ""
    return f"{run.stdout}{run.stderr}clang-tidy ended with {run.returncode} on {sources[0]}\n"


def split_up(unit: list[Path], faults: str, is_remainder: bool) -> list[list[Path]]:
    """Sets apart each file that has a fault; or every file, if the fault is in a header or an
    earlier split did not help."""
    places = {line.split(":")[0] for line in faults.splitlines() if " error: " in line}
    blamed = [source for source in unit if is_remainder or str(source) in places] or unit
    print(f"Checking {len(blamed)} files alone in {unit[0].parent.relative_to(ROOT)}", flush=True)
    rest = [source for source in unit if source not in blamed]
    return ([rest] if rest else []) + [[source] for source in blamed]


def main(arguments: list[str]) -> int:
    split = arguments.index("--") if "--" in arguments else len(arguments)
    commands = read_commands(arguments[:split])
    sources = list_sources(arguments[split + 1 :])
    for source in sorted(sources - commands.keys()):
        print(f"Not checked, as no build here compiles it: {source.relative_to(ROOT)}")

    groups: dict[tuple[tuple[str, ...], str, Command], list[Path]] = defaultdict(list)
    for source in sorted(sources & commands.keys()):
        folder = source.parent.relative_to(ROOT).parts[:2]
        groups[folder, source.suffix, commands[source]].append(source)
    if not groups:
        sys.exit("There is nothing to check")
    units = sorted(groups.values(), key=len, reverse=True)

    def check(unit: list[Path]) -> str:
        return find_faults(unit, commands[unit[0]])

    jobs = int(os.environ.get("CMAKE_BUILD_PARALLEL_LEVEL") or len(os.sched_getaffinity(0)))
    faults = []
    with ThreadPoolExecutor(jobs) as workers:
        while units:
            again = []
            for unit, found in zip(units, workers.map(check, units), strict=True):
                if found and len(unit) > 1:
                    again += split_up(unit, found, unit not in groups.values())
                else:
                    faults.append(found)
            units = again
    print(*faults, sep="", end="")
    print(f"Checked {len(sources & commands.keys())} files in {len(faults)} units")
    return int(any(faults))


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
