#!/usr/bin/env python3
# SPDX-License-Identifier: LGPL-2.1-or-later
"""larsctl train as a user runs it, and its models before the referee."""
import hashlib
import json
import os
import random
import signal
import subprocess
import sys
import tempfile
import time
import unittest
from collections.abc import Callable
from pathlib import Path

PEERS = Path(__file__).resolve().parent
LARSCTL = os.environ.get("LARSCTL", "./larsctl")
TEMPLATE_MODEL = PEERS.parent / "fuzz/seeds/model/format-1"
FLEET = ["--vcpus", "16", "--memory", "64G"]
DAY = 86400


def write_trace(path: Path, days: int = 6, bursts_a_day: int = 5) -> None:
    """Bursts of VMs, most of which end soon and leave the rest scattered."""
    rng = random.Random(1)
    rows = ["vm,start,end,vcpus,memory_mib,group"]
    for burst in range(days * bursts_a_day):
        for _ in range(12):
            group, mean = rng.choice([("job", 1200), ("job", 1200), ("service", 30000)])
            start = burst * DAY // bursts_a_day + rng.randrange(600)
            end = min(start + 1 + int(rng.expovariate(1 / mean)), days * DAY)
            rows.append(f"vm{len(rows)},{start},{end},4,8192,{group}")
    path.write_text("\n".join(rows) + "\n")


def write_model(path: Path, weight: Callable[[str, bool], float]) -> None:
    """Write a model in the documented format. `weight` gets a layer's name, and whether this is its last weight."""
    inputs, layers = (part.split() for part in TEMPLATE_MODEL.read_text().split("[Inputs]")[1].split("[Weights]"))
    for i, line in enumerate(layers):
        name, count = line.split("=")[0], line.count(";")
        layers[i] = f"{name}=" + "".join(f"{weight(name, j == count - 1)};" for j in range(count))
    checksum = hashlib.sha256("".join(f"{line}\n" for line in ["Format=1", *inputs, *layers]).encode()).hexdigest()
    path.write_text("\n".join(["[larsd Model]", "Format=1", f"Checksum={checksum}", "[Inputs]", *inputs,
                               "[Weights]", *layers, ""]))


def write_biased(path: Path, bias: float) -> None:
    write_model(path, lambda layer, last: bias if layer == "empty-score" and last else 0)


class Train(unittest.TestCase):
    def setUp(self) -> None:
        directory = tempfile.TemporaryDirectory()
        self.addCleanup(directory.cleanup)
        self.trace, self.events, self.model, self.checkpoint = (
            Path(directory.name, name) for name in ["trace.csv", "events.csv", "model", "model.checkpoint"])
        write_trace(self.trace)

    def command(self, *flags: str | Path) -> list[str | Path]:
        return [LARSCTL, "train", self.trace, *FLEET, "--output", self.model, "--time", "1s", "--jobs", "2", *flags]

    def train(self, *flags: str | Path) -> dict[str, float]:
        result: dict[str, float] = json.loads(subprocess.check_output(self.command("--json", *flags), timeout=600))
        return result

    def train_afresh(self, *flags: str | Path) -> bytes:
        self.model.unlink(missing_ok=True)
        self.assertTrue(self.train(*flags)["written"])
        self.assertFalse(self.checkpoint.exists())
        return self.model.read_bytes()

    def simulate(self, *flags: str | Path) -> dict[str, float]:
        score: dict[str, float] = json.loads(subprocess.check_output(
            [LARSCTL, "simulate", self.trace, *FLEET, "--events", self.events, "--json", *flags]))
        return score

    def judge(self, *flags: str | Path) -> dict[str, float]:
        ours = self.simulate("--policy", "learned", "--model", self.model, *flags)
        verdict = subprocess.check_output([sys.executable, PEERS / "referee", self.trace, self.events,
                                           "--vcpus", "16", "--memory-gib", "64"])
        self.assertAlmostEqual(ours["host_hours"], json.loads(verdict)["host_hours"], delta=0.11)
        return ours

    def assert_fails(self, command: list[str | Path], words: str) -> None:
        done = subprocess.run(command, capture_output=True, text=True, timeout=600)
        self.assertNotEqual(done.returncode, 0)
        self.assertIn(words, done.stderr)

    def test_a_seed_gives_one_model_however_the_training_is_interrupted(self) -> None:
        whole = self.train_afresh()
        self.assertGreater(self.judge()["model_decisions"], 0)

        self.model.unlink()
        with subprocess.Popen(self.command(), stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as training:
            while not self.checkpoint.exists() and training.poll() is None:
                time.sleep(0.002)
            training.send_signal(signal.SIGINT)
        self.assertEqual(self.train_afresh(), whole)
        self.assertNotEqual(self.train_afresh("--seed", "2"), whole)

    def test_a_model_is_replaced_only_by_one_that_wins(self) -> None:
        write_biased(self.model, -1000)
        result = self.train()
        self.assertTrue(result["written"])
        self.assertLess(result["overhead_hours"], result["old_overhead_hours"])

        kept = self.train_afresh() + b"# mine\n"
        self.model.write_bytes(kept)
        self.assertFalse(self.train()["written"])
        self.assertEqual(self.model.read_bytes(), kept)

    def test_with_must_win_a_tie_with_the_rule_writes_nothing(self) -> None:
        self.assertFalse(self.train("--must-win", "--threshold", "0%")["written"])
        self.assertFalse(self.model.exists())

    def test_a_foreign_file_is_neither_run_nor_overwritten(self) -> None:
        self.model.write_text("my notes\n")
        self.assert_fails(self.command(), "not a model file")
        self.assert_fails([LARSCTL, "simulate", self.trace, "--policy", "learned", "--model", self.model],
                          "not a model file")
        self.assertEqual(self.model.read_text(), "my notes\n")

    def test_a_short_trace_is_refused(self) -> None:
        write_trace(self.trace, 1, 2)
        self.assert_fails(self.command(), "too short")

    def test_the_referee_accepts_what_hostile_models_do_and_they_trip_the_fallback(self) -> None:
        write_trace(self.trace, 20)
        rng = random.Random(1)
        writers: dict[str, Callable[[], None]] = {
            "idle": lambda: write_biased(self.model, -1000),
            "eager": lambda: write_biased(self.model, 1000),
            "random": lambda: write_model(self.model, lambda *_: rng.gauss(0, 10)),
            "huge": lambda: write_model(self.model, lambda *_: rng.choice([-1e308, 1e308])),
        }
        for name, write in writers.items():
            with self.subTest(name):
                write()
                # Where moves are cheap, an eager model does no harm.
                cost = "2h" if name == "eager" else "15min"
                self.assertGreater(self.judge("--migration-cost", cost)["fallback_decisions"], 0)

    def test_a_shadow_changes_no_event(self) -> None:
        self.assertGreater(self.simulate()["migrations"], 0)
        events = self.events.read_text()
        write_biased(self.model, 1000)
        self.simulate("--set", "Policy=shadow", "--model", self.model)
        self.assertEqual(self.events.read_text(), events)
        self.simulate("--policy", "learned", "--model", self.model)
        self.assertNotEqual(self.events.read_text(), events)


if __name__ == "__main__":
    unittest.main()
