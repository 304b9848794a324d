// SPDX-License-Identifier: LGPL-2.1-or-later

// The part of Cockpit's base1/cockpit.js that the page uses.

interface Variant {
    t: string;
    v: any;
}

interface DBusClient {
    call(path: string, interfaceName: string, method: string, values: unknown[], options: object): Promise<any[]>;
    close(): void;
    addEventListener(event: "close", listener: () => void): void;
}

interface CockpitPermission {
    allowed: boolean | null;
    addEventListener(event: "changed", listener: () => void): void;
}

declare const cockpit: {
    hidden: boolean;
    location: { path: string[]; encode(path: string[]): string };
    addEventListener(event: "locationchanged" | "visibilitychange", listener: () => void): void;
    dbus(name: string | null, options: object): DBusClient;
    jump(path: string): void;
    permission(options: { admin: boolean }): CockpitPermission;
};
