// SPDX-License-Identifier: LGPL-2.1-or-later

// The parts that all screens are made of. They look like Cockpit's own, which a page can't borrow.

import { h } from "./dom.js";
import { percent } from "./format.js";

/** @typedef {import("./dom.js").Content} Content */
/** @typedef {"success" | "info" | "warning" | "error"} Tone */

// Each tone has a shape of its own, so that none depends on colour.
const CIRCLE = "M8 1a7 7 0 1 0 0 14A7 7 0 0 0 8 1z";
const ICONS = {
    success: [CIRCLE, "M4.8 8.3l2.2 2.2 4.2-4.6"],
    info: [CIRCLE, "M8 4.6v.1M8 7.6v4"],
    warning: ["M8 .8L.2 15h15.6z", "M8 6v3.6M8 12.5v.1"],
    error: ["M5 1h6l4 4v6l-4 4H5l-4-4V5z", "M5.6 5.6l4.8 4.8M10.4 5.6l-4.8 4.8"],
};

/** @param {Tone} tone */
export function icon(tone) {
    const [outline, mark] = ICONS[tone];

    return h("svg", { class: `icon ${tone}`, viewBox: "0 0 16 16", role: "img", "aria-label": tone },
        h("path", { d: outline }), h("path", { class: "mark", d: mark }));
}

/** @type {(tone: Tone, title: Content, ...body: Content[]) => import("./dom.js").Description} */
export const alert = (tone, title, ...body) =>
    h("div", { class: `alert ${tone}` }, icon(tone), h("div", null, h("p", { class: "alert-title" }, title), body));

/** @type {(text: string, tone?: Tone | "plain") => Content} */
export const badge = (text, tone = "plain") =>
    h("span", { class: `badge ${tone}` }, (tone === "warning" || tone === "error") && icon(tone), text);

/** @type {(title: Content, actions: Content, ...body: Content[]) => Content} */
export const card = (title, actions, ...body) =>
    h("section", { class: "card" }, h("header", null, h("h2", null, title), buttons(actions)), body);

/** @type {(...contents: Content[]) => Content} */
export const buttons = (...contents) => h("div", { class: "buttons" }, contents);

/** @type {(...text: Content[]) => Content} */
export const note = (...text) => h("p", { class: "note" }, text);

/** @type {(text: string) => Content} */
export const waiting = text => h("p", { class: "note waiting" }, h("span", { class: "spinner" }), text);

/** @type {(text: string) => Content} A command or a setting, for the user to copy. */
export const code = text => h("pre", null, h("code", null, text));

/** @type {(path: string[]) => string} */
export const href = path => `#${cockpit.location.encode(path)}`;

/** @type {(name: string) => Content} */
export const hostLink = name => h("a", { href: href(["host", name]) }, name);

/** @type {(id: string, name: string) => Content} */
export const vmLink = (id, name) => h("a", { href: href(["vm", id]) }, h("bdi", null, name));

/** @type {(title: string, ...body: Content[]) => Content} */
export const expandable = (title, ...body) => h("details", null, h("summary", null, title), body);

/**
 * @param {string} label
 * @param {number} fraction From 0 to 1, or negative if the work has no measure.
 */
export function progressBar(label, fraction) {
    const known = fraction >= 0;

    return h("div", { class: "progress" },
        h("div", {
            class: known ? "bar" : "bar unmeasured",
            role: "progressbar",
            "aria-label": label,
            "aria-valuenow": known && Math.round(100 * fraction),
        }, h("div", { style: { width: known ? percent(fraction) : "" } })),
        h("span", null, known && percent(fraction)));
}

/** @param {([string, Content] | false | "" | undefined)[]} rows Terms with their values. */
export const facts = rows => h("dl", null, rows.map(row => row && [h("dt", null, row[0]), h("dd", null, row[1])]));

/**
 * A table that turns into a list on a narrow screen, where each cell carries its column's heading. With
 * only two headings, the second cell plainly belongs to the first, and needs none.
 * @param {string[]} headings
 * @param {{key: string, cells: Content[], current?: boolean}[]} rows
 */
export function table(headings, rows) {
    const labels = headings.filter(Boolean).length > 2 ? headings : [];

    return h("table", null,
        h("thead", null, h("tr", null, headings.map(heading => h(heading ? "th" : "td", null, heading)))),
        h("tbody", null, rows.map(({ key, cells, current }) => h("tr", { key, class: current && "current" },
            cells.map((cell, i) => h("td", { "data-label": labels[i] }, cell ? h("div", null, cell) : null))))));
}

/**
 * Shows the first few of many items, and the rest on request.
 * @template T
 * @param {T[]} items
 * @param {number} shown
 * @param {(some: T[]) => Content} draw
 * @returns {Content}
 */
export function firstFew(items, shown, draw, more = "more") {
    if (items.length <= shown + 1) return [draw(items)];
    return [draw(items.slice(0, shown)), expandable(`${items.length - shown} ${more}`, draw(items.slice(shown)))];
}

/**
 * Draws an answer of polled() once it has come, and the cause if reading it has failed.
 * @template T
 * @param {{value: T | null, error: string}} answer
 * @param {(value: T) => Content} draw
 * @returns {Content}
 */
export function whenRead({ value, error }, draw) {
    return [error && alert("warning", error), value === null ? !error && waiting("Loading…") : draw(value)];
}

/**
 * The top of a screen.
 * @param {{trail?: Content[], title: Content, badges?: Content, actions?: Content}} heading
 * @param {...Content} below
 */
export function pageHeader({ trail, title, badges, actions }, ...below) {
    return h("header", { class: "page-header" },
        trail && h("nav", { "aria-label": "Breadcrumb" },
            h("ol", null, [h("a", { href: "#/" }, "VM fleet"), ...trail].map(item => h("li", null, item)))),
        h("div", { class: "title-row" }, h("h1", { tabindex: -1 }, title), badges, buttons(actions)),
        below);
}

/** @type {(...contents: Content[]) => Content} */
export const pageBody = (...contents) => h("div", { class: "page-body" }, contents);
