// SPDX-License-Identifier: LGPL-2.1-or-later

// Fields of forms. Each shows a value that its caller keeps, and reports the user's changes.

import { h, redraw } from "./dom.js";

/** @typedef {import("./dom.js").Content} Content */

/** @type {(changed: (input: HTMLInputElement) => void) => (event: Event) => void} */
const handler = changed => event => {
    changed(/** @type {HTMLInputElement} */ (event.target));
    redraw();
};

/** @type {(label: Content, control: Content, help?: Content) => Content} */
export const field = (label, control, help) =>
    h("label", { class: "field" }, h("span", { class: "label" }, label), control, help && h("small", null, help));

/**
 * @param {string} value
 * @param {[string, string][]} options Values with their labels.
 * @param {(value: string) => void} changed
 * @param {import("./dom.js").Props} [props]
 */
export function select(value, options, changed, props) {
    return h("select", { ...props, value, onchange: handler(input => changed(input.value)) },
        options.map(([option, label]) => h("option", { key: option, value: option }, label)));
}

/** @type {(value: string, changed: (value: string) => void, props?: import("./dom.js").Props) => Content} */
export const textInput = (value, changed, props) =>
    h("input", { type: "text", spellcheck: "false", ...props, value, oninput: handler(input => changed(input.value)) });

/** @type {(label: Content, checked: boolean, changed: (checked: boolean) => void, help?: Content) => Content} */
export const checkbox = (label, checked, changed, help) =>
    h("label", { class: "check" },
        h("input", { type: "checkbox", checked, onchange: handler(input => changed(input.checked)) }),
        h("span", null, label, help && h("small", null, help)));

/** @type {(group: string, label: Content, checked: boolean, chosen: () => void) => Content} */
export const radio = (group, label, checked, chosen) =>
    h("label", { class: "check" },
        h("input", { type: "radio", name: group, checked, onchange: handler(chosen) }), h("span", null, label));
