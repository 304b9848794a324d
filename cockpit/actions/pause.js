// SPDX-License-Identifier: LGPL-2.1-or-later

// Pauses and resumes the moves of one host, or of all.

import { whyDenied } from "../bus/access.js";
import { call, messageOf, string } from "../bus/client.js";
import { button, openDialog } from "../ui/dialog.js";
import { h } from "../ui/dom.js";
import { notify } from "../ui/notices.js";

/** @typedef {import("../bus/fleet.js").Host} Host */

const PAUSE = /** @type {const} */ ({
    verb: "Pause",
    actions: { here: "pause", elsewhere: "pause-host" },
    effect: "larsd starts no move from there or to there, even for a drain, until you resume. No VM is paused, moves " +
        "that are under way go on, and you can still move a VM yourself.",
    done: "are paused",
});
const RESUME = /** @type {const} */ ({
    verb: "Resume",
    actions: { here: "resume", elsewhere: "resume-host" },
    effect: "larsd may start moves from there and to there again, perhaps at once. Earlier failed moves are forgiven.",
    done: "may start again",
});

/** @param {Host} host A host also pauses itself, when too many moves have failed. */
export const isPaused = host => Boolean(host.own?.Paused || host.own?.FuseBlown);

/**
 * Goes on with the other hosts if one fails, and then names those that did.
 * @param {Host[]} hosts
 * @param {string} method
 */
async function callEach(hosts, method) {
    const failures = [];

    for (const host of hosts) {
        try {
            await (host.route ? call(`${method}Host`, string(host.route)) : call(method));
        } catch (error) {
            failures.push(`${host.name}: ${messageOf(error)}`);
        }
        host.invalidate();
    }
    if (failures.length > 0) throw new Error(failures.join(" "));
}

/** @type {(request: typeof PAUSE | typeof RESUME, label: string, hosts: Host[]) => import("../ui/dom.js").Content} */
function requestButton({ verb, actions, effect, done }, label, hosts) {
    const place = hosts.length === 1 ? hosts[0].name : `${hosts.length} hosts`;
    const whyOff = hosts.map(host => whyDenied(host.route ? actions.elsewhere : actions.here)).find(Boolean);
    const ask = () => openDialog(() => ({
        title: `${verb} moves on ${place}?`,
        body: h("p", null, effect),
        confirm: {
            label: verb,
            run: async () => {
                await callEach(hosts, verb);
                notify("success", `Moves on ${place} ${done}.`);
            },
        },
    }));

    return hosts.length > 0 && button(label, ask, { whyOff });
}

/** @type {(label: string, hosts: Host[]) => import("../ui/dom.js").Content} For those that answer and aren't paused. */
export const pauseButton = (label, hosts) =>
    requestButton(PAUSE, label, hosts.filter(host => host.own && !isPaused(host)));

/** @type {typeof pauseButton} For those that are paused. */
export const resumeButton = (label, hosts) => requestButton(RESUME, label, hosts.filter(isPaused));
