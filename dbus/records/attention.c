/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Finds what needs a person in a host's records, and words it. The kinds are public. */

#include "dbus/records/attention.h"

#include <stdarg.h>

#include "base/alloc.h"
#include "base/words.h"
#include "policy/host/duplicates.h"
#include "policy/rules/remedy.h"

DEFINE_NAMES(severity_names,
             [SEVERITY_ERROR] = "error",
             [SEVERITY_WARNING] = "warning",
             [SEVERITY_INFO] = "info");

DEFINE_SCHEMA(shown_attention_schema,
              ShownAttention,
              STRING_FIELD("Kind", ShownAttention, kind),
              STRING_FIELD("Severity", ShownAttention, severity),
              STRING_FIELD("Host", ShownAttention, host),
              STRING_FIELD("VMId", ShownAttention, vm_id),
              STRING_FIELD("VMName", ShownAttention, vm_name),
              STRING_FIELD("MoveId", ShownAttention, move_id),
              STRING_FIELD("Message", ShownAttention, message),
              STRING_FIELD("Command", ShownAttention, command));

typedef struct AttentionBuilder {
        const AttentionFacts *facts;
        const char *name; /* the host's */
        const char *word; /* that name, quoted for a shell */
        GPtrArray *items;
} AttentionBuilder;

/* Appends an item about the host itself, and returns it. */
_printf_(4, 5) static ShownAttention *add(
        AttentionBuilder *builder, const char *kind, Severity severity, const char *format, ...) {
        ShownAttention *item = record_new(&shown_attention_schema);
        va_list arguments;

        *item = (ShownAttention){ xstrdup(kind),
                                  xstrdup(name_of(&severity_names, (int) severity)),
                                  xstrdup(builder->name) };
        va_start(arguments, format);
        item->message = g_strchomp(g_strdup_vprintf(format, arguments));
        va_end(arguments);
        list_append(&builder->items, item);
        return item;
}

static void set_vm(ShownAttention *item, const char *vm_id, const char *vm_name) {
        item->vm_id = xstrdup(vm_id);
        item->vm_name = xstrdup(vm_name);
}

/* Names the VM, and suggests "larsctl why" for it. */
static void
ask_why(const AttentionBuilder *builder, ShownAttention *item, const char *vm_id, const char *vm_name) {
        _cleanup_free_ char *vm = shell_word_for_vm(vm_name, vm_id);

        set_vm(item, vm_id, vm_name);
        item->command = xasprintf("larsctl why --host %s %s", builder->word, vm);
}

/* Every host that sees a duplicate makes the same item of it, so that a fleet's list can show it once. */
static void add_duplicates(AttentionBuilder *builder) {
        LIST_FOREACH(const Duplicate, duplicate, builder->facts->host->duplicates) {
                const char *detail = strempty(duplicate->detail), *hosts = strempty(duplicate->hosts);
                const char *advice = g_strrstr(detail, DUPLICATE_ADVICE) ?: detail + strlen(detail);
                _cleanup_free_ char *id = shell_word(strempty(duplicate->vm_id));
                ShownAttention *item = add(builder,
                                           "duplicate",
                                           SEVERITY_ERROR,
                                           "%.*s" DUPLICATE_ADVICE ".",
                                           (int) (advice - detail),
                                           detail);

                free(item->host);
                item->host = g_strndup(hosts, strcspn(hosts, " "));
                set_vm(item, duplicate->vm_id, duplicate->vm_name);
                item->command = xasprintf("virsh destroy %s  # on each host whose copy you give up", id);
        }
}

static void add_unsettled_moves(AttentionBuilder *builder) {
        LIST_FOREACH(const ShownMove, move, builder->facts->moves) {
                if (!move->unsettled)
                        continue;

                const char *peer = strempty(move->peer);
                _cleanup_free_ char *id = shell_word(strempty(move->id));
                ShownAttention *item =
                        add(builder,
                            "unsettled",
                            SEVERITY_ERROR,
                            "The move of %s from %s to %s is stuck (unsettled). %s If it doesn't "
                            "settle by itself, find out whether %s runs the VM.",
                            strempty(move->vm_name),
                            move->incoming ? peer : builder->name,
                            move->incoming ? builder->name : peer,
                            strempty(move->detail),
                            peer);

                set_vm(item, move->vm_id, move->vm_name);
                item->move_id = xstrdup(move->id);
                item->command =
                        xasprintf("larsctl resolve --host %s %s keep  # if %s doesn't run it, and won't\n"
                                  "larsctl resolve --host %s %s drop  # if %s runs it",
                                  builder->word,
                                  id,
                                  peer,
                                  builder->word,
                                  id,
                                  peer);
        }
}

static char *command_for_down_peer(const ShownHost *peer) {
        _cleanup_free_ char *word = shell_word(strempty(peer->name));

        if (streq(peer->absence, "stopped"))
                return xasprintf("systemctl start larsd  # on %s", word);
        if (isempty(peer->absence))
                return xstrdup("larsctl doctor  # checks the way to it");
        return xasprintf("larsctl held %s  # lists the VMs that it had\n"
                         "larsctl recover %s --dry-run  # if it is dead: how they would restart elsewhere",
                         word,
                         word);
}

static void add_peers(AttentionBuilder *builder) {
        const Roll *roll = builder->facts->roll;

        LIST_FOREACH(const ShownHost, peer, builder->facts->peers) {
                const char *name = strempty(peer->name);
                ShownAttention *item;

                if (peer->up || peer_is_away(peer))
                        continue;

                TurnStage stage = roll && roll->state == ROLL_RUNNING ? roll_stage(roll, name) : TURN_DONE;
                if (streq(peer->power, "failed"))
                        item = add(builder,
                                   "wake-failed",
                                   SEVERITY_ERROR,
                                   "%s failed to wake, and has to be switched on by hand. %s",
                                   name,
                                   strempty(peer->power_detail));
                else if (stage == TURN_COMMAND || stage == TURN_RESTARTING)
                        item = add(builder,
                                   ATTENTION_PEER_DOWN,
                                   SEVERITY_INFO,
                                   "%s is down for its turn in the roll.",
                                   name);
                else if (streq(peer->absence, "stopped")) {
                        item = add(builder,
                                   ATTENTION_PEER_DOWN,
                                   SEVERITY_WARNING,
                                   "larsd was stopped on %s, which doesn't stop the VMs there.",
                                   name);
                        item->command = command_for_down_peer(peer);
                } else {
                        item = add(builder,
                                   ATTENTION_PEER_DOWN,
                                   streq(peer->absence, "shutdown") ? SEVERITY_WARNING : SEVERITY_ERROR,
                                   "%s is down. %s",
                                   name,
                                   strempty(peer->error));
                        item->command = command_for_down_peer(peer);
                }
                set_string(&item->host, name);
        }
}

static void add_lacks(AttentionBuilder *builder) {
        const ShownHost *host = builder->facts->host;

        LIST_FOREACH(const ShownProblem, lack, host->lacks) {
                bool alone = streq(lack->kind, "peers") && isempty(host->peer_names);
                bool grave = text_has_word("store libvirt clearance", strempty(lack->kind)) ||
                             (streq(lack->kind, "certificates") && !isempty(host->peer_names));
                ShownAttention *item = add(builder,
                                           alone ? "no-peers" : "lack",
                                           grave ? SEVERITY_ERROR : SEVERITY_WARNING,
                                           "On %s: %s",
                                           builder->name,
                                           strempty(lack->message));

                item->command = alone ? xasprintf("larsctl reload  # on %s, once its larsd.conf lists them",
                                                  builder->word)
                                      : xasprintf("larsctl doctor  # as root on %s", builder->word);
        }

        usec_t left_usec = usec_sub(host->certificate_expires_usec, builder->facts->now_usec);
        if (host->certificate_expires_usec == 0 || left_usec >= CERTIFICATE_WARNING_USEC)
                return;

        ShownAttention *item = left_usec == 0 ? add(builder,
                                                    "certificate",
                                                    SEVERITY_ERROR,
                                                    "The certificate of %s has expired.",
                                                    builder->name)
                                              : add(builder,
                                                    "certificate",
                                                    SEVERITY_WARNING,
                                                    "The certificate of %s expires in %s.",
                                                    builder->name,
                                                    FORMAT_ROUGHLY(left_usec));
        item->command = xasprintf("larsctl certificates %s  # where the CA is kept; then install the bundle",
                                  builder->word);
}

static void add_pause(AttentionBuilder *builder) {
        const ShownHost *host = builder->facts->host;

        if (host->fuse_blown)
                add(builder,
                    "fuse",
                    SEVERITY_ERROR,
                    "larsd has paused itself on %s, since several moves in a row failed. The last failure: "
                    "%s",
                    builder->name,
                    strempty(host->last_failure))
                        ->command =
                        xasprintf("larsctl resume --host %s  # once the cause is removed", builder->word);
        else if (host->paused)
                add(builder, "paused", SEVERITY_WARNING, "Moves from and to %s are paused.", builder->name)
                        ->command = xasprintf("larsctl resume --host %s", builder->word);
}

/* Returns how many VMs hold the drain up. That is only a warning while other VMs are still to move. */
static size_t add_drain_blockers(AttentionBuilder *builder, const ShownJob *drain) {
        Severity severity = streq(drain->state, "blocked") ? SEVERITY_ERROR : SEVERITY_WARNING;
        size_t count = 0;

        LIST_FOREACH(const ShownStep, step, drain->steps) {
                if (!streq(step->fate, "blocked"))
                        continue;

                ShownAttention *item = add(builder,
                                           "drain-blocked",
                                           severity,
                                           "The drain of %s can't finish: %s can't move. %s",
                                           builder->name,
                                           strempty(step->vm_name),
                                           strempty(step->detail));
                set_vm(item, step->vm_id, step->vm_name);
                item->command = xasprintf(
                        "larsctl drain --host %s --fallback  # drains at once, and stops what can't move\n"
                        "larsctl undrain --host %s  # gives the drain up",
                        builder->word,
                        builder->word);
                count++;
        }
        return count;
}

static void add_maintenance(AttentionBuilder *builder) {
        const ShownHost *host = builder->facts->host;
        const ShownJob *drain = builder->facts->drain;
        bool running = drain && streq(drain->state, "running"),
             blocked = drain && streq(drain->state, "blocked");

        if (!host->maintenance || ((running || blocked) && add_drain_blockers(builder, drain) > 0))
                return;

        if (blocked)
                add(builder, "drain-blocked", SEVERITY_ERROR, "The drain of %s is blocked.", builder->name)
                        ->command = xasprintf("larsctl drain --host %s  # tries again, and names the cause",
                                              builder->word);
        else if (running)
                add(builder,
                    "maintenance",
                    SEVERITY_INFO,
                    "%s is being drained, and takes no VMs.",
                    builder->name);
        else if (host->vm_count > 0)
                add(builder,
                    "maintenance",
                    SEVERITY_WARNING,
                    "%s is in maintenance, but runs %s.",
                    builder->name,
                    FORMAT_QUANTITY(host->vm_count, "VM"))
                        ->command = xasprintf("larsctl drain --host %s  # empties it again\n"
                                              "larsctl undrain --host %s  # ends the maintenance",
                                              builder->word,
                                              builder->word);
        else {
                ShownAttention *item = add(builder,
                                           "maintenance",
                                           SEVERITY_INFO,
                                           "%s is in maintenance, and takes no VMs.",
                                           builder->name);

                /* A roll undrains its hosts itself. */
                if (!turn_is_open(roll_stage(builder->facts->roll, builder->name)))
                        item->command = xasprintf("larsctl undrain --host %s  # when the work on it is done",
                                                  builder->word);
        }
}

static void add_roll(AttentionBuilder *builder) {
        const Roll *roll = builder->facts->roll;

        if (!roll_is_unfinished(roll))
                return;

        bool running = roll->state == ROLL_RUNNING;
        ShownAttention *item = add(builder,
                                   "roll",
                                   running ? SEVERITY_INFO : SEVERITY_WARNING,
                                   "The roll from %s %s, with %zu of %s done. %s",
                                   strempty(roll->runner_host),
                                   running ? "is under way" : "has stopped",
                                   roll_count(roll, TURN_DONE),
                                   FORMAT_QUANTITY(list_length(roll->turns), "host"),
                                   running ? "" : strempty(roll->detail));
        set_string(&item->host, roll->runner_host);
        if (!running)
                item->command =
                        xstrdup("larsctl roll --cancel  # gives it up; to go on, run the same roll again");
}

static void add_load(AttentionBuilder *builder) {
        const ShownHost *host = builder->facts->host;

        if (host->overloaded)
                add(builder,
                    "overloaded",
                    SEVERITY_WARNING,
                    "%s is overloaded, and takes no VMs.",
                    builder->name)
                        ->command = xasprintf("larsctl why --host %s", builder->word);
        if (!isempty(host->lack_of_spares))
                add(builder,
                    "no-spare",
                    SEVERITY_WARNING,
                    "The fleet lacks the room to lose %s. %s",
                    builder->name,
                    host->lack_of_spares)
                        ->command = xstrdup("larsctl hosts");
}

static void add_vm_notes(AttentionBuilder *builder) {
        const AttentionFacts *facts = builder->facts;
        const char *name = builder->name;

        LIST_FOREACH(const ShownVmNote, note, facts->host->breaches)
                ask_why(builder,
                        add(builder,
                            "broken-rule",
                            SEVERITY_WARNING,
                            "A rule is broken on %s: %s",
                            name,
                            strempty(note->detail)),
                        note->vm_id,
                        note->vm_name);
        LIST_FOREACH(const ShownVmNote, note, facts->misconfigured)
                ask_why(builder,
                        add(builder,
                            "vm-settings",
                            SEVERITY_WARNING,
                            "%s on %s can't move, since its metadata has a wrong setting: %s",
                            strempty(note->vm_name),
                            name,
                            strempty(note->detail)),
                        note->vm_id,
                        note->vm_name);
        LIST_FOREACH(const ShownVmNote, note, facts->host->suspended)
                set_vm(add(builder,
                           "suspended",
                           SEVERITY_WARNING,
                           "%s on %s was suspended to make room. %s",
                           strempty(note->vm_name),
                           name,
                           strempty(note->detail)),
                       note->vm_id,
                       note->vm_name);
        LIST_FOREACH(const ShownVmNote, note, facts->host->recovered_elsewhere) {
                bool held = facts->held_vm_ids &&
                            g_hash_table_contains(facts->held_vm_ids, strempty(note->vm_id));

                set_vm(add(builder,
                           "recovered",
                           held ? SEVERITY_WARNING : SEVERITY_INFO,
                           "On %s: %s",
                           name,
                           strempty(note->detail)),
                       note->vm_id,
                       note->vm_name);
        }
}

static void add_put_away(AttentionBuilder *builder) {
        const ShownHost *host = builder->facts->host;

        LIST_FOREACH(const ShownVmNote, note, host->put_away) {
                const char *vm = strempty(note->vm_name);
                ShownAttention *item;

                if (isempty(note->detail))
                        item = add(builder,
                                   "put-away",
                                   SEVERITY_INFO,
                                   "The drain of %s has stopped %s, which %s.",
                                   builder->name,
                                   vm,
                                   host->maintenance ? "starts again when the maintenance ends"
                                                     : "is on its way back");
                else {
                        item = add(builder,
                                   "put-away",
                                   SEVERITY_ERROR,
                                   "%s has not come back on %s after the drain. %s",
                                   vm,
                                   builder->name,
                                   note->detail);
                        item->command = xasprintf("larsctl undrain --host %s  # tries again", builder->word);
                }
                set_vm(item, note->vm_id, note->vm_name);
        }
}

Severity attention_severity(const ShownAttention *item) {
        return (Severity) value_or_unknown(&severity_names, strempty(item->severity));
}

static int compare_severities(const void *left, const void *right) {
        return (int) attention_severity(*(ShownAttention *const *) left) -
               (int) attention_severity(*(ShownAttention *const *) right);
}

void attention_sort(GPtrArray *items) {
        /* GLib's sort is stable. */
        if (items)
                g_ptr_array_sort(items, compare_severities);
}

GPtrArray *attention_list(const AttentionFacts *facts) {
        _cleanup_free_ char *word = shell_word(strempty(facts->host->name));
        AttentionBuilder builder = { facts, strempty(facts->host->name), word };

        add_duplicates(&builder);
        add_unsettled_moves(&builder);
        add_lacks(&builder);
        add_pause(&builder);
        add_peers(&builder);
        add_maintenance(&builder);
        add_put_away(&builder);
        add_roll(&builder);
        add_load(&builder);
        add_vm_notes(&builder);

        attention_sort(builder.items);
        if (list_length(builder.items) > ATTENTION_MAX)
                g_ptr_array_set_size(builder.items, ATTENTION_MAX);
        return builder.items;
}
