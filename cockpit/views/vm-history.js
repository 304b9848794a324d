// SPDX-License-Identifier: LGPL-2.1-or-later

// What has happened to one VM lately, put together from each host that it has been on.

import { ask, askIfKnown } from "../bus/client.js";
import { fleet } from "../bus/fleet.js";
import { polled } from "../bus/polled.js";
import { DAY, duration, moment, nowUSec } from "../ui/format.js";
import { card, firstFew, note, table, whenRead } from "../ui/widgets.js";
import { reasonOf, stageOf } from "./moves.js";

/**
 * @typedef {import("../bus/fleet.js").Host} Host
 * @typedef {{timeUSec: number, text: string}} VMEvent
 */

const HISTORY_DAYS = 30;
const REREAD_MSEC = 60000;
// Decisions are many and large, so only the latest are searched.
const DECISION_PAGES = 4;
const EVENTS_SHOWN = 8;

/** @type {Record<string, string>} A migration has a record of its own. */
const ENDINGS = { exited: "Ended", saved: "Was saved", interrupted: "Was stopped by a shutdown or crash" };

/** @type {(host: Host, life: Life) => VMEvent[]} */
const endOfLife = (host, life) =>
    (life.Ending in ENDINGS ? [{ timeUSec: life.LeftUSec, text: `${ENDINGS[life.Ending]} on ${host.name}.` }] : []);

/** @type {(host: Host, move: Move) => VMEvent} */
function eventOfMove(host, move) {
    const [from, to] = move.Incoming ? [move.Peer, host.name] : [host.name, move.Peer];
    const pause = move.DowntimeUSec > 0 ? `The guest stood still for ${duration(move.DowntimeUSec)}.` : "";
    const course = move.Outcome === "moved" ? `It took ${duration(move.DurationUSec)}.` : `${stageOf(move)}.`;

    return {
        timeUSec: move.CreatedUSec,
        text: `Move from ${from} to ${to}, ${reasonOf(move)}. ${course} ${pause} ${move.Detail}`,
    };
}

/**
 * Advice is repeated for as long as nobody follows it, so this gives only the latest.
 * @type {(id: string, decisions: Decision[]) => VMEvent[]}
 */
const adviceEvent = (id, decisions) => decisions
    .filter(decision => decision.Outcome === "advised")
    .flatMap(decision => decision.Choices
        .filter(choice => choice.VMId === id && choice.Target)
        .map(choice => ({ timeUSec: decision.TimeUSec, text: `larsd advised moving it to ${choice.Target}.` })))
    .slice(0, 1);

/**
 * Starts at one host, and goes on to those that its moves and recoveries name.
 * @param {Host} first
 * @param {string} id
 */
async function readHistory(first, id) {
    const question = { subject: id, sinceUSec: nowUSec() - HISTORY_DAYS * DAY };
    const hosts = new Set([first]);
    /** @type {Map<string, VMEvent>} Both ends have a record of a move, and all hosts one of a recovery. */
    const shared = new Map();
    /** @type {VMEvent[]} */
    const events = [];
    /** @type {string[]} */
    const silent = [];

    for (const host of hosts) {
        if (!host.own) {
            silent.push(host.name);
            continue;
        }

        /** @type {[Life[], Move[], Decision[], Recovery[]]} */
        const [lives, moves, decisions, recoveries] = [
            await ask(host.route, "ListLives", question),
            (await ask(host.route, "ListMoves", question)).filter(move => !move.Trial),
            await ask(host.route, "ListDecisions", { ...question, pages: DECISION_PAGES }),
            (await askIfKnown(host.route, "ListRecoveries", { sinceUSec: question.sinceUSec }))
                .filter(({ VMId, State }) => VMId === id && (State === "done" || State === "closed")),
        ];

        events.push(...lives.flatMap(life => endOfLife(host, life)), ...adviceEvent(id, decisions));
        for (const { AgeKnown, BornUSec } of lives) {
            // Hosts' clocks differ a little, so a start is known by its minute.
            if (AgeKnown) shared.set(`start ${moment(BornUSec)}`, { timeUSec: BornUSec, text: "Started." });
        }
        for (const move of moves) {
            if (!move.Incoming || !shared.has(move.Id)) shared.set(move.Id, eventOfMove(host, move));
        }
        for (const { Host: dead, Target, ClaimedUSec } of recoveries) {
            shared.set(`recovery ${ClaimedUSec}`,
                { timeUSec: ClaimedUSec, text: `Was recovered on ${Target}, since ${dead} was dead.` });
        }
        for (const name of [...moves.map(move => move.Peer), ...recoveries.map(recovery => recovery.Host)])
            hosts.add(fleet.host(name) ?? host);
    }
    return { events: [...events, ...shared.values()].sort((a, b) => b.timeUSec - a.timeUSec), silent };
}

/**
 * @param {Host} host The host that runs the VM, or last did.
 * @param {string} id
 * @param {string} phase Changes when the VM starts to move, has moved or has ended, which makes new history.
 */
export function historyCard(host, id, phase) {
    const history = polled(["history", id, host.name, phase], REREAD_MSEC, () => readHistory(host, id));

    return card("History", null, whenRead(history, ({ events, silent }) => [
        events.length === 0 ? note(`Nothing has happened to it in the last ${HISTORY_DAYS} days.`)
            : firstFew(events, EVENTS_SHOWN, some => table(["When", "What"],
                some.map(({ timeUSec, text }, i) => ({ key: `${i}`, cells: [moment(timeUSec), text] })))),
        silent.length > 0 && note(`Some of it may be missing, since there is no answer from ${silent.join(", ")}.`),
    ]));
}
