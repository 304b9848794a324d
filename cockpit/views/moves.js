// SPDX-License-Identifier: LGPL-2.1-or-later

// Moves: those under way with their progress, and the words for one that is over.

import { cancelButton } from "../actions/move.js";
import { h } from "../ui/dom.js";
import { card, hostLink, progressBar, vmLink } from "../ui/widgets.js";

/** @typedef {import("../bus/fleet.js").Host} Host */

/** @type {Record<string, string>} */
const REASONS = {
    operator: "on request",
    consolidate: "to empty the host",
    defragment: "to join up free room",
    drain: "for a drain",
    return: "back after a drain",
    repair: "to keep a rule",
    relieve: "to relieve an overload",
    balance: "to balance the load",
    "make-room": "to make room",
    start: "to be started there",
};

/** @param {Move} move */
export const reasonOf = move => REASONS[move.Reason] ?? `for the reason “${move.Reason}”`;

/** @param {Move} move A host with larsd 0.1.0 gives only keywords. */
export const stageOf = move => move.Summary || (move.State === "done" ? move.Outcome : move.State);

/** @type {(host: Host, move: Move) => import("../ui/dom.js").Content} */
const moveRow = (host, move) => h("li", { key: move.Id },
    h("div", null,
        h("strong", null, vmLink(move.VMId, move.VMName)),
        h("small", null, "From ", hostLink(host.name), " to ", hostLink(move.Peer), `, ${reasonOf(move)}`)),
    h("div", null,
        h("small", null, stageOf(move)),
        !move.Unsettled && progressBar(`The move of ${move.VMName}`, move.Stage ? move.Progress : -1)),
    cancelButton(host, move));

/**
 * @param {Host[]} hosts
 * @param {(move: Move, source: Host) => boolean} [wanted]
 */
export function movesCard(hosts, wanted = () => true) {
    const rows = hosts.flatMap(host => host.moves.filter(move => wanted(move, host)).map(move => moveRow(host, move)));

    return rows.length > 0 && card("Moves under way", null, h("ul", { class: "moves" }, rows));
}
