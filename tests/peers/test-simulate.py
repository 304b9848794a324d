#!/usr/bin/env python3
# SPDX-License-Identifier: LGPL-2.1-or-later
"""larsctl simulate as a user runs it, judged by the referee, which shares no code with it."""
import collections
import csv
import gzip
import html.parser
import json
import os
import pty
import random
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

PEERS = Path(__file__).resolve().parent
LARSCTL = os.environ.get("LARSCTL", "./larsctl")
DAY = 86400


def score_of(*command: str | Path) -> dict[str, float]:
    score: dict[str, float] = json.loads(subprocess.check_output(command))
    return score


def write_trace(path: Path, count: int, seconds: int, suffix: str = ' "a", é') -> None:
    """Three kinds of VM, which stop coming half way, so that hosts are left to be emptied."""
    rng = random.Random(1)
    with path.open("w", newline="") as file:
        rows = csv.writer(file)
        rows.writerow(["vm", "start", "end", "vcpus", "memory_mib", "group"])
        for i in range(count):
            group, vcpus, mean = rng.choice([("ci", 2, 0.02), ("batch", 8, 0.15), ("db" + suffix, 4, 1)])
            start = rng.randrange(seconds // 2)
            end = start + 1 + int(rng.expovariate(1 / (mean * seconds)))
            rows.writerow([f"vm{i}{suffix}", start if i % 20 else "", end if end < seconds else "", vcpus,
                           vcpus * rng.choice([2048, 4096]), group])


class Page(html.parser.HTMLParser):
    """A report's tags, attributes and runs of text."""

    def __init__(self, path: Path) -> None:
        super().__init__()
        self.tags: set[str] = set()
        self.attributes: set[str] = set()
        self.texts: list[str] = []
        self.feed(path.read_text(encoding="utf-8"))

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        self.tags.add(tag)
        self.attributes.update(name for name, _ in attrs)

    def handle_data(self, data: str) -> None:
        self.texts.append(data.strip())

    def after(self, text: str, count: int = 1) -> list[float]:
        start = self.texts.index(text) + 1
        return [float(cell.replace(",", "")) for cell in self.texts[start:start + count]]


class Simulate(unittest.TestCase):
    def setUp(self) -> None:
        directory = tempfile.TemporaryDirectory()
        self.addCleanup(directory.cleanup)
        self.trace, self.events = Path(directory.name, "trace.csv"), Path(directory.name, "events.csv")
        self.report = Path(directory.name, "report.html")
        write_trace(self.trace, 400, DAY)

    def simulate(self, *flags: str | Path) -> dict[str, float]:
        return score_of(LARSCTL, "simulate", self.trace, "--events", self.events, "--json", "--migration-cost", "2min",
                        *flags)

    def referee(self, *flags: str) -> dict[str, float]:
        return score_of(sys.executable, PEERS / "referee", self.trace, self.events, *flags)

    def assert_agreed(self, ours: dict[str, float], verdict: dict[str, float]) -> None:
        self.assertGreater(ours["migrations"], 0)
        for key, value in verdict.items():
            self.assertAlmostEqual(ours[key], value, delta=0.11, msg=key)

    def test_the_referee_accepts_each_placement_and_gives_the_same_score(self) -> None:
        for placement in "spread", "pack", "lifetime":
            with self.subTest(placement):
                self.assert_agreed(self.simulate("--placement", placement), self.referee("--placement", placement))

    def test_moves_that_ask_for_the_whole_link_share_it(self) -> None:
        ours = self.simulate("--set", "LinkShare=100%", "--set", "Slots=8")
        self.assert_agreed(ours, self.referee())
        with self.assertRaises(subprocess.CalledProcessError):
            self.referee("--link-gbit", "9")

    def test_a_fleet_too_large_for_all_to_be_neighbours_keeps_the_rules(self) -> None:
        write_trace(self.trace, 500, DAY // 4)
        ours = self.simulate("--vcpus", "12", "--memory", "48G")
        self.assertGreater(ours["peak_hosts"], 65)
        self.assert_agreed(ours, self.referee("--vcpus", "12", "--memory-gib", "48"))

    def test_hosts_of_other_sizes_come_first_and_are_never_overfilled(self) -> None:
        alike, mixed = self.simulate(), self.simulate("--hosts", "2:8:32G", "--hosts", "1:128:512G")
        self.assertLess(mixed["lower_bound"], alike["lower_bound"])
        self.assertGreater(mixed["migrations"], 0)

        with self.trace.open() as trace, self.events.open() as events:
            vcpus = {row["vm"]: int(row["vcpus"]) for row in csv.DictReader(trace)}
            used, most = collections.Counter[str](), collections.Counter[str]()
            for row in csv.DictReader(events):
                host, sign = {"place": ("host", 1), "exit": ("host", -1), "move-start": ("to", 1),
                              "move-end": ("host", -1), "move-abort": ("to", -1)}.get(row["event"], ("host", 0))
                used[row[host]] += sign * vcpus.get(row["vm"], 0)
                most |= used
        self.assertEqual([most[host] for host in ("h0", "h1", "h2", "h3")], [8, 8, 128, 64])

    def test_ignored_closings_are_not_logged(self) -> None:
        self.assert_agreed(self.simulate("--ignore-closed"), self.referee())
        self.assertNotIn(",close,", self.events.read_text())

    def test_with_no_policy_the_score_is_that_of_a_replay_with_no_planner(self) -> None:
        write_trace(self.trace, 400, DAY, "")  # the replay doesn't quote
        ours = self.simulate("--policy", "none")
        self.events.write_bytes(subprocess.check_output([sys.executable, PEERS / "replay", self.trace]))
        self.assertEqual(ours["host_hours"], self.referee()["host_hours"])

    def test_gzip_on_standard_input_gives_the_same_output(self) -> None:
        piped = subprocess.check_output([LARSCTL, "simulate", "-"], input=gzip.compress(self.trace.read_bytes()))
        self.assertEqual(piped, subprocess.check_output([LARSCTL, "simulate", self.trace]))

    def test_the_example_needs_no_trace(self) -> None:
        score = json.loads(subprocess.check_output([LARSCTL, "simulate", "--example", "--json"]))
        self.assertGreater(score["migrations"], 0)

    def test_a_report_agrees_with_the_score_and_with_a_run_at_another_cost(self) -> None:
        write_trace(self.trace, 150, DAY // 2)
        ours = self.simulate("--report", self.report)
        self.assertEqual(ours, self.simulate())
        page, dearer = Page(self.report), self.simulate("--migration-cost", "8min")

        self.assertGreater(ours["migrations"], 0)
        self.assertEqual(page.after("Migrations"), [ours["migrations"]])
        self.assertAlmostEqual(page.after("Host-hours in use")[0], ours["host_hours"], delta=0.6)
        self.assertAlmostEqual(page.after("Lower bound")[0], ours["lower_bound"], delta=0.6)
        del page.texts[:page.texts.index("Saved")]
        host_hours, _, migrations = page.after("8min", 3)
        self.assertAlmostEqual(host_hours, dearer["host_hours"], delta=0.6)
        self.assertEqual(migrations, dearer["migrations"])

    def test_names_stay_text_in_a_report_that_loads_nothing(self) -> None:
        name = "'><script src=x>&amp;"
        write_trace(self.trace, 150, DAY // 2, name)
        self.simulate("--report", self.report)
        page = Page(self.report)

        self.assertIn("db" + name, page.texts)
        self.assertTrue(any(text.startswith("vm") and text.endswith(name) for text in page.texts))
        self.assertFalse(page.tags & {"script", "link", "img"} or page.attributes & {"src", "href"})

    def test_a_long_run_shows_progress_on_a_terminal(self) -> None:
        ours, theirs = pty.openpty()
        self.addCleanup(os.close, ours)
        write_trace(self.trace, 30000, 300 * DAY)
        with subprocess.Popen([LARSCTL, "simulate", self.trace], stderr=theirs, env={"TERM": "xterm"}) as process:
            os.close(theirs)
            try:
                self.assertRegex(os.read(ours, 100), rb"^\r\[#* *\] +\d+%")
            finally:
                process.kill()

    def test_bad_flags_are_named_and_harm_no_file(self) -> None:
        before = self.trace.read_bytes()
        cases: list[tuple[list[str | Path], str]] = [
            (["--migration-cost", "15"], "--migration-cost 15 has no unit"),
            (["--vcpus", "0"], "--vcpus 0 leaves no room"),
            (["--policy", "best"], "write none, lars, blind, oracle or learned"),
            (["--set", "Mode=act"], "Mode= is not a key"),
            (["--frob"], "--frob is not an option"),
            (["--events", self.trace], "would overwrite an input"),
            (["--report", self.trace], "would overwrite an input"),
            (["--events", self.report, "--report", self.report], "name the same file"),
            (["--events", "/dev/full"], "/dev/full can't be written"),
        ]
        for flags, message in cases:
            with self.subTest(flags):
                done = subprocess.run([LARSCTL, "simulate", self.trace, *flags], capture_output=True, text=True)
                self.assertNotEqual(done.returncode, 0)
                self.assertIn(message, done.stderr)
        self.assertEqual(self.trace.read_bytes(), before)


if __name__ == "__main__":
    unittest.main()
