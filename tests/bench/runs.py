# SPDX-License-Identifier: LGPL-2.1-or-later
"""Runs larsd and the other planners on a trace, and has the referee score them."""
import functools
import hashlib
import json
import os
import subprocess
import sys
import tempfile
import threading
from dataclasses import dataclass
from pathlib import Path

HERE = Path(__file__).resolve().parent
PEERS = HERE.parent / "peers"
PEER_SCORES = HERE / "peer-scores.json"
WRITING = threading.Lock()

Score = dict[str, float]
Table = list[list[str]]  # the header, and the rows


@dataclass(frozen=True)
class Fleet:
    """A trace, with the size of its hosts and its outside scheduler."""
    trace: str
    placement: str = "spread"
    vcpus: int = 64
    memory_gib: int = 256

    def peer_flags(self) -> list[str]:
        return ["--vcpus", str(self.vcpus), "--memory-gib", str(self.memory_gib), "--placement", self.placement]

    def larsctl_flags(self) -> list[str]:
        return ["--vcpus", str(self.vcpus), "--memory", f"{self.memory_gib}G", "--placement", self.placement]


SMALL = Fleet("azure-usage", vcpus=32, memory_gib=128)
ALIBABA = Fleet("alibaba-cpu", vcpus=384, memory_gib=2048)


def markdown(table: Table) -> str:
    header, *rows = ["| " + " | ".join(row) + " |\n" for row in table]
    return header + "|---" * len(table[0]) + "|\n" + "".join(rows)


@functools.cache
def checksum(path: Path) -> str:
    return hashlib.sha256(path.read_bytes()).hexdigest()[:16]


def load(path: Path) -> dict[str, Score]:
    return json.loads(path.read_text()) if path.exists() else {}


def remember(path: Path, key: str, score: Score) -> None:
    with WRITING:
        scores = {**load(path), key: score}
        rows = [f" {json.dumps(k)}:\n  {json.dumps(scores[k])}" for k in sorted(scores)]
        scratch = path.with_suffix(".new")
        scratch.write_text("{\n" + ",\n".join(rows) + "\n}\n")
        scratch.replace(path)


def run_timed(command: list[str]) -> Score:
    """The command's JSON, with the processor time and the memory that it took."""
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        output = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
        process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode != 0:
        raise subprocess.CalledProcessError(process.returncode, command)
    return {**json.loads(output), "seconds": usage.ru_utime + usage.ru_stime, "resident_mib": usage.ru_maxrss / 1024}


class Runner:
    """Scores are kept under the checksums of the trace and of larsctl, so no run is made twice.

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
        return self.traces / f"{fleet.trace}.csv.gz"

    def program(self, name: str) -> Path:
        with self.lock("make"):
            subprocess.run(["make", "-s", "-C", self.build, f"tests/bench/{name}"], check=True, stdout=sys.stderr)
        return self.build / "tests" / "bench" / name

    def measure(self, name: str, *arguments: str) -> Score:
        """What a program of this directory prints."""
        program = self.program(name)
        key = " ".join([name, *(checksum(Path(a)) if Path(a).is_file() else a for a in arguments)])
        cache = self.output / f"scores-{checksum(program)}.json"
        with self.lock(key):
            if key not in load(cache):
                with self.slots:
                    print("Running", name, *arguments, file=sys.stderr)
                    remember(cache, key, run_timed([str(program), *arguments]))
        return load(cache)[key]

    def referee(self, fleet: Fleet, events: str, link_gbit: str) -> Score:
        command = [PEERS / "referee", self.path(fleet), events, *fleet.peer_flags(), "--link-gbit", link_gbit]
        return json.loads(subprocess.check_output([sys.executable, *command]))

    def peer(self, fleet: Fleet, planner: str, every_hours: int) -> Score:
        flags = [*fleet.peer_flags(), "--every", str(every_hours)]
        key = " ".join([fleet.trace, checksum(self.path(fleet)), planner, *flags])
        with self.lock(key):
            if key not in load(PEER_SCORES) or (self.fresh_peers and key not in self.replayed):
                with self.slots, tempfile.NamedTemporaryFile() as events:
                    print(f"Running {key}", file=sys.stderr)
                    command = [PEERS / "replay", self.path(fleet), "--planner", PEERS / f"{planner}-plan", *flags]
                    subprocess.run(command, stdout=events, check=True)
                    remember(PEER_SCORES, key, self.referee(fleet, events.name, "inf"))
                self.replayed.add(key)
        return load(PEER_SCORES)[key]

    def larsd(self, fleet: Fleet, *flags: str, refereed: bool = True) -> Score:
        all_flags = [*fleet.larsctl_flags(), *flags]
        key = " ".join([fleet.trace, checksum(self.path(fleet)), *all_flags])
        cache = self.output / f"scores-{checksum(self.larsctl)}.json"
        with self.lock(key):
            if key not in load(cache):
                with self.slots, tempfile.NamedTemporaryFile() as events:
                    print(f"Running {key}", file=sys.stderr)
                    score = run_timed([str(self.larsctl), "simulate", str(self.path(fleet)), *all_flags, "--json",
                                       "--events", events.name])
                    if refereed:
                        score.update(self.referee(fleet, events.name, "10"))
                remember(cache, key, score)
        return load(cache)[key]
