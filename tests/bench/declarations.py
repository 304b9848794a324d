# SPDX-License-Identifier: LGPL-2.1-or-later
"""Adds the column declared_end to a trace whose times are in seconds."""

import csv
import gzip
import random
from pathlib import Path
from typing import IO

KINDS = ("true", "triple", "random")
SEED = 1


def open_trace(path: Path, writing: bool) -> IO[str]:
    if path.suffix == ".gz":
        return gzip.open(path, "wt" if writing else "rt", compresslevel=1, encoding="utf-8", newline="")
    return path.open("w" if writing else "r", encoding="utf-8", newline="")


def write_declared(source: Path, target: Path, kind: str) -> None:
    """Copies the trace, and declares a life for each VM. Either file may be compressed with gzip.

    With "true" it is the VM's own life, or permanent if the VM outlasts the trace. With "triple" it is three
    times as long. With "random" it is the life of another VM, the same at every call. The life of a VM with no
    start counts from 0.
    """
    if kind not in KINDS:
        raise ValueError(f"{kind} is not a kind of declaration; choose from {', '.join(KINDS)}.")

    with open_trace(source, writing=False) as file:
        header, *rows = csv.reader(file)
    start, end = header.index("start"), header.index("end")
    starts = [float(row[start] or 0) for row in rows]
    lives = [float(row[end]) - began if row[end] else None for row, began in zip(rows, starts)]
    if kind == "random":
        random.Random(SEED).shuffle(lives)
    factor = 3 if kind == "triple" else 1

    with open_trace(target, writing=True) as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow([*header, "declared_end"])
        for row, began, life in zip(rows, starts, lives):
            writer.writerow([*row, "permanent" if life is None else f"{began + factor * life:.6f}"])
