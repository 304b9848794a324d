// SPDX-License-Identifier: LGPL-2.1-or-later

// larsd's page in Cockpit: chooses the screen by the address, and keeps it current for as long as it can be seen.

import { refreshAccess } from "./bus/access.js";
import { fleet } from "./bus/fleet.js";
import { closeDialog, drawDialog } from "./ui/dialog.js";
import { onRedraw, patch, redraw } from "./ui/dom.js";
import { drawNotices } from "./ui/notices.js";
import { followTheme } from "./ui/theme.js";
import { faultScreen, noAgentScreen } from "./views/empty-states.js";
import { fleetScreen } from "./views/fleet.js";
import { hostScreen } from "./views/host.js";
import { savingsScreen } from "./views/savings.js";
import { vmScreen } from "./views/vm.js";

// Also the least time between two drawings that the fleet's changes cause.
const TICK_MSEC = 250;

const page = /** @type {HTMLElement} */ (document.getElementById("page"));
let fleetHasChanged = false;

function screen() {
    const [kind, name] = cockpit.location.path;

    if (!fleet.local.own) return noAgentScreen();
    if (kind === "host" && name) return hostScreen(name);
    if (kind === "vm" && name) return vmScreen(name);
    return kind === "savings" ? savingsScreen() : fleetScreen();
}

function draw() {
    try {
        patch(page, screen());
    } catch (error) {
        // The last picture must not stay, where it would be taken for the present.
        patch(page, faultScreen(error));
        throw error;
    }
    drawDialog();
    drawNotices();
}

function tick() {
    if (cockpit.hidden) return;

    fleet.poll();
    if (fleet.local.own) refreshAccess();
    if (fleetHasChanged) redraw();
    fleetHasChanged = false;
}

// A new screen starts at its top, where a screen reader then announces its title.
cockpit.addEventListener("locationchanged", () => {
    closeDialog();
    patch(page);
    draw();
    page.querySelector("h1")?.focus();
    window.scrollTo(0, 0);
});

fleet.onChange = () => {
    fleetHasChanged = true;
};
followTheme();
onRedraw(draw);
redraw();
setInterval(tick, TICK_MSEC);
