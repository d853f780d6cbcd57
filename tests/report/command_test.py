"""What `millpond report` writes and refuses. Needs no browser."""

import itertools
import json
import unittest

from report_case import MIB, PLAN, SHAPES, SOURCE, TRACE, ReportCase


class Command(ReportCase):
    def draw(self, text, **env):
        done = self.report(text, "--json", **env)
        self.assertEqual(done.returncode, 0, done.stderr)
        data = self.page.read_text().split('id="data">')[1].split("</script>")[0]
        return json.loads(done.stdout), json.loads(data)["pictures"]

    def assert_refused(self, text, status, words):
        self.page.write_text("old")
        done = self.report(text)
        self.assertEqual((done.returncode, done.stdout), (status, b""), done.stderr)
        self.assertIn(words, done.stderr.decode())
        self.assertEqual(self.page.read_text(), "old")
        self.assertEqual(len(list(self.folder.iterdir())), 2)

    def test_a_real_trace_is_drawn_with_its_views_and_no_overlap(self):
        summary, [pool] = self.draw((SOURCE / "traces/segment_two_streams.csv").read_bytes())
        replay = json.loads(self.millpond("replay", self.input, "--device", "cpu", "--json").stdout)
        for key in ("allocations", "peak_live_bytes"):
            self.assertEqual(summary[key], replay[key])
        self.assertLessEqual(summary["peak_reserved_bytes"], replay["peak_reserved_bytes"])
        curves = (itertools.accumulate(pool[key]) for key in ("live", "reserved"))
        self.assertTrue(all(live <= reserved for live, reserved in zip(*curves, strict=True)))
        self.assertLessEqual(pool["viewsOffset"], summary["peak_reserved_bytes"])
        self.assertLess(pool["viewsOffset"], pool["height"])
        self.assertLess(pool["height"], 2 * summary["peak_reserved_bytes"])

        rows = zip(pool["begins"], pool["ends"], pool["sizes"], pool["offsets"], strict=True)
        self.input.write_bytes(
            PLAN + b"".join(b"%d,%d,%d,%d,%d\n" % (index, *row) for index, row in enumerate(rows))
        )
        checked = self.millpond("check", self.input)
        self.assertEqual(checked.returncode, 0, checked.stderr)

    def test_the_settings_of_the_traced_program_change_nothing(self):
        text = TRACE + b"allocate,a,%d,0\nallocate,b,0,0\nallocate,c,100,1\n" % (8 * MIB)
        settings = {"MILLPOND_LIMIT": "1MiB", "MILLPOND_DEBUG": "1", "MILLPOND_TRACE": "in.csv"}
        self.assertEqual(self.draw(text), self.draw(text, **settings))
        self.assertEqual(self.input.read_bytes(), text)

    def test_the_bound_counts_gaps_and_aliases_rightly(self):
        summary, [sram, hbm] = self.draw(SHAPES)
        self.assertEqual(sram["times"], [0, 2, 3, 5, 6, 9])
        live = list(itertools.accumulate(sram["live"]))
        self.assertEqual(live, [12288, 12288, 1024 + 2048 + 4096, 1024 + 2048, 8192 + 2048])
        self.assertEqual((hbm["height"], hbm["lowerBound"]), (1000, 100))
        self.assertEqual((summary["arena_bytes"], summary["lower_bound_bytes"]), (13288, 12388))

    def test_the_planner_gives_the_same_figures(self):
        done = self.millpond("plan", SOURCE / "plans/resnet50.csv", "-o", "plan.csv", "--json")
        summary, _ = self.draw((self.folder / "plan.csv").read_bytes())
        for key in ("buffers", "arena_bytes", "lower_bound_bytes"):
            self.assertEqual(summary[key], json.loads(done.stdout)[key])

    def test_bad_input_leaves_the_old_page(self):
        self.assert_refused(b"id,lower,upper,size\na,0,1,8\n", 2, "run `millpond plan")
        self.assert_refused(PLAN + b"a,0,2,8,0\nb,1,3,8,4\n", 1, 'overlaps buffer "a" (line 2)')
        self.assert_refused(PLAN + b"a,2,0,8,0\n", 2, "line 2")
        self.assert_refused(TRACE + b"free,a,8,0\n", 2, "line 2")
        self.assert_refused(TRACE + b"allocate,a,%d,0\n" % (1 << 60), 1, "line 2")
        self.assert_refused(b"", 2, "empty")
        self.assert_refused(TRACE + b"\n" * 4_000_000, 2, "limit of 4000000")

    def test_the_input_is_never_overwritten(self):
        self.input.write_bytes(SHAPES)
        self.page.symlink_to(self.input)
        for output in ("./in.csv", self.page):
            done = self.millpond("report", self.input, "-o", output)
            self.assertEqual(done.returncode, 2)
            self.assertIn(b"would overwrite the input", done.stderr)
        self.assertEqual(self.input.read_bytes(), SHAPES)

    def test_standard_output_has_the_page_alone(self):
        self.draw(SHAPES)
        self.assertEqual(
            self.millpond("report", "in.csv", "-o", "-").stdout, self.page.read_bytes()
        )
        both = self.millpond("report", "in.csv", "-o", "-", "--json")
        self.assertEqual(both.returncode, 2)
        self.assertIn("error", json.loads(both.stdout))


if __name__ == "__main__":
    unittest.main()
