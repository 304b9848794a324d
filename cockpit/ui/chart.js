// SPDX-License-Identifier: LGPL-2.1-or-later

// A line chart. Only the lines stretch with the screen. The labels are ordinary text, which keeps its size.

import { h } from "./dom.js";

/**
 * Every place is a fraction, from the left or from the bottom.
 * @typedef {{at: number, label: string}} Tick
 * @typedef {{label: string, style: "filled" | "dashed", points: [number, number][]}} Series
 */

/** @param {number} fraction */
export const place = fraction => `${(100 * fraction).toFixed(3)}%`;

/** @param {Tick[]} ticks */
export const xAxis = ticks => h("div", { class: "x-axis", "aria-hidden": "true" },
    ticks.map(({ at, label }) => h("span", { style: { left: place(at) } }, label)));

/** @param {Series} series */
function drawSeries({ style, points }) {
    const line = points.map(([x, y]) => `${x.toFixed(4)},${(1 - y).toFixed(4)}`).join(" ");
    const floor = (/** @type {number} */ i) => `${points[i][0].toFixed(4)},1`;

    return points.length > 0 && [
        style === "filled" && h("polygon", { points: `${floor(0)} ${line} ${floor(points.length - 1)}` }),
        h("polyline", { class: style, points: line }),
    ];
}

/** @param {{description: string, series: Series[], xTicks: Tick[], yTicks: Tick[]}} chart */
export function lineChart({ description, series, xTicks, yTicks }) {
    return h("figure", { class: "chart" },
        h("figcaption", null, h("ul", { class: "legend" },
            series.map(({ label, style }) => h("li", null, h("span", { class: `line-sample ${style}` }), label)))),
        h("div", { class: "y-axis", "aria-hidden": "true" },
            yTicks.map(({ at, label }) => h("span", { style: { bottom: place(at) } }, label))),
        h("svg", { viewBox: "0 0 1 1", preserveAspectRatio: "none", role: "img", "aria-label": description },
            yTicks.map(({ at }) => h("line", { x1: 0, x2: 1, y1: 1 - at, y2: 1 - at })),
            xTicks.map(({ at }) => h("line", { x1: at, x2: at, y1: 0, y2: 1 })),
            series.map(drawSeries)),
        xAxis(xTicks));
}
