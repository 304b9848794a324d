// SPDX-License-Identifier: LGPL-2.1-or-later

// Follows a roll. It is started with larsctl, since it runs a command of the operator's for each host.

import { h } from "../ui/dom.js";
import { HOUR, count, moment, nowUSec } from "../ui/format.js";
import { alert, card, facts, hostLink, progressBar } from "../ui/widgets.js";

// A roll's record doesn't say when it ended, so a finished one is shown for this long from its start.
const FINISHED_SHOWN_USEC = 2 * HOUR;

const STAGES = [
    ["done", "Done"],
    ["undraining", "Back, and getting its VMs"],
    ["restarting", "Restarting"],
    ["command", "Running the command"],
    ["draining", "Draining"],
    ["waiting", "To come"],
];

/** @param {Roll["Turns"]} turns */
const hostList = turns => [
    turns.map((turn, i) => [i > 0 && ", ", hostLink(turn.Host)]),
    turns.map(turn => turn.Detail && h("small", null, `${turn.Host}: ${turn.Detail}`)),
];

/** @param {RollStatus | null} status */
export function rollCard(status) {
    if (!status?.Roll || status.Roll.State === "abandoned") return null;

    const roll = status.Roll;
    const done = roll.Turns.filter(turn => turn.Stage === "done");

    if (roll.State === "done") {
        return roll.BegunUSec > nowUSec() - FINISHED_SHOWN_USEC && alert("success",
            `The roll that began at ${moment(roll.BegunUSec)} is done, with ${count(done.length, "host")}.`,
            done.map(turn => turn.Detail && h("p", null, `${turn.Host}: ${turn.Detail}`)));
    }

    const isRunning = roll.State === "running" && status.LeaseUSec > 0;
    const progress = `${done.length} of ${count(roll.Turns.length, "host")} done`;

    return card(`Roll: ${isRunning ? "under way" : "stopped"}, with ${progress}`, null,
        h("p", null, `It began at ${moment(roll.BegunUSec)}, and ${isRunning ? "runs" : "last ran"} on ` +
            `${roll.RunnerHost}. ${isRunning ? "" : roll.Detail}`),
        progressBar("Progress of the roll", done.length / roll.Turns.length),
        facts(STAGES.map(([stage, label]) => {
            const turns = roll.Turns.filter(turn => turn.Stage === stage);

            return turns.length > 0 && [label, hostList(turns)];
        })));
}
