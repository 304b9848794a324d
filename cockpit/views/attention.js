// SPDX-License-Identifier: LGPL-2.1-or-later

// What needs a person, in the agents' words, with a button where the page can help. Also what the user may not do.

import { undrainButton } from "../actions/drain.js";
import { resumeButton } from "../actions/pause.js";
import { recoverButton } from "../actions/recover.js";
import { accessLevel } from "../bus/access.js";
import { fleet } from "../bus/fleet.js";
import { h } from "../ui/dom.js";
import { lines } from "../ui/format.js";
import { alert, buttons, expandable, firstFew, href } from "../ui/widgets.js";

/** @typedef {import("../bus/fleet.js").Host} Host */

const SEVERITIES = ["error", "warning", "info"];

/** @type {Record<string, (host: Host) => import("../ui/dom.js").Content>} */
const BUTTONS = {
    "peer-down": host => host.mayBeDead && recoverButton(host),
    fuse: host => resumeButton("Resume moves", [host]),
    paused: host => resumeButton("Resume moves", [host]),
    maintenance: undrainButton,
    "drain-blocked": undrainButton,
};

/** @type {(host: Host, Kind: string, Severity: string, Message: string) => AttentionItem} */
const ownItem = (host, Kind, Severity, Message) =>
    ({ Kind, Severity, Message, Host: host.name, VMId: "", VMName: "", MoveId: "", Command: "larsctl doctor" });

/**
 * A host that one peer takes for down may still answer through another.
 * @type {(reporter: Host, item: AttentionItem) => AttentionItem}
 */
function reconcile(reporter, item) {
    if (item.Kind !== "peer-down" || !fleet.host(item.Host)?.own) return item;
    return ownItem(reporter, "link-down", "warning",
        `${reporter.name} has no link to ${item.Host}, although both are up.`);
}

/**
 * Many hosts report the same dead peer, roll or duplicate, each in its own words.
 * @param {AttentionItem} item
 */
function identity({ Kind, Host, VMId, MoveId, Message }) {
    if (Kind === "roll" || Kind === "duplicate") return `${Kind} ${VMId}`;
    if (Kind === "peer-down" || Kind === "wake-failed") return `silent ${Host.toLowerCase()}`;
    return `${Kind} ${Host} ${VMId} ${MoveId} ${Message}`;
}

/** The items of all hosts, each once and the worst first. */
export function attentionItems() {
    const hosts = [fleet.local, ...fleet.others.values()];
    const all = [
        ...hosts.flatMap(host => (host.own?.Attention ?? []).map(item => reconcile(host, item))),
        // No agent reports these: a host that is connected but hangs, and one that is too old to tell.
        ...hosts.filter(host => host.isDown).map(host => ownItem(host, "peer-down", "error", host.error)),
        ...hosts.filter(host => host.own && !host.own.Summary).map(host => ownItem(host, "older", "warning",
            `${host.name} runs larsd ${host.own?.Version}, which doesn't report its problems here. Upgrade it.`)),
    ];
    /** @type {Map<string, AttentionItem>} */
    const unique = new Map();

    for (const item of all) {
        if (!unique.has(identity(item))) unique.set(identity(item), item);
    }
    return [...unique.values()].sort((a, b) => SEVERITIES.indexOf(a.Severity) - SEVERITIES.indexOf(b.Severity));
}

/**
 * Replaces the items of several paused hosts with one.
 * @param {AttentionItem[]} items
 */
export function mergePauses(items) {
    const paused = items.filter(item => item.Kind === "paused");
    if (paused.length < 2) return items;

    const merged = {
        ...paused[0], Host: "", Message: `Moves are paused on ${paused.length} hosts.`, Command: "larsctl resume --all",
    };
    return items.filter(item => paused.indexOf(item) < 1).map(item => (item === paused[0] ? merged : item));
}

/** @param {string} line A command, perhaps with a shell comment that says what it is for. */
function drawCommand(line) {
    // A line that ends in a quote ends in a name, and any "#" in it is that name's.
    const [, command, purpose] = line.match(/^(.*) {2}# (.*[^'])$/) ?? [line, line, ""];

    return h("span", null, h("code", null, command), h("span", null, purpose));
}

/** @type {(item: AttentionItem, withButtons: boolean) => import("../ui/dom.js").Content} */
function drawItem(item, withButtons) {
    const host = fleet.host(item.Host);
    const tone = item.Severity === "error" || item.Severity === "info" ? item.Severity : "warning";

    return h("div", { key: identity(item) }, alert(tone, item.Message, buttons(
        withButtons && host && [
            // The agent suggests no command where none is called for, as for a host that has its turn in a roll.
            item.Command && BUTTONS[item.Kind]?.(host),
            h("a", { href: href(["host", host.name]) }, `Show ${host.name}`),
        ],
        item.Command && h("span", { class: "commands" }, lines(item.Command).map(drawCommand)))));
}

/**
 * @param {AttentionItem[]} items
 * @param {boolean} withButtons False on a screen that has the buttons itself.
 */
export function attentionList(items, withButtons) {
    const notes = items.filter(item => item.Severity === "info");
    const problems = items.filter(item => item.Severity !== "info");
    /** @param {AttentionItem[]} some */
    const draw = some => some.length > 0 && h("div", { class: "stack" }, some.map(item => drawItem(item, withButtons)));

    return items.length > 0 && h("section", { class: "stack attention", "aria-label": "Needs attention" },
        // One fault on many hosts mustn't push other faults, or the hosts, off the screen.
        [...new Set(problems.map(item => item.Kind))].map(kind => h("div", { key: kind, class: "stack" },
            firstFew(problems.filter(item => item.Kind === kind), 1, draw, "more of this kind"))),
        notes.length > 1 ? expandable(`${notes.length} notes`, draw(notes)) : draw(notes));
}

export function accessNote() {
    const level = accessLevel();

    return (level === "none" || level === "some") && alert("info",
        level === "none" ? "You can see everything, but the buttons are off." : "Some buttons are off for you.",
        h("p", null, "Changes need administrative access, or polkit's permission. If you may use sudo, turn " +
            "administrative access on in Cockpit's top bar."));
}
