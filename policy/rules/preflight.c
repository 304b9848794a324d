/* SPDX-License-Identifier: LGPL-2.1-or-later */

/* Judges whether a VM can run on a target, from what it needs and what the target has found.
 *
 * The verdict on each kind of need is a row of `checks`. docs/preflight.md explains the rows to operators.
 */

#include "policy/rules/preflight.h"

#include <fnmatch.h>

#include "base/alloc.h"
#include "policy/rules/preflight-snapshots.h"
#include "policy/rules/preflight-storage.h"
#include "policy/rules/remedy.h"
#include "policy/settings/patterns.h"
#include "policy/settings/values.h"

#define LIVE (1U << MECHANISM_LIVE)
#define SUSPEND (1U << MECHANISM_SUSPEND)
#define RESTART (1U << MECHANISM_RESTART)
#define ALWAYS (LIVE | SUSPEND | RESTART)

/* libvirt's own limit on the number of a CPU. */
#define SET_SIZE 16384

/* Which of a VM's two XML documents a kind of need counts in. */
typedef enum NeedScope {
        SCOPE_EITHER,
        SCOPE_RUNNING, /* the definition doesn't matter */
        SCOPE_STARTED, /* the one that the mechanism starts on the target */
        SCOPE_KEPT,    /* the definition, and the running VM unless a restart ends that */
} NeedScope;

/* How one kind of need is judged. */
typedef struct NeedCheck {
        Refusal refusal;
        uint32_t mechanisms; /* those that it applies to */
        const char *noun;    /* stands before the need's name */
        const char *verdict; /* if set, having this need at all is refused */
        NeedTest at_source;
        NeedTest at_target;
        NeedScope scope;
} NeedCheck;

static uint64_t number(const char *text) {
        return g_ascii_strtoull(strempty(text), NULL, 10);
}

static bool password_travels(const NeedContext *c) {
        if (c->mechanism == MECHANISM_SUSPEND && !streq(c->value, PASSWORD_DEFINED))
                return true;
        return fails_until(c,
                           REMEDY_ALLOW_LIVE,
                           "Its console password or other secret would be lost; allow live migration.");
}

static bool name_is_free(const NeedContext *c) {
        if (isempty(c->found))
                return fails(c, "The target could not tell whether it has a VM called %s.", c->name);
        return streq(c->found, FOUND_FREE) || fails(c,
                                                    "The target has a VM of the same name or UUID, %s. "
                                                    "Rename one, or undefine the one that is out of date.",
                                                    c->found);
}

static bool host_differs(const NeedContext *c) {
        if (isempty(c->found))
                return fails(c, "The target's libvirt does not tell its host's UUID.");
        return !streq(c->value, c->found) ||
               fails(c, "Both hosts have the UUID %s; set host_uuid in libvirtd.conf on one.", c->value);
}

/* Major and minor: the releases of one series have the same migration format. */
static uint64_t series(const char *version) {
        const char *dot = strchr(version, '.');

        return number(version) * 1000 + (dot ? number(dot + 1) : 0);
}

static bool qemu_is_recent(const NeedContext *c) {
        if (!c->consolidating || series(c->found) >= series(c->value))
                return true;
        return fails(c,
                     "The target's QEMU %s is older than %s; upgrade it, or move the VM with larsctl move.",
                     c->found,
                     c->value);
}

/* A running VM brings the contents of its firmware along, and they must fit exactly. */
static bool firmware_fits(const NeedContext *c) {
        if (!is_there(c))
                return false;
        if (c->mechanism == MECHANISM_RESTART || streq(c->value, c->found))
                return true;
        return fails(c,
                     "The firmware %s has %s bytes, but %s on the target; install the same build on both.",
                     c->name,
                     c->value,
                     c->found);
}

static bool nvram_is_shared(const NeedContext *c) {
        return facts_prove_same(c->value, c->found) ||
               fails_until(c,
                           REMEDY_ALLOW_LIVE,
                           "A restart would leave the UEFI variables in %s behind; put them on shared "
                           "storage, or "
                           "allow another mechanism.",
                           c->name);
}

static bool tpm_travels(const NeedContext *c) {
        return c->mechanism != MECHANISM_RESTART ||
               fails_until(c,
                           REMEDY_ALLOW_LIVE,
                           "A restart would leave the state of its TPM behind; allow another mechanism.");
}

static bool pages_are_free(const NeedContext *c) {
        if (!isempty(c->found) && number(c->found) >= number(c->value))
                return true;
        return fails(c,
                     "It needs %s in huge pages of %s size, and the target has %s free; reserve more there.",
                     FORMAT_SIZE(number(c->value)),
                     number(c->name) > 0 ? FORMAT_SIZE(number(c->name) * KIB) : c->name,
                     FORMAT_SIZE(number(c->found)));
}

/* libvirt's syntax: "0-3,^2,8". */
static bool parse_set(const char *text, bool members[static SET_SIZE]) {
        g_auto(GStrv) parts = g_strsplit(text, ",", -1);

        for (char **part = parts; *part; part++) {
                bool excluded = g_strstrip(*part)[0] == '^';
                char *start = *part + excluded, *end;
                uint64_t first = g_ascii_strtoull(start, &end, 10), last = first;

                if (*end == '-')
                        last = g_ascii_strtoull(end + 1, &end, 10);
                if (end == start || *end || first > last || last >= SET_SIZE)
                        return false;
                for (uint64_t i = first; i <= last; i++)
                        members[i] = !excluded;
        }
        return true;
}

static bool set_is_there(const NeedContext *c) {
        _cleanup_free_ bool *wanted = new0(bool, SET_SIZE), *present = new0(bool, SET_SIZE);

        if (!parse_set(c->name, wanted) || !parse_set(c->found, present))
                return fails(c, "It is pinned to %s %s, which larsd can't compare.", c->noun, c->name);
        for (unsigned i = 0; i < SET_SIZE; i++)
                if (wanted[i] && !present[i])
                        return fails(c,
                                     "It is pinned to %s %s, and the target has no number %u; change the "
                                     "pinning.",
                                     c->noun,
                                     c->name,
                                     i);
        return true;
}

/* Returns whether SharedNetworks= lists the network. Each word of the setting is a pattern even within
 * quotes, and so is a quoted name with spaces or a set with commas. */
static bool declared_shared(const NeedContext *c) {
        g_auto(GStrv) patterns = g_strsplit_set(strempty(c->settings->shared_networks), WORD_SEPARATORS, -1);

        for (char **pattern = patterns; *pattern; pattern++)
                if (!isempty(*pattern) && fnmatch(*pattern, c->name, 0) == 0)
                        return true;
        return patterns_match(strempty(c->settings->shared_networks), strempty(c->name));
}

static bool reaches_out(const NeedContext *c, const char *reach, const char *host) {
        if (streq(reach, REACH_UPLINK) || declared_shared(c))
                return true;
        return fails_until(
                c,
                REMEDY_SAVE_IN_DRAIN,
                "Nothing shows that %s %s reaches beyond the %s (%s); if it is the same network on "
                "every host, list it in SharedNetworks=.",
                c->noun,
                c->name,
                host,
                reach);
}

static bool network_leaves_source(const NeedContext *c) {
        return isempty(c->value) || reaches_out(c, c->value, "source");
}

static bool is_up(const NeedContext *c) {
        if (!is_there(c))
                return false;
        if (!streq(c->found, REACH_DOWN))
                return true;

        int kind = need_kind(c->need);
        _cleanup_free_ char *name = shell_word(c->name);
        if (kind == NEED_BRIDGE || kind == NEED_INTERFACE)
                return fails(c,
                             "On the target, %s %s is down; bring it up there (ip link set %s up).",
                             c->noun,
                             c->name,
                             name);
        return fails(c,
                     "On the target, %s %s is down; start it there (virsh net-start %s), or mend its link.",
                     c->noun,
                     c->name,
                     name);
}

static bool network_reaches_target(const NeedContext *c) {
        return is_up(c) && reaches_out(c, c->found, "target");
}

static bool address_is_there(const NeedContext *c) {
        return !isempty(c->found) ||
               fails(c, "It listens on %s, which is not an address of the target.", c->name);
}

static bool is_free(const NeedContext *c) {
        if (streq(c->found, FOUND_FREE) || streq(c->found, FOUND_PRIVILEGED))
                return true;
        /* A port on every address has no host before its colon. */
        return fails(c,
                     "It needs %s %s, which is in use on the target.",
                     c->noun,
                     c->name + (c->name[0] == ':' && c->name[1] != ':'));
}

static bool mtu_fits(const NeedContext *c) {
        return streq(c->found, FOUND_PRESENT) ||
               fails(c,
                     "It has an MTU of %.*s, and %s carries less on the target; raise its MTU there.",
                     (int) strcspn(c->name, "/"),
                     c->name,
                     strrchr(c->name, '/') ? strrchr(c->name, '/') + 1 : "its link");
}

static bool server_listens(const NeedContext *c) {
        return streq(c->found, FOUND_IN_USE) || streq(c->found, FOUND_PRIVILEGED) ||
               fails(c, "It connects to %s, where nothing listens on the target.", c->name);
}

static bool hardware_is_there(const NeedContext *c) {
        return streq(c->found, FOUND_PRESENT) ||
               fails(c, "The target can't emulate its hardware (%s).", c->found);
}

static bool libvirt_allows(const NeedContext *c) {
        return (c->mechanism == MECHANISM_SUSPEND && streq(c->value, BLOCKER_SAVABLE)) ||
               fails_until(c, REMEDY_ALLOW_RESTART, "libvirt won't migrate it (%s).", c->name);
}

/* A save ends the QEMU that holds the file, so the VM would lose it even if the move then failed. */
static bool drive_can_arrive_empty(const NeedContext *c) {
        return (c->mechanism == MECHANISM_LIVE && c->need->origin != ORIGIN_BOTH) ||
               fails(c, "Its drive holds %s, which has been deleted.", c->name);
}

static const NeedCheck checks[NEED_KIND_COUNT] = {
        [NEED_MANAGER] = { REFUSAL_MANAGED, ALWAYS, "It belongs to", "move it with that manager" },
        [NEED_JOB] = { REFUSAL_BUSY, ALWAYS, "It is busy with", "it stays until that ends" },
        [NEED_DEVICE] = { REFUSAL_DEVICE,
                          ALWAYS,
                          "It is tied to its host by",
                          "DrainFallback=shutdown lets a drain shut it down on its own host" },
        [NEED_UNSAVABLE] = { REFUSAL_DEVICE,
                             LIVE | SUSPEND,
                             "QEMU can't carry",
                             "only a restart can move it",
                             .scope = SCOPE_RUNNING },
        [NEED_UNSTOPPABLE] = { REFUSAL_SETTINGS,
                               RESTART,
                               "A shutdown would not end it, since it has",
                               "allow another mechanism",
                               .scope = SCOPE_RUNNING },
        [NEED_UNCHECKED] = { REFUSAL_DEVICE,
                             ALWAYS,
                             "larsd can't tell what it needs, since its XML has",
                             "move it by hand" },
        [NEED_SNAPSHOT] = { REFUSAL_STATE, ALWAYS, "the snapshot", .at_source = snapshots_can_leave },
        [NEED_CHECKPOINT] = { REFUSAL_STATE, ALWAYS, "the checkpoint", .at_source = snapshots_can_leave },
        [NEED_PAUSED] = { REFUSAL_BUSY, RESTART, "It can't shut down while it is", "resume it first" },
        [NEED_INACTIVE_DISKS] = { REFUSAL_STATE,
                                  LIVE | SUSPEND,
                                  "It has been paused since it arrived on this host, and moving it again "
                                  "would crash its QEMU",
                                  "resume it for a moment first" },
        [NEED_PASSWORD] = { REFUSAL_SECRET,
                            SUSPEND | RESTART,
                            "its password",
                            .at_source = password_travels },
        [NEED_SHARED_TPM] = { REFUSAL_STATE,
                              ALWAYS,
                              "Both hosts would write to its TPM's state in",
                              "keep that directory on each host's own disk" },
        [NEED_TUNNEL] = { REFUSAL_SETTINGS, 0 },

        [NEED_IDENTITY] = { REFUSAL_DUPLICATE, ALWAYS, "the name", .at_target = name_is_free },
        [NEED_HOST] = { REFUSAL_MACHINE, LIVE, "the host's UUID", .at_target = host_differs },
        [NEED_EMULATOR] = { REFUSAL_MACHINE, ALWAYS, "the emulator", .at_target = is_there },
        [NEED_MACHINE] = { REFUSAL_MACHINE, ALWAYS, "the machine type", .at_target = is_there },
        [NEED_QEMU] = { REFUSAL_OLDER, LIVE | SUSPEND, "QEMU's version", .at_target = qemu_is_recent },
        [NEED_CPU] = { REFUSAL_CPU, ALWAYS, "the CPU model", .at_target = is_there },
        [NEED_FIRMWARE] = { REFUSAL_MACHINE, ALWAYS, "the firmware", .at_target = firmware_fits },
        [NEED_NVRAM] = { REFUSAL_STATE, RESTART, "the UEFI variables", .at_target = nvram_is_shared },
        [NEED_TPM] = { REFUSAL_STATE, ALWAYS, "swtpm for TPM", NULL, tpm_travels, is_there },
        [NEED_HUGE_PAGES] = { REFUSAL_MEMORY, ALWAYS, "huge pages of size", .at_target = pages_are_free },
        [NEED_NODES] = { REFUSAL_MEMORY, ALWAYS, "the NUMA nodes", .at_target = set_is_there },
        [NEED_CPUS] = { REFUSAL_MEMORY, ALWAYS, "the CPUs", .at_target = set_is_there },
        [NEED_BRIDGE] = { REFUSAL_NETWORK,
                          ALWAYS,
                          "the bridge",
                          NULL,
                          network_leaves_source,
                          network_reaches_target },
        [NEED_NETWORK] = { REFUSAL_NETWORK,
                           ALWAYS,
                           "the network",
                           NULL,
                           network_leaves_source,
                           network_reaches_target },
        [NEED_INTERFACE] = { REFUSAL_NETWORK,
                             ALWAYS,
                             "the interface",
                             NULL,
                             network_leaves_source,
                             network_reaches_target },
        [NEED_PRIVATE_LINK] = { REFUSAL_NETWORK, ALWAYS, "the link", .at_source = network_leaves_source },
        [NEED_FILTER] = { REFUSAL_NETWORK, ALWAYS, "the network filter", .at_target = is_there },
        [NEED_SECRET] = { REFUSAL_SECRET, ALWAYS, "the secret", .at_target = is_there },
        [NEED_DISK] = { REFUSAL_STORAGE, ALWAYS, "the disk", NULL, disk_can_leave, disk_can_arrive },
        [NEED_MEDIUM] = { REFUSAL_STORAGE, ALWAYS, "the file", .at_target = medium_can_arrive },
        [NEED_DISK_SERVER] = { REFUSAL_STORAGE, ALWAYS, "the disk server", .at_target = storage_is_same },
        [NEED_SNAPSHOT_FILE] = { REFUSAL_STORAGE,
                                 ALWAYS,
                                 "a snapshot's file",
                                 .at_target = snapshot_file_is_shared },
        [NEED_SAVE_DIRECTORY] = { REFUSAL_STORAGE,
                                  SUSPEND,
                                  "the save directory",
                                  .at_target = storage_is_same },

        [NEED_DELETED_MEDIUM] = { REFUSAL_STORAGE,
                                  ALWAYS,
                                  "the file",
                                  .at_source = drive_can_arrive_empty,
                                  .scope = SCOPE_KEPT },
        [NEED_BLOCKER] = { REFUSAL_DEVICE,
                           LIVE | SUSPEND,
                           "libvirt's verdict",
                           .at_source = libvirt_allows },
        [NEED_HARDWARE] = { REFUSAL_MACHINE,
                            ALWAYS,
                            "the hardware",
                            .at_target = hardware_is_there,
                            .scope = SCOPE_KEPT },
        [NEED_ADDRESS] = { REFUSAL_NETWORK,
                           ALWAYS,
                           "the address",
                           .at_target = address_is_there,
                           .scope = SCOPE_KEPT },
        [NEED_CONSOLE_NETWORK] = { REFUSAL_NETWORK,
                                   ALWAYS,
                                   "the console's network",
                                   .at_target = is_up,
                                   .scope = SCOPE_KEPT },
        [NEED_PORT] = { REFUSAL_NETWORK, ALWAYS, "the port", .at_target = is_free, .scope = SCOPE_STARTED },
        [NEED_LOCAL_SERVER] = { REFUSAL_NETWORK,
                                ALWAYS,
                                "the server",
                                .at_target = server_listens,
                                .scope = SCOPE_STARTED },
        [NEED_DIRECTORY] = { REFUSAL_DEVICE,
                             ALWAYS,
                             "the directory of",
                             .at_target = is_there,
                             .scope = SCOPE_KEPT },
        [NEED_FILE] = { REFUSAL_DEVICE, ALWAYS, "the file", .at_target = is_there, .scope = SCOPE_KEPT },
        [NEED_VSOCK] = { REFUSAL_DEVICE,
                         ALWAYS,
                         "the vsock address",
                         .at_target = is_free,
                         .scope = SCOPE_STARTED },
        [NEED_TAP] = { REFUSAL_NETWORK,
                       ALWAYS,
                       "the interface name",
                       .at_target = is_free,
                       .scope = SCOPE_STARTED },
        [NEED_PREPARED_TAP] = { REFUSAL_NETWORK, ALWAYS, "the tap device", .at_target = is_there },
        [NEED_PORT_GROUP] = { REFUSAL_NETWORK, ALWAYS, "the port group", .at_target = is_there },
        [NEED_MTU] = { REFUSAL_NETWORK, ALWAYS, "the MTU", .at_target = mtu_fits, .scope = SCOPE_KEPT },
        [NEED_SECURITY_DRIVER] = { REFUSAL_MACHINE,
                                   ALWAYS,
                                   "the security driver",
                                   .at_target = is_there,
                                   .scope = SCOPE_KEPT },
        [NEED_RESOURCE_CONTROL] = { REFUSAL_CPU,
                                    ALWAYS,
                                    "a way to allot",
                                    .at_target = is_there,
                                    .scope = SCOPE_KEPT },
        [NEED_TSC] = { REFUSAL_CPU,
                       ALWAYS,
                       "the TSC frequency",
                       .at_target = is_there,
                       .scope = SCOPE_KEPT },
};

static bool applies(const NeedCheck *check, const NeedContext *c) {
        bool restarts = c->mechanism == MECHANISM_RESTART;
        /* Of the files that a VM only reads, a drive's medium alone is dispensable at a restart. */
        NeedScope scope = c->need->remedy == REMEDY_EJECT ? SCOPE_KEPT : check->scope;

        if (!(check->mechanisms & (1U << c->mechanism)) ||
            (c->need->optional && streq(c->value, VALUE_UNUSED)))
                return false;
        if (c->need->origin == ORIGIN_DEFINITION)
                return scope != SCOPE_RUNNING && (scope != SCOPE_STARTED || restarts);
        if (c->need->origin == ORIGIN_RUNNING_ONLY && restarts)
                return scope != SCOPE_STARTED && scope != SCOPE_KEPT;
        return true;
}

static bool is_optional_medium(const Need *need) {
        return need->optional && need->remedy == REMEDY_EJECT;
}

static bool passes_source(const NeedCheck *check, const NeedContext *c) {
        if (check->verdict)
                return fails(c, "%s %s; %s.", c->noun, c->name, check->verdict);
        if (c->value[0] == '!')
                return fails(c, "The source can't vouch for %s %s: %s.", c->noun, c->name, c->value + 1);
        return !check->at_source || check->at_source(c);
}

/* The target repeats the source's verdict, since its settings may be stricter. */
static bool passes_target(const NeedCheck *check, const NeedContext *c) {
        if (!passes_source(check, c))
                return false;
        if (is_optional_medium(c->need) && isempty(c->found))
                return true;
        if (c->found[0] == '!')
                return fails(c, "The target can't provide %s %s: %s.", c->noun, c->name, c->found + 1);
        return !check->at_target || check->at_target(c);
}

/* A VM's hardware is never quite as it was defined, so there is a need for each XML. They have a cause in
 * common if the target has found the same fault in both. */
static bool definition_has_same_fault(const GPtrArray *needs, const Need *need) {
        LIST_FOREACH(const Need, other, needs)
                if (other != need && need_kind(other) == NEED_HARDWARE && streq(other->found, need->found))
                        return true;
        return false;
}

static void add_cause_and_command(const NeedContext *c) {
        int kind = need_kind(c->need);
        Need blamed = *c->need;
        /* A drive's medium can always be ejected, and the sentence names any other way out. */
        Remedy remedy = blamed.remedy == REMEDY_EJECT ? REMEDY_EJECT : *c->remedy;

        if (kind == NEED_HARDWARE && definition_has_same_fault(c->needs, c->need))
                blamed.origin = ORIGIN_BOTH;
        if (remedy == REMEDY_SAVE_IN_DRAIN && c->vm_settings &&
            c->vm_settings->drain_fallback != DRAIN_FALLBACK_NONE)
                remedy = REMEDY_NONE;

        /* What has to change then is the target's own VM or file, and nothing in this VM's XML. */
        bool in_the_way =
                kind == NEED_IDENTITY || ((kind == NEED_DISK || kind == NEED_MEDIUM) && !isempty(c->found) &&
                                          remedy == REMEDY_NONE && blamed.origin != ORIGIN_DEFINITION);
        if (!in_the_way)
                remedy_append(c->needs, &blamed, remedy, c->why);
}

static Refusal judge_needs(NeedContext c, bool (*passes)(const NeedCheck *check, const NeedContext *c)) {
        LIST_FOREACH(const Need, need, c.needs) {
                int kind = need_kind(need);
                if (kind < 0)
                        return refuse(c.why,
                                      REFUSAL_OTHER,
                                      "This version of larsd can't check a need of the kind %s; upgrade it.",
                                      strempty(need->kind));

                const NeedCheck *check = &checks[kind];
                Remedy remedy = need->remedy;
                c.remedy = &remedy;
                c.need = need;
                c.noun = check->noun;
                c.name = strempty(need->name);
                c.value = strempty(need->value);
                c.found = strempty(need->found);
                if (!applies(check, &c) || passes(check, &c))
                        continue;

                add_cause_and_command(&c);
                return check->refusal;
        }
        return REFUSAL_NONE;
}

Refusal preflight_source(const Settings *settings,
                         const VmSettings *vm_settings,
                         const GPtrArray *needs,
                         Mechanism mechanism,
                         Error *why) {
        return judge_needs((NeedContext){ settings, vm_settings, needs, mechanism, .why = why },
                           passes_source);
}

Refusal preflight_target(const Settings *settings,
                         const VmSettings *vm_settings,
                         const GPtrArray *needs,
                         Mechanism mechanism,
                         bool consolidating,
                         Error *why) {
        return judge_needs(
                (NeedContext){ settings, vm_settings, needs, mechanism, consolidating, .why = why },
                passes_target);
}

bool preflight_host_has(const Need *need, const char *found, Error *why) {
        const NeedCheck *check = &checks[need_kind(need)];
        Remedy remedy;
        NeedContext c = { .mechanism = MECHANISM_RESTART,
                          .noun = check->noun,
                          .name = need->name ?: strempty(need->value),
                          .value = strempty(need->value),
                          .found = strempty(found),
                          .need = need,
                          .why = why,
                          .remedy = &remedy };

        if (c.found[0] == '!')
                return fails(&c, "The target can't provide %s %s: %s.", c.noun, c.name, c.found + 1);
        /* No other host's network has to be the same one. */
        return check->at_target == network_reaches_target ? is_up(&c) : check->at_target(&c);
}

bool preflight_rules_out_a_mechanism(const GPtrArray *needs) {
        LIST_FOREACH(const Need, need, needs) {
                int kind = need_kind(need);

                if (kind >= 0 && (checks[kind].verdict || kind == NEED_PRIVATE_LINK || kind == NEED_TPM))
                        return true;
        }
        return false;
}

char *preflight_remark(const GPtrArray *needs, Mechanism mechanism) {
        g_autoptr(GString) text = g_string_new(NULL);

        LIST_FOREACH(const Need, need, needs) {
                if (need_kind(need) == NEED_DELETED_MEDIUM)
                        g_string_append_printf(
                                text,
                                " Its drive %s is empty on the target, since %s has been deleted.",
                                strempty(need->arguments),
                                strempty(need->name));
                else if (is_optional_medium(need) && mechanism != MECHANISM_RESTART &&
                         facts_have(need->value, FACT_LOCAL))
                        g_string_append_printf(
                                text,
                                " Its drive %s is empty if the target lacks %s, which is optional.",
                                strempty(need->arguments),
                                strempty(need->name));
        }
        return text->len > 0 ? xstrdup(text->str + 1) : NULL;
}
