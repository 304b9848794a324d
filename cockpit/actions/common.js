// SPDX-License-Identifier: LGPL-2.1-or-later

// What the actions share: a dry run that follows a dialog's fields, and showing the effect of a change at once.

import { callHost, messageOf } from "../bus/client.js";
import { expireAnswers } from "../bus/polled.js";
import { redraw } from "../ui/dom.js";

/**
 * Calls a method that changes a host.
 * @param {import("../bus/fleet.js").Host} host
 * @param {string} method
 * @param {...Variant} values
 */
export async function change(host, method, ...values) {
    try {
        return await callHost(host.route, method, ...values);
    } finally {
        host.invalidate();
        expireAnswers();
    }
}

/**
 * Returns a function that gives the outcome of a dry run with the options that it is passed, and starts one if there is
 * none for those yet. It never gives the outcome of other options, so the user confirms only what was checked. Runs
 * take turns, since the agent refuses a second check of a VM while the first goes on.
 * @template Options, Outcome
 * @param {(options: Options) => Promise<Outcome>} run
 * @returns {(options: Options) => {value: Outcome | null, error: string}}
 */
export function dryRun(run) {
    /** @type {{key: string, value: Outcome | null, error: string}} */
    let latest = { key: "", value: null, error: "" };
    let running = false;

    return options => {
        const key = JSON.stringify(options);

        if (key === latest.key) return latest;
        if (!running) {
            running = true;
            run({ ...options })
                .then(value => ({ key, value, error: "" }), error => ({ key, value: null, error: messageOf(error) }))
                .then(outcome => {
                    [latest, running] = [outcome, false];
                    redraw();
                });
        }
        return { value: null, error: "" };
    };
}
