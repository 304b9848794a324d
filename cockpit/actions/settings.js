// SPDX-License-Identifier: LGPL-2.1-or-later

// Edits the settings in a VM's metadata. The agent lists the keys, and checks the values.

import { whyDeniedOn } from "../bus/access.js";
import { askIfKnown, string } from "../bus/client.js";
import { fleet } from "../bus/fleet.js";
import { polled } from "../bus/polled.js";
import { button, openDialog } from "../ui/dialog.js";
import { h } from "../ui/dom.js";
import { field, select, textInput } from "../ui/form.js";
import { notify } from "../ui/notices.js";
import { change } from "./common.js";

/** @typedef {import("../bus/fleet.js").Host} Host */

const REREAD_MSEC = 4000;

/** @type {(host: Host, vm: VM) => {value: VMSetting[] | null, error: string}} None from a host that is too old. */
export const settingsOf = (host, vm) => polled(["settings", vm.Id, host.name], REREAD_MSEC,
    () => askIfKnown(host.route, "ListVMSettings", { subject: vm.Id }));

/** @type {(setting: VMSetting, value: string, changed: (value: string) => void) => import("../ui/dom.js").Content} */
function control({ Key, Value, Own, Choices }, value, changed) {
    // While the VM has its own value, the one from larsd.conf isn't known.
    const inherited = Own || !Value ? "" : Value;

    if (!Choices) return textInput(value, changed, { name: Key, placeholder: inherited });

    const keywords = [...new Set([...Choices.split(" "), Own].filter(Boolean))];
    return select(value, [
        ["", inherited ? `Not set (${inherited})` : "Not set"],
        ...keywords.map(keyword => /** @type {[string, string]} */ ([keyword, keyword])),
    ], changed, { name: Key });
}

/** @type {(host: Host, vm: VM, settings: VMSetting[]) => void} */
function edit(host, vm, settings) {
    const values = new Map(settings.map(({ Key, Own }) => [Key, Own]));

    openDialog(() => {
        // Only these are written, so that what somebody else has changed meanwhile stays.
        const changes = settings
            .filter(({ Key, Own }) => values.get(Key)?.trim() !== Own)
            .map(({ Key }) => [Key, values.get(Key)?.trim()]);

        return {
            title: `Settings of ${vm.Name}`,
            wide: true,
            body: [
                h("p", null, "These are kept in the VM's metadata, and travel with it. An empty field leaves the " +
                    "setting to larsd.conf. If the VM breaks a new rule where it is, larsd may move it."),
                h("div", { class: "columns" }, settings.map(setting => field(setting.Key,
                    control(setting, values.get(setting.Key) ?? "", value => values.set(setting.Key, value)),
                    setting.Help))),
            ],
            confirm: {
                label: "Save",
                off: changes.length === 0,
                run: async () => {
                    await change(fleet.findVM(vm.Id)?.host ?? host, "ConfigureVM", string(vm.Id),
                        { t: "a{ss}", v: Object.fromEntries(changes) });
                    notify("success", `The settings of ${vm.Name} are saved.`);
                },
            },
        };
    });
}

/** @type {(host: Host, vm: VM, settings: VMSetting[]) => import("../ui/dom.js").Content} */
export const editSettingsButton = (host, vm, settings) =>
    button("Edit", () => edit(host, vm, settings), { whyOff: whyDeniedOn("configure-vm", host) });
