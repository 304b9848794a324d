// SPDX-License-Identifier: LGPL-2.1-or-later

// The screens for when there is nothing to show: larsd doesn't answer, or the page has failed.

import { NOT_RUNNING, isError, messageOf } from "../bus/client.js";
import { fleet } from "../bus/fleet.js";
import { button } from "../ui/dialog.js";
import { h } from "../ui/dom.js";
import { code, icon, note, waiting } from "../ui/widgets.js";

/** @typedef {import("../ui/dom.js").Content} Content */

/** @type {(tone: import("../ui/widgets.js").Tone, title: string, ...body: Content[]) => Content} */
export const emptyState = (tone, title, ...body) =>
    h("div", { class: "empty-state" }, icon(tone), h("h1", { tabindex: -1 }, title), body);

/** @param {unknown} error */
export const faultScreen = error => emptyState("error", "This screen can't be drawn",
    h("p", null, "That is a fault of the page, and not of the fleet. larsctl shows the same facts."),
    code(messageOf(error)),
    h("a", { href: "#/" }, "Show the fleet"));

export function noAgentScreen() {
    const { failure } = fleet;
    if (!failure) return h("div", { class: "empty-state" }, waiting("Asking larsd…"));

    const isStopped = isError(failure, ...NOT_RUNNING);
    return emptyState("warning", isStopped ? "larsd is not running on this host" : "larsd doesn't answer on this host",
        h("p", null, "Its VMs run on, and the other hosts work without it. Their own consoles still show the fleet."),
        !isStopped && h("p", null, messageOf(failure)),
        code(isStopped ? "systemctl start larsd" : "systemctl status larsd"),
        button("Go to the service", () => cockpit.jump("/system/services#/larsd.service"), { kind: "primary" }),
        note("This page comes back by itself when larsd does."));
}
