# SPDX-License-Identifier: LGPL-2.1-or-later
"""Draws host-hours against migrations as SVG, a panel for each fleet."""
import math
from dataclasses import dataclass
from html import escape

PANEL_WIDTH, PANEL_HEIGHT = 470, 330
LEFT, RIGHT, TOP, BOTTOM = 76, 24, 34, 48
LEGEND_HEIGHT = 40
COLUMNS = 2
TEXT_COLOUR, MUTED_COLOUR, GRID_COLOUR = "#1f2328", "#59636e", "#e4e7eb"

# Colours that colour-blind readers can tell apart, and dashes for print.
STYLES = {
    "larsd": ("#0072b2", "none"),
    "larsd, closings ignored": ("#56b4e9", "6 3"),
    "Watcher": ("#d55e00", "none"),
    "hsqueeze": ("#009e73", "none"),
}


@dataclass
class Point:
    migrations: float
    host_hours: float
    label: str = ""


@dataclass
class Panel:
    title: str
    no_moves: float
    lower_bound: float
    series: dict[str, list[Point]]


def text(x: float, y: float, words: str, anchor: str = "middle", fill: str = MUTED_COLOUR, extra: str = "") -> str:
    return f'<text x="{x:.1f}" y="{y:.1f}" text-anchor="{anchor}" fill="{fill}" {extra}>{escape(words)}</text>'


def line(points: list[tuple[float, float]], colour: str, dashes: str = "none", width: float = 1) -> str:
    path = " ".join(f"{x:.1f},{y:.1f}" for x, y in points)
    return (f'<polyline points="{path}" fill="none" stroke="{colour}" stroke-width="{width}" '
            f'stroke-dasharray="{dashes}"/>')


def dot(x: float, y: float, colour: str) -> str:
    return f'<circle cx="{x:.1f}" cy="{y:.1f}" r="3.5" fill="{colour}"/>'


def ticks(low: float, high: float) -> list[float]:
    """About five round values in the range."""
    power = 10 ** math.floor(math.log10((high - low) / 6))
    step = next(power * m for m in (1, 2, 5, 10) if (high - low) / (power * m) <= 6)
    return [step * i for i in range(math.ceil(low / step), math.floor(high / step) + 1)]


def draw_panel(panel: Panel) -> list[str]:
    points = [p for series in panel.series.values() for p in series]
    most = 1.1 * max(1, *(p.migrations for p in points))
    highest = max(panel.no_moves, *(p.host_hours for p in points))
    margin = 0.08 * (highest - panel.lower_bound) or 1
    low, high = panel.lower_bound - margin, highest + margin
    right, bottom = PANEL_WIDTH - RIGHT, PANEL_HEIGHT - BOTTOM

    def x_of(migrations: float) -> float:
        return LEFT + (right - LEFT) * migrations / most

    def y_of(host_hours: float) -> float:
        return bottom - (bottom - TOP) * (host_hours - low) / (high - low)

    out = [text(LEFT, TOP - 12, panel.title, "start", TEXT_COLOUR, 'font-size="14" font-weight="bold"'),
           text((LEFT + right) / 2, bottom + 34, "Migrations"),
           text(-(TOP + bottom) / 2, 16, "Host-hours", extra='transform="rotate(-90)"')]
    for value in ticks(0, most):
        x = x_of(value)
        out += [line([(x, TOP), (x, bottom)], GRID_COLOUR), text(x, bottom + 16, f"{value:,.0f}")]
    for value in ticks(low, high):
        y = y_of(value)
        out += [line([(LEFT, y), (right, y)], GRID_COLOUR), text(LEFT - 6, y + 4, f"{value:,.0f}", "end")]
    for name, value in ("no moves", panel.no_moves), ("lower bound", panel.lower_bound):
        y = y_of(value)
        out += [line([(LEFT, y), (right, y)], MUTED_COLOUR, "2 3"),
                text(right, y + (13 if value == panel.lower_bound else -4), name, "end")]

    for name, series in panel.series.items():
        colour, dashes = STYLES[name]
        places = [(x_of(p.migrations), y_of(p.host_hours)) for p in series]
        out.append(line(places, colour, dashes, 2))
        for point, (x, y) in zip(series, places):
            out.append(dot(x, y, colour))
            if point.label and name == "larsd":
                out.append(text(x, y + 15, point.label, "middle", colour))
            elif point.label:
                out.append(text(x + 6, y - 6, point.label, "start", colour))
    return out


def draw(panels: list[Panel]) -> str:
    width = COLUMNS * PANEL_WIDTH
    height = LEGEND_HEIGHT + math.ceil(len(panels) / COLUMNS) * PANEL_HEIGHT
    out = [f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {width} {height}" width="{width}" height="{height}" '
           'font-family="sans-serif" font-size="12" role="img">',
           "<title>Host-hours against migrations. Lower and further left is better.</title>",
           f'<rect width="{width}" height="{height}" fill="white"/>']
    x: float = LEFT
    for name, (colour, dashes) in STYLES.items():
        out += [line([(x, 20), (x + 30, 20)], colour, dashes, 2), dot(x + 15, 20, colour),
                text(x + 36, 24, name, "start", TEXT_COLOUR)]
        x += 66 + 6.5 * len(name)
    out.append(text(width - RIGHT, 24, "Lower and further left is better", "end"))
    for i, panel in enumerate(panels):
        origin = f"{i % COLUMNS * PANEL_WIDTH},{LEGEND_HEIGHT + i // COLUMNS * PANEL_HEIGHT}"
        out += [f'<g transform="translate({origin})">', *draw_panel(panel), "</g>"]
    return "\n".join([*out, "</svg>", ""])
