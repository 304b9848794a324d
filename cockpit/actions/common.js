// SPDX-License-Identifier: LGPL-2.1-or-later

// What the actions share: a dry run that follows a dialog's fields, and showing the effect of a change at once.

import { callHost, messageOf } from "../bus/client.js";
import { expireAnswers } from "../bus/polled.js";
import { redraw } from "../ui/dom.js";

// For how long the outcome of a dry run is taken to hold.
const CURRENT_MSEC = 5000;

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
 * The dry run of a dialog. It never gives the outcome of other options than the present ones, so the user confirms only
 * what was checked.
 * @template Options, Outcome
 */
export class DryRun {
    /**
     * @param {(options: Options) => Promise<Outcome>} run
     * @param {(outcome: Outcome) => unknown} gistOf The part of an outcome that the user agrees to.
     */
    constructor(run, gistOf) {
        this.run = run;
        this.gistOf = gistOf;
        /** @type {{key: string, value: Outcome | null, error: string, endedMsec: number}} */
        this.latest = { key: "", value: null, error: "", endedMsec: 0 };
        this.running = false;
    }

    /** @param {Options} options */
    async refresh(options) {
        const key = JSON.stringify(options);

        this.running = true;
        try {
            this.latest = { key, value: await this.run({ ...options }), error: "", endedMsec: performance.now() };
        } catch (error) {
            this.latest = { key, value: null, error: messageOf(error), endedMsec: 0 };
        }
        this.running = false;
        redraw();
    }

    /**
     * Gives the outcome, or starts a run if there is none for these options yet. Runs take turns, since the agent
     * refuses a second check of a VM while the first goes on.
     * @param {Options} options
     */
    outcome(options) {
        if (JSON.stringify(options) === this.latest.key) return this.latest;
        if (!this.running) this.refresh(options);
        return { value: null, error: "" };
    }

    /**
     * Call this before acting. If the dialog has been open for a while, it checks again, and throws if the outcome is
     * no longer what the user has read.
     * @param {Options} options
     */
    async ensureCurrent(options) {
        const { key, value: shown, endedMsec } = this.latest;

        if (performance.now() - endedMsec > CURRENT_MSEC) await this.refresh(options);

        const gists = [shown, this.latest.value].map(value => value && JSON.stringify(this.gistOf(value)));
        if (gists[0] !== gists[1] || key !== JSON.stringify(options))
            throw new Error("Things have changed since you looked, so nothing was done. Read it again, and confirm.");
    }
}
