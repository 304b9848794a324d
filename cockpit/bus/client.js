// SPDX-License-Identifier: LGPL-2.1-or-later

// Calls the local agent over the system bus, and through it the agents of other hosts. A route is the chain of peers
// that leads to a host, as the bus takes it, and is empty for this host.

const BUS_NAME = "org.larsd.Agent1";
const BUS_PATH = "/org/larsd/Agent1";

// A relayed call fails by itself after 20 s, so only an agent that hangs takes longer.
const TIMEOUT_MSEC = 25000;
// How long to wait before each new try when the agent says that this user has had its share of time.
const RETRY_MSEC = [100, 300, 1000, 2000, 4000];
const FOLLOW_MSEC = 400;
const PAGES_MAX = 400;

/** The kinds of error that say that nobody has larsd's name on the bus. */
export const NOT_RUNNING = ["ServiceUnknown", "NameHasNoOwner", "not-found"];

export class BusError extends Error {
    /** @param {{name?: string, problem?: string, message?: string}} cause */
    constructor(cause) {
        const kind = cause.name?.split(".").pop() || cause.problem || "";

        super(NOT_RUNNING.includes(kind) ? "larsd is not running on this host." : cause.message || kind);
        /** The last word of the D-Bus error's name, such as "NotFound", or else Cockpit's word for the problem. */
        this.kind = kind;
    }
}

/** @type {(error: unknown, ...kinds: string[]) => boolean} */
export const isError = (error, ...kinds) => error instanceof BusError && kinds.includes(error.kind);

/** @param {unknown} error */
export const messageOf = error => (error instanceof Error ? error.message : String(error));

/** @type {DBusClient | null} */
let client = null;

/** Has the next call open a new connection, with the privileges that the user has by then. */
export function reconnect() {
    client?.close();
    client = null;
}

function connection() {
    if (!client) {
        // A client without a name stays open while larsd is stopped.
        const opened = cockpit.dbus(null, { bus: "system", superuser: "try" });

        opened.addEventListener("close", () => {
            if (client === opened) client = null;
        });
        client = opened;
    }
    return client;
}

/** @param {number} msec */
export const sleep = msec => new Promise(resolve => setTimeout(resolve, msec));

/**
 * @param {Variant} variant
 * @returns {any}
 */
function unwrap({ t: type, v: value }) {
    if (type === "aa{sv}") return value.map(toRecord);
    if (type === "a{sv}") return toRecord(value);
    // The bus's infinity is 2^64 - 1, which some versions of Cockpit pass on as -1.
    if (type === "t" && (value < 0 || value >= 2 ** 63)) return Infinity;
    return value;
}

/**
 * @param {Record<string, Variant>} dictionary
 * @returns {any}
 */
export function toRecord(dictionary) {
    return Object.fromEntries(Object.entries(dictionary).map(([key, variant]) => [key, unwrap(variant)]));
}

/**
 * Calls a method of the local agent, and gives its results as Cockpit has them.
 * @param {string} method
 * @param {...Variant} values
 * @returns {Promise<any[]>}
 */
export async function call(method, ...values) {
    const options = { name: BUS_NAME, type: values.map(value => value.t).join(""), timeout: TIMEOUT_MSEC };

    for (let tries = 0; ; tries++) {
        try {
            return await connection().call(BUS_PATH, BUS_NAME, method, values.map(value => value.v), options);
        } catch (cause) {
            const error = new BusError(/** @type {Error} */ (cause));

            if (error.kind !== "LimitsExceeded" || tries === RETRY_MSEC.length) throw error;
        }
        await sleep(RETRY_MSEC[tries]);
    }
}

/** @type {(v: string) => Variant} */
export const string = v => ({ t: "s", v });
/** @type {(v: boolean) => Variant} */
export const boolean = v => ({ t: "b", v });
/** @type {(v: number) => Variant} */
export const uint64 = v => ({ t: "t", v: Math.round(v) });

/**
 * Calls a method on any host, and gives its first result if that is a string or a path.
 * @param {string} route
 * @param {string} method
 * @param {...Variant} values
 * @returns {Promise<string>}
 */
export async function callHost(route, method, ...values) {
    if (!route) return (await call(method, ...values))[0];

    const [results] = await call("CallHost", string(route), string(method), { t: "av", v: values });
    return results[0]?.v;
}

/**
 * Reads records from any host. A history is read page by page, up to `pages` of them.
 * @param {string} route
 * @param {string} method
 * @param {{subject?: string, sinceUSec?: number, pages?: number}} [options]
 * @returns {Promise<any[]>}
 */
export async function ask(route, method, options) {
    const { subject = "", sinceUSec = 0, pages = PAGES_MAX } = options ?? {};
    const records = [];
    let cursor = 0;
    let pagesRead = 0;

    do {
        const question = { Subject: string(subject), SinceUSec: uint64(sinceUSec), Cursor: uint64(cursor) };
        const [page, next] = await call("AskHost", string(route), string(method), { t: "a{sv}", v: question });

        records.push(...page.map(toRecord));
        cursor = next;
    } while (cursor !== 0 && ++pagesRead < pages);
    return records;
}

/**
 * Like ask(), but a host whose release lacks the method gives no records.
 * @param {string} route
 * @param {string} method
 * @param {Parameters<typeof ask>[2]} [options]
 */
export async function askIfKnown(route, method, options) {
    try {
        return await ask(route, method, options);
    } catch (error) {
        if (isError(error, "UnknownMethod")) return [];
        throw error;
    }
}

/**
 * Reads the move or job at a path until it has ended, and gives it as it is then.
 * @template T
 * @param {string} route
 * @param {"GetMove" | "GetJob"} method
 * @param {string} path
 * @param {(record: T) => boolean} hasEnded
 * @returns {Promise<T>}
 */
async function follow(route, method, path, hasEnded) {
    for (;;) {
        const [record] = await ask(route, method, { subject: path.slice(path.lastIndexOf("/") + 1) });

        if (hasEnded(record)) return record;
        await sleep(FOLLOW_MSEC);
    }
}

/** @type {(route: string, path: string) => Promise<Move>} */
export const endOfMove = (route, path) =>
    follow(route, "GetMove", path, (/** @type {Move} */ move) => move.State === "done" || move.Unsettled);

/** @type {(route: string, path: string) => Promise<Job>} */
export const endOfJob = (route, path) => follow(route, "GetJob", path, (/** @type {Job} */ job) => job.Ended);
