// SPDX-License-Identifier: LGPL-2.1-or-later

// Moves a VM once both hosts have checked that it can go, and cancels a move.

import { whyDeniedOn } from "../bus/access.js";
import { callHost, endOfMove, messageOf, string } from "../bus/client.js";
import { fleet } from "../bus/fleet.js";
import { button, openDialog } from "../ui/dialog.js";
import { h } from "../ui/dom.js";
import { field, select } from "../ui/form.js";
import { duration } from "../ui/format.js";
import { notify } from "../ui/notices.js";
import { alert, note, waiting } from "../ui/widgets.js";
import { DryRun, change } from "./common.js";
import { settingsOf } from "./settings.js";

/** @typedef {import("../bus/fleet.js").Host} Host */

/** @type {Record<string, (pause: string) => string>} What the guest goes through, by mechanism. */
const EFFECTS = {
    live: pause => `It keeps running while its memory is copied, and stands still for about ${pause} at the end.`,
    suspend: pause => `It is suspended, and goes on there where it stopped. It stands still for about ${pause}.`,
    restart: () => "It is shut down, and boots there. Its services are down until it has booted.",
};

/** @type {Set<string>} The paths of the moves whose end will be announced. */
const followed = new Set();

/**
 * @param {Host} host
 * @param {string} path
 */
async function announceEnd(host, path) {
    if (followed.has(path)) return;

    followed.add(path);
    try {
        const { VMName, Peer, Outcome, Unsettled, Detail } = await endOfMove(host.route, path);

        if (Unsettled) notify("error", `The move of ${VMName} to ${Peer} is stuck. ${Detail}`);
        else if (Outcome === "moved") notify("success", `${VMName} has moved to ${Peer}.`);
        else if (Outcome === "cancelled") notify("info", `The move of ${VMName} was cancelled.`);
        else notify("error", `${VMName} has not moved to ${Peer}. ${Detail}`);
    } catch (error) {
        notify("warning", `It isn't known how the move has ended. The VM's history will show it. ${messageOf(error)}`);
    }
    followed.delete(path);
    host.invalidate();
}

/** @type {(vm: VM, trial: Move) => import("../ui/dom.js").Content} */
function describeTrial(vm, trial) {
    if (trial.Outcome !== "possible")
        return alert("error", `${vm.Name} can't move to ${trial.Peer}.`, h("p", null, trial.Detail));

    return alert(trial.Mechanism === "live" ? "success" : "warning",
        `${vm.Name} can move to ${trial.Peer}, in about ${duration(trial.PredictedDurationUSec)}.`,
        h("p", null, EFFECTS[trial.Mechanism]?.(duration(trial.PredictedDowntimeUSec))),
        trial.Detail && h("p", null, trial.Detail));
}

/**
 * A move that meets an obstacle goes on with the next mechanism that the VM's settings allow.
 * @type {(host: Host, vm: VM, mechanism: string) => import("../ui/dom.js").Content}
 */
function fallbackNote(host, vm, mechanism) {
    const allowed = settingsOf(host, vm).value?.find(({ Key }) => Key === "Mechanisms")?.Value.split(/[\s,]+/) ?? [];
    const others = allowed.filter(other => other !== mechanism && other !== "live");

    return others.length > 0 && alert("warning",
        `If that turns out to be impossible, larsd may ${others.join(" or ")} the VM, as its Mechanisms allow.`);
}

/** @type {(host: Host, vm: VM, firstTarget: string) => void} */
function askToMove(host, vm, firstTarget) {
    const options = { target: firstTarget };
    const dryRun = new DryRun(
        async (/** @type {{target: string}} */ { target }) =>
            endOfMove(host.route, await callHost(host.route, "TryMoveVM", string(vm.Id), string(target))),
        trial => [trial.Outcome, trial.Peer, trial.Mechanism]);

    openDialog(() => {
        const { value: trial, error } = dryRun.outcome(options);
        const { target } = options;
        const peers = fleet.hosts.filter(peer => host.peers.has(peer.name.toLowerCase()));
        const choices = peers.map(({ name }) => /** @type {[string, string]} */ ([name, name]));

        return {
            title: `Move ${vm.Name} off ${host.name}?`,
            body: [
                field("To", select(target, [["", "The best host"], ...choices], value => (options.target = value))),
                h("div", { role: "status" },
                    trial && describeTrial(vm, trial),
                    error && alert("error", `${vm.Name} can't move${target && ` to ${target}`}.`, h("p", null, error)),
                    !trial && !error && waiting("Both hosts are checking the move…")),
                trial?.Outcome === "possible" && fallbackNote(host, vm, trial.Mechanism),
                vm.Rules.some(rule => rule.Key === "KeepWith") && note("The VMs of its KeepWith groups move with it."),
            ],
            confirm: {
                label: trial?.Mechanism === "restart" ? "Shut down and move" : "Move",
                danger: trial?.Outcome === "possible" && trial.Mechanism !== "live",
                off: trial?.Outcome !== "possible",
                run: async () => {
                    await dryRun.ensureCurrent(options);
                    announceEnd(host, await change(host, "MoveVM", string(vm.Id), string(trial?.Peer ?? "")));
                },
            },
        };
    });
}

/** @type {(host: Host, vm: VM, target?: string) => import("../ui/dom.js").Content} */
export function moveButton(host, vm, target = "") {
    const whyOff = whyDeniedOn("move", host) || whyDeniedOn("try-move", host) ||
        (host.moves.some(move => move.VMId === vm.Id) ? `${vm.Name} is being moved already.` : "");

    return button(target ? "Move here" : "Move", () => askToMove(host, vm, target), {
        whyOff, kind: target ? "link" : "primary",
    });
}

/** @type {(host: Host, move: Move) => import("../ui/dom.js").Content} */
export function cancelButton(host, move) {
    const whyOff = whyDeniedOn("move", host) ||
        (move.Stage && !move.Cancellable ? `It can't be cancelled at this stage: ${move.Summary}.` : "");
    // The bus cancels by VM, which may have begun another move while the dialog was open.
    const isOver = () => !host.moves.some(({ Id }) => Id === move.Id);
    const ask = () => openDialog(() => ({
        title: `Cancel the move of ${move.VMName}?`,
        body: isOver() ? alert("info", "The move has ended meanwhile.")
            : [
                h("p", null, `It stays on ${host.name}, and what has been copied to ${move.Peer} is thrown away. ` +
                    "larsd then leaves it alone for ten minutes, unless you move it or drain the host again."),
                move.Mechanism === "restart" &&
                    alert("warning", "A shutdown that has begun can't be called off. The guest then boots here again."),
            ],
        confirm: {
            label: "Cancel the move",
            off: isOver(),
            run: async () => {
                announceEnd(host, await change(host, "CancelMove", string(move.VMId)));
            },
        },
    }));

    return button("Cancel", ask, { whyOff });
}
