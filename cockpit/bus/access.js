// SPDX-License-Identifier: LGPL-2.1-or-later

// What the user may change, as the agent and polkit see it. The page only uses this to turn buttons off: the agent
// checks every call itself.

import { redraw } from "../ui/dom.js";
import { call, reconnect, string } from "./client.js";

const ACTIONS = /** @type {const} */ ([
    "move", "try-move", "drain", "pause", "resume", "pause-host", "resume-host", "recover", "configure-vm",
    "change-host",
]);
const RECHECK_MSEC = 30000;
const RETRY_MSEC = 3000;

/** @typedef {typeof ACTIONS[number]} Action */

/** @type {Set<Action> | null} */
let allowed = null;
let dueMsec = 0;

/** Asks the agent again if that is due. */
export async function refreshAccess() {
    if (performance.now() < dueMsec) return;

    const found = new Set();
    let waitMsec = RECHECK_MSEC;

    dueMsec = Infinity;
    try {
        // One at a time, since the agent has few places for calls that wait for polkit.
        for (const action of ACTIONS) {
            if ((await call("CheckAccess", string(action)))[0] === "yes") found.add(action);
        }
        allowed = found;
        redraw();
    } catch {
        waitMsec = RETRY_MSEC;
    }
    // A change of privileges meanwhile has set an earlier time, which stays.
    dueMsec = Math.min(dueMsec, performance.now() + waitMsec);
}

// Turning Cockpit's administrative access on or off doesn't affect a connection that is already open.
const administrator = cockpit.permission({ admin: true });
let wasAdministrator = administrator.allowed;

administrator.addEventListener("changed", () => {
    if (wasAdministrator !== null) reconnect();
    wasAdministrator = administrator.allowed;
    dueMsec = 0;
});

/** @returns {"all" | "some" | "none" | "unknown"} how much the user may change */
export function accessLevel() {
    if (!allowed) return "unknown";
    if (allowed.size === 0) return "none";
    return allowed.size === ACTIONS.length ? "all" : "some";
}

/**
 * Gives the reason why the user may not do this, or "" if they may.
 * @param {Action} action
 */
export function whyDenied(action) {
    if (!allowed) return "larsd has not yet said what you may do.";
    if (allowed.has(action)) return "";
    return "This needs administrative access, which you can turn on in Cockpit's top bar if you may use sudo. " +
        `An administrator can also have polkit allow you org.larsd.Agent1.${action}.`;
}

/**
 * The same for a change on a certain host. All changes on other hosts share one permission.
 * @type {(action: Action, host: {route: string}) => string}
 */
export const whyDeniedOn = (action, host) => whyDenied(host.route ? "change-host" : action);
