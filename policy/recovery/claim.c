/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Takes a dead host's VM: checks it, gathers the votes, starts it, and records how that ended. */

#include "policy/recovery/claim.h"

#include "base/alloc.h"
#include "policy/fleet/targets.h"
#include "policy/host/room.h"
#include "policy/recovery/ledger.h"
#include "policy/recovery/restart.h"
#include "policy/recovery/witness.h"
#include "policy/rules/rules.h"

#define VOTES_USEC (30 * USEC_PER_SEC)
#define SETTLE_AGAIN_USEC (2 * USEC_PER_SEC)
/* libvirt's report of a VM that has started comes within this time. */
#define INVENTORY_LAG_USEC (10 * USEC_PER_SEC)
/* For how long a repeated order gets the same answer. */
#define REMEMBER_USEC USEC_PER_MINUTE
/* Each may take a thread. */
#define OPEN_CLAIMS_MAX 64
#define CLAIMS_MAX (2 * ROSTER_ENTRIES_MAX)

typedef enum ClaimState {
        CLAIM_PROBING,
        CLAIM_ASKING,
        CLAIM_TAKING,   /* TASK_RECOVER is under way */
        CLAIM_IN_DOUBT, /* libvirt has not shown what came of it, so it is asked again */
        CLAIM_ENDED,
} ClaimState;

typedef struct Claim {
        uint64_t id; /* of the order, and of the tasks */
        char *asker;
        RecoveryMessage *order; /* NULL once it has ended, and for a claim from before a restart */
        GPtrArray *records;     /* Recovery, one for each dead host */
        GHashTable *missing;    /* the names of the hosts that have yet to vote */
        ClaimState state;
        usec_t entered_usec, sent_usec;
        HeldRoom held; /* listed in agent->held_room if `settings` is set */
        VmSettings *settings;
        char *failure; /* of the start */
        RecoveryMessage *report;
} Claim;

static void claim_free(void *pointer) {
        Claim *claim = pointer;

        free(claim->asker);
        record_unref(claim->order);
        list_clear(&claim->records);
        g_clear_pointer(&claim->missing, g_hash_table_unref);
        record_unref(claim->settings);
        free(claim->failure);
        record_unref(claim->report);
        free(claim);
}

GPtrArray *claims_new(void) {
        return g_ptr_array_new_with_free_func(claim_free);
}

static Claim *find_claim(const Agent *agent, uint64_t id) {
        LIST_FOREACH(Claim, claim, agent->claims)
                if (claim->id == id)
                        return claim;
        return NULL;
}

static const Recovery *first_record(const Claim *claim) {
        return claim->records->pdata[0];
}

bool claims_is_starting(const Agent *agent, const char *vm_id) {
        LIST_FOREACH(const Claim, claim, agent->claims)
                if (claim->state == CLAIM_TAKING && claim->order && streq(claim->order->vm->vm_id, vm_id))
                        return true;
        return false;
}

static void enter(const Agent *agent, Claim *claim, ClaimState state) {
        claim->state = state;
        claim->entered_usec = agent->now_usec;
}

static void release_room(Agent *agent, Claim *claim) {
        if (!claim->settings)
                return;
        g_ptr_array_remove(agent->held_room, &claim->held);
        record_assign(&claim->settings, NULL);
        room_count_bookings(agent);
}

/* --- Ending --- */

static void end(Agent *agent, Claim *claim, RecoveryState outcome, RecoveryMessage report) {
        report.step = RECOVERY_STEP_REPORT;
        report.id = claim->id;
        claim->report = record_from(&recovery_message_schema, &report);

        LIST_FOREACH(const Recovery, record, claim->records) {
                _cleanup_record_ Recovery *ended = record_copy(record);

                ended->state = outcome;
                ledger_note(agent, ended, 0);
        }
        if (!report.running)
                release_room(agent, claim);
        record_assign(&claim->order, NULL);
        enter(agent, claim, CLAIM_ENDED);
        if (claim->asker)
                recovery_send(agent, claim->asker, *claim->report);
}

static void give_up(Agent *agent, Claim *claim, Refusal refusal, const char *holder, const char *detail) {
        end(agent,
            claim,
            RECOVERY_ABANDONED,
            (RecoveryMessage){ .refusal = refusal, .holder = (char *) holder, .detail = (char *) detail });
}

/* --- Checking --- */

static Refusal check_host(const Agent *agent, const RecoveryMessage *order, Error *why) {
        const RestartFacts *facts = order->vm->restart;

        if (!recovery_is_peer(agent, order->home) || !text_has_word(order->dead_hosts, order->home))
                return refuse(why, REFUSAL_NOT_TAKING, "It is not a peer of %s.", strempty(order->home));

        Refusal refusal = targets_check_own_host(agent, why);
        if (refusal != REFUSAL_NONE)
                return refusal;
        if (order->vm->running && !resources_fit(facts->size, room_free(agent)))
                return refuse(why, REFUSAL_NO_ROOM, "It has no room for it.");
        return rules_check_new_vm(agent, facts->settings, NULL, true, why);
}

/* Returns whether this host can take the VM, and ends the claim if not. It is asked before the probe and
 * after it, since others may start VMs here meanwhile. */
static bool admit(Agent *agent, Claim *claim) {
        const RecoveryMessage *order = claim->order;
        Objection objection = { REFUSAL_NONE };

        if (order->step == RECOVERY_STEP_TAKE)
                objection = witness_check_silence(agent, order);
        if (objection.refusal == REFUSAL_NONE)
                objection = witness_check_vm(agent,
                                             order->dead_hosts,
                                             order->home,
                                             strempty(order->vm->vm_id),
                                             order->vm->running,
                                             NULL);
        if (objection.refusal == REFUSAL_NONE)
                objection.refusal = restart_check(agent, strempty(order->home), order->vm, &objection.why);
        if (objection.refusal == REFUSAL_NONE)
                objection.refusal = check_host(agent, order, &objection.why);
        if (objection.refusal != REFUSAL_NONE)
                give_up(agent, claim, objection.refusal, objection.holder, objection.why.message);
        return objection.refusal == REFUSAL_NONE;
}

static void probe(Agent *agent, const Claim *claim) {
        _cleanup_record_ Task *task = record_new(&task_schema);

        *task = (Task){ TASK_PROBE,
                        claim->id,
                        .incoming = true,
                        .vm_id = xstrdup(claim->order->vm->vm_id),
                        .mechanism = MECHANISM_RESTART,
                        .trial = true,
                        .manifest = restart_manifest(claim->order->vm),
                        .settings = restart_settings(claim->order->vm) };
        actions_task(agent->actions, task);
}

static Claim *add_claim(Agent *agent, uint64_t id, ClaimState state) {
        Claim *claim = new0(Claim, 1);

        claim->id = id;
        enter(agent, claim, state);
        g_ptr_array_add(agent->claims, claim);
        return claim;
}

void claims_ordered(Agent *agent, const char *asker, const RecoveryMessage *order) {
        Claim *claim = find_claim(agent, order->id);
        size_t n_open = 0;

        if (claim && claim->report)
                recovery_send(agent, asker, *claim->report);
        LIST_FOREACH(const Claim, other, agent->claims)
                n_open += other->state != CLAIM_ENDED;
        if (claim || !order->vm || n_open >= OPEN_CLAIMS_MAX || agent->claims->len >= CLAIMS_MAX)
                return;

        claim = add_claim(agent, order->id, CLAIM_PROBING);
        claim->asker = xstrdup(asker);
        claim->order = record_ref(order);
        if (admit(agent, claim))
                probe(agent, claim);
}

/* --- Asking for votes --- */

/* Any of the dead hosts may have the VM defined, or may have been recovering it, so each gets a record. */
static void begin_asking(Agent *agent, Claim *claim) {
        const RosterEntry *vm = claim->order->vm;
        g_auto(GStrv) living = recovery_living_hosts(agent, claim->order->dead_hosts);

        for (char **peer = agent->listed_peers; *peer; peer++) {
                if (!text_has_word(claim->order->dead_hosts, *peer))
                        continue;

                Recovery record = { .id = random_u64(&agent->random) | 1,
                                    .vm_id = vm->vm_id,
                                    .vm_name = vm->name,
                                    .host = *peer,
                                    .target = agent->name,
                                    .state = RECOVERY_CLAIMED,
                                    .claimed_usec = agent->now_usec,
                                    .autostart = vm->restart->autostart,
                                    .transient = !vm->restart->persistent };
                list_append(&claim->records, record_from(&recovery_schema, &record));
        }
        /* From here on this host objects to any other claim on the VM. */
        LIST_FOREACH(const Recovery, record, claim->records)
                ledger_note(agent, record, 0);

        claim->missing = g_hash_table_new_full(g_str_hash, g_str_equal, free, NULL);
        for (char **host = living; *host; host++)
                g_hash_table_add(claim->missing, xstrdup(*host));

        if (vm->running) {
                claim->settings = record_ref(vm->restart->settings);
                claim->held = (HeldRoom){ vm->restart->size, claim->settings };
                g_ptr_array_add(agent->held_room, &claim->held);
                room_count_bookings(agent);
        }
        enter(agent, claim, CLAIM_ASKING);
}

static void on_probed(Agent *agent, Claim *claim, const TaskResult *result) {
        Error why = { "" };

        if (!admit(agent, claim))
                return;

        Refusal refusal = isempty(result->error)
                                  ? restart_check_found(agent, claim->order->vm, result->needs, &why)
                                  : refuse(&why, REFUSAL_OTHER, "%s", result->error);
        if (refusal != REFUSAL_NONE || claim->order->step == RECOVERY_STEP_TRY)
                give_up(agent, claim, refusal, NULL, why.message);
        else
                begin_asking(agent, claim);
}

static void ask(Agent *agent, Claim *claim) {
        g_auto(GStrv) living = recovery_living_hosts(agent, claim->order->dead_hosts);
        RecoveryMessage question = *claim->order;

        question.step = RECOVERY_STEP_CLAIM;
        question.vm = NULL;
        question.running = claim->order->vm->running;
        question.claims = claim->records;
        for (char **host = living; *host; host++)
                if (g_hash_table_contains(claim->missing, *host))
                        recovery_send(agent, *host, question);
        claim->sent_usec = agent->now_usec;
}

static void give_up_on_silence(Agent *agent, Claim *claim) {
        g_autoptr(GList) names = g_list_sort(g_hash_table_get_keys(claim->missing), (GCompareFunc) strcmp);
        _cleanup_free_ char *detail =
                xasprintf("%s doesn't answer %s, so nothing shows that the VM isn't there.",
                          (const char *) names->data,
                          agent->name);

        give_up(agent, claim, REFUSAL_UNREACHABLE, NULL, detail);
}

/* --- Taking the VM --- */

/* Without an order the task starts nothing: the dead host may be back by now. */
static void take(Agent *agent, Claim *claim, const RecoveryMessage *order) {
        _cleanup_record_ Task *task = record_new(&task_schema);

        *task = (Task){ TASK_RECOVER,
                        claim->id,
                        .incoming = true,
                        .vm_id = xstrdup(first_record(claim)->vm_id),
                        .manifest = order ? restart_manifest(order->vm) : NULL,
                        .active = order && order->vm->running,
                        .new_password = order && order->vm->restart->has_password,
                        .define = !first_record(claim)->transient,
                        .autostart = first_record(claim)->autostart };
        actions_task(agent->actions, task);
        enter(agent, claim, CLAIM_TAKING);
}

void claims_voted(Agent *agent, const char *voter, const RecoveryMessage *vote) {
        Claim *claim = find_claim(agent, vote->id);

        if (!claim || claim->state != CLAIM_ASKING || !g_hash_table_remove(claim->missing, voter))
                return;
        if (vote->refusal != REFUSAL_NONE) {
                give_up(agent, claim, vote->refusal, vote->holder, vote->detail);
                return;
        }
        if (g_hash_table_size(claim->missing) > 0)
                return;

        Objection objection = witness_check_silence(agent, claim->order);
        if (objection.refusal != REFUSAL_NONE)
                give_up(agent, claim, objection.refusal, NULL, objection.why.message);
        else
                take(agent, claim, claim->order);
}

static void announce_taken(Agent *agent, const Claim *claim, bool running) {
        const Recovery *record = first_record(claim);
        g_autoptr(GString) text = g_string_new(NULL);

        g_string_printf(text,
                        "%s is recovered from %s, and %s",
                        record->vm_name,
                        claim->order ? claim->order->home : record->host,
                        running ? "runs here." : "is shut off here.");
        if (claim->order)
                g_string_append_printf(text, " It was asked for by %s.", strempty(claim->order->caller));
        recovery_announce(
                agent,
                (RecoveryNews){ .vm_id = record->vm_id, .vm_name = record->vm_name, .text = text->str });
}

/* Only what libvirt shows counts. A definition is enough: the VM may have run here, and been shut down. */
static void on_taken(Agent *agent, Claim *claim, const TaskResult *result) {
        bool running = result->copy.state != COPY_ABSENT;

        if (!claim->failure && !isempty(result->error))
                claim->failure = xstrdup(result->error);
        if (result->copy.state == COPY_UNKNOWN)
                enter(agent, claim, CLAIM_IN_DOUBT);
        else if (!running && !result->copy.defined)
                end(agent,
                    claim,
                    RECOVERY_ABANDONED,
                    (RecoveryMessage){ .refusal = REFUSAL_FAILED,
                                       .detail = claim->failure ?: (char *) "The VM has gone again.",
                                       .locked = result->locked });
        else {
                announce_taken(agent, claim, running);
                end(agent,
                    claim,
                    RECOVERY_DONE,
                    (RecoveryMessage){ .refusal = REFUSAL_NONE,
                                       .running = running,
                                       .detail = running ? NULL : claim->failure });
        }
}

void claims_task_done(Agent *agent, const TaskResult *result) {
        Claim *claim = find_claim(agent, result->move_id);

        if (claim && claim->state == CLAIM_PROBING && result->kind == TASK_PROBE)
                on_probed(agent, claim, result);
        else if (claim && claim->state == CLAIM_TAKING && result->kind == TASK_RECOVER)
                on_taken(agent, claim, result);
}

/* --- Time --- */

static bool is_looked_after(const Agent *agent, const Recovery *wanted) {
        LIST_FOREACH(const Claim, claim, agent->claims)
                LIST_FOREACH(const Recovery, record, claim->records)
                        if (record->id == wanted->id)
                                return true;
        return false;
}

static void take_up_old_claims(Agent *agent) {
        LIST_FOREACH(const Recovery, record, ledger_records(agent))
                if (record->state == RECOVERY_CLAIMED && streq(record->target, agent->name) &&
                    !is_looked_after(agent, record)) {
                        Claim *claim = add_claim(agent, record->id, CLAIM_IN_DOUBT);

                        list_append(&claim->records, record_ref(record));
                        take(agent, claim, NULL);
                }
}

/* Returns false once the claim can be forgotten. */
static bool advance(Agent *agent, Claim *claim) {
        if (claim->settings &&
            (agent_vm(agent, first_record(claim)->vm_id) ||
             (claim->state == CLAIM_ENDED && recovery_due(agent, claim->entered_usec + INVENTORY_LAG_USEC))))
                release_room(agent, claim);

        if (claim->state == CLAIM_ASKING && recovery_due(agent, claim->entered_usec + VOTES_USEC))
                give_up_on_silence(agent, claim);
        else if (claim->state == CLAIM_ASKING &&
                 recovery_due(agent, claim->sent_usec + RECOVERY_REPEAT_USEC)) {
                ask(agent, claim);
                (void) recovery_due(agent, claim->sent_usec + RECOVERY_REPEAT_USEC);
        } else if (claim->state == CLAIM_IN_DOUBT &&
                   recovery_due(agent, claim->entered_usec + SETTLE_AGAIN_USEC) && agent->host_up)
                take(agent, claim, NULL);

        return claim->state != CLAIM_ENDED || !recovery_due(agent, claim->entered_usec + REMEMBER_USEC);
}

void claims_run(Agent *agent) {
        if (agent->host_up)
                take_up_old_claims(agent);
        for (guint i = agent->claims->len; i-- > 0;)
                if (!advance(agent, agent->claims->pdata[i]))
                        g_ptr_array_remove_index(agent->claims, i);
}
