// SPDX-License-Identifier: LGPL-2.1-or-later

// Follows the style that is chosen in Cockpit's session menu: light, dark, or the browser's own.

const STYLE_KEY = "shell:style";
const prefersDark = window.matchMedia("(prefers-color-scheme: dark)");

function apply(style = localStorage.getItem(STYLE_KEY) ?? "auto") {
    document.documentElement.classList.toggle("dark", style === "dark" || (style === "auto" && prefersDark.matches));
}

export function followTheme() {
    apply();
    prefersDark.addEventListener("change", () => apply());
    window.addEventListener("storage", () => apply());
    window.addEventListener("cockpit-style", event => apply(/** @type {CustomEvent} */ (event).detail.style));
}
