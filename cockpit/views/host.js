// SPDX-License-Identifier: LGPL-2.1-or-later

// The screen of one host: what larsd does there, its drain or its recovery, and its VMs.

import { drainButton, drainPlanButton, undrainButton } from "../actions/drain.js";
import { pauseButton, resumeButton } from "../actions/pause.js";
import { recoverButton } from "../actions/recover.js";
import { ask, askIfKnown } from "../bus/client.js";
import { fleet } from "../bus/fleet.js";
import { polled } from "../bus/polled.js";
import { h } from "../ui/dom.js";
import { moment, shape } from "../ui/format.js";
import {
    card, expandable, facts, hostLink, note, pageBody, pageHeader, table, vmLink, waiting,
} from "../ui/widgets.js";
import { accessNote, attentionItems, attentionList } from "./attention.js";
import { emptyState } from "./empty-states.js";
import { hostBadges, loadMeters } from "./host-card.js";
import { age, lifeLeft, lifeStyle, swatch } from "./life.js";
import { movesCard } from "./moves.js";
import { jobCard } from "./steps.js";

/** @typedef {import("../bus/fleet.js").Host} Host */

/** @type {Record<string, string>} */
const MODES = { advise: "Advise: it moves nothing by itself", act: "Act: it moves VMs when that pays" };

/** @param {Host} host The decision in force there, with its figures, for those who want them. */
export function decisionDetails(host) {
    /** @type {{value: Decision[] | null}} */
    const { value } = polled(["decision", host.name], 4000, () => ask(host.route, "GetDecision"));
    const decision = value?.[0];

    return decision && expandable(`How ${host.name} decided`, facts([
        ["Decision", decision.Explanation],
        decision.Remedy && ["To change it", decision.Remedy],
        ["Since", moment(decision.TimeUSec)],
    ]), note("Savings and costs are in host time: an hour of it is one host kept busy for an hour."));
}

/** @param {Host} host */
function vmsCard(host) {
    /** @type {{value: DormantVM[] | null}} */
    const { value: dormant } = polled(["dormant", host.name], 6000, () => askIfKnown(host.route, "ListDormantVMs"));
    const vms = [...host.vms].sort((a, b) => a.Name.localeCompare(b.Name, "en", { numeric: true }));

    return card("VMs", null,
        vms.length === 0 ? note("No VM runs here.") : table(["VM", "Size", "Age", "Life left", "What happens"],
            vms.map(vm => ({
                key: vm.Id,
                cells: [vmLink(vm.Id, vm.Name), shape(vm), age(vm), [swatch(lifeStyle(vm)), lifeLeft(vm)], vm.Summary],
            }))),
        dormant && dormant.length > 0 &&
            note("Shut off or saved: ", dormant.map((vm, i) => [i > 0 && ", ", h("bdi", null, vm.Name)])));
}

/** @type {(host: Host, own: ThisHost) => import("../ui/dom.js").Content} */
const overviewCard = (host, own) => card("Overview", drainPlanButton(host),
    h("div", { class: "columns" },
        loadMeters(own),
        facts([
            ["Mode", MODES[own.Mode] ?? own.Mode],
            own.PowerDetail && ["Power", own.PowerDetail],
            ["larsd", own.Version],
        ])),
    decisionDetails(host));

/** @param {Holding} holding */
function whereabouts({ VMId, RecoveredOn }) {
    const elsewhere = fleet.findVM(VMId)?.host;

    if (RecoveredOn) return ["Recovered on ", hostLink(RecoveredOn)];
    return elsewhere ? ["Runs on ", hostLink(elsewhere.name)] : "Unknown: it may still be running there";
}

/** @param {Host} host What others know of a host that doesn't answer. */
function silenceCard(host) {
    const running = host.holdings.filter(holding => holding.Running);

    if (host.isAsleep) return card("Asleep", null, h("p", null, host.hearsay?.PowerDetail));
    return card("The VMs that it last ran", null,
        host.hearsay && !host.hearsay.Up && host.hearsay.SinceUSec > 0 &&
            h("p", null, `It has been down since ${moment(host.hearsay.SinceUSec)}.`),
        running.length === 0 ? note("None is known.") : table(["VM", "Now"], running.map(holding =>
            ({ key: holding.VMId, cells: [vmLink(holding.VMId, holding.Name), whereabouts(holding)] }))));
}

/** @param {Host} host Its drain while it is in maintenance, or the latest recovery of its VMs while it is down. */
function currentJob(host) {
    if (host.own) return host.own.Maintenance ? host.jobs.find(job => job.Kind === "drain") : undefined;

    return fleet.hosts.flatMap(({ jobs }) => jobs)
        .filter(job => job.Kind === "recover" && job.Host.split(" ").some(name => fleet.host(name) === host))
        .sort((a, b) => b.StartedUSec - a.StartedUSec)
        .shift();
}

/** @param {string} name */
export function hostScreen(name) {
    const host = fleet.host(name);
    if (!host) return emptyState("info", `No host is called “${name}”`, h("a", { href: "#/" }, "Show the fleet"));

    const { own } = host;
    const job = currentJob(host);

    return [
        pageHeader({
            trail: [host.name],
            title: host.name,
            badges: hostBadges(host),
            actions: [
                own?.Maintenance && undrainButton(host),
                own && drainButton(host),
                resumeButton("Resume moves", [host]) || pauseButton("Pause moves", [host]),
                host.mayBeDead && recoverButton(host),
            ],
        }, own?.Summary && h("p", { class: "answer" }, own.Summary)),
        pageBody(
            attentionList(attentionItems().filter(item => fleet.host(item.Host) === host), false),
            accessNote(),
            movesCard(fleet.hosts, (move, source) => source === host || fleet.host(move.Peer) === host),
            job && jobCard(job),
            own && [overviewCard(host, own), vmsCard(host)],
            !own && (host.error ? silenceCard(host) : waiting(`Asking ${host.name}…`))),
    ];
}
