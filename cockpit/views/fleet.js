// SPDX-License-Identifier: LGPL-2.1-or-later

// The first screen: what needs attention, what is under way, and every host with its VMs.

import { pauseButton, resumeButton } from "../actions/pause.js";
import { fleet } from "../bus/fleet.js";
import { h } from "../ui/dom.js";
import { select, textInput } from "../ui/form.js";
import { count } from "../ui/format.js";
import { sum } from "../ui/treemap.js";
import { alert, firstFew, hostLink, note, pageBody, pageHeader, vmLink, waiting } from "../ui/widgets.js";
import { accessNote, attentionItems, attentionList, mergePauses } from "./attention.js";
import { hostCard, memoryOfVMs, strandedVMs } from "./host-card.js";
import { lifeLegend } from "./life.js";
import { movesCard } from "./moves.js";
import { rollCard } from "./roll.js";

/** @typedef {import("../bus/fleet.js").Host} Host */

// With more hosts than this, the cards are smaller and leave out their sentence.
const ROOMY_HOSTS_MAX = 12;
const MATCHES_SHOWN = 12;

/** @type {Record<string, [string, (host: Host, items: AttentionItem[]) => boolean]>} */
const FILTERS = {
    all: ["All hosts", () => true],
    attention: ["Needing attention", (host, items) => items.some(item => fleet.host(item.Host) === host)],
    closed: ["Closed to new VMs", host => host.own?.State === "closed"],
    maintenance: ["In maintenance", host => host.own?.State === "maintenance"],
    empty: ["Empty or asleep", host => host.own?.State === "empty" || host.isAsleep],
};

let search = "";
let filter = "all";

/** @param {string} name */
const matches = name => name.toLowerCase().includes(search.trim().toLowerCase());

/** @param {"fleet" | "savings"} current */
export const tabs = current => h("nav", { class: "tabs", "aria-label": "Screens" },
    h("a", { href: "#/", "aria-current": current === "fleet" && "page" }, "Hosts and VMs"),
    h("a", { href: "#/savings", "aria-current": current === "savings" && "page" }, "Savings"));

/** @param {Host[]} hosts */
function census(hosts) {
    /** @type {(wanted: (host: Host) => boolean, state: string) => string[]} */
    const part = (wanted, state) => (hosts.some(wanted) ? [`${hosts.filter(wanted).length} ${state}`] : []);
    const parts = [
        ...part(host => host.own?.State === "empty", "empty"),
        ...part(host => host.isAsleep, "asleep"),
        ...part(host => host.own?.State === "maintenance", "in maintenance"),
        ...part(host => host.isDown, "down"),
    ];

    return `${count(sum(hosts.map(host => host.vms.length)), "VM")} on ${count(hosts.length, "host")}` +
        (parts.length > 0 ? `: ${parts.join(", ")}` : "");
}

/** @param {Host[]} hosts */
function modeNote(hosts) {
    const advising = hosts.filter(host => host.own?.Mode === "advise");
    const acting = hosts.filter(host => host.own?.Mode === "act");

    if (advising.length === 0) return "larsd moves VMs by itself when that pays.";
    return [
        acting.length > 0 ? `On ${count(advising.length, "host")} larsd only advises. `
            : "larsd only advises, and moves nothing by itself. ",
        h("a", { href: "#/savings" }, "See what acting would save."),
    ];
}

/** @param {Host} host Its VMs whose names match: those that run, that it last ran, and that its drain has stopped. */
const matchingVMs = host => [
    ...host.vms.map(vm => ({ id: vm.Id, name: vm.Name, where: " on " })),
    ...strandedVMs(host).map(vm => ({ id: vm.VMId, name: vm.Name, where: ", last seen on " })),
    ...(host.own?.PutAway ?? []).map(vm => ({ id: vm.VMId, name: vm.VMName, where: ", stopped on " })),
].filter(vm => matches(vm.name));

/** @param {Host[]} hosts A tile may be too small for its name, so the VMs that were searched for are listed too. */
function matchList(hosts) {
    const found = hosts.flatMap(host => matchingVMs(host).map(vm => ({ host, vm })));

    return found.length > 0 && firstFew(found, MATCHES_SHOWN, some => h("ul", { class: "matches" },
        some.map(({ host, vm }) => h("li", null, vmLink(vm.id, vm.name), vm.where, hostLink(host.name)))));
}

/** @type {(hosts: Host[], items: AttentionItem[]) => import("../ui/dom.js").Content} */
function hostGrid(hosts, items) {
    const fullBytes = Math.max(...hosts.map(memoryOfVMs));
    const shown = hosts.filter(host =>
        FILTERS[filter][1](host, items) && (matches(host.name) || matchingVMs(host).length > 0));

    return h("section", { class: "stack" },
        h("div", { class: "toolbar" },
            h("h2", null, census(hosts)),
            textInput(search, value => (search = value), {
                type: "search", placeholder: "Find a host or VM", "aria-label": "Find a host or VM",
            }),
            select(filter, Object.entries(FILTERS).map(([key, [label]]) => [key, label]), value => (filter = value),
                { "aria-label": "Hosts to show" })),
        lifeLegend(),
        search.trim() && matchList(shown),
        shown.length === 0 && note("No host or running VM matches."),
        h("ul", { class: hosts.length > ROOMY_HOSTS_MAX ? "hosts dense" : "hosts" },
            shown.map(host => hostCard(host, fullBytes, vm => matches(host.name) || matches(vm.Name)))));
}

export function fleetScreen() {
    const { hosts } = fleet;
    const items = attentionItems();
    const unheard = hosts.filter(host => !host.own && !host.error).length;
    const isWell = items.every(item => item.Severity === "info");

    return [
        pageHeader({
            title: "VM fleet",
            actions: [resumeButton("Resume all moves", hosts), pauseButton("Pause all moves", hosts)],
        }, h("p", null, modeNote(hosts)), tabs("fleet")),
        pageBody(
            unheard > 0 && waiting(`Asking ${count(unheard, "more host")}…`),
            unheard === 0 && isWell && alert("success", "All is well."),
            // A roll that goes well has its card, and needs no more.
            attentionList(mergePauses(items).filter(item => item.Kind !== "roll" || item.Severity !== "info"), true),
            accessNote(),
            rollCard(fleet.roll),
            movesCard(hosts),
            hostGrid(hosts, items)),
    ];
}
