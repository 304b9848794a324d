# SPDX-License-Identifier: LGPL-2.1-or-later
"""Finds how many migrations larsd needs for a given number of host-hours, by trying several costs of a migration."""
import math

from runs import Fleet, Runner, Score, duration

DEFAULT_COST = 15  # in minutes, as all costs here
# The host-hours above the lower bound grow with about this power of the cost. It only guides the search.
OVERHEAD_POWER = 0.4
STEP_MIN, STEP_MAX = 1.25, 4.0
RUNS_MAX = 8

Curve = dict[float, Score]


def at_cost(runner: Runner, fleet: Fleet, minutes: float = DEFAULT_COST) -> Score:
    return runner.larsd(fleet, "--migration-cost", duration(minutes))


def rounded(minutes: float) -> float:
    return float(f"{minutes:.2g}")


def bracket(runner: Runner, fleet: Fleet, host_hours: float, first_cost: float) -> Curve:
    """Return the scores at some costs, from `first_cost` on, until there are scores on both sides of `host_hours`."""
    scores: Curve = {}
    cost = first_cost
    while len(scores) < RUNS_MAX and len({s["host_hours"] <= host_hours for s in scores.values()}) < 2:
        score = scores[cost] = at_cost(runner, fleet, cost)
        ratio = (host_hours - score["lower_bound"]) / (score["host_hours"] - score["lower_bound"])
        step = min(max(max(ratio, 1 / ratio) ** (1.2 / OVERHEAD_POWER), STEP_MIN), STEP_MAX)
        cost = rounded(cost * step if ratio >= 1 else cost / step)
    return scores


def sides(scores: Curve, host_hours: float) -> tuple[float, float]:
    """Return the costs whose scores are nearest to `host_hours`: the one within them, and the one beyond."""
    ordered = sorted(scores, key=lambda cost: scores[cost]["host_hours"])
    n_within = sum(score["host_hours"] <= host_hours for score in scores.values())
    if not 0 < n_within < len(ordered):
        raise LookupError(f"No two of the costs {sorted(scores)} lie on either side of {host_hours} host-hours.")
    return ordered[n_within - 1], ordered[n_within]


def between(scores: Curve, host_hours: float) -> tuple[float, float]:
    """Return the cost and the migrations at just those host-hours, interpolated on logarithmic scales."""
    low, high = sides(scores, host_hours)
    bound = scores[low]["lower_bound"]
    part = (math.log((host_hours - bound) / (scores[low]["host_hours"] - bound)) /
            math.log((scores[high]["host_hours"] - bound) / (scores[low]["host_hours"] - bound)))
    return (math.pow(low, 1 - part) * math.pow(high, part),
            math.pow(scores[low]["migrations"], 1 - part) * math.pow(scores[high]["migrations"], part))


def migrations_at(runner: Runner, fleet: Fleet, host_hours: float, first_cost: float) -> float:
    return between(bracket(runner, fleet, host_hours, first_cost), host_hours)[1]


def runs_near(runner: Runner, fleet: Fleet, host_hours: float, first_cost: float) -> Curve:
    """Return the scores of a bracket, and of one more run inside it."""
    scores = bracket(runner, fleet, host_hours, first_cost)
    cost = rounded(0.97 * between(scores, host_hours)[0])
    return {**scores, cost: at_cost(runner, fleet, cost)}


def best_within(scores: Curve, host_hours: float) -> float:
    """Return the cost with the fewest migrations among those that use no more than `host_hours`."""
    return min((cost for cost, score in scores.items() if score["host_hours"] <= host_hours),
               key=lambda cost: scores[cost]["migrations"])
