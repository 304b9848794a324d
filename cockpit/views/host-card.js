// SPDX-License-Identifier: LGPL-2.1-or-later

// One host at a glance: its state, its load, and its VMs as tiles.

import { isPaused } from "../actions/pause.js";
import { fleet } from "../bus/fleet.js";
import { place } from "../ui/chart.js";
import { h } from "../ui/dom.js";
import { count, percent, shape, size } from "../ui/format.js";
import { sum, treemap } from "../ui/treemap.js";
import { badge, hostLink, href, note } from "../ui/widgets.js";
import { lifeLeft, lifeStyle, shortLifeLeft } from "./life.js";

/**
 * @typedef {import("../bus/fleet.js").Host} Host
 * @typedef {import("../ui/dom.js").Content} Content
 */

// The box of tiles is this many times as wide as it is high. views.css has the same ratio.
const BOX_RATIO = 3;

/** @type {Record<string, [string, import("../ui/widgets.js").Tone | "plain"]>} */
const STATES = {
    open: ["In use", "plain"],
    empty: ["Empty", "success"],
    closed: ["Closed to new VMs", "info"],
    maintenance: ["Maintenance", "warning"],
    unknown: ["libvirt is silent", "error"],
};

/** @param {Host} host */
export function hostBadges(host) {
    if (host.isAsleep) return badge(host.hearsay?.Power === "waking" ? "Waking" : "Asleep", "success");
    if (host.isStopped) return badge("larsd is stopped", "warning");
    if (host.isDown) return badge("Down", "error");
    if (!host.own) return badge("Asking…");

    const [label, tone] = STATES[host.own.State] ?? [host.own.State, "plain"];
    return [
        badge(host.own.State === "closed" && host.own.Mode === "advise" ? "Would be closed" : label, tone),
        isPaused(host) && badge("Paused", "warning"),
    ];
}

/** @type {(label: string, used: number, total: number, text: string) => Content} */
function meter(label, used, total, text) {
    const fraction = total > 0 ? Math.min(used / total, 1) : 0;

    return [
        h("span", null, label),
        h("div", { class: "bar", "aria-hidden": "true" }, h("div", { style: { width: percent(fraction) } })),
        h("span", null, text),
    ];
}

/** @param {ThisHost} own */
export const loadMeters = own => h("div", { class: "meters" },
    meter("vCPUs", own.UsedVCPUs, own.VCPUs, `${own.UsedVCPUs} of ${own.VCPUs}`),
    meter("Memory", own.UsedMemoryBytes, own.MemoryBytes, `${size(own.UsedMemoryBytes)} of ${size(own.MemoryBytes)}`));

/** @param {Host} host */
export const memoryOfVMs = host => sum(host.vms.map(vm => vm.MemoryBytes));

/** @param {KeyboardEvent} event A host's tiles are one stop for the Tab key, and the arrows go from tile to tile. */
function stepToNeighbour(event) {
    const tile = /** @type {Element} */ (event.target);
    const neighbour = {
        ArrowLeft: tile.previousElementSibling,
        ArrowUp: tile.previousElementSibling,
        ArrowRight: tile.nextElementSibling,
        ArrowDown: tile.nextElementSibling,
    }[event.key];

    if (!(neighbour instanceof HTMLElement)) return;
    event.preventDefault();
    neighbour.focus();
}

/**
 * @param {Host} host
 * @param {number} fullBytes The memory that fills the box. It is the same for all hosts, so that tiles compare.
 * @param {(vm: VM) => boolean} stressed
 */
function tiles(host, fullBytes, stressed) {
    const vms = [...host.vms].sort((a, b) => b.MemoryBytes - a.MemoryBytes || a.Name.localeCompare(b.Name));
    // A host with little in it gets a small square, where a strip would be too thin to click.
    const area = BOX_RATIO * (memoryOfVMs(host) / fullBytes || 1);
    const height = Math.min(Math.sqrt(area), 1);
    const places = treemap(vms.map(vm => vm.MemoryBytes || 1), { x: 0, y: 0, width: area / height, height });

    return vms.map((vm, i) => {
        const move = host.moves.find(({ VMId }) => VMId === vm.Id);
        const label = `${vm.Name}: ${shape(vm)}. Life left: ${lifeLeft(vm)}.${move ? ` Moving to ${move.Peer}.` : ""}`;

        return h("a", {
            key: vm.Id,
            href: href(["vm", vm.Id]),
            class: `tile ${lifeStyle(vm)}${vm.MoveId ? " moving" : ""}${stressed(vm) ? "" : " faint"}`,
            title: label,
            "aria-label": label,
            tabindex: i === 0 ? 0 : -1,
            style: {
                left: place(places[i].x / BOX_RATIO),
                top: place(places[i].y),
                width: place(places[i].width / BOX_RATIO),
                height: place(places[i].height),
            },
        }, h("bdi", null, vm.Name), h("small", null, move ? `→ ${move.Peer}` : shortLifeLeft(vm)));
    });
}

/** @param {Host} host The VMs that a silent host last ran, and that no other host runs. */
export const strandedVMs = host =>
    host.holdings.filter(({ VMId, Running, RecoveredOn }) => Running && !RecoveredOn && !fleet.findVM(VMId));

/** @param {Host} host */
function boxNote(host) {
    const stranded = strandedVMs(host);

    if (host.isAsleep) return "Powered off, until it is needed";
    if (!host.isDown) return host.own ? "No VMs" : "";
    return stranded.length > 0 ? `No answer. It last ran ${count(stranded.length, "VM")}.` : "No answer";
}

/** @type {(host: Host, fullBytes: number, stressed: (vm: VM) => boolean) => Content} */
export function hostCard(host, fullBytes, stressed) {
    return h("li", { key: host.name, class: host.mayBeDead ? "card host down" : "card host" },
        h("header", null,
            h("h3", null, hostLink(host.name), host === fleet.local && h("small", null, "this host")),
            h("div", { class: "badges" }, hostBadges(host))),
        h("div", { class: "tiles", role: "group", "aria-label": `VMs of ${host.name}`, onkeydown: stepToNeighbour },
            host.vms.length > 0 ? tiles(host, fullBytes, stressed) : note(boxNote(host))),
        host.own && loadMeters(host.own),
        h("p", { class: "note summary" }, host.own?.Summary ?? host.hearsay?.PowerDetail));
}
