// SPDX-License-Identifier: LGPL-2.1-or-later

// The fleet's last week in pictures: how many hosts were in use, and how each filled and emptied.

import { lineChart, place, xAxis } from "../ui/chart.js";
import { h } from "../ui/dom.js";
import { DAY, SECOND, duration, moment, number, percent } from "../ui/format.js";
import { card, firstFew, hostLink } from "../ui/widgets.js";
import { swatch } from "./life.js";

const HOSTS_SHOWN = 16;
const TICK_PLACES = [0.1, 0.5, 0.9];

/** @type {Record<string, string>} */
const STATES = { open: "In use", closed: "Closed to new VMs", empty: "Empty but on", off: "Powered off" };

const weekdayAndTime = new Intl.DateTimeFormat(undefined, { weekday: "short", hour: "numeric", minute: "numeric" });

/** @type {(report: FleetReport, usec: number) => number} */
const placeOf = (report, usec) => (usec - report.SinceUSec) / (report.UntilUSec - report.SinceUSec);

/** @param {FleetReport} report */
function timeTicks({ SinceUSec, UntilUSec }) {
    return TICK_PLACES.map(at => {
        const usec = SinceUSec + at * (UntilUSec - SinceUSec);

        return { at, label: UntilUSec - SinceUSec > DAY / 2 ? weekdayAndTime.format(usec / 1000) : moment(usec) };
    });
}

/** @param {FleetReport} report */
export function hostsInUseCard(report) {
    const points = report.Timeline;
    // An even number, so that the middle line is at a whole host.
    const top = 2 * Math.ceil(Math.max(1, ...points.flatMap(point => [point.BusyHosts, point.ActingHosts])) / 2);
    const mean = report.BusySeconds * SECOND / (report.UntilUSec - report.SinceUSec);
    /** @type {(key: "BusyHosts" | "ActingHosts") => [number, number][]} Each value holds until the next. */
    const steps = key => points.flatMap((point, i) => [point.TimeUSec, points[i + 1]?.TimeUSec ?? report.UntilUSec]
        .map(usec => /** @type {[number, number]} */ ([placeOf(report, usec), point[key] / top])));
    /** @type {import("../ui/chart.js").Series[]} */
    const series = [{ label: "As it was", style: "filled", points: steps("BusyHosts") }];

    if (points.some(point => point.ActingHosts >= 0))
        series.push({ label: "Had larsd acted (an estimate)", style: "dashed", points: steps("ActingHosts") });

    return card("Hosts in use", null, lineChart({
        description: `On average ${number(mean)} hosts were in use.`,
        series,
        xTicks: timeTicks(report),
        yTicks: [0, 0.5, 1].map(at => ({ at, label: number(at * top) })),
    }));
}

/** @type {(report: FleetReport, host: HostTimeline) => import("../ui/dom.js").Content} */
const strip = (report, host) => [
    hostLink(host.Name),
    h("div", {
        class: "strip",
        role: "img",
        "aria-label": `${host.Name} was empty but on for ${duration(host.EmptySeconds * SECOND)}, and ` +
            `powered off for ${duration(host.OffSeconds * SECOND)}.`,
    }, host.Periods.map(({ FromUSec, UntilUSec, State, Load }) => h("span", {
        class: `period-${State}`,
        title: `${STATES[State] ?? State} from ${moment(FromUSec)}${Load > 0 ? `, ${percent(Load)} full` : ""}`,
        style: {
            left: place(placeOf(report, FromUSec)),
            width: place(placeOf(report, UntilUSec) - placeOf(report, FromUSec)),
            height: Load > 0 ? `max(${percent(Load)}, 4px)` : "",
        },
    }))),
];

/** @param {FleetReport} report */
export const hostStripsCard = report => card("Hosts filling, closing and emptying", null,
    h("ul", { class: "legend" },
        h("li", null, "Height is load."),
        Object.entries(STATES).map(([state, label]) => h("li", null, swatch(`period-${state}`), label))),
    firstFew(report.Hosts, HOSTS_SHOWN, hosts =>
        h("div", { class: "strips" }, hosts.map(host => strip(report, host)), h("span"), xAxis(timeTicks(report)))));
