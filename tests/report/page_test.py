"""Uses the page as a reader would, in headless Chromium."""

import sys
import tempfile
import unittest
from pathlib import Path
from random import Random

from browser import SHIFT, Browser, find_chromium
from recording import Recording, training
from report_case import MIB, PLAN, SHAPES, SOURCE, TRACE, ReportCase

# Four buffers in a grid, named for their corners.
GRID = PLAN + b"sw,0,50,4096,0\nse,50,100,4096,0\nnw,0,50,4096,4096\nne,50,100,4096,4096\n"

# As in the file, and as shown.
NAMES = {
    b"</script><script>alert(1)</script>": "</script><script>alert(1)</script>",
    b"<!--<script>": "<!--<script>",
    b"<img src=x onerror=alert(1)>": "<img src=x onerror=alert(1)>",
    b"a\"b'c\\d&amp;%41`${x}`": "a\"b'c\\d&amp;%41`${x}`",
    b"bad\xff\xc3(\xed\xa0\x80": "bad\\xFF\\xC3(\\xED\\xA0\\x80",
    b"bell\x07\x1b[0m\nnext": "bell\\u{7}\\u{1B}[0m\\u{A}next",
    "a\u202eb\u2028c".encode(): "a\\u{202E}b\\u{2028}c",
    "重み שלום 🙂".encode(): "重み שלום 🙂",
    b"__proto__": "__proto__",
    ("x" + "é" * 100_000).encode(): "x" + "é" * 127 + "…",
}


def quoted(name):
    return b'"' + name.replace(b'"', b'""') + b'"'


class Page(ReportCase):
    @classmethod
    def setUpClass(cls):
        profile = tempfile.TemporaryDirectory(ignore_cleanup_errors=True)
        cls.addClassCleanup(profile.cleanup)
        cls.browser = Browser(find_chromium(), Path(profile.name))
        cls.addClassCleanup(cls.browser.close)

    def tearDown(self):
        problems, self.browser.problems = self.browser.problems, []
        self.assertEqual(problems, [])
        self.assertEqual(self.browser.requests, [self.page.as_uri()])

    def show(self, text):
        done = self.report(text)
        self.assertEqual(done.returncode, 0, done.stderr)
        self.browser.open(self.page)

    def texts(self, selector):
        found = f"[...document.querySelectorAll({selector!r})]"
        return self.browser.evaluate(f"{found}.map(node => node.textContent)")

    def act(self, selector, statement):
        self.browser.evaluate(f"{{const it = document.querySelector({selector!r}); {statement}}}")
        self.browser.settle()

    def point(self, x, y):
        """At those fractions of the map, from its lower left."""
        box = self.browser.evaluate(
            "document.getElementById('map').getBoundingClientRect().toJSON()"
        )
        return box["left"] + x * box["width"], box["bottom"] - y * box["height"]

    def name_at(self, x, y):
        self.browser.mouse("mouseMoved", self.point(x, y))
        return self.texts("#tip b")[0]

    def corners(self):
        return " ".join(self.name_at(x, y) for y in (0.2, 0.85) for x in (0.15, 0.9))

    def map_pixels(self):
        return self.browser.evaluate("document.getElementById('map').toDataURL()")

    def test_a_real_trace(self):
        self.show((SOURCE / "traces/segment_two_streams.csv").read_bytes())
        self.assertEqual(self.texts("#figures dd")[0], "2.21 GiB")
        self.assertIn("at the peak, event 2,546", self.texts("#moment-title")[0])
        self.assertEqual(len(self.texts("#largest tbody tr")), 15)
        before = self.map_pixels()
        self.act("#colouring", "it.value = 'Stream'; it.dispatchEvent(new Event('change'))")
        self.assertIn("stream 0", self.texts("#map-legend li"))
        self.assertNotEqual(self.map_pixels(), before)

    def test_totals_follow_the_moment(self):
        rows = [("allocate", "a", 3, 7, "kv"), ("allocate", "b", 2, 9, "kv")]
        rows += [("allocate", "c", 4, 9, ""), ("free", "a", 3, 7, "")]
        lines = (
            f"{action},{name},{size * MIB},{stream},{tag},{1000 * step}\n"
            for step, (action, name, size, stream, tag) in enumerate(rows)
        )
        self.show(b"action,id,size,stream,tag,time_ns\n" + "".join(lines).encode())
        self.assertEqual(self.texts("#largest button"), ["c", "a", "b"])
        self.assertEqual(self.texts("#by-stream td")[:4], ["9", "2", "6.00 MiB", "66.7%"])
        self.assertEqual(self.texts("#by-tag td")[:4], ["kv", "2", "5.00 MiB", "55.6%"])
        self.assertIn("event 2 (2.00 µs)", self.texts("#moment-title")[0])
        self.browser.drag(self.point(0.95, 0.5), self.point(0.95, 0.5))
        self.assertEqual(self.texts("#largest button"), ["c", "b"])
        self.act("#axis", "it.value = 'Time'; it.dispatchEvent(new Event('change'))")
        self.act("#to-peak", "it.click()")
        self.assertEqual(self.texts("#largest button"), ["c", "a", "b"])

    def test_a_leak_is_named_on_the_first_screen(self):
        trace = training(20, Random(1), "loss")
        for size in range(1, 99):
            trace.refuse(size * MIB, "train.py:30")
        self.show(trace.text())
        self.assertEqual(self.texts("#growing button"), ["train.py:21"])
        box = "document.querySelector('#growing button').getBoundingClientRect()"
        self.assertLess(self.browser.evaluate(f"{box}.bottom"), 500)
        self.assertIn("Refused 1.00 MiB", self.texts("#refusals li")[0])
        self.show(training(20, Random(1)).text())
        self.assertEqual(self.texts("#growing-title"), ["No line keeps growing"])

    def test_lines_follow_the_moment_and_open_their_stacks(self):
        trace = Recording()
        trace.allocate(MIB, "main.py:1", "a.py:5")
        trace.allocate(2 * MIB, "main.py:2", "a.py:5")
        trace.free(trace.allocate(5 * MIB, "main.py:3"))
        self.show(trace.text())
        unmarked = self.map_pixels()
        trace.refuse(9 * MIB, "main.py:4")
        self.show(trace.text())
        self.assertNotEqual(self.map_pixels(), unmarked)
        self.assertEqual(self.texts("#by-line button"), ["main.py:3", "a.py:5"])
        self.assertEqual(self.texts("#by-line td")[5:], ["2", "3.00 MiB", "37.5%"])
        self.act("#refusals button", "it.click()")
        self.assertEqual(self.texts("#by-line button"), ["a.py:5"])
        self.assertEqual(self.texts("#stacks li"), ["main.py:4 in f"])
        self.act("#by-line button", "it.click()")
        self.assertEqual(self.texts("#stacks li")[1::2], ["main.py:2 in f", "main.py:1 in f"])
        self.assertEqual(self.texts("#found"), ["2 found"])
        self.act("#search", "it.value = 'main.py:3'; it.dispatchEvent(new Event('input'))")
        self.assertEqual(self.texts("#found"), ["1 found"])

    def test_stacks_are_only_ever_text(self):
        trace = Recording()
        frames = [(name + b".py", 1, name) for name in NAMES]
        for index, frame in enumerate(frames * 5):
            trace.allocate(99 - index % len(frames), frame)
        trace.refuse(1, *reversed(frames))
        self.show(trace.text())
        self.act("#refusals button", "it.click()")
        shown = [f"{name}.py:1 in {name}" for name in NAMES.values()]
        self.assertEqual(self.texts("#stacks li")[: len(NAMES) - 1], shown[:-1])
        self.assertTrue(self.texts("#by-line button")[-1].endswith("éé.py:1"))
        self.assertEqual(len(self.texts("script, img")), 2)
        self.assertTrue(self.browser.evaluate("document.body.scrollWidth <= innerWidth"))

    def test_a_recording_that_was_cut_short_says_so(self):
        self.show((SOURCE / "tests/formats/samples/cut.csv").read_bytes())
        self.assertIn("cut short", " ".join(self.texts("#warnings li")))

    def test_hover_zoom_and_pan(self):
        self.show(GRID)
        self.assertEqual(self.corners(), "sw se nw ne")
        self.assertIn("4.00 KiB (4,096 B)", self.texts("#tip dd"))
        self.browser.mouse("mouseWheel", self.point(0.2, 0.5), deltaX=0, deltaY=-300)
        self.assertEqual(self.corners(), "sw sw nw nw")
        self.browser.drag(self.point(0.9, 0.5), self.point(0.4, 0.5))
        self.assertEqual(self.corners(), "sw se nw ne")
        self.act("#zoom-reset", "it.click()")
        self.browser.drag(self.point(0.7, 0.7), self.point(0.9, 0.9), SHIFT)
        self.assertEqual(self.corners(), "ne ne ne ne")

    def test_the_keyboard_alone(self):
        self.show(GRID)
        self.act("#map", "it.focus()")
        self.browser.press("+", "+", "w", "w", *["ArrowRight", "ArrowDown"] * 10)
        self.assertEqual(self.corners(), "se se se se")
        self.browser.press("0", "n", "n")
        self.assertEqual(self.texts("#tip b"), ["nw"])
        self.browser.press(".", "p")
        self.assertEqual(self.texts("#tip b"), ["ne"])

    def test_search_and_theme_repaint(self):
        self.show(GRID)
        pictures = {self.map_pixels()}
        self.act("#search", "it.value = 'W'; it.dispatchEvent(new Event('input'))")
        self.assertEqual(self.texts("#found"), ["2 found"])
        pictures.add(self.map_pixels())
        self.act("#dark", "it.click()")
        self.assertEqual(len(pictures | {self.map_pixels()}), 3)

    def test_memories_gaps_and_aliases(self):
        self.show(SHAPES)
        self.assertEqual(self.name_at(0.5, 0.5), "guest")
        self.assertEqual(self.name_at(0.5, 0.25), "cache")
        self.assertEqual(self.name_at(0.8, 0.8), "row")
        self.assertIn("input", self.texts("#tip dd"))
        self.act("#memories tr:last-child button", "it.click()")
        self.assertEqual(self.texts("#figures dd")[4:6], ["900 B", "900.0% more"])
        self.assertEqual(self.texts("#largest button"), ["far"])

    def test_names_are_only_ever_text(self):
        self.input = self.folder / "<b>&amp;.csv"
        names = [quoted(name) for name in NAMES]
        plan = (b"%s,0,1,%d,%d\n" % (name, 99 - n, 100 * n) for n, name in enumerate(names))
        trace = (b"allocate,%s,%d,0,%s\n" % (name, 99 - n, name) for n, name in enumerate(names))
        for text in (PLAN + b"".join(plan), TRACE[:-1] + b",tag\n" + b"".join(trace)):
            self.show(text)
            self.assertEqual(self.texts("#title"), ["<b>&amp;.csv"])
            self.assertEqual(self.texts("#largest button"), list(NAMES.values()))
            self.act("#map", "it.focus()")
            for shown in NAMES.values():
                self.browser.press("n")
                self.assertEqual(self.texts("#tip b"), [shown])
            self.assertEqual(len(self.texts("script, img")), 2)
            self.assertTrue(self.browser.evaluate("document.body.scrollWidth <= innerWidth"))
        self.assertEqual(self.texts("#by-tag td:first-child"), list(NAMES.values()))

    def test_nothing_to_draw_and_extreme_times(self):
        extreme = PLAN + b"a,%d,%d,8,0\n" % (-(1 << 63), (1 << 63) - 1)
        for text in (PLAN, PLAN + b"a,1,1,8,0\n", TRACE + b"allocate,a,0,0\n", extreme):
            self.show(text)
            self.name_at(0.5, 0.5)
            self.act("#map", "it.focus()")
            self.browser.press("+", "w", ".", "n")
            self.assertNotRegex(self.texts("main")[0], "NaN|undefined|Infinity")
        self.assertIn("9,223,372,036,854,775,807", self.texts("#largest td"))

    def test_the_policy_stops_any_other_script(self):
        self.show(GRID)
        self.page.write_text(self.page.read_text() + "<script>document.title = 'ran'</script>")
        self.browser.open(self.page)
        self.assertEqual(self.browser.evaluate("document.title"), "in.csv – Millpond")
        self.assertIn("Content Security Policy", str(self.browser.problems.pop()))


if __name__ == "__main__":
    if not find_chromium():
        print("Skipped: there is no Chromium; .ci/browser installs it")
        sys.exit(77)
    unittest.main()
