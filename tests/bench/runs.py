# SPDX-License-Identifier: LGPL-2.1-or-later
"""Runs larsd and the other planners on a trace, and has the referee score them."""
import csv
import functools
import gzip
import hashlib
import json
import os
import subprocess
import sys
import tempfile
import threading
import zlib
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TypeVar

from declarations import write_declared

HERE = Path(__file__).resolve().parent
PEERS = HERE.parent / "peers"
PEER_SCORES = HERE / "peer-scores.json"
SCORE_FILE_LOCK = threading.Lock()

Score = dict[str, float]
Table = list[list[str]]  # the header, and the rows
Item = TypeVar("Item")
Result = TypeVar("Result")


@dataclass(frozen=True)
class Fleet:
    """A trace, with the size of its hosts and the rule by which its scheduler places new VMs."""
    trace: str
    placement: str = "spread"
    vcpus: int = 64
    memory_gib: int = 256
    variant: str = ""  # of the trace: "eighth-NUMBER" or "declared-KIND"
    flags: tuple[str, ...] = ()  # of larsctl simulate

    def having(self, *flags: str) -> "Fleet":
        return replace(self, flags=self.flags + flags)

    def name(self) -> str:
        return f"{self.trace}-{self.variant}" if self.variant else self.trace

    def referee_flags(self) -> list[str]:
        return ["--vcpus", str(self.vcpus), "--memory-gib", str(self.memory_gib), "--placement", self.placement]

    def larsctl_flags(self) -> list[str]:
        room = [] if self.trace == EXAMPLE.trace else ["--vcpus", str(self.vcpus), "--memory", f"{self.memory_gib}G"]
        return [*room, "--placement", self.placement, *self.flags]


AZURE_USAGE = Fleet("azure-usage", vcpus=32, memory_gib=128)
ALIBABA = Fleet("alibaba-cpu", vcpus=384, memory_gib=2048)
EXAMPLE = Fleet("--example")
# The referee takes many minutes over the largest trace, and the example week is no file.
UNREFEREED = "azure-a", EXAMPLE.trace


def parallel_map(function: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
    """Call the function for all items in threads. The Runner limits how many simulations run at once."""
    with ThreadPoolExecutor(max_workers=64) as pool:
        return list(pool.map(function, items))


def duration(minutes: float) -> str:
    return f"{minutes / 60:g}h" if minutes % 60 == 0 else f"{minutes:g}min"


def write_eighth(source: Path, target: Path, number: int) -> None:
    """Copy one of eight parts of a trace, which share no group."""
    with gzip.open(source, "rt", newline="") as rows, target.open("w", newline="") as file:
        header, *vms = csv.reader(rows)
        group = header.index("group")
        csv.writer(file, lineterminator="\n").writerows(
            [header, *(vm for vm in vms if zlib.crc32(vm[group].encode()) % 8 == number)])


def markdown(table: Table) -> str:
    header, *rows = ["| " + " | ".join(row) + " |\n" for row in table]
    return header + "|---" * len(table[0]) + "|\n" + "".join(rows)


@functools.cache
def checksum(path: Path) -> str:
    return hashlib.sha256(path.read_bytes()).hexdigest()[:16]


def load_scores(path: Path) -> dict[str, Score]:
    scores: dict[str, Score] = json.loads(path.read_text()) if path.exists() else {}
    return scores


def save_score(path: Path, key: str, score: Score) -> None:
    with SCORE_FILE_LOCK:
        scores = {**load_scores(path), key: score}
        rows = [f" {json.dumps(k)}:\n  {json.dumps(scores[k])}" for k in sorted(scores)]
        scratch = path.with_suffix(".new")
        scratch.write_text("{\n" + ",\n".join(rows) + "\n}\n")
        scratch.replace(path)


def run_timed(command: list[str]) -> Score:
    """Run the command, and return the JSON that it prints with its processor time and peak memory added."""
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        assert process.stdout
        output = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
        process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode != 0:
        raise subprocess.CalledProcessError(process.returncode, command)
    return {**json.loads(output), "seconds": usage.ru_utime + usage.ru_stime, "resident_mib": usage.ru_maxrss / 1024}


class Runner:
    """Runs simulations, and caches their scores by the checksums of the trace and of the program.

    Any number of threads may ask for scores; `jobs` runs go on at once.
    """

    def __init__(self, traces: Path, build: Path, fresh_peers: bool, jobs: int) -> None:
        self.traces, self.build = traces, build
        self.larsctl = build / "larsctl"
        self.output = build / "bench"
        self.output.mkdir(exist_ok=True)
        self.fresh_peers = fresh_peers
        self.replayed: set[str] = set()
        self.slots = threading.Semaphore(jobs)
        self.locks: dict[str, threading.Lock] = {}

    def lock(self, key: str) -> threading.Lock:
        return self.locks.setdefault(key, threading.Lock())

    def path(self, fleet: Fleet) -> Path:
        """Return the path of the fleet's trace. A variant is made when it is first wanted."""
        source, variant = self.traces / f"{fleet.trace}.csv.gz", self.output / f"{fleet.name()}.csv"
        if not fleet.variant:
            return source
        kind, which = fleet.variant.split("-")
        with self.lock(variant.name):
            if not variant.exists():
                scratch = variant.with_suffix(".new")
                if kind == "eighth":
                    write_eighth(source, scratch, int(which))
                else:
                    write_declared(source, scratch, which)
                scratch.replace(variant)
        return variant

    def program(self, name: str) -> Path:
        with self.lock("make"):
            subprocess.run(["make", "-s", "-C", self.build, f"tests/bench/{name}"], check=True, stdout=sys.stderr)
        return self.build / "tests" / "bench" / name

    def measure(self, name: str, *arguments: str) -> Score:
        """Build and run a benchmark program of this directory, and return the figures that it prints."""
        program = self.program(name)
        key = " ".join([name, *(checksum(Path(a)) if Path(a).is_file() else a for a in arguments)])
        cache = self.output / f"scores-{checksum(program)}.json"
        with self.lock(key):
            if key not in load_scores(cache):
                with self.slots:
                    print("Running", name, *arguments, file=sys.stderr)
                    save_score(cache, key, run_timed([str(program), *arguments]))
        return load_scores(cache)[key]

    def referee(self, fleet: Fleet, events: str, link_gbit: str) -> Score:
        score: Score = json.loads(subprocess.check_output([
            sys.executable, PEERS / "referee", self.path(fleet), events, *fleet.referee_flags(),
            "--link-gbit", link_gbit]))
        return score

    def other_planner(self, fleet: Fleet, planner: str, every_hours: int) -> Score:
        """Return the score of Watcher or hsqueeze. These runs are slow, so peer-scores.json keeps their scores."""
        flags = [*fleet.referee_flags(), "--every", str(every_hours)]
        key = " ".join([fleet.name(), checksum(self.path(fleet)), planner, *flags])
        with self.lock(key):
            if key not in load_scores(PEER_SCORES) or (self.fresh_peers and key not in self.replayed):
                with self.slots, tempfile.NamedTemporaryFile() as events:
                    print(f"Running {key}", file=sys.stderr)
                    subprocess.run([PEERS / "replay", self.path(fleet), "--planner", PEERS / f"{planner}-plan", *flags],
                                   stdout=events, check=True)
                    save_score(PEER_SCORES, key, self.referee(fleet, events.name, "inf"))
                self.replayed.add(key)
        return load_scores(PEER_SCORES)[key]

    def larsd(self, fleet: Fleet, *flags: str) -> Score:
        """Return the score of `larsctl simulate`, in which the referee's figures replace larsctl's own."""
        trace = EXAMPLE.trace if fleet.trace == EXAMPLE.trace else str(self.path(fleet))
        all_flags = [*fleet.larsctl_flags(), *flags]
        key = " ".join([fleet.name(), "" if trace == EXAMPLE.trace else checksum(Path(trace)), *all_flags])
        cache = self.output / f"scores-{checksum(self.larsctl)}.json"
        with self.lock(key):
            if key not in load_scores(cache):
                with self.slots, tempfile.NamedTemporaryFile() as events:
                    print(f"Running {key}", file=sys.stderr)
                    score = run_timed([str(self.larsctl), "simulate", trace, *all_flags, "--json", "--events",
                                       events.name])
                    if fleet.name() not in UNREFEREED:
                        score.update(self.referee(fleet, events.name, "10"))
                save_score(cache, key, score)
        return load_scores(cache)[key]
