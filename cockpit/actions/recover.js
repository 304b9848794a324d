// SPDX-License-Identifier: LGPL-2.1-or-later

// Restarts a dead host's VMs on the others, after showing the plan. The local agent leads the recovery.

import { whyDenied } from "../bus/access.js";
import { boolean, callHost, endOfJob, messageOf, string } from "../bus/client.js";
import { fleet } from "../bus/fleet.js";
import { button, openDialog } from "../ui/dialog.js";
import { h } from "../ui/dom.js";
import { checkbox } from "../ui/form.js";
import { count, lines } from "../ui/format.js";
import { notify } from "../ui/notices.js";
import { alert, href, waiting } from "../ui/widgets.js";
import { countSteps, gistOfPlan, stepTable } from "../views/steps.js";
import { DryRun, change } from "./common.js";

/**
 * @typedef {import("../bus/fleet.js").Host} Host
 * @typedef {{hosts: string[], poweredOff: boolean, dormantToo: boolean, tries: number}} RecoveryOptions
 */

/** @type {(options: RecoveryOptions, isDryRun: boolean) => Variant[]} */
const argumentsOf = (options, isDryRun) =>
    [string(options.hosts.join(" ")), boolean(options.poweredOff), boolean(options.dormantToo), boolean(isDryRun)];

/** @param {Job} plan */
const describePlan = plan => [
    plan.State === "failed" && alert("error", "larsd refuses to recover.", h("p", null, plan.Detail)),
    plan.State !== "failed" && plan.Steps.length === 0 && alert("info", "No VM is known there."),
    lines(plan.Warnings).map(warning => alert("warning", warning)),
    plan.Steps.length > 0 && stepTable(plan, false),
];

/** @type {(names: string, poweredOff: boolean, canFence: boolean) => string} */
function precaution(names, poweredOff, canFence) {
    if (poweredOff) return `larsd takes your word that the power of ${names} is off, and stays off.`;
    if (canFence) return `So larsd first switches ${names} off by force, with FenceCommand=.`;
    return `This host has no FenceCommand= to switch ${names} off with. Do that yourself, and then say so below.`;
}

/** @param {string} path */
async function announceEnd(path) {
    try {
        const job = await endOfJob("", path);
        const recovered = `${count(countSteps(job, "started", "defined"), "VM")} of ${job.Host} recovered`;

        if (job.State === "done") notify("success", `${recovered}.`);
        else if (job.State === "blocked") notify("warning", `${recovered}, and ${countSteps(job, "blocked")} not.`);
        else notify("error", `The recovery of ${job.Host} has failed. ${job.Detail}`);
    } catch (error) {
        notify("warning", `It isn't known how the recovery has ended; you can safely repeat it. ${messageOf(error)}`);
    }
    for (const host of fleet.hosts) host.invalidate();
}

/** @param {Host} host */
function askToRecover(host) {
    /** @type {RecoveryOptions} */
    const options = { hosts: [host.name], poweredOff: false, dormantToo: false, tries: 0 };
    const canFence = Boolean(fleet.local.own?.HasFenceCommand);
    const dryRun = new DryRun(async (/** @type {RecoveryOptions} */ checked) => {
        // Without a fence, this is the only way in which the recovery can be confirmed.
        const poweredOff = checked.poweredOff || !canFence;

        return endOfJob("", await callHost("", "RecoverHosts", ...argumentsOf({ ...checked, poweredOff }, true)));
    }, gistOfPlan);

    /** @param {Host} other */
    const otherDeadHost = other => checkbox(`${other.name} is dead too`, options.hosts.includes(other.name), isDead => {
        options.hosts = isDead ? [...options.hosts, other.name] : options.hosts.filter(name => name !== other.name);
        options.poweredOff = false; // the user has vouched only for the hosts that were named then
    });

    openDialog(() => {
        const { value: plan, error } = dryRun.outcome(options);
        const names = options.hosts.join(" and ");
        const others = fleet.hosts
            .filter(other => other !== host && (other.isDown || options.hosts.includes(other.name)));

        return {
            title: `Recover the VMs of ${names}?`,
            wide: true,
            body: [
                h("p", null, "The VMs boot on other hosts from their disks, as after a power cut."),
                alert("warning", "A silent host may still be running its VMs, and two copies of a VM ruin its disks.",
                    h("p", null, precaution(names, options.poweredOff, canFence))),
                others.map(other => h("div", { key: other.name }, otherDeadHost(other))),
                checkbox(`I have made sure that the power of ${names} is off`, options.poweredOff,
                    value => (options.poweredOff = value)),
                checkbox("Define the shut-off and saved VMs on other hosts too", options.dormantToo,
                    value => (options.dormantToo = value)),
                h("h3", null, "The plan"),
                h("div", { role: "status", class: "stack" },
                    plan && describePlan(plan),
                    error && alert("error", "larsd refuses to recover.", h("p", null, error)),
                    !plan && !error && waiting("Asking every other host…")),
                (error || plan?.State === "failed") && h("div", null, button("Check again", () => options.tries++)),
            ],
            confirm: {
                label: options.poweredOff || !canFence ? "Recover" : "Switch off and recover",
                danger: true,
                off: !plan || plan.State === "failed" || countSteps(plan, "start", "define") === 0 ||
                    !(options.poweredOff || canFence),
                run: async () => {
                    await dryRun.ensureCurrent(options);
                    announceEnd(await change(fleet.local, "RecoverHosts", ...argumentsOf(options, false)));
                    window.location.hash = href(["host", host.name]);
                },
            },
        };
    });
}

/** @param {Host} host */
export const recoverButton = host =>
    button("Recover its VMs", () => askToRecover(host), { whyOff: whyDenied("recover") });
