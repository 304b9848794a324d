// SPDX-License-Identifier: LGPL-2.1-or-later

// The records of larsd's bus, as far as the page reads them. docs/bus.md describes each key. The local agent fills in
// the keys that a host with larsd 0.1.0 lacks, with "", 0, false or an empty list.

interface AnyHost {
    Name: string;
    Version: string;
    Mode: string;
    State: string;
    VMCount: number;
    VCPUs: number;
    MemoryBytes: number;
    UsedVCPUs: number;
    UsedMemoryBytes: number;
    Power: string;
    PowerDetail: string;
}

interface ThisHost extends AnyHost {
    Paused: boolean;
    FuseBlown: boolean;
    Maintenance: boolean;
    HasFenceCommand: boolean;
    ChangedUSec: number;
    PeerNames: string;
    PutAway: { VMId: string; VMName: string }[];
    Summary: string;
    Attention: AttentionItem[];
}

interface Peer extends AnyHost {
    Up: boolean;
    SinceUSec: number;
    Absence: string;
}

interface AttentionItem {
    Kind: string;
    Severity: string;
    Host: string;
    VMId: string;
    VMName: string;
    MoveId: string;
    Message: string;
    Command: string;
}

interface VM {
    Id: string;
    Name: string;
    Group: string;
    VCPUs: number;
    MemoryBytes: number;
    Paused: boolean;
    Manager: string;
    SettingsError: string;
    AgeKnown: boolean;
    AgeUSec: number;
    RemainingP10USec: number;
    RemainingP50USec: number;
    RemainingP90USec: number;
    Rules: { Key: string; Value: string }[];
    MoveId: string;
    Homes: string;
    Basis: string;
    Guess: boolean;
    HistoryVMs: number;
    HistoryGroupVMs: number;
    DeclaredEndUSec: number;
    Movable: string;
    Blocker: string;
    Summary: string;
}

interface DormantVM {
    Id: string;
    Name: string;
    State: string;
}

interface Holding {
    VMId: string;
    Name: string;
    Running: boolean;
    RecoveredOn: string;
}

interface Presence {
    Host: string;
    VMId: string;
    Name: string;
    State: string;
    RecoveredOn: string;
}

interface VMSetting {
    Key: string;
    Value: string;
    Own: string;
    Help: string;
    Choices: string;
}

interface SurvivalPoint {
    AheadUSec: number;
    Probability: number;
}

interface Target {
    Peer: string;
    Refusal: string;
    Detail: string;
    Mechanism: string;
    DurationUSec: number;
    DowntimeUSec: number;
    Remedy: string;
}

interface Decision {
    Id: number;
    TimeUSec: number;
    Verdict: string;
    Outcome: string;
    Explanation: string;
    Remedy: string;
    Choices: { VMId: string; Target: string }[];
    Summary: string;
}

interface Move {
    Id: string;
    VMId: string;
    VMName: string;
    Incoming: boolean;
    Peer: string;
    Reason: string;
    Trial: boolean;
    Mechanism: string;
    State: string;
    Unsettled: boolean;
    Outcome: string;
    Detail: string;
    CreatedUSec: number;
    EndedUSec: number;
    Bytes: number;
    DurationUSec: number;
    DowntimeUSec: number;
    PredictedDurationUSec: number;
    PredictedDowntimeUSec: number;
    Summary: string;
    Stage: string;
    Progress: number;
    Cancellable: boolean;
}

interface Job {
    Id: string;
    Kind: string;
    State: string;
    Ended: boolean;
    StartedUSec: number;
    DoneUSec: number;
    DeadlineUSec: number;
    Steps: Step[];
    Host: string;
    Detail: string;
    Warnings: string;
}

interface Step {
    VMId: string;
    VMName: string;
    Fate: string;
    Mechanism: string;
    Target: string;
    StartUSec: number;
    DurationUSec: number;
    Detail: string;
}

interface RollStatus {
    Roll?: Roll;
    LeaseUSec: number;
}

interface Roll {
    State: string;
    Detail: string;
    BegunUSec: number;
    RunnerHost: string;
    Turns: { Host: string; Stage: string; Detail: string }[];
}

interface Life {
    VMId: string;
    Name: string;
    AgeKnown: boolean;
    BornUSec: number;
    ArrivedUSec: number;
    LeftUSec: number;
    Ending: string;
}

interface Recovery {
    VMId: string;
    Host: string;
    Target: string;
    State: string;
    ClaimedUSec: number;
}

interface FleetReport {
    Working: boolean;
    Error: string;
    MadeUSec: number;
    SinceUSec: number;
    UntilUSec: number;
    Gaps: string;
    BusySeconds: number;
    EmptySeconds: number;
    OffSeconds: number;
    Migrations: number;
    MovedBytes: number;
    HasWatts: boolean;
    HasPrice: boolean;
    Currency: string;
    OffKWh: number;
    OffMoney: number;
    EmptyKWh: number;
    EmptyMoney: number;
    MigrationCostUSec: number;
    Alternatives: Alternative[];
    Timeline: TimelinePoint[];
    Hosts: HostTimeline[];
}

interface Alternative {
    MigrationCostUSec: number;
    ClosingsHeeded: boolean;
    SavedSeconds: number;
    KWh: number;
    Money: number;
    Migrations: number;
    MovedBytes: number;
    DowntimeUSec: number;
}

interface TimelinePoint {
    TimeUSec: number;
    BusyHosts: number;
    OffHosts: number;
    ActingHosts: number;
}

interface HostTimeline {
    Name: string;
    EmptySeconds: number;
    OffSeconds: number;
    Periods: { FromUSec: number; UntilUSec: number; State: string; Load: number }[];
}
