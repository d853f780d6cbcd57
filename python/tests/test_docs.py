"""Runs each ```python block of the README and docs/ as a whole program.

A block needs a GPU if it uses CuPy or `millpond.torch`, or names "cuda" without asking
`device_count`. One that names a file, as in ```python examples/a.py, must be a run of its lines.
"""

import ast
import importlib.metadata
import re
import sys
from pathlib import Path

import programs
import pytest

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
BLOCK = re.compile(r"^```python *(\S*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)
ADAPTER = re.compile(r"millpond\.(torch|cupy|executorch)\b")


def needs_gpu(code):
    names_cuda = re.search(r"""["']cuda|\.cuda\b""", code) and "device_count" not in code
    return names_cuda or re.search(r"\bcupy\b|millpond\.torch\b", code)


def blocks():
    for page in PAGES:
        for number, (origin, code) in enumerate(BLOCK.findall(page.read_text()), 1):
            marks = [pytest.mark.gpu] if needs_gpu(code) and not origin else []
            yield pytest.param(origin, code, id=f"{page.name}-{number}", marks=marks)


def imported_packages(code):
    yield from ADAPTER.findall(code)
    for node in ast.walk(ast.parse(code)):
        if isinstance(node, ast.Import):
            yield from (alias.name.partition(".")[0] for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield node.module.partition(".")[0]


@pytest.fixture(scope="module")
def installed():
    # Not by import, which would take a folder of tests for the package of that name.
    return {"millpond", *sys.stdlib_module_names, *importlib.metadata.packages_distributions()}


def stripped(text):
    return "".join(f"\n{line.strip()}" for line in text.splitlines()) + "\n"


@pytest.mark.parametrize(("origin", "code"), list(blocks()))
def test_block(origin, code, installed):
    if origin:
        assert stripped(code) in stripped((ROOT / origin).read_text())
    elif absent := set(imported_packages(code)) - installed:
        pytest.skip(f"needs {', '.join(sorted(absent))}")
    else:
        programs.run(code)


def anchors(page):
    titles = re.findall(r"^#+ (.*)$", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in titles}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists() and (not anchor or anchor in anchors(target)), f"{path}#{anchor}"
