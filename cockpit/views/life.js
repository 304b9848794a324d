// SPDX-License-Identifier: LGPL-2.1-or-later

// A VM's expected remaining life: its colour, its words and its survival curve.

import { lineChart } from "../ui/chart.js";
import { h } from "../ui/dom.js";
import {
    DAY, HOUR, MINUTE, MONTH, SECOND, YEAR, count, duration, moment, nowUSec, percent, shortDuration,
} from "../ui/format.js";
import { badge, card, facts, note, whenRead } from "../ui/widgets.js";

// The colours also get darker step by step, so they can be told apart without seeing their hues.
const BANDS = [
    { below: HOUR, style: "life-1", label: "Under an hour" },
    { below: DAY, style: "life-2", label: "Hours" },
    { below: MONTH, style: "life-3", label: "Days" },
    { below: Infinity, style: "life-4", label: "A month or more" },
];
// The times that may label the curve, the roundest first.
const TICKS = [
    HOUR, DAY, MINUTE, MONTH, YEAR, SECOND, 7 * DAY, 10 * MINUTE, 10 * SECOND, 6 * HOUR, 6 * MONTH, 5 * YEAR,
    3 * HOUR, 3 * DAY, 3 * MINUTE, 3 * MONTH, 30 * MINUTE, 30 * SECOND, 12 * HOUR, 3 * SECOND, 2 * YEAR,
];
// Labels that are closer than this fraction of the axis would touch on a phone.
const TICK_GAP = 0.16;

/** @param {VM} vm */
const hasNoHistory = vm => vm.Basis === "none";

/** @param {VM} vm A host with larsd 0.1.0 doesn't say what its predictions rest on. */
const isGuess = vm => vm.Guess || !vm.Basis;

/** @param {VM} vm The classes that colour its tile. */
export function lifeStyle(vm) {
    const band = BANDS.find(({ below }) => vm.RemainingP50USec < below) ?? BANDS[BANDS.length - 1];

    if (hasNoHistory(vm)) return "life-unknown guess";
    return isGuess(vm) ? `${band.style} guess` : band.style;
}

/** @param {VM} vm */
export function lifeLeft(vm) {
    if (hasNoHistory(vm)) return "unknown (no history yet)";

    const left = vm.RemainingP50USec === Infinity ? "no end in sight" : `about ${duration(vm.RemainingP50USec)}`;
    return isGuess(vm) ? `${left} (a guess)` : left;
}

/** @param {VM} vm */
export const shortLifeLeft = vm =>
    (hasNoHistory(vm) ? "unknown" : `${shortDuration(vm.RemainingP50USec)}${isGuess(vm) ? "?" : ""}`);

/** @param {VM} vm */
export const age = vm => (vm.AgeKnown ? duration(vm.AgeUSec) : "unknown");

/** @param {string} style */
export const swatch = style => h("span", { class: `swatch ${style}` });

export const lifeLegend = () => h("ul", { class: "legend", "aria-label": "Legend" },
    h("li", null, "Area is memory. Life left:"),
    [...BANDS, { style: "life-unknown guess", label: "Striped: a guess" }]
        .map(({ style, label }) => h("li", null, swatch(style), label)));

/** @type {(vm: VM, points: SurvivalPoint[]) => import("../ui/dom.js").Content} */
function survivalCurve(vm, points) {
    if (points.length < 2) return null;

    const first = points[0].AheadUSec;
    const span = Math.log(points[points.length - 1].AheadUSec / first);
    const placeOf = (/** @type {number} */ usec) => Math.log(usec / first) / span;
    /** @type {import("../ui/chart.js").Tick[]} */
    const xTicks = [];

    for (const usec of TICKS) {
        const at = placeOf(usec);

        if (at >= 0 && at <= 1 && xTicks.every(tick => Math.abs(at - tick.at) >= TICK_GAP))
            xTicks.push({ at, label: shortDuration(usec) });
    }
    return lineChart({
        description: `The chance that ${vm.Name} still runs falls to a half after ${duration(vm.RemainingP50USec)}.`,
        series: [{
            label: "The chance that it still runs, this long from now",
            style: "filled",
            points: points.map(point => [placeOf(point.AheadUSec), point.Probability]),
        }],
        xTicks,
        yTicks: [0, 0.5, 1].map(at => ({ at, label: percent(at) })),
    });
}

/** @param {number} endUSec */
function declaration(endUSec) {
    if (endUSec === Infinity) return "Permanent";
    return `To end at ${moment(endUSec)}${endUSec < nowUSec() ? ", which it has outlived" : ". larsd won't end it."}`;
}

/** @type {(vm: VM, survival: {value: SurvivalPoint[] | null, error: string}) => import("../ui/dom.js").Content} */
export function lifeCard(vm, survival) {
    const { DeclaredEndUSec, HistoryVMs, HistoryGroupVMs } = vm;
    const range = vm.RemainingP90USec === Infinity ? `Nine times in ten, over ${duration(vm.RemainingP10USec)}.`
        : `Four times in five, between ${duration(vm.RemainingP10USec)} and ${duration(vm.RemainingP90USec)}.`;

    return card(["Expected life", isGuess(vm) && !hasNoHistory(vm) && badge("A guess", "warning")], null,
        facts([
            ["Age", age(vm)],
            ["Life left", [lifeLeft(vm), !hasNoHistory(vm) && h("small", null, range)]],
            DeclaredEndUSec > 0 && ["Declared", declaration(DeclaredEndUSec)],
            HistoryVMs > 0 && ["Learned from",
                `${count(HistoryVMs, "VM")} that got this old, ${HistoryGroupVMs} of them of its group “${vm.Group}”`],
        ]),
        hasNoHistory(vm)
            ? note("larsd has yet to see VMs get this old. If you know how long this one runs, set its Lifetime.")
            : whenRead(survival, points => survivalCurve(vm, points)));
}
