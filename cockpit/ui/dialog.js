// SPDX-License-Identifier: LGPL-2.1-or-later

// The dialog that says what an action will do and asks first, and the buttons that open it.

import { messageOf } from "../bus/client.js";
import { h, patch, redraw } from "./dom.js";
import { notify } from "./notices.js";
import { alert } from "./widgets.js";

/**
 * @typedef {import("./dom.js").Content} Content
 * @typedef {object} Question
 * @property {Content} title
 * @property {Content} body
 * @property {boolean} [wide]
 * @property {{label: string, run: () => Promise<void>, danger?: boolean, off?: boolean}} [confirm] The dialog closes
 * once run() has succeeded, and otherwise shows its error.
 */

/** @typedef {{describe: () => Question, running: boolean, error: string}} Dialog */

const element = /** @type {HTMLDialogElement} */ (document.getElementById("dialog"));

/** @type {Dialog | null} */
let current = null;

// Escape closes it too. The event comes a moment later, by when the next dialog may be open.
element.addEventListener("close", () => {
    if (element.open) return;
    current = null;
    redraw();
});

/** @param {() => Question} describe Called at each drawing, so the dialog follows the fleet and its own fields. */
export function openDialog(describe) {
    current = { describe, running: false, error: "" };
    patch(element);
    drawDialog();
    if (!element.open) element.showModal();
}

export const closeDialog = () => element.close();

/**
 * @param {Dialog} dialog
 * @param {Question["confirm"]} confirm
 */
async function submit(dialog, confirm) {
    if (!confirm || confirm.off || dialog.running) return;

    Object.assign(dialog, { running: true, error: "" });
    redraw();
    try {
        await confirm.run();
        if (current === dialog) element.close();
    } catch (error) {
        // The user must hear of a failure even if they have closed the dialog meanwhile.
        dialog.error = messageOf(error);
        if (current !== dialog) notify("error", `${confirm.label}: ${dialog.error}`);
    }
    dialog.running = false;
    redraw();
}

export function drawDialog() {
    const dialog = current;
    if (!dialog) return patch(element);

    const { title, body, wide, confirm } = dialog.describe();
    const onsubmit = (/** @type {Event} */ event) => {
        event.preventDefault();
        submit(dialog, confirm);
    };

    element.classList.toggle("wide", Boolean(wide));
    // The title gets the focus, so that a second press of Enter confirms nothing.
    return patch(element, h("form", { onsubmit },
        h("h2", { id: "dialog-title", tabindex: -1, autofocus: true }, title),
        h("div", { class: "dialog-body" }, body),
        h("div", { role: "alert" }, dialog.error && alert("error", dialog.error)),
        h("footer", { class: "buttons" },
            confirm && h("button", {
                class: confirm.danger ? "danger" : "primary",
                "aria-disabled": String(Boolean(confirm.off) || dialog.running),
            }, dialog.running && h("span", { class: "spinner" }), confirm.label),
            h("button", { type: "button", class: confirm ? "link" : "primary", onclick: closeDialog },
                confirm ? "Back" : "Close"))));
}

/**
 * A button that is off can still be focused and pressed, and then says why. A tooltip alone would reach neither
 * a keyboard nor a phone.
 * @param {string} label
 * @param {() => void} run
 * @param {{whyOff?: string, kind?: "primary" | "secondary" | "danger" | "link"}} [options]
 */
export function button(label, run, options) {
    const { whyOff = "", kind = "secondary" } = options ?? {};
    const explain = () => openDialog(() => ({ title: `“${label}” is off`, body: h("p", null, whyOff) }));

    return h("button", {
        type: "button",
        class: kind,
        title: whyOff || null,
        "aria-disabled": String(Boolean(whyOff)),
        onclick: () => {
            (whyOff ? explain : run)();
            redraw();
        },
    }, label);
}
