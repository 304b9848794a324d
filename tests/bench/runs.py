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
SCORE_FILE_LOCK = threading.Lock()

Score = dict[str, float]
Table = list[list[str]]  # the header, and the rows


@dataclass(frozen=True)
class Fleet:
    """A trace, with the size of its hosts and the rule by which its scheduler places new VMs."""
    trace: str
    placement: str = "spread"
    vcpus: int = 64
    memory_gib: int = 256

    def referee_flags(self) -> list[str]:
        return ["--vcpus", str(self.vcpus), "--memory-gib", str(self.memory_gib), "--placement", self.placement]

    def larsctl_flags(self) -> list[str]:
        return ["--vcpus", str(self.vcpus), "--memory", f"{self.memory_gib}G", "--placement", self.placement]


AZURE_USAGE = Fleet("azure-usage", vcpus=32, memory_gib=128)
ALIBABA = Fleet("alibaba-cpu", vcpus=384, memory_gib=2048)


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
        return self.traces / f"{fleet.trace}.csv.gz"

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
        key = " ".join([fleet.trace, checksum(self.path(fleet)), planner, *flags])
        with self.lock(key):
            if key not in load_scores(PEER_SCORES) or (self.fresh_peers and key not in self.replayed):
                with self.slots, tempfile.NamedTemporaryFile() as events:
                    print(f"Running {key}", file=sys.stderr)
                    subprocess.run([PEERS / "replay", self.path(fleet), "--planner", PEERS / f"{planner}-plan", *flags],
                                   stdout=events, check=True)
                    save_score(PEER_SCORES, key, self.referee(fleet, events.name, "inf"))
                self.replayed.add(key)
        return load_scores(PEER_SCORES)[key]

    def larsd(self, fleet: Fleet, *flags: str, refereed: bool = True) -> Score:
        """Return the score of `larsctl simulate`. If `refereed`, the referee's figures replace larsctl's own."""
        all_flags = [*fleet.larsctl_flags(), *flags]
        key = " ".join([fleet.trace, checksum(self.path(fleet)), *all_flags])
        cache = self.output / f"scores-{checksum(self.larsctl)}.json"
        with self.lock(key):
            if key not in load_scores(cache):
                with self.slots, tempfile.NamedTemporaryFile() as events:
                    print(f"Running {key}", file=sys.stderr)
                    score = run_timed([str(self.larsctl), "simulate", str(self.path(fleet)), *all_flags, "--json",
                                       "--events", events.name])
                    if refereed:
                        score.update(self.referee(fleet, events.name, "10"))
                save_score(cache, key, score)
        return load_scores(cache)[key]
