// SPDX-License-Identifier: LGPL-2.1-or-later

// Tells how an action has ended, in a corner of whichever screen is shown by then.

import { h, patch, redraw } from "./dom.js";
import { alert } from "./widgets.js";

const SHOWN_MSEC = 8000;

const element = /** @type {HTMLElement} */ (document.getElementById("notices"));

/** @type {Map<number, {tone: import("./widgets.js").Tone, text: string}>} */
const notices = new Map();
let lastId = 0;

/** @param {number} id */
function dismiss(id) {
    notices.delete(id);
    redraw();
}

/**
 * A warning or an error stays until it is dismissed, and any other notice goes away by itself.
 * @param {import("./widgets.js").Tone} tone
 * @param {string} text
 */
export function notify(tone, text) {
    const id = ++lastId;

    notices.set(id, { tone, text });
    if (tone === "success" || tone === "info") setTimeout(() => dismiss(id), SHOWN_MSEC);
    redraw();
}

export function drawNotices() {
    patch(element, [...notices].map(([id, { tone, text }]) => h("div", { key: id, class: "notice" },
        alert(tone, text),
        h("button", { type: "button", class: "link", "aria-label": "Dismiss", onclick: () => dismiss(id) }, "×"))));
}
