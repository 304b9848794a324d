// SPDX-License-Identifier: LGPL-2.1-or-later

// What the fleet's last week has saved, and while larsd only advises, what acting would have saved and cost.

import { call, messageOf, toRecord, uint64 } from "../bus/client.js";
import { expireAnswers, polled } from "../bus/polled.js";
import { button } from "../ui/dialog.js";
import { h } from "../ui/dom.js";
import { radio } from "../ui/form.js";
import { DAY, MINUTE, count, duration, lines, moment, money, number, settingDuration, size } from "../ui/format.js";
import { notify } from "../ui/notices.js";
import { alert, buttons, card, code, note, pageBody, pageHeader, table, waiting, whenRead } from "../ui/widgets.js";
import { tabs } from "./fleet.js";
import { hostStripsCard, hostsInUseCard } from "./timeline.js";

/** @typedef {import("../ui/dom.js").Content} Content */

// A report is outdated once this share of its span has passed since, within these bounds.
const OUTDATED_SHARE = 0.1;
const OUTDATED_MIN_USEC = MINUTE / 2;
const OUTDATED_MAX_USEC = 60 * MINUTE;
// A large fleet's report is large, so it is read often only while a new one is being made.
const WORKING_MSEC = 1500;
const RESTING_MSEC = 30000;

/** The MigrationCost= that the user is looking at, or 0 for the one in force. */
let chosenCostUSec = 0;
let closingsHeeded = true;

/** @type {(maxAgeUSec: number) => Promise<FleetReport>} */
const readReport = async maxAgeUSec => toRecord((await call("GetReport", uint64(maxAgeUSec)))[0]);

/** In a new fleet the figures change by the minute, and after a week they hardly do in an hour. */
async function readCurrentReport() {
    const report = await readReport(OUTDATED_MAX_USEC);
    const maxAgeUSec = Math.max(OUTDATED_SHARE * (report.UntilUSec - report.SinceUSec), OUTDATED_MIN_USEC);

    return report.Working || maxAgeUSec >= OUTDATED_MAX_USEC ? report : readReport(maxAgeUSec);
}

/** @param {number} seconds */
const hostHours = seconds => count(seconds / 3600, "host-hour");

/** @type {(report: FleetReport, kWh: number, amount: number) => string} */
const energy = (report, kWh, amount) =>
    `${number(kWh)} kWh${report.HasPrice ? ` and ${money(amount, report.Currency)}` : ""}`;

/** @type {(label: string, value: string, detail?: Content) => Content} */
const figure = (label, value, detail) =>
    h("div", { class: "figure" }, h("span", null, label), h("strong", null, value), h("small", null, detail));

/** @param {FleetReport} report */
const recordCard = report => card("What happened", null,
    h("div", { class: "figures" },
        figure("In use", hostHours(report.BusySeconds), "A host-hour is one host for one hour."),
        figure("Powered off", hostHours(report.OffSeconds),
            report.HasWatts && `That saved ${energy(report, report.OffKWh, report.OffMoney)}.`),
        figure("Empty but on", hostHours(report.EmptySeconds),
            report.HasWatts && `Powering off would save up to ${energy(report, report.EmptyKWh, report.EmptyMoney)}.`),
        figure("Moves begun", number(report.Migrations), `They sent ${size(report.MovedBytes)}.`)),
    !(report.HasWatts && report.HasPrice) && [
        note("To see energy and money, give each host's idle power and the price of a kWh in its larsd.conf:"),
        code("[Power]\nIdleWatts=150\nEnergyPrice=0.30 EUR"),
    ]);

/** @type {(report: FleetReport, ladder: Alternative[], chosen: Alternative) => Content} */
const ladderTable = (report, ladder, chosen) =>
    table(["MigrationCost=", "Saved", ...(report.HasWatts ? ["If powered off"] : []), "Moves", "Sent"],
        ladder.map(rung => ({
            key: `${rung.MigrationCostUSec}`,
            current: rung === chosen,
            cells: [
                radio("cost",
                    settingDuration(rung.MigrationCostUSec) +
                        (rung.MigrationCostUSec === report.MigrationCostUSec ? " (as set now)" : ""),
                    rung === chosen, () => (chosenCostUSec = rung.MigrationCostUSec)),
                hostHours(rung.SavedSeconds),
                ...(report.HasWatts ? [energy(report, rung.KWh, rung.Money)] : []),
                number(rung.Migrations),
                size(rung.MovedBytes),
            ],
        })));

/** @param {FleetReport} report */
function actingCard(report) {
    const ladder = report.Alternatives.filter(({ ClosingsHeeded }) => ClosingsHeeded === closingsHeeded);
    const span = report.UntilUSec - report.SinceUSec;
    /** @param {number} usec */
    const rungAt = usec => ladder.find(({ MigrationCostUSec }) => MigrationCostUSec === usec);
    const chosen = rungAt(chosenCostUSec) ?? rungAt(report.MigrationCostUSec);

    return chosen && card("What acting would have saved and cost", null,
        h("p", null, "An estimate: the recorded VMs were replayed with larsd acting, and with no moves at all.",
            closingsHeeded && " Part of the saving needs no move, and comes from where new VMs are put."),
        span < DAY && alert("warning", `The records cover only ${duration(span)}, which is too little to choose by.`),
        h("div", { class: "figures" },
            figure("Saved", hostHours(chosen.SavedSeconds),
                report.HasWatts && `${energy(report, chosen.KWh, chosen.Money)}, if empty hosts are powered off.`),
            figure("Cost", count(chosen.Migrations, "move"),
                chosen.Migrations > 0 && `They send ${size(chosen.MovedBytes)}, and pause guests for ` +
                    `${duration(chosen.DowntimeUSec)} in all, or longer if they are busy.`)),
        h("fieldset", null,
            h("legend", null, "Where would new VMs go?"),
            radio("closings", "Where larsd advises, and not to hosts that it is emptying", closingsHeeded,
                () => (closingsHeeded = true)),
            radio("closings", "Where they really went", !closingsHeeded, () => (closingsHeeded = false))),
        h("h3", null, "Choose how much a move must be worth"),
        note("larsd moves a VM only if that frees a host for longer than MigrationCost=. A higher one makes fewer " +
            "moves, and usually saves less."),
        ladderTable(report, ladder, chosen),
        note("To let larsd act with this choice, put this in /etc/larsd/larsd.conf on every host, and run " +
            "“larsctl reload”:"),
        code(`[Agent]\nMode=act\n\n[Policy]\nMigrationCost=${settingDuration(chosen.MigrationCostUSec)}`));
}

async function recalculate() {
    try {
        if (!(await readReport(0)).Working) notify("info", "The figures are too new to be worked out again yet.");
    } catch (error) {
        notify("error", messageOf(error));
    }
    expireAnswers();
}

/** @param {FleetReport} report */
function drawReport(report) {
    const failure = report.Error && alert("warning", "Working out the figures failed.", h("p", null, report.Error));
    const working = report.Working && waiting("Working out the figures. In a large fleet that takes a few minutes…");

    if (report.MadeUSec === 0) return [failure, working || buttons(button("Try again", recalculate))];
    return [
        failure,
        h("div", { class: "toolbar" },
            h("h2", null, `From ${moment(report.SinceUSec)} to ${moment(report.UntilUSec)}`),
            working || button("Recalculate", recalculate)),
        lines(report.Gaps).map(gap => alert("info", gap)),
        recordCard(report),
        hostsInUseCard(report),
        actingCard(report),
        hostStripsCard(report),
    ];
}

/** @param {FleetReport} report */
const rereadMsec = report => (report.Working ? WORKING_MSEC : RESTING_MSEC);

export function savingsScreen() {
    const answer = polled(["report"], rereadMsec, readCurrentReport);

    return [
        pageHeader({ title: "VM fleet" }, h("p", null, "The last week, from all hosts' records."), tabs("savings")),
        pageBody(whenRead(answer, drawReport)),
    ];
}
