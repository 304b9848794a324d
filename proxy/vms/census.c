/* SPDX-License-Identifier: LGPL-2.1-or-later */

/* Merges the hosts' lists with what the agent knows. */

#include "proxy/vms/census.h"

#include <errno.h>
#include <libvirt/libvirt.h>

#include "base/alloc.h"
#include "proxy/rpc/procedures.h"
#include "proxy/vms/cache.h"
#include "proxy/vms/find.h"

/* A VM passes a filter if it has one of the flags of each group that the filter uses. */
#define ACTIVITY (VIR_CONNECT_LIST_DOMAINS_ACTIVE | VIR_CONNECT_LIST_DOMAINS_INACTIVE)
#define PERSISTENCE (VIR_CONNECT_LIST_DOMAINS_PERSISTENT | VIR_CONNECT_LIST_DOMAINS_TRANSIENT)
#define ACTIVE_STATES \
        (VIR_CONNECT_LIST_DOMAINS_RUNNING | VIR_CONNECT_LIST_DOMAINS_PAUSED | VIR_CONNECT_LIST_DOMAINS_OTHER)
#define STATES (ACTIVE_STATES | VIR_CONNECT_LIST_DOMAINS_SHUTOFF)

typedef struct Census {
        unsigned filter;
        GPtrArray *vms;
        GHashTable *by_uuid; /* into `vms` */
        GHashTable *moving;  /* DirectoryVm, by UUID */
} Census;

static void listed_vm_free(void *pointer) {
        ListedVm *vm = pointer;

        if (!vm)
                return;
        domain_handle_done(&vm->handle);
        g_clear_pointer(&vm->statistics, g_byte_array_unref);
        free(vm->host);
        free(vm);
}

GPtrArray *listed_vms_new(void) {
        return g_ptr_array_new_with_free_func(listed_vm_free);
}

static void census_done(Census *census) {
        g_clear_pointer(&census->vms, g_ptr_array_unref);
        g_hash_table_unref(census->by_uuid);
        g_hash_table_unref(census->moving);
}

bool census_read_reply(const HostAnswer *answer, GPtrArray *vms) {
        PayloadReader reader = payload_reader(answer->reply);
        guint length = vms->len;

        for (uint32_t n = payload_read_count(&reader); n > 0 && !reader.failed; n--) {
                ListedVm *vm = new0(ListedVm, 1);

                *vm = (ListedVm){ payload_read_domain(&reader), .host = xstrdup(answer->host) };
                g_ptr_array_add(vms, vm);
                if (rpc_is(answer->reply, PROC_CONNECT_GET_ALL_DOMAIN_STATS)) {
                        size_t start = payload_position(&reader);

                        free(payload_read_parameters(&reader, NULL));
                        vm->statistics = g_byte_array_new();
                        payload_add_since(vm->statistics, &reader, start);
                }
        }
        if (reader.failed)
                g_ptr_array_set_size(vms, (gint) length);
        return !reader.failed;
}

static bool passes(unsigned filter, unsigned group, unsigned flags) {
        return !(filter & group) || (filter & flags);
}

/* As far as the agent can tell. */
static bool may_pass(const DirectoryVm *vm, unsigned filter) {
        return passes(filter,
                      ACTIVITY,
                      vm->active ? VIR_CONNECT_LIST_DOMAINS_ACTIVE : VIR_CONNECT_LIST_DOMAINS_INACTIVE) &&
               passes(filter,
                      PERSISTENCE,
                      vm->persistent ? VIR_CONNECT_LIST_DOMAINS_PERSISTENT
                                     : VIR_CONNECT_LIST_DOMAINS_TRANSIENT) &&
               passes(filter, STATES, vm->active ? ACTIVE_STATES : VIR_CONNECT_LIST_DOMAINS_SHUTOFF);
}

/* A moving VM that no host lists counts as running, and as having none of the rarer traits. */
static bool surely_passes(const DirectoryVm *vm, unsigned filter) {
        return may_pass(vm, filter) && !(filter & ~(ACTIVITY | PERSISTENCE | STATES)) &&
               (!vm->active || passes(filter, STATES, VIR_CONNECT_LIST_DOMAINS_RUNNING));
}

/* Of two copies an active one counts, then one that its host has listed, and else the first. */
static bool outranks(const ListedVm *vm, const ListedVm *first) {
        bool active = vm->handle.id >= 0;

        return active != (first->handle.id >= 0) ? active : vm->host && !first->host;
}

/* It takes the VM over. */
static void add(Census *census, ListedVm *vm) {
        ListedVm *first = g_hash_table_lookup(census->by_uuid, vm->handle.uuid.text);

        if (!first) {
                g_ptr_array_add(census->vms, vm);
                g_hash_table_insert(census->by_uuid, vm->handle.uuid.text, vm);
                return;
        }
        if (outranks(vm, first)) {
                ListedVm loser = *first;

                *first = *vm;
                *vm = loser;
        }
        listed_vm_free(vm);
}

static void add_unlisted(Census *census, const DirectoryVm *known) {
        ListedVm *vm = new0(ListedVm, 1);

        vm->handle = vm_handle_of(known);
        add(census, vm);
}

static int add_answer(Census *census, const HostAnswer *answer, Error *error) {
        g_autoptr(GPtrArray) listed = listed_vms_new();
        _cleanup_list_ GPtrArray *last_known = NULL;

        if (rpc_succeeded(answer->reply) && census_read_reply(answer, listed)) {
                for (guint i = 0; i < listed->len; i++) {
                        ListedVm *vm = listed->pdata[i];
                        const DirectoryVm *moving =
                                g_hash_table_lookup(census->moving, vm->handle.uuid.text);

                        if (moving && !may_pass(moving, census->filter))
                                continue;
                        if (moving)
                                vm->handle.id = moving->active ? 0 : -1;
                        add(census, TAKE_PTR(listed->pdata[i]));
                }
                return 0;
        }

        int r = directory_vms_of(answer->host, &last_known, error);
        LIST_FOREACH(const DirectoryVm, vm, last_known)
                if (may_pass(vm, census->filter))
                        add_unlisted(census, vm);
        return r;
}

static int add_moves(Census *census, Error *error) {
        _cleanup_list_ GPtrArray *vms = NULL;

        int r = directory_moving_vms(&vms, error);
        LIST_FOREACH(DirectoryVm, vm, vms)
                g_hash_table_replace(census->moving, vm->uuid, record_ref(vm));
        return r;
}

/* If no host gives a list, the call itself is at fault, or the proxy's certificate is. */
static int check_answers(const GPtrArray *answers, Error *error) {
        const RpcMessage *failure = NULL;

        LIST_FOREACH(const HostAnswer, answer, answers) {
                if (rpc_succeeded(answer->reply))
                        return 0;
                if (!failure || failure->unanswered)
                        failure = answer->reply;
        }
        return failure ? reply_to_error(failure, error) : 0;
}

static void finish(Census *census) {
        GHashTableIter iterator;
        const DirectoryVm *moving;

        g_hash_table_iter_init(&iterator, census->moving);
        while (g_hash_table_iter_next(&iterator, NULL, (void **) &moving)) {
                vm_cache_forget(NULL, moving->uuid);
                if (surely_passes(moving, census->filter))
                        add_unlisted(census, moving);
        }

        /* A filter may have hidden the active copy of a VM that is listed as shut off. */
        bool saw_all = census->filter == 0 || census->filter == ACTIVITY;
        LIST_FOREACH(ListedVm, vm, census->vms) {
                bool settled = (saw_all || vm->handle.id >= 0) &&
                               !g_hash_table_contains(census->moving, vm->handle.uuid.text);

                if (settled && vm->host)
                        vm_cache_note(&vm->handle, vm->host);
                else if (settled)
                        vm_cache_note_silent(vm->handle.uuid.text);
                vm_cache_set_id(&vm->handle);
        }
}

int census_take(ProxySession *session, CensusQuery query, GPtrArray **ret, Error *error) {
        _cleanup_fanout_ Fanout *fanout = fanout_new(session);
        _cleanup_(census_done) Census census = {
                query.filter,
                listed_vms_new(),
                g_hash_table_new(g_str_hash, g_str_equal),
                g_hash_table_new_full(g_str_hash, g_str_equal, NULL, record_unref),
        };

        /* Moves begin and end while the hosts are being asked. */
        int r = add_moves(&census, error);
        if (r >= 0)
                r = fanout_ask_all(fanout, query.call, NULL, error);
        if (r < 0)
                return r;

        const GPtrArray *answers = fanout_wait(fanout);
        r = check_answers(answers, error);
        if (r >= 0)
                r = add_moves(&census, error);
        for (guint i = 0; i < answers->len && r >= 0; i++)
                r = add_answer(&census, answers->pdata[i], error);
        if (r < 0)
                return r;

        finish(&census);
        *ret = TAKE_PTR(census.vms);
        return 0;
}

int census_list(ProxySession *session, unsigned filter, GPtrArray **ret, Error *error) {
        g_autoptr(GByteArray) arguments = g_byte_array_new();

        payload_add_int(arguments, true); /* the VMs, and not only their number */
        payload_add_int(arguments, (int32_t) filter);
        _cleanup_rpc_ RpcMessage *call =
                rpc_call_new(RPC_PROGRAM_REMOTE, PROC_CONNECT_LIST_ALL_DOMAINS, arguments);
        return census_take(session, (CensusQuery){ call, filter }, ret, error);
}
