// SPDX-License-Identifier: LGPL-2.1-or-later

// Keeps a picture of every host current. Each host names its peers, so this also finds the hosts that the local one has
// no link to. Hosts are read independently, so that one that hangs delays no other.

import { BusError, ask, isError, messageOf } from "./client.js";

// How often a host is read: while something moves there, at rest, and at rest in a large fleet.
const BUSY_MSEC = 1000;
const REST_MSEC = 2000;
const REST_MSEC_PER_HOST = 100;
// Predictions drift although nothing happens, so the VMs are read again after this many rests.
const RESTS_PER_LIST = 5;
// The system bus allows a connection 128 calls at once.
const READS_MAX = 24;
// A host whose link to this one is cut may still be reached through another.
const ROUTES_MAX = 3;
// How many readings in a row may fail for a cause that isn't the host's.
const MISSES_MAX = 2;
// So that a faulty peer can't keep the search going with made-up names.
const HOSTS_MAX = 2000;

export class Host {
    /** @param {string} name */
    constructor(name) {
        this.name = name;
        /** The route that last reached it. */
        this.route = name;
        /** @type {ThisHost | null} What it says of itself; null until it answers, and whenever it doesn't. */
        this.own = null;
        /** Why it doesn't answer. */
        this.error = "";
        /** @type {Peer | null} While it doesn't answer: what a peer knows of it. */
        this.hearsay = null;
        /** @type {Holding[]} While it doesn't answer: the VMs that it last reported. */
        this.holdings = [];
        /** @type {Map<string, string>} Its peers' names, by their lower case. */
        this.peers = new Map();
        /** @type {VM[]} */
        this.vms = [];
        /** @type {Move[]} The moves from it that are under way. */
        this.moves = [];
        /** @type {Job[]} */
        this.jobs = [];

        this.reading = false;
        this.misses = 0;
        this.dueMsec = 0;
        this.listsDueMsec = 0;
    }

    get isBusy() {
        return this.moves.length > 0 || this.jobs.some(job => !job.Ended);
    }

    /** Whether its silence is expected. */
    get isAsleep() {
        return ["asleep", "waking"].includes(this.hearsay?.Power ?? "");
    }

    get isDown() {
        return Boolean(this.error) && !this.isAsleep;
    }

    /** Whether it is down only because its larsd was stopped, so that its VMs run on. */
    get isStopped() {
        return this.isDown && this.hearsay?.Absence === "stopped";
    }

    /** Whether it is down for any other cause, so that its VMs may have to be recovered. */
    get mayBeDead() {
        return this.isDown && !this.isStopped;
    }

    /** Has all of it read again as soon as possible. */
    invalidate() {
        this.dueMsec = this.listsDueMsec = 0;
    }
}

/** @type {(peer: Peer) => string} */
const fingerprint = peer => [peer.Up, peer.State, peer.Power, peer.VMCount, peer.UsedVCPUs].join();

/** @param {Host} host */
const distance = host => (host.route ? host.route.split("/").length : 0);

const byName = new Intl.Collator("en", { numeric: true });

class Fleet {
    constructor() {
        this.local = new Host("");
        /** @type {Map<string, Host>} The other hosts, by their names in lower case. */
        this.others = new Map();
        /** @type {unknown} Why the local agent doesn't answer. */
        this.failure = null;
        /** @type {RollStatus | null} */
        this.roll = null;
        /** @type {Map<string, string>} */
        this.fingerprints = new Map();
        /** Called whenever the picture may have changed. */
        this.onChange = () => {};
    }

    /** All hosts, sorted by name. */
    get hosts() {
        return [this.local, ...this.others.values()].sort((a, b) => byName.compare(a.name, b.name));
    }

    /** @param {string} name */
    host(name) {
        const key = name.toLowerCase();

        return key === this.local.name.toLowerCase() ? this.local : this.others.get(key);
    }

    /**
     * Finds a running VM. In a move both hosts may list it, and it then counts as the source's.
     * @param {string} id
     */
    findVM(id) {
        const found = [this.local, ...this.others.values()]
            .flatMap(host => host.vms.filter(vm => vm.Id === id).map(vm => ({ host, vm })));

        return found.find(({ host }) => host.moves.some(move => move.VMId === id)) ?? found.shift();
    }

    /** Starts reading the hosts that are due. Call it a few times a second. */
    poll() {
        const others = this.local.own ? [...this.others.values()] : [];
        const due = [this.local, ...others].filter(host => !host.reading && host.dueMsec <= performance.now());
        const free = Math.max(READS_MAX - others.filter(host => host.reading).length, 0);

        due.sort((a, b) => a.dueMsec - b.dueMsec);
        for (const host of due.filter((other, i) => i < free || other === this.local)) this.read(host);
    }

    get restMsec() {
        return Math.max(REST_MSEC, this.others.size * REST_MSEC_PER_HOST);
    }

    /** @param {Host} host */
    async read(host) {
        host.reading = true;
        host.dueMsec = Infinity;
        try {
            await (host === this.local ? this.readLocal() : this.readOther(host));
        } catch (error) {
            await this.noteSilence(host, error);
        }
        host.reading = false;

        // An invalidate() during the reading has set an earlier time, which stays.
        const restMsec = host === this.local ? REST_MSEC : this.restMsec;
        host.dueMsec = Math.min(host.dueMsec, performance.now() + (host.isBusy ? BUSY_MSEC : restMsec));
        this.onChange();
    }

    async readLocal() {
        await this.readHost(this.local, "");
        this.failure = null;
        [this.roll] = await ask("", "GetRoll");

        // Peers tell the local agent of their changes at once, which spares asking them often.
        for (const peer of await ask("", "ListPeers")) {
            if (this.fingerprints.get(peer.Name) !== fingerprint(peer)) this.host(peer.Name)?.invalidate();
            this.fingerprints.set(peer.Name, fingerprint(peer));
        }
    }

    /**
     * The nearest hosts that answer and have this one as a peer.
     * @param {Host} host
     */
    neighboursOf(host) {
        const key = host.name.toLowerCase();

        return [this.local, ...this.others.values()]
            .filter(other => other.own && other.peers.has(key) && !other.route.toLowerCase().split("/").includes(key))
            .sort((a, b) => distance(a) - distance(b))
            .slice(0, ROUTES_MAX);
    }

    /** @param {Host} host */
    async readOther(host) {
        let firstError = null;

        for (const neighbour of this.neighboursOf(host)) {
            try {
                return await this.readHost(host, neighbour.route ? `${neighbour.route}/${host.name}` : host.name);
            } catch (error) {
                firstError = firstError ?? error;
                // A host that hangs would time out on every route.
                if (!isError(error, "Unreachable")) break;
            }
        }
        throw firstError ?? new BusError({ message: `No host that answers has ${host.name} as a peer.` });
    }

    /**
     * @param {Host} host
     * @param {string} route
     */
    async readHost(host, route) {
        const [own] = /** @type {ThisHost[]} */ (await ask(route, "GetHost"));
        const changed = own.ChangedUSec !== host.own?.ChangedUSec || host.listsDueMsec <= performance.now();
        let { vms, moves, jobs } = host;

        if (changed) {
            host.listsDueMsec = performance.now() + RESTS_PER_LIST * this.restMsec;
            vms = await ask(route, "ListVMs");
        }
        if (changed || host.isBusy) {
            moves = (await ask(route, "ListOpenMoves")).filter(move => !move.Incoming && !move.Trial);
            jobs = await ask(route, "ListJobs");
        }

        // Its peers still say that it is down, until they are read again.
        if (host.error) this.hosts.forEach(other => (other.dueMsec = 0));

        const peersChanged = own.PeerNames !== host.own?.PeerNames;
        Object.assign(host, { own, route, vms, moves, jobs, error: "", hearsay: null, holdings: [], misses: 0 });
        if (host === this.local) host.name = own.Name;
        if (peersChanged) {
            host.peers = new Map(own.PeerNames.split(" ").filter(Boolean).map(name => [name.toLowerCase(), name]));
            this.discover();
        }
    }

    /** Adds the hosts that are newly listed, and drops those that no chain of peers leads to any more. */
    discover() {
        const reached = new Map([[this.local.name.toLowerCase(), this.local]]);

        for (const host of reached.values()) {
            for (const [key, name] of host.peers) {
                if (!reached.has(key) && reached.size < HOSTS_MAX)
                    reached.set(key, this.others.get(key) ?? new Host(name));
            }
        }
        reached.delete(this.local.name.toLowerCase());
        this.others = reached;
    }

    /**
     * @param {Host} host
     * @param {unknown} error
     */
    async noteSilence(host, error) {
        // The connection was replaced, or the agent is short of time. Neither says anything about the host, but what
        // was last read of it mustn't be shown for long.
        if (isError(error, "LimitsExceeded", "cancelled", "disconnected") && ++host.misses <= MISSES_MAX) return;

        if (host === this.local) {
            Object.assign(host, { own: null, moves: [], jobs: [] });
            this.failure = error;
            this.others.clear();
            return;
        }

        const [neighbour] = this.neighboursOf(host);
        try {
            const peers = neighbour ? await ask(neighbour.route, "ListPeers") : [];

            host.hearsay = peers.find(peer => this.host(peer.Name) === host) ?? null;
        } catch {
            // If that was the local agent, its own reading will show it. Otherwise less is known of the host.
            if (neighbour === this.local) return;
        }
        if (neighbour && (host.own || host.listsDueMsec <= performance.now())) {
            host.listsDueMsec = performance.now() + RESTS_PER_LIST * this.restMsec;
            host.holdings = await ask(neighbour.route, "ListHoldings", { subject: host.name }).catch(() => []);
        }
        Object.assign(host, { own: null, error: messageOf(error), vms: [], moves: [], jobs: [] });
    }
}

export const fleet = new Fleet();
