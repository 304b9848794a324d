# SPDX-License-Identifier: LGPL-2.1-or-later
"""The tables of docs/evidence/scale.md."""
import json
import subprocess

from runs import PEERS, Fleet, Runner, Score, Table, parallel_map

Size = tuple[str, int]  # a trace, and the percentage of it

SMALL, WHOLE, LARGER = SIZES = ("azure-a-small", 100), ("azure-a", 100), ("azure-a", 150)
ALL_HOURS = 0, 84
# In these hours demand falls by a quarter, so there is most to consolidate. A longer run in which every host knows
# every other would take too long.
FALLING_HOURS = 46, 54
PEAK_HOURS = 66, 78


def label(size: Size) -> str:
    return f"`{size[0]}`" + (f" × {size[1] / 100:g}" if size[1] != 100 else "")


def arguments(runner: Runner, job: str, size: Size, hours: tuple[int, int]) -> list[str]:
    return [job, str(runner.path(Fleet(size[0]))), *map(str, (size[1], *hours))]


def replay(runner: Runner, size: Size, hours: tuple[int, int] = ALL_HOURS, job: str = "neighbours") -> Score:
    return runner.measure("bench-scale", *arguments(runner, job, size, hours))


def section_costs(runner: Runner) -> Table:
    def row(title: str, figures: list[float], decimals: int = 0) -> list[str]:
        return [title, *(f"{figure:,.{decimals}f}" for figure in figures), f"× {figures[-1] / figures[0]:.2f}"]

    def column(key: str, unit: int = 1) -> list[float]:
        return [score[key] / unit for score in parallel_map(lambda size: replay(runner, size), SIZES)]

    apart = runner.measure("bench-apart", str(runner.path(Fleet(SMALL[0]))), "10")
    return [["For each host", *map(label, SIZES), "Growth"],
            row("Hosts at the peak", column("peak_hosts")),
            row("Connections", column("connections")),
            row("Messages sent an hour", column("messages")),
            row("KiB sent an hour", column("bytes", 1024)),
            row("Peers' lifetime tables held", column("rows")),
            row("Other memory, KiB", column("heap_bytes", 1024)),
            row("Processor time an hour, ms", column("cpu_usec", 1000), 1),
            row("The same, with ten small fleets in the process",
                [apart["cpu_usec"] / 1000, *column("cpu_usec", 1000)[1:]], 1)]


def section_knowledge(runner: Runner) -> Table:
    def overhead(score: Score) -> float:
        return 100 * (score["host_hours"] / score["lower_bound"] - 1)

    def row(size: Size, hours: tuple[int, int]) -> list[str]:
        scores = parallel_map(lambda job: replay(runner, size, hours, job), ("neighbours", "dearer", "full"))
        return [label(size), "all" if hours == ALL_HOURS else "{} to {}".format(*hours), f"{scores[0]['peak_hosts']:,}",
                *(f"{overhead(s):.1f}% / {s['migrations']:,}" for s in scores)]

    return [["Trace", "Hours", "Hosts", "64 neighbours", "The same, at a cost of 40min", "Full knowledge"],
            row(SMALL, ALL_HOURS),
            row(WHOLE, FALLING_HOURS)]


def section_herd(runner: Runner) -> Table:
    def row(title: str, s: Score) -> list[str]:
        return [title, f"{s['peak_hosts']:,}", f"{s['closed_share']:.0%}", str(s["askers"]),
                f"{s['refusals']:,} of {s['offers']:,}"]

    def equals(hosts: int) -> list[str]:
        score = runner.measure("bench-scale", "equals", str(hosts), "1")
        return [*row("Equals", score), f"{score['busy_hosts']:,}"]

    return [["Fleet", "Hosts", "Most closed", "Most that asked one target", "Offers refused", "Busy after an hour"],
            *(row(label(size), replay(runner, size)) + [""] for size in SIZES), *map(equals, (24, 100, 1000, 10000))]


def section_mixed(runner: Runner) -> Table:
    def row(hosts: str, idle_job: str, job: str) -> list[str]:
        idle, ours = (replay(runner, SMALL, job=name) for name in (idle_job, job))
        return [hosts, *(cell for s in (idle, ours) for cell in (
            f"{s['host_hours']:,.0f} / {s['migrations']:,}", f"{s['used_vcpu_hours'] / s['busy_vcpu_hours']:.1%}"))]

    return [["vCPUs of a host", "No moves", "vCPUs in use", "larsd", "vCPUs in use"],
            row("64", "idle", "neighbours"), row("32, 64 and 128", "mixed-idle", "mixed")]


def section_round(runner: Runner) -> Table:
    def row(size: Size) -> list[str]:
        with runner.slots:
            snapshot = subprocess.check_output([runner.program("bench-scale"),
                                                *arguments(runner, "round", size, PEAK_HOURS)])
            plan = subprocess.check_output([PEERS / "watcher-plan", "--uncached"], input=snapshot)
        ours, seconds = json.loads(snapshot), json.loads(plan)["seconds"]
        return [f"{len(ours['hosts']):,}", f"{sum(len(host['vms']) for host in ours['hosts']):,}", f"{seconds:.1f} s",
                *(f"{ours[key] / 1000:.1f} ms, 1/{1e6 * seconds / ours[key]:,.0f}"
                  for key in ("deciding_usec", "round_usec"))]

    return [["Hosts", "VMs", "Watcher", "larsd, deciding", "With the messages"], row(SMALL), row(("azure-a", 33))]


def section_year(runner: Runner) -> Table:
    with runner.slots:
        months = [json.loads(line) for line in subprocess.check_output([runner.program("bench-year")]).splitlines()]
    return [["Month", "VMs so far", "Memory, KiB", "Database, KiB", "Its log, KiB"],
            *([str(number), f"{m['vms']:,}",
               *(f"{m[key] / 1024:,.0f}" for key in ("heap_bytes", "database_bytes", "log_bytes"))]
              for number, m in enumerate(months, 1) if number in (1, 2, 3, 4, 6, 9, 12))]


SECTIONS = {"costs": section_costs, "knowledge": section_knowledge, "herd": section_herd, "mixed": section_mixed,
            "round": section_round, "year": section_year}
