/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Calls LocateVM on hosts, and puts the same answer together for a host of the first release. */

#include "cli/client/locate.h"

#include <errno.h>

#include "base/alloc.h"
#include "cli/client/host-call.h"

/* A question that goes through other hosts takes its detour after this long. */
#define DETOUR_USEC (BYSTANDER_PATIENCE_USEC / 2)
/* How long a host's roster is waited for in all, and before another of its keepers is asked too. */
#define ROSTER_TIMEOUT_USEC (3 * USEC_PER_SEC)
#define NEXT_KEEPER_USEC (200 * USEC_PER_MSEC)
/* A keeper that never heard from a host gives an empty roster too, so it takes this many to settle that. */
#define EMPTY_ROSTERS_MAX 3

/* How far one host has got with its answer. */
typedef struct AgentAnswer {
        const char *route;
        usec_t detour_usec; /* when to try the other route */
        bool old;
        GPtrArray *moves; /* ShownMove, from an old host */
        GPtrArray *presences;
        char *error;
} AgentAnswer;

typedef struct FleetInquiry {
        sd_bus *bus;
        const HostMap *map;
        const char *vm;       /* or empty, for the VMs that are moving */
        GPtrArray *calls;     /* a HostCall or NULL for each host */
        AgentAnswer *answers; /* for each host */
} FleetInquiry;

static FleetInquiry inquiry_new(sd_bus *bus, const HostMap *map, const char *vm) {
        FleetInquiry inquiry = { bus,
                                 map,
                                 vm,
                                 g_ptr_array_new_with_free_func(host_call_free),
                                 new0(AgentAnswer, map->hosts->len) };

        g_ptr_array_set_size(inquiry.calls, (int) map->hosts->len);
        return inquiry;
}

static void answer_done(AgentAnswer *answer) {
        list_clear(&answer->moves);
        list_clear(&answer->presences);
        free(answer->error);
}

static void inquiry_done(FleetInquiry *inquiry) {
        for (size_t i = 0; i < inquiry->calls->len; i++)
                answer_done(&inquiry->answers[i]);
        free(inquiry->answers);
        g_ptr_array_unref(inquiry->calls);
}

/* With NULL it only drops the host's last call. */
static void
set_call(FleetInquiry *inquiry, const MappedHost *host, const char *method, const char *subject) {
        host_call_free(inquiry->calls->pdata[host->index]);
        inquiry->calls->pdata[host->index] =
                method ? host_call_new(inquiry->bus, inquiry->answers[host->index].route, method, subject)
                       : NULL;
}

static void ask(FleetInquiry *inquiry, const MappedHost *host, const char *route) {
        AgentAnswer *answer = &inquiry->answers[host->index];
        bool has_detour = host->detour && route != host->detour;

        answer_done(answer);
        *answer = (AgentAnswer){ route, has_detour ? g_get_monotonic_time() + DETOUR_USEC : USEC_INFINITY };
        set_call(inquiry, host, "LocateVM", inquiry->vm);
}

/* --- A host of the first release, or one that is reached through such a host --- */

static Presence *
own_presence(AgentAnswer *answer, const MappedHost *host, const char *vm_id, const char *name) {
        LIST_FOREACH(Presence, presence, answer->presences)
                if (presence->first_hand && streq(presence->vm_id, vm_id))
                        return presence;

        Presence *presence = record_from(&presence_schema,
                                         &(Presence){ host->name,
                                                      (char *) vm_id,
                                                      (char *) name,
                                                      PRESENCE_ACTIVE,
                                                      .active = true,
                                                      .persistent = true,
                                                      .first_hand = true });
        list_append(&answer->presences, presence);
        return presence;
}

static void answer_for_old_host(AgentAnswer *answer, const MappedHost *host, const GPtrArray *vms) {
        LIST_FOREACH(const ShownVm, vm, vms)
                own_presence(answer, host, vm->id, vm->name)->persistent = vm->persistent;

        LIST_FOREACH(const ShownMove, move, answer->moves) {
                Presence *other =
                        move->trial
                                ? NULL
                                : presence_apply_move(own_presence(answer, host, move->vm_id, move->vm_name),
                                                      move->peer,
                                                      move->incoming,
                                                      value_or_unknown(&move_state_names, move->state),
                                                      move->started_usec > 0);
                if (other)
                        list_append(&answer->presences, other);
        }
}

/* --- Any host --- */

/* Takes the host's question a step further. Returns whether its answer or its error is now complete. */
static bool collect(FleetInquiry *inquiry, const MappedHost *host) {
        HostCall *call = inquiry->calls->pdata[host->index];
        AgentAnswer *answer = &inquiry->answers[host->index];

        if (!call)
                return false;
        if (call->done ? call->unreachable && answer->detour_usec != USEC_INFINITY
                       : (usec_t) g_get_monotonic_time() >= answer->detour_usec) {
                ask(inquiry, host, host->detour);
                return false;
        }
        if (!call->done)
                return false;

        /* The moves come first, so that a VM that arrives between the two questions isn't missed. */
        if (!answer->old && (call->lacks_method || (!call->error && !call->records))) {
                answer->old = true;
                set_call(inquiry, host, "ListOpenMoves", NULL);
                return false;
        }

        if (call->error)
                answer->error = TAKE_PTR(call->error);
        else if (!answer->old)
                answer->presences = TAKE_PTR(call->records);
        else if (call->schema == &shown_vm_schema)
                answer_for_old_host(answer, host, call->records);
        else {
                answer->moves = TAKE_PTR(call->records);
                if (!isempty(inquiry->vm)) {
                        set_call(inquiry, host, "GetVM", inquiry->vm);
                        return false;
                }
                answer_for_old_host(answer, host, NULL);
        }
        set_call(inquiry, host, NULL, NULL);
        return true;
}

static void await_answers(const FleetInquiry *inquiry, usec_t until_usec) {
        LIST_FOREACH(const HostCall, call, inquiry->calls)
                if (call)
                        until_usec = MIN(until_usec, inquiry->answers[call_index].detour_usec);
        host_calls_wait(inquiry->bus, inquiry->calls, until_usec);
}

/* --- Rosters --- */

/* Returns the call with the fullest answer so far, or NULL. */
static const HostCall *best_roster(const GPtrArray *calls, size_t *ret_n_answers) {
        const HostCall *best = NULL;

        *ret_n_answers = 0;
        LIST_FOREACH(const HostCall, call, calls)
                if (call->done && !call->error) {
                        ++*ret_n_answers;
                        if (!best || !best->records)
                                best = call;
                }
        return best;
}

/* Asks one keeper after another, without giving up on those before, and adds each call to `calls`. Returns
 * the one whose answer counts, or NULL. */
static const HostCall *
ask_keepers(sd_bus *bus, const GPtrArray *keepers, const char *host, GPtrArray *calls) {
        usec_t until_usec = g_get_monotonic_time() + ROSTER_TIMEOUT_USEC, next_usec = 0;

        for (;;) {
                usec_t now_usec = g_get_monotonic_time();
                bool more = calls->len < keepers->len, idle = host_calls_open(calls) == 0;
                size_t n_answers;

                const HostCall *best = best_roster(calls, &n_answers);
                if (best)
                        until_usec = MIN(until_usec, now_usec + HOLDER_PATIENCE_USEC);
                if ((best && best->records) || n_answers >= EMPTY_ROSTERS_MAX || (idle && !more) ||
                    now_usec >= until_usec)
                        return best;

                if (more && (idle || now_usec >= next_usec)) {
                        const MappedHost *keeper = keepers->pdata[calls->len];

                        g_ptr_array_add(calls, host_call_new(bus, keeper->route, "ListHoldings", host));
                        next_usec = now_usec + NEXT_KEEPER_USEC;
                }
                host_calls_wait(
                        bus, calls, calls->len < keepers->len ? MIN(next_usec, until_usec) : until_usec);
        }
}

int locate_read_roster(
        sd_bus *bus, const GPtrArray *keepers, const MappedHost *host, GPtrArray **ret, Error *error) {
        g_autoptr(GPtrArray) calls = g_ptr_array_new_with_free_func(host_call_free);
        const HostCall *call = ask_keepers(bus, keepers, host->name, calls);
        GPtrArray *presences = NULL;

        if (!call && calls->len > 0) {
                const HostCall *first = calls->pdata[0];

                return error_set(error,
                                 -EIO,
                                 "No host tells which VMs %s had. %s: %s",
                                 host->name,
                                 ((const MappedHost *) keepers->pdata[0])->name,
                                 first->error ? first->error : "It doesn't answer.");
        }

        LIST_FOREACH(const ShownHolding, entry, call ? call->records : NULL)
                list_append(&presences,
                            record_from(&presence_schema,
                                        &(Presence){ host->name,
                                                     entry->vm_id,
                                                     entry->name,
                                                     entry->running ? PRESENCE_ACTIVE : PRESENCE_DORMANT,
                                                     entry->running,
                                                     !entry->transient,
                                                     .recovered_on = entry->recovered_on }));
        *ret = presences;
        return 0;
}

/* --- Searches --- */

static void run_search(FleetInquiry *inquiry, VmSearch *search) {
        while (!inquiry->answers[0].error) {
                g_autoptr(GPtrArray) wanted = g_ptr_array_new();

                usec_t until_usec = vm_search_advance(search, g_get_monotonic_time(), wanted);
                if (until_usec == 0)
                        return;

                LIST_FOREACH(const MappedHost, host, wanted)
                        ask(inquiry, host, host->route);
                await_answers(inquiry, until_usec);
                LIST_FOREACH(const MappedHost, host, inquiry->map->hosts) {
                        const AgentAnswer *answer = &inquiry->answers[host->index];

                        if (!collect(inquiry, host))
                                continue;
                        if (answer->error)
                                vm_search_failed(search, host);
                        else
                                vm_search_answered(search,
                                                   g_get_monotonic_time(),
                                                   host,
                                                   answer->presences,
                                                   answer->old);
                }
        }
}

static void add_roster(sd_bus *bus, VmSearch *search, const MappedHost *keeper, const MappedHost *host) {
        g_autoptr(GPtrArray) keepers = g_ptr_array_new();
        _cleanup_list_ GPtrArray *roster = NULL;

        g_ptr_array_add(keepers, (void *) keeper);
        if (locate_read_roster(bus, keepers, host, &roster, NULL) >= 0)
                vm_search_add_roster(search, host, roster);
}

int locate_vm(sd_bus *bus,
              const HostMap *map,
              const VmQuery *query,
              LateHostHandler on_late,
              Location *ret,
              Error *error) {
        _cleanup_(inquiry_done) FleetInquiry inquiry =
                inquiry_new(bus, map, query->uuid ? query->uuid : query->name);
        _cleanup_vm_search_ VmSearch *search = vm_search_new(map, query);

        run_search(&inquiry, search);
        if (inquiry.answers[0].error)
                return error_set(error, -EIO, "%s", inquiry.answers[0].error);

        LIST_FOREACH(const MappedHost, host, map->hosts) {
                const MappedHost *keeper = vm_search_roster_keeper(search, host);

                if (keeper)
                        add_roster(bus, search, keeper, host);
                if (on_late && vm_search_gave_up_on(search, host))
                        on_late(host);
        }
        *ret = vm_search_result(search);
        return 0;
}

int locate_moving_vms(
        sd_bus *bus, const HostMap *map, LateHostHandler on_late, GPtrArray **ret, Error *error) {
        _cleanup_(inquiry_done) FleetInquiry inquiry = inquiry_new(bus, map, "");
        _cleanup_list_ GPtrArray *presences = NULL;
        usec_t until_usec = g_get_monotonic_time() + BYSTANDER_PATIENCE_USEC;

        LIST_FOREACH(const MappedHost, host, map->hosts)
                if (host->route && !host->agent_down && !host->late)
                        ask(&inquiry, host, host->route);

        while (inquiry.calls->pdata[0] ||
               (host_calls_open(inquiry.calls) > 0 && (usec_t) g_get_monotonic_time() < until_usec)) {
                await_answers(&inquiry, inquiry.calls->pdata[0] ? USEC_INFINITY : until_usec);
                LIST_FOREACH(const MappedHost, host, map->hosts)
                        if (collect(&inquiry, host))
                                until_usec = g_get_monotonic_time() + BYSTANDER_PATIENCE_USEC;
        }
        if (inquiry.answers[0].error)
                return error_set(error, -EIO, "%s", inquiry.answers[0].error);

        LIST_FOREACH(const MappedHost, host, map->hosts) {
                LIST_FOREACH(Presence, presence, inquiry.answers[host->index].presences) {
                        if (presence->first_hand)
                                set_string(&presence->host, host->name);
                        list_append(&presences, record_ref(presence));
                }
                if (on_late && inquiry.calls->pdata[host->index])
                        on_late(host);
        }
        *ret = presences_that_count(presences);
        return 0;
}
