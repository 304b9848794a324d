// SPDX-License-Identifier: LGPL-2.1-or-later

// The screen of one VM: why it moves or stays, its expected life, where it could go, its history and its settings.

import { moveButton } from "../actions/move.js";
import { editSettingsButton, settingsOf } from "../actions/settings.js";
import { ask, sleep } from "../bus/client.js";
import { fleet } from "../bus/fleet.js";
import { polled } from "../bus/polled.js";
import { h } from "../ui/dom.js";
import { shape, shortDuration } from "../ui/format.js";
import {
    alert, badge, card, expandable, facts, firstFew, hostLink, icon, note, pageBody, pageHeader, table, waiting,
    whenRead,
} from "../ui/widgets.js";
import { accessNote, attentionItems, attentionList } from "./attention.js";
import { emptyState } from "./empty-states.js";
import { decisionDetails } from "./host.js";
import { lifeCard } from "./life.js";
import { movesCard } from "./moves.js";
import { historyCard } from "./vm-history.js";

/**
 * @typedef {import("../bus/fleet.js").Host} Host
 * @typedef {import("../ui/dom.js").Content} Content
 */

const REREAD_MSEC = 4000;
// The check inspects all VMs of the host and asks its peers, so it is made seldom.
const CHECK_MSEC = 30000;
const TARGETS_SHOWN = 5;

/** @type {{id: string, name: string, host: Host} | null} So that the screen stays when its VM stops. */
let lastSeen = null;

/**
 * Has the host find out whether some peer would take the VM, and waits for the answer.
 * @type {(host: Host, id: string) => Promise<VM | undefined>}
 */
async function checkMovable(host, id) {
    let vm = (await ask(host.route, "ListVMs", { subject: "check" })).find(({ Id }) => Id === id);

    while (vm?.Movable === "checking") {
        await sleep(300);
        [vm] = await ask(host.route, "GetVM", { subject: id });
    }
    return vm;
}

/** @type {(host: Host, vm: VM, target: Target) => {key: string, cells: Content[]}} */
function targetRow(host, vm, target) {
    const isPossible = target.Refusal === "none";
    const transfer = target.Mechanism === "restart" ? "It would be shut down, and boot there."
        : `A ${target.Mechanism} move of about ${shortDuration(target.DurationUSec)}, with a pause of ` +
            `${shortDuration(target.DowntimeUSec)}.`;

    return {
        key: target.Peer,
        cells: [
            hostLink(target.Peer),
            isPossible
                ? [icon("success"), transfer, target.Detail && h("small", null, target.Detail)]
                : [icon("error"), target.Detail, target.Remedy && h("small", null, "What would help? ", target.Remedy)],
            isPossible && moveButton(host, vm, target.Peer),
        ],
    };
}

/** @type {(host: Host, vm: VM) => Content} */
function targetsCard(host, vm) {
    const checked = polled(["movable", vm.Id, host.name], CHECK_MSEC, () => checkMovable(host, vm.Id));
    // The check teaches the host about obstacles, so the targets are read after it too.
    const answer = checked.value?.Movable;
    /** @type {{value: Target[] | null, error: string}} */
    const targets = polled(["targets", vm.Id, host.name, answer], REREAD_MSEC,
        () => ask(host.route, "ListTargets", { subject: vm.Id }));
    const rank = (/** @type {Target} */ target) => (target.Refusal !== "none" ? 2 : Number(Boolean(target.Detail)));

    // The check knows more than the list. Once it has said no, only hosts with an obstacle of their own add to that.
    const isTelling = (/** @type {Target} */ { Refusal, Detail }) =>
        answer !== "no" || (Refusal !== "none" && Detail !== checked.value?.Blocker);
    const draw = (/** @type {Target[]} */ some) =>
        some.length > 0 && table(["Host", "As far as is known", ""], some.map(target => targetRow(host, vm, target)));

    return card("Where it could move", null,
        answer === "yes" && h("p", null, "It can move: another host has checked it, and would take it."),
        answer === "no" && alert("warning", "It can't move now.", h("p", null, checked.value?.Blocker)),
        !checked.value && !checked.error && waiting("Checking whether it can move…"),
        whenRead(targets, all => (all.length === 0 ? note(`${host.name} has no peer to move it to.`)
            : firstFew(all.filter(isTelling).sort((a, b) => rank(a) - rank(b)), TARGETS_SHOWN, draw))));
}

/** @param {VMSetting[]} settings */
const settingList = settings => facts(settings.map(({ Key, Value, Own, Help }) => [Key, [
    Value || "not set",
    Own && Own !== Value && ` (its metadata says “${Own}”)`,
    h("small", null, Help),
]]));

/** @type {(host: Host, vm: VM) => Content} */
function settingsCard(host, vm) {
    const answer = settingsOf(host, vm);

    return card("Settings", answer.value?.length ? editSettingsButton(host, vm, answer.value) : null,
        vm.SettingsError && alert("error", vm.SettingsError),
        whenRead(answer, settings => {
            if (settings.length === 0) return note(`The larsd of ${host.name} is too old to list them.`);

            const isNotable = (/** @type {VMSetting} */ { Key, Own }) => Own || vm.Rules.some(rule => rule.Key === Key);
            const notable = settings.filter(isNotable);
            return [
                notable.length > 0 ? settingList(notable) : note("It has no rules, and no settings of its own."),
                expandable("The other settings", settingList(settings.filter(setting => !isNotable(setting)))),
            ];
        }));
}

/** @type {(host: Host, id: string, presence: Presence | undefined) => string} */
function whyAbsent(host, id, presence) {
    if (!host.own) return `Its host ${host.name} doesn't answer, so it isn't known whether it still runs.`;
    if (host.own.PutAway.some(({ VMId }) => VMId === id))
        return `The drain of ${host.name} has stopped it. It starts again when that host is undrained.`;
    if (presence?.State === "dormant") return `It is shut off or saved on ${host.name}.`;
    return `It no longer runs on ${host.name}, or on any other host that answers.`;
}

/** @param {string} id A VM is in no host's list while it is stopped, while its host is down, and in parts of a move. */
function absentScreen(id) {
    /** @type {{value: Presence[] | null, error: string}} */
    const copies = polled(["copies", id], REREAD_MSEC, () => ask("", "LocateVM", { subject: id }));
    const presence = copies.value?.find(copy => copy.VMId === id && copy.State !== "left" && !copy.RecoveredOn);
    const move = fleet.hosts.flatMap(({ moves }) => moves).find(({ VMId }) => VMId === id);
    const seen = lastSeen?.id === id ? lastSeen : undefined;
    const host = (presence && fleet.host(presence.Host)) ?? seen?.host;
    const name = presence?.Name ?? seen?.name;

    if (!host || !name) {
        if (!(copies.value || copies.error) || fleet.hosts.some(other => !other.own && !other.error))
            return pageBody(waiting("Looking for the VM…"));
        return emptyState("info", "This VM doesn't run on any host that answers",
            h("a", { href: "#/" }, "Show the fleet"));
    }
    return [
        pageHeader({ trail: [hostLink(host.name), h("bdi", null, name)], title: h("bdi", null, name) },
            !move && h("p", { class: "answer" }, whyAbsent(host, id, presence))),
        pageBody(movesCard(fleet.hosts, ({ VMId }) => VMId === id), historyCard(host, id, move ? move.Id : "gone")),
    ];
}

/** @param {string} id */
export function vmScreen(id) {
    const found = fleet.findVM(id);
    if (!found) return absentScreen(id);

    const { host } = found;
    // In a large fleet the host's list is read seldom, so the VM that is shown is read by itself.
    /** @type {{value: VM[] | null, error: string}} */
    const fresh = polled(["vm", id, host.name, found.vm.MoveId], 1000, () => ask(host.route, "GetVM", { subject: id }));
    const vm = (!fresh.error && fresh.value?.[0]) || found.vm;
    const survival = polled(["survival", id, host.name], REREAD_MSEC,
        () => ask(host.route, "GetSurvival", { subject: id }));

    lastSeen = { id, name: vm.Name, host };
    return [
        pageHeader({
            trail: [hostLink(host.name), h("bdi", null, vm.Name)],
            title: h("bdi", null, vm.Name),
            badges: [
                badge(shape(vm)),
                vm.Paused && badge("Paused", "info"),
                vm.Manager && badge(`Owned by ${vm.Manager}`),
            ],
            actions: moveButton(host, vm),
        }, h("p", { class: "answer" }, vm.Summary), decisionDetails(host)),
        pageBody(
            attentionList(attentionItems().filter(item => item.VMId === id), false),
            accessNote(),
            movesCard(fleet.hosts, move => move.VMId === id),
            h("div", { class: "columns cards" },
                lifeCard(vm, survival),
                targetsCard(host, vm),
                historyCard(host, id, vm.MoveId),
                settingsCard(host, vm))),
    ];
}
