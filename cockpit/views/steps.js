// SPDX-License-Identifier: LGPL-2.1-or-later

// The steps of a drain or a recovery: as a plan, and as they happen.

import { fleet } from "../bus/fleet.js";
import { h } from "../ui/dom.js";
import { duration, lines, moment } from "../ui/format.js";
import { alert, card, icon, progressBar, table, vmLink } from "../ui/widgets.js";

/** @type {Record<string, string>} The mechanisms that stop the guest. */
const WAYS = { suspend: "Is suspended, and is resumed on", restart: "Is shut down, and boots on" };

/** @type {Record<string, (step: Step) => string>} */
const FATES = {
    move: step => `${WAYS[step.Mechanism] ?? "Moves to"} ${step.Target || "another host"}`,
    end: step => `Will probably end by itself${fleet.findVM(step.VMId)?.vm.Guess ? " (a guess)" : ""}. ` +
        `Otherwise: ${FATES.move(step)}`,
    moving: step => `Is moving to ${step.Target}`,
    moved: step => `Has moved to ${step.Target || "another host"}`,
    ended: () => "Has ended",
    blocked: () => "Is blocked",
    dormant: () => "Is shut off or saved, and stays",
    fallback: () => "Is stopped, and stays",
    "put-away": () => "Has been stopped, and stays",
    start: step => `Boots on ${step.Target}`,
    started: step => `Runs on ${step.Target}`,
    define: step => `Is defined on ${step.Target}`,
    defined: step => `Has been defined on ${step.Target}`,
    elsewhere: step => `Is on ${step.Target} already`,
};
const PAST_FATES = ["moved", "ended", "put-away", "started", "defined", "elsewhere"];

/** @param {Step} step */
export const stopsGuest = step => step.Mechanism in WAYS;

/** @type {(job: Job, ...fates: string[]) => number} */
export const countSteps = (job, ...fates) => job.Steps.filter(step => fates.includes(step.Fate)).length;

/** @type {(job: Job, step: Step) => string} */
function timing(job, step) {
    if (PAST_FATES.includes(step.Fate)) return step.StartUSec > 0 ? moment(step.StartUSec) : "";
    if (!["move", "end", "fallback"].includes(step.Fate)) return "";

    const isLater = job.DeadlineUSec > 0 && step.StartUSec > job.StartedUSec;
    const start = isLater ? `Starts at ${moment(step.StartUSec)}, and takes` : "Takes";
    return `${start} about ${duration(step.DurationUSec)}`;
}

/**
 * @param {Job} job
 * @param {boolean} linked Whether the VMs' names lead to their screens, which a dialog would cover.
 */
export function stepTable(job, linked) {
    const isDrain = job.Kind === "drain";

    return table(["VM", "What happens", ...(isDrain ? ["Time"] : [])], job.Steps.map((step, i) => ({
        key: `${i}`,
        cells: [
            linked ? vmLink(step.VMId, step.VMName) : h("bdi", null, step.VMName),
            [
                step.Fate === "blocked" && icon("error"),
                (step.Fate === "fallback" || stopsGuest(step)) && icon("warning"),
                FATES[step.Fate]?.(step) ?? step.Fate,
                step.Detail && h("small", null, step.Detail),
            ],
            ...(isDrain ? [timing(job, step)] : []),
        ],
    })));
}

/**
 * What a user agrees to in a plan: which VMs are affected, and how. Targets and times may shift.
 * @param {Job} plan
 */
export const gistOfPlan = plan => [plan.State, plan.Steps.map(step =>
    `${step.VMId} ${step.Fate === "end" ? "move" : step.Fate} ${step.Mechanism}`).sort()];

/** @param {Job} job */
function jobProgress(job) {
    const total = job.Steps.length - countSteps(job, "dormant");

    return progressBar(`Progress of the ${job.Kind}`, total > 0 ? countSteps(job, ...PAST_FATES) / total : -1);
}

/** @param {Job} job A drain or a recovery. */
export function jobCard(job) {
    const isDrain = job.Kind === "drain";
    const states = /** @type {Record<string, string>} */ ({
        done: "done",
        blocked: isDrain ? "blocked" : "ended, but some VMs are left",
        failed: "failed",
        fencing: "switching the host off",
    });

    return card(`${isDrain ? "Drain" : "Recovery"}: ${states[job.State] ?? "under way"}`, null,
        h("p", null, `It began at ${moment(job.StartedUSec)}.`,
            !job.Ended && job.DeadlineUSec > 0 && ` It is due by ${moment(job.DeadlineUSec)}.`,
            !job.Ended && job.DoneUSec > 0 && ` It should end at ${moment(job.DoneUSec)}.`),
        !job.Ended && jobProgress(job),
        job.Detail && alert("error", job.Detail),
        lines(job.Warnings).map(warning => alert("warning", warning)),
        job.Steps.length > 0 && stepTable(job, true));
}
