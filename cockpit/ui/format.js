// SPDX-License-Identifier: LGPL-2.1-or-later

// Puts numbers, sizes and times into words. Times are in microseconds, as on the bus.

export const SECOND = 1e6;
export const MINUTE = 60 * SECOND;
export const HOUR = 60 * MINUTE;
export const DAY = 24 * HOUR;
export const MONTH = 30 * DAY;
export const YEAR = 365 * DAY;

/** @type {[number, string, string][]} Each unit with its name and its abbreviation, the largest first. */
const TIME_UNITS = [
    [YEAR, "year", "y"], [MONTH, "month", "mo"], [DAY, "day", "d"], [HOUR, "hour", "h"], [MINUTE, "minute", "min"],
    [SECOND, "second", "s"], [1000, "millisecond", "ms"],
];
const SIZE_UNITS = ["bytes", "KiB", "MiB", "GiB", "TiB", "PiB"];

const whole = new Intl.NumberFormat("en", { maximumFractionDigits: 0 });
const twoDigits = new Intl.NumberFormat("en", { maximumSignificantDigits: 2 });
const cents = new Intl.NumberFormat("en", { minimumFractionDigits: 2, maximumFractionDigits: 2 });
const timeOfDay = new Intl.DateTimeFormat(undefined, { timeStyle: "short" });
const dateAndTime = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "short" });

export const nowUSec = () => Date.now() * 1000;

/** @param {number} value Rounded to a whole number, or if it is small to two digits and at most three decimals. */
export const number = value => (Math.abs(value) < 10 ? twoDigits : whole).format(Number(value.toFixed(3)) || 0);

/** @type {(amount: number, noun: string) => string} As in "1 host" and "3 hosts". */
export const count = (amount, noun) => `${number(amount)} ${noun}${number(amount) === "1" ? "" : "s"}`;

/** @param {number} fraction */
export const percent = fraction => `${Math.round(100 * fraction)}%`;

/** @type {(amount: number, currency: string) => string} */
export const money = (amount, currency) => `${cents.format(Number(amount.toFixed(2)) || 0)} ${currency}`.trim();

/** @param {number} bytes */
export function size(bytes) {
    const power = Math.min(Math.floor(Math.log2(Math.max(bytes, 1)) / 10), SIZE_UNITS.length - 1);

    return `${number(bytes / 1024 ** power)} ${SIZE_UNITS[power]}`;
}

/** @type {(vm: {VCPUs: number, MemoryBytes: number}) => string} */
export const shape = vm => `${count(vm.VCPUs, "vCPU")}, ${size(vm.MemoryBytes)}`;

/** @param {number} usec */
const unitOf = usec => TIME_UNITS.find(([length]) => usec >= length) ?? TIME_UNITS[TIME_UNITS.length - 1];

/** @param {number} usec As in "20 minutes". */
export function duration(usec) {
    if (usec === Infinity) return "for ever";
    if (usec === 0) return "0 seconds";

    const [length, name] = unitOf(usec);
    return count(usec / length, name);
}

/** @param {number} usec As in "20 min". */
export function shortDuration(usec) {
    if (usec === Infinity) return "∞";

    const [length, , abbreviation] = unitOf(usec);
    return `${number(usec / length)} ${abbreviation}`;
}

/** @param {number} usec As larsd.conf takes it: "1h 30min". */
export function settingDuration(usec) {
    const parts = [];
    let rest = usec;

    for (const [length, , abbreviation] of TIME_UNITS.filter(([unit]) => unit <= DAY)) {
        if (rest >= length) parts.push(`${Math.floor(rest / length)}${abbreviation}`);
        rest %= length;
    }
    return parts.join(" ") || "0";
}

/** @param {number} usec A moment in the browser's zone, without the date if it is today. */
export function moment(usec) {
    const date = new Date(usec / 1000);

    return (date.toDateString() === new Date().toDateString() ? timeOfDay : dateAndTime).format(date);
}

/** @param {string} text The bus gives several sentences or commands one a line. */
export const lines = text => text.split("\n").filter(Boolean);
