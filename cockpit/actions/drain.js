// SPDX-License-Identifier: LGPL-2.1-or-later

// Drains a host after showing the checked plan, and ends its maintenance.

import { whyDeniedOn } from "../bus/access.js";
import { boolean, callHost, endOfJob, string, uint64 } from "../bus/client.js";
import { fleet } from "../bus/fleet.js";
import { button, openDialog } from "../ui/dialog.js";
import { h } from "../ui/dom.js";
import { checkbox, field, select } from "../ui/form.js";
import { HOUR, MINUTE, count, duration } from "../ui/format.js";
import { notify } from "../ui/notices.js";
import { alert, href, note, waiting } from "../ui/widgets.js";
import { countSteps, gistOfPlan, stepTable, stopsGuest } from "../views/steps.js";
import { DryRun, change } from "./common.js";

/**
 * @typedef {import("../bus/fleet.js").Host} Host
 * @typedef {{noticeUSec: number, dormantToo: boolean, fallback: string}} DrainOptions
 */

/** @type {[string, string][]} */
const DEADLINES = [0, 15 * MINUTE, HOUR, 4 * HOUR, 12 * HOUR, 24 * HOUR]
    .map(usec => [String(usec), usec ? `Within ${duration(usec)}` : "At once"]);

/** @type {[string, string][]} */
const FALLBACKS = [
    ["none", "Leave them running"],
    ["save", "Save them to disk"],
    ["shutdown", "Shut them down"],
    ["auto", "Save them if possible, or shut them down"],
];

/** @param {DrainOptions} options */
const argumentsOf = options => [uint64(options.noticeUSec), boolean(options.dormantToo), string(options.fallback)];

/** @type {(host: Host, options: DrainOptions) => Promise<Job>} */
async function tryDrain(host, options) {
    const plan = await endOfJob(host.route, await callHost(host.route, "TryDrain", ...argumentsOf(options)));

    if (plan.State === "failed") throw new Error("libvirt stopped answering during the checks.");
    return plan;
}

/** @type {(host: Host, plan: Job) => import("../ui/dom.js").Content} */
function describePlan(host, plan) {
    const blocked = countSteps(plan, "blocked");
    const stopped = countSteps(plan, "fallback");
    const interrupted = plan.Steps.filter(stopsGuest).length;

    if (plan.Steps.length === 0) return alert("success", `${host.name} has no VM to move.`);
    return [
        blocked > 0
            ? alert("error", `${count(blocked, "VM")} can't move, so ${host.name} won't become empty.`)
            : alert("success", `${host.name} should be empty in about ${duration(plan.DoneUSec - plan.StartedUSec)}.`),
        interrupted > 0 && alert("warning", `${count(interrupted, "VM")} can't move live, and will be interrupted.`),
        stopped > 0 && alert("warning", `${count(stopped, "VM")} will be stopped until you end the maintenance.`),
        plan.DeadlineUSec > 0 && plan.DoneUSec > plan.DeadlineUSec && alert("warning", "It will miss the deadline."),
        stepTable(plan, false),
    ];
}

/** @param {Host} host */
function askToDrain(host) {
    /** @type {DrainOptions} */
    const options = { noticeUSec: 0, dormantToo: false, fallback: "none" };
    const dryRun = new DryRun((/** @type {DrainOptions} */ checked) => tryDrain(host, checked), gistOfPlan);

    openDialog(() => {
        const { value: plan, error } = dryRun.outcome(options);
        const denied = whyDeniedOn("drain", host);

        return {
            title: `Drain ${host.name}?`,
            wide: true,
            body: [
                h("p", null, "Its VMs move to other hosts. It then stays in maintenance, and takes no VMs, until you " +
                    "undrain it."),
                h("div", { class: "columns" },
                    field("When",
                        select(String(options.noticeUSec), DEADLINES, value => (options.noticeUSec = Number(value))),
                        "Given time, VMs that will probably end are left to do so."),
                    field("VMs that can't move",
                        select(options.fallback, FALLBACKS, value => (options.fallback = value)),
                        "A VM's own DrainFallback setting comes first.")),
                checkbox("Move shut-off and saved VMs too", options.dormantToo, value => (options.dormantToo = value)),
                h("h3", null, "The plan"),
                h("div", { role: "status", class: "stack" },
                    plan && describePlan(host, plan),
                    error && alert("error", `${host.name} can't be drained.`, h("p", null, error)),
                    !plan && !error && waiting("The hosts are checking each move…")),
                denied && note(`You can't start this drain. ${denied}`),
            ],
            confirm: {
                label: plan && countSteps(plan, "blocked") > 0 ? "Drain anyway" : "Drain",
                danger: true,
                off: !plan || Boolean(denied),
                run: async () => {
                    await dryRun.ensureCurrent(options);
                    await change(host, "DrainWithFallback", ...argumentsOf(options));
                    window.location.hash = href(["host", host.name]);
                },
            },
        };
    });
}

/** @param {Host} host */
function askToUndrain(host) {
    let recall = false;

    openDialog(() => {
        const putAway = (host.own?.PutAway ?? []).map(remark => remark.VMName);
        const away = fleet.hosts.filter(other => other !== host).flatMap(({ vms }) => vms)
            .filter(vm => vm.Homes.split(" ").some(name => fleet.host(name) === host)).map(vm => vm.Name);
        const isRolling = fleet.roll?.Roll?.State === "running" && fleet.roll.Roll.Turns
            .some(turn => fleet.host(turn.Host) === host && turn.Stage !== "waiting" && turn.Stage !== "done");

        return {
            title: `Undrain ${host.name}?`,
            body: [
                h("p", null, "It leaves maintenance, and takes VMs again. A drain that is under way is cancelled."),
                isRolling && alert("warning", "It has its turn in a roll, whose command may be about to reboot it."),
                putAway.length > 0 && h("p", null, `The VMs that it stopped are started: ${putAway.join(", ")}.`),
                checkbox("Bring back the VMs that the drain moved", recall, value => (recall = value),
                    away.length > 0 && `${away.join(", ")}. Each is moved again, as far as rules and room allow. ` +
                        "If it can't move live, it is suspended or restarted again."),
            ],
            confirm: {
                label: "Undrain",
                run: async () => {
                    await change(host, "Undrain", boolean(recall));
                    notify("success", `${host.name} is back in service.`);
                },
            },
        };
    });
}

/** @param {Host} host */
export const drainButton = host =>
    button(host.own?.Maintenance ? "Drain again" : "Drain", () => askToDrain(host), {
        whyOff: whyDeniedOn("drain", host),
    });

/** @param {Host} host Anyone may see the plan, even if they may not drain. */
export const drainPlanButton = host =>
    whyDeniedOn("drain", host) && button("Show the plan of a drain", () => askToDrain(host), { kind: "link" });

/** @param {Host} host */
export const undrainButton = host =>
    button("Undrain", () => askToUndrain(host), { whyOff: whyDeniedOn("drain", host) });
