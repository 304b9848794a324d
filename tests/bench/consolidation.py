# SPDX-License-Identifier: LGPL-2.1-or-later
"""The tables and the plot of docs/evidence/consolidation.md."""
import json
import statistics
import subprocess
from dataclasses import dataclass, replace

from matching import DEFAULT_COST, Curve, at_cost, best_within, between, bracket, migrations_at, runs_near
from plot import Panel, Point, draw
from runs import ALIBABA, AZURE_USAGE, EXAMPLE, Fleet, Runner, Score, Table, duration, parallel_map

PLOT = "consolidation.svg"

SPREAD = Fleet("azure-a-small")
PACK = Fleet("azure-a-small", "pack")
IGNORED = SPREAD.having("--ignore-closed")
AZURE_C = Fleet("azure-c")
CI_JOBS = Fleet("ci-jobs", vcpus=32, memory_gib=128)
LARGE = Fleet("azure-a")
TRACES = SPREAD, AZURE_C, AZURE_USAGE, ALIBABA, CI_JOBS, LARGE


@dataclass(frozen=True)
class Match:
    """larsd on a fleet, to be held to Watcher's host-hours there."""
    fleet: Fleet
    first_cost: float  # where the search begins
    target: str = ""  # the share of Watcher's migrations that the project aims to stay within
    every_hours: int = 1

    def watcher(self, runner: Runner) -> Score:
        return runner.other_planner(self.fleet, "watcher", self.every_hours)

    def scores(self, runner: Runner) -> Curve:
        return runs_near(runner, self.fleet, self.watcher(runner)["host_hours"], self.first_cost)


MATCHES = [Match(SPREAD, 5, "17%"), Match(PACK, 7.5, "30%"), Match(AZURE_C, 10, "18%"),
           Match(replace(AZURE_C, placement="pack"), 15, "22%"), Match(AZURE_USAGE, 15, "45%"),
           Match(replace(AZURE_USAGE, placement="pack"), 15, "55%"), Match(ALIBABA, 1200, "40%", 24),
           Match(IGNORED, 2, "70%")]
HIGH_COSTS = [DEFAULT_COST, 60, 240]


def label(fleet: Fleet) -> str:
    return f"`{fleet.trace}`, {fleet.placement}" + (", closings ignored" if "--ignore-closed" in fleet.flags else "")


def hours_and_moves(score: Score) -> str:
    return f"{score['host_hours']:,.0f} / {score['migrations']:,}"


def share(part: float, whole: float, decimals: int = 0) -> str:
    return f"{100 * part / whole:.{decimals}f}%" if whole else "-"


def total(score: Score) -> str:
    """Format what larsd minimises: host-hours, plus the default cost for each migration."""
    return f"{score['host_hours'] + DEFAULT_COST / 60 * score['migrations']:,.0f}"


def no_moves(runner: Runner, fleet: Fleet) -> Score:
    return at_cost(runner, replace(fleet, flags=("--drop-messages", "--policy", "none")))


def comparison(theirs: Score, scores: Curve) -> list[str]:
    cost = best_within(scores, theirs["host_hours"])
    ours = scores[cost]
    return [hours_and_moves(theirs), hours_and_moves(ours), duration(cost),
            share(ours["migrations"], theirs["migrations"]), share(ours["moved_mib"], theirs["moved_mib"])]


COMPARISON_HEADINGS = ["larsd", "At cost", "Migrations", "Memory moved"]


def section_watcher(runner: Runner) -> Table:
    def row(match: Match) -> list[str]:
        theirs, scores = match.watcher(runner), match.scores(runner)
        ours = scores[best_within(scores, theirs["host_hours"])]
        return [label(match.fleet), *comparison(theirs, scores),
                share(ours["arrivals_that_forced_a_host_open"], ours["vms"]), match.target]

    return [["Trace", "Watcher", *COMPARISON_HEADINGS, "Forced open", "Target"], *parallel_map(row, MATCHES)]


def section_luck(runner: Runner) -> Table:
    def percent(match: Match) -> float:
        theirs = match.watcher(runner)
        return 100 * migrations_at(runner, match.fleet, theirs["host_hours"], match.first_cost) / theirs["migrations"]

    def row(case: tuple[str, list[Match]]) -> list[str]:
        shares = parallel_map(percent, case[1])
        return [case[0], ", ".join(f"{s:.0f}%" for s in shares), f"{statistics.mean(shares):.0f}%",
                f"{max(shares):.0f}%"]

    def seeds(match: Match) -> tuple[str, list[Match]]:
        others = [replace(match, fleet=match.fleet.having("--seed", seed)) for seed in ("2", "3")]
        return f"{label(match.fleet)}, seeds 1 to 3", [match, *others]

    eighths = [Match(replace(LARGE, variant=f"eighth-{number}"), 4) for number in (1, 2, 3)]
    cases = [("Three eighths of `azure-a`, spread", eighths), *(seeds(MATCHES[i]) for i in (0, 1, 4, 5))]
    return [["Runs", "Of Watcher's migrations", "Mean", "Worst"], *parallel_map(row, cases)]


def curve(runner: Runner, match: Match) -> Curve:
    costs = [DEFAULT_COST] if match.fleet.trace in (AZURE_C.trace, ALIBABA.trace) else HIGH_COSTS
    scores: Curve = dict(zip(costs, parallel_map(lambda cost: at_cost(runner, match.fleet, cost), costs)))
    return dict(sorted({**match.scores(runner), **scores}.items()))


def section_settings(runner: Runner) -> Table:
    def row(case: tuple[Match, str, int]) -> list[str]:
        match, planner, hours = case
        return [label(match.fleet), f"{planner.replace('watcher', 'Watcher')}, {hours}h",
                *comparison(runner.other_planner(match.fleet, planner, hours), curve(runner, match))]

    def panel(match: Match) -> Panel:
        def point(score: Score, text: str) -> Point:
            return Point(score["migrations"], score["host_hours"], text)

        fleet, ours = match.fleet, curve(runner, match)
        series = {"Watcher": [point(match.watcher(runner), f"{match.every_hours}h")],
                  "larsd": [point(score, duration(cost) if cost in (min(ours), DEFAULT_COST, max(ours)) else "")
                            for cost, score in ours.items()]}
        for other, planner, hours in cases:
            if other == match:
                series.setdefault(planner.replace("watcher", "Watcher"), []).append(
                    point(runner.other_planner(fleet, planner, hours), f"{hours}h"))
        if fleet == SPREAD:
            series["larsd, closings ignored"] = [point(s, "") for s in curve(runner, MATCHES[-1]).values()]
        idle = no_moves(runner, fleet)
        return Panel(f"{fleet.trace}, {fleet.placement}", idle["host_hours"], idle["lower_bound"], series)

    cases = [*((MATCHES[i], "watcher", hours) for i in (0, 1, 4, 7) for hours in (4, 24)), (MATCHES[4], "hsqueeze", 4)]
    (runner.output / PLOT).write_text(draw(parallel_map(panel, [MATCHES[i] for i in (0, 1, 4, 6)])))
    return [["Trace", "Planner", "Its score", *COMPARISON_HEADINGS], *parallel_map(row, cases)]


def section_default(runner: Runner) -> Table:
    def row(fleet: Fleet) -> list[str]:
        ours, idle = at_cost(runner, fleet), no_moves(runner, fleet)
        return [label(fleet), f"{idle['lower_bound']:,.0f}", total(idle), hours_and_moves(ours), total(ours),
                *(f"{ours[f'{key}_host_hours']:,.0f}" for key in ("benefit", "promised", "saved")),
                share(ours["moves_of_vms_gone_within_an_hour"], ours["migrations"]),
                share(ours["arrivals_that_forced_a_host_open"], ours["vms"])]

    return [["Trace", "Lower bound", "No moves", "larsd", "Total", "Benefit", "Promised", "Saved", "Gone within 1h",
             "Forced open"], *parallel_map(row, (*(match.fleet for match in MATCHES), CI_JOBS, EXAMPLE, LARGE))]


def section_prediction(runner: Runner) -> Table:
    def row(case: tuple[Fleet, str]) -> list[str]:
        fleet, policy = case
        score = at_cost(runner, fleet if policy == "lars" else fleet.having("--policy", policy))
        return [f"`{fleet.trace}`", f"`{policy}`", hours_and_moves(score), total(score),
                f"{score['calibration_error']:.3f}", f"{score['auc']:.3f}"]

    return [["Trace", "Policy", "Score", "Total", "Calibration error", "AUC"],
            *parallel_map(row, [(fleet, policy) for fleet in (SPREAD, AZURE_USAGE)
                                for policy in ("blind", "lars", "oracle")])]


def section_declared(runner: Runner) -> Table:
    def row(case: tuple[Fleet, str]) -> list[str]:
        fleet, kind = case
        plain = at_cost(runner, fleet)
        scores = bracket(runner, replace(fleet, variant=f"declared-{kind}"), plain["host_hours"], DEFAULT_COST)
        migrations = between(scores, plain["host_hours"])[1]
        return [label(fleet), kind, hours_and_moves(plain), hours_and_moves(scores[DEFAULT_COST]),
                f"{migrations:,.0f}", f"{migrations / plain['migrations'] - 1:+.0%}"]

    cases = [(SPREAD, "true"), (SPREAD, "triple"), (SPREAD, "random"), (AZURE_C, "true"),
             (replace(SPREAD, placement="lifetime"), "true")]
    return [["Trace", "Declared", "With none", "With them", "Migrations at the same host-hours", "Change"],
            *parallel_map(row, cases)]


def section_placement(runner: Runner) -> Table:
    def row(fleet: Fleet) -> list[str]:
        advised = replace(fleet, placement="lifetime")
        papers = [advised.having("--set", f"Placement={rule}") for rule in ("nilas", "lava")]
        scores = parallel_map(lambda each: at_cost(runner, each), [replace(fleet, placement="pack"), advised,
                                                                   *(papers if fleet != ALIBABA else [])])
        cells = [f"{hours_and_moves(score)} ({total(score)})" for score in scores]
        return [f"`{fleet.trace}`", *cells, *[""] * (4 - len(cells))]

    return [["Trace", "A scheduler that packs", "`lars`", "`nilas`", "`lava`"],
            *parallel_map(row, (SPREAD, AZURE_C, AZURE_USAGE, CI_JOBS, ALIBABA))]


def section_threshold(runner: Runner) -> Table:
    def row(value: str) -> list[str]:
        flags = [] if value == "default" else ["--threshold", value]
        scores = [at_cost(runner, fleet.having(*flags)) for fleet in (SPREAD, AZURE_USAGE)]
        return [value, *(cell for score in scores for cell in (hours_and_moves(score), total(score)))]

    return [["Threshold", f"`{SPREAD.trace}`", "Total", f"`{AZURE_USAGE.trace}`", "Total"],
            *parallel_map(row, ("0%", "1%", "default", "100%"))]


def section_decision(runner: Runner) -> Table:
    def best_of_three(count: str) -> Score:
        with runner.slots:
            runs = [json.loads(subprocess.check_output([runner.program("bench-policy"), count])) for _ in range(3)]
        return {key: min(run[key] for run in runs) for key in runs[0]}

    sizes = [best_of_three(count) for count in ("100", "1000")]
    return [["What, in the best of three runs", "Budget", "100 VMs", "1,000 VMs"],
            ["One VM's prediction, for one horizon", "1 µs", *(f"{s['prediction_usec']:.2f} µs" for s in sizes)],
            ["One decision, with 64 peers", "1 ms", *(f"{s['decision_usec'] / 1000:.2f} ms" for s in sizes)],
            ["The same, with the draws", "20 ms", *(f"{s['decision_with_draws_usec'] / 1000:.2f} ms" for s in sizes)]]


def section_speed(runner: Runner) -> Table:
    budgets = {SPREAD: "20 s", LARGE: "4 min, 2 GiB", ALIBABA: "4 min, 2 GiB"}

    def row(fleet: Fleet) -> list[str]:
        score = at_cost(runner, fleet)
        return [f"`{fleet.trace}`", f"{score['peak_hosts']}", budgets[fleet],
                f"{score['seconds']:.0f} s, {score['resident_mib']:,.0f} MiB"]

    return [["Simulating", "Hosts at the peak", "Budget", "Measured"], *parallel_map(row, budgets)]


SECTIONS = {"watcher": section_watcher, "luck": section_luck, "settings": section_settings, "default": section_default,
            "prediction": section_prediction, "declared": section_declared, "threshold": section_threshold,
            "placement": section_placement, "decision": section_decision, "speed": section_speed}
