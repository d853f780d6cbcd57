"""Which lines `millpond report` blames, and which it says keep growing. Needs no browser."""

import json
import os
import shutil
import subprocess
import unittest
from random import Random

from recording import TORCH, Recording, serving, training
from report_case import MIB, SOURCE, ReportCase


def places(entries):
    return [f"{os.path.basename(entry['file'])}:{entry['line']}" for entry in entries]


class SourcesCase(ReportCase):
    def summary(self, text, **env):
        done = self.report(text, "--json", **env)
        self.assertEqual(done.returncode, 0, done.stderr)
        return json.loads(done.stdout)

    def growing(self, trace):
        return places(self.summary(trace.text())["growing_lines"])


class Growth(SourcesCase):
    def test_training(self):
        leaks = {None: [], "loss": ["train.py:21"], "graph": ["model.py:7"]}
        for steps, setup in ((5, 0), (6, 100), (40, 0), (20, 1200)):
            for leak, lines in leaks.items():
                with self.subTest(steps=steps, leak=leak):
                    self.assertEqual(self.growing(training(steps, Random(1), leak, setup)), lines)
        self.assertEqual(self.growing(training(2, Random(1))), [])
        self.assertEqual(self.growing(training(20, Random(1), "history")), ["train.py:24"])

    def test_a_rare_small_leak_in_a_busy_helper(self):
        for seed in range(3):
            self.assertEqual(self.growing(serving(100, Random(seed))), [])
            self.assertEqual(self.growing(serving(100, Random(seed), 0.2)), ["buffers.py:3"])

    def test_a_helpers_gain_leaves_out_its_temporaries(self):
        trace = Recording()
        for _ in range(50):
            temporary = trace.allocate(MIB, "a.py:1", "helper.py:1")
            trace.allocate(100, "a.py:2", "helper.py:1")
            trace.free(temporary)
        self.assertIn(
            b"by 4.88 KiB, at helper.py:1 in f, from a.py:2", self.report(trace.text()).stdout
        )

    def test_a_cache_that_has_filled(self):
        trace, cache = Recording(), []
        for _ in range(100):
            trace.free(trace.allocate(MIB, "a.py:1"))
            cache.append(trace.allocate(MIB, "a.py:2"))
            if len(cache) > 70:
                trace.free(cache.pop(35))
        self.assertEqual(self.growing(trace), [])

    def test_loading_is_no_growth_once_it_ends(self):
        trace = Recording()
        for _ in range(300):
            staged = trace.allocate(MIB, "load.py:1")
            trace.allocate(MIB, "load.py:2")
            trace.free(staged)
        self.assertEqual(self.growing(trace), ["load.py:2"])
        for _ in range(50):
            trace.free(trace.allocate(MIB, "run.py:1"))
        self.assertEqual(self.growing(trace), [])

    def test_a_leak_that_is_freed_before_the_last_allocations(self):
        trace = training(20, Random(1), "graph")
        trace.allocate(4, "train.py:99")
        self.assertEqual(self.growing(trace), ["model.py:7"])

    def test_a_program_that_only_allocates(self):
        trace = Recording()
        blocks = [trace.allocate(MIB, "a.py:1") for _ in range(50)]
        [line] = self.summary(trace.text())["growing_lines"]
        self.assertEqual(line["gained_bytes"], 50 * MIB)
        trace.free(*blocks)
        self.assertEqual(self.growing(trace), [])
        trace.rows.insert(-len(blocks), b"refuse,,1,0,,cuda:0")
        self.assertEqual(self.growing(trace), ["a.py:1"])


class Blame(SourcesCase):
    def test_the_line_nearest_to_the_user_is_blamed(self):
        package = "/usr/lib/python3/dist-packages/vllm/worker.py:2"
        standard = "/usr/lib/python3.12/contextlib.py:3"
        launcher = ("/env/bin/vllm", 8, "<module>")
        allocator = ("CUDACachingAllocator.cpp", 0, "c10::cuda::malloc(int)")
        node = ("", 0, "torch::autograd::generated::MmBackward0::apply()")
        cases = {
            "b.py:2 f": ("a.py:1", TORCH, "b.py:2", package, standard, TORCH, allocator),
            "worker.py:2 f": (launcher, "<frozen runpy>:1", package, TORCH),
            "a.py:1 f": ("a.py:1", "/src/pytorch/torch/nn/init.py:4", "Objects/call.c:9"),
            "t.py:1 f": ("/home/millpond/t.py:1", TORCH),
            f":0 {node[2]}": (("", 0, "start_thread"), node, allocator),
            "main.cpp:5 f": ("main.cpp:5", ("v.h", 3, "void std::vector<a::B>::resize<int>(int)")),
            ":0 ": (),
        }
        trace = Recording()
        for index, frames in enumerate(cases.values()):
            trace.allocate(100 - index, *frames)
        lines = self.summary(trace.text())["peak_lines"]
        found = zip(places(lines), lines, strict=True)
        self.assertEqual([f"{place} {line['function']}" for place, line in found], list(cases))

    def test_a_terminal_gets_only_text(self):
        trace = Recording()
        trace.allocate(1, (b"\x1b[2J\n\xff\xc2\x9b" + "é\u202e.py".encode(), 1, b"\x07"))
        printed = self.report(trace.text()).stdout.decode()
        self.assertIn(r"at \x1B[2J\x0A\xFF\xC2\x9Bé\xE2\x80\xAE.py:1 in \x07", printed)

    def test_retries_are_one_refusal_and_other_commands_pass_over_it(self):
        trace = Recording()
        block = trace.allocate(MIB, "a.py:1")
        trace.refuse(2 * MIB, "a.py:2")
        trace.free(block)
        trace.allocate(2 * MIB, "a.py:2")
        for _ in range(3):
            trace.refuse(1 << 60, "a.py:3")
        refusals = self.summary(trace.text())["refusals"]
        self.assertEqual(
            [(each["line"], each["size_bytes"], each["served_on_retry"]) for each in refusals],
            [(2, 2 * MIB, True), (3, 1 << 60, False)],
        )
        replay = self.millpond("replay", self.input, "--device", "cpu", "--json")
        self.assertEqual(json.loads(replay.stdout)["peak_live_bytes"], 2 * MIB)
        self.assertEqual(
            json.loads(self.millpond("plan", self.input, "--json").stdout)["buffers"], 2
        )

    def test_a_very_deep_stack_with_a_block_at_each_level(self):
        trace = Recording()
        trace.allocate(1, "a.py:1")
        for depth in range(3, 20_000):
            trace.rows.append(b"stack,%d,,,,,,%d,2" % (depth, depth - 1))
            trace.rows.append(b"allocate,%d,1,0,,cuda:0,,%d" % (depth, depth))
        self.assertEqual(self.growing(trace), ["a.py:1"])
        self.assertLess(self.page.stat().st_size, 2 * self.input.stat().st_size)

    def test_a_binary_that_is_no_plain_file_is_not_opened(self):
        os.mkfifo(self.folder / "pipe")
        trace = Recording()
        trace.allocate(1, (self.folder / "pipe", "", "", 255))
        summary = self.summary(trace.text())
        self.assertEqual(places(summary["peak_lines"]), ["pipe+0xff:0"])
        self.assertIn('"pipe" is not here', summary["warnings"][0])


class Native(SourcesCase):
    def record(self, *arguments):
        self.program = shutil.copy(os.environ["LEAKY_SERVER"], self.folder / "a server")
        settings = {"MILLPOND_TRACE": str(self.input), "MILLPOND_STACKS": "1"}
        subprocess.run([self.program, *arguments], env=os.environ | settings, check=True)
        return self.input.read_bytes()

    def line(self, comment):
        lines = (SOURCE / "tests/report/leaky_server.cpp").read_text().splitlines()
        [number] = [n for n, line in enumerate(lines, 1) if line.endswith(f"// {comment}")]
        return f"leaky_server.cpp:{number}"

    def test_a_leak_is_named_by_file_and_line(self):
        summary = self.summary(self.record("leak"))
        self.assertEqual(places(summary["growing_lines"]), [self.line("scratch")])
        self.assertEqual(places(summary["peak_lines"]), [self.line("scratch"), self.line("helper")])
        self.assertEqual((len(summary["refusals"]), len(summary["warnings"])), (1, 1))
        self.assertIn("was refused", summary["warnings"][0])
        self.assertEqual(self.summary(self.record())["growing_lines"], [])

    def test_without_the_tool_or_the_same_build_there_are_offsets(self):
        text = self.record("leak")
        for cause, summary in (
            ("binutils", self.summary(text, PATH="")),
            ("rebuilt", self.summary(text.replace(b",gnu:", b",gnu:00"))),
        ):
            self.assertIn(cause, summary["warnings"][1])
            self.assertRegex(places(summary["growing_lines"])[0], r"^a server\+0x[0-9a-f]+:0$")


if __name__ == "__main__":
    unittest.main()
