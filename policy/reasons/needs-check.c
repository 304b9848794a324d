/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Collects the hosts' findings on a new VM's needs, and judges each host by its own and by the others'. */

#include "policy/reasons/needs-check.h"

#include "base/alloc.h"
#include "policy/move/leftovers.h"
#include "policy/reasons/needs-query.h"
#include "policy/records/disk-copy.h"
#include "policy/records/ranked-host.h"
#include "policy/rules/preflight-new-vm.h"

/* A need's findings make it larger, and a fetch sends them on. */
#define NEEDS_BYTES_MAX (QUERIED_NEEDS_BYTES_MAX / 4)

typedef struct CheckedHost {
        RankedHost *ranked; /* a copy, which takes any later obstacle */
        bool has_room;      /* and nothing else stood in the way when it was ranked */
        bool can_check;
        bool was_put_off;
        NeedsInquiry *lookup, *fetch; /* NULL until it is asked */
} CheckedHost;

struct NewVmCheck {
        NeedsQuery *query;
        GPtrArray *hosts;           /* CheckedHost, the best first */
        CheckedHost *own;           /* NULL while this host's libvirt is down */
        CheckedHost *disks_host;    /* that will get the disks that no host has, or NULL */
        CheckedHost *most_suitable; /* NULL until that is asked */
        bool define_only, copy_media, dry_run;
        bool found_lack;
};

/* What one host lacks. */
typedef struct Shortcomings {
        bool pending; /* it depends on answers that are yet to come */
        bool unknown; /* it gave no answer */
        bool doubted; /* it can't check, and may lack a medium */
        unsigned n_storage, n_others;
        GPtrArray *copies; /* Need: the media that it is to fetch */
        Error why;         /* the first that it lacks */
} Shortcomings;

static void shortcomings_done(Shortcomings *lacks) {
        list_clear(&lacks->copies);
}

static void checked_host_free(void *pointer) {
        CheckedHost *host = pointer;

        needs_inquiry_free(host->lookup);
        needs_inquiry_free(host->fetch);
        record_unref(host->ranked);
        free(host);
}

static CheckedHost *find_host(const NewVmCheck *check, const char *name) {
        LIST_FOREACH(CheckedHost, host, check->hosts)
                if (streq(host->ranked->name, name))
                        return host;
        return NULL;
}

/* What doesn't fit into a query is left for libvirt to refuse. */
static GPtrArray *checked_needs(const VmInfo *vm) {
        GPtrArray *needs = NULL;
        size_t bytes = 0;

        LIST_FOREACH(const Need, need, vm->needs)
                if (preflight_new_vm_checks(need) && list_length(needs) < QUERIED_NEEDS_MAX &&
                    bytes + record_bytes(need) <= NEEDS_BYTES_MAX) {
                        bytes += record_bytes(need);
                        list_append(&needs, record_ref(need));
                }
        return needs;
}

NewVmCheck *needs_check_new(const Agent *agent,
                            const VmInfo *vm,
                            const GPtrArray *hosts,
                            const RequestOptions *options) {
        _cleanup_list_ GPtrArray *needs = checked_needs(vm);

        if (!needs && !options->define_only)
                return NULL;

        NewVmCheck *check = new0(NewVmCheck, 1);
        *check = (NewVmCheck){ record_from(&needs_query_schema,
                                           &(NeedsQuery){
                                                   .needs = needs, .vm_id = vm->id, .vm_name = vm->name }),
                               g_ptr_array_new_with_free_func(checked_host_free),
                               .define_only = options->define_only,
                               .copy_media = options->copy_media,
                               .dry_run = options->dry_run };
        LIST_FOREACH(const RankedHost, ranked, hosts) {
                const Peer *peer = agent_peer(agent, ranked->name);
                CheckedHost *host = new0(CheckedHost, 1);

                *host = (CheckedHost){ record_copy(ranked),
                                       !ranked->obstacle,
                                       !peer || agent_peer_summary(agent, peer)->summary->checks_needs };
                g_ptr_array_add(check->hosts, host);
        }
        check->own = find_host(check, agent->name);
        check->disks_host = find_host(check, options->disks_host);
        return check;
}

void needs_check_free(NewVmCheck *check) {
        if (!check)
                return;

        g_ptr_array_unref(check->hosts);
        record_unref(check->query);
        free(check);
}

/* --- Asking --- */

/* Returns whether nothing more is to be heard from the host, which may be NULL. */
static bool ask(Agent *agent, const NewVmCheck *check, CheckedHost *host) {
        if (!host || !host->can_check)
                return true;
        if (!host->lookup)
                host->lookup = needs_inquiry_new(
                        agent, host->ranked->name, (NeedsQuery){ .needs = check->query->needs });
        return host->lookup->answer;
}

static bool ask_all(Agent *agent, const NewVmCheck *check) {
        bool heard = true;

        LIST_FOREACH(CheckedHost, host, check->hosts)
                heard &= ask(agent, check, host);
        return heard;
}

static bool has_findings(const CheckedHost *host) {
        return host && host->lookup && host->lookup->answer && !host->lookup->answer->error;
}

static const char *finding(const CheckedHost *host, size_t index) {
        return has_findings(host) ? ((const Need *) host->lookup->answer->needs->pdata[index])->found : NULL;
}

/* --- Judging --- */

static bool meets(const NewVmCheck *check, const CheckedHost *host, size_t index) {
        return has_findings(host) &&
               preflight_new_vm(
                       check->query->needs->pdata[index], finding(host, index), NULL, false, NULL) ==
                       NEW_VM_NEED_MET;
}

/* Returns a host that has the need, and this one if it does. With NULL it may set lacks->pending. */
static const CheckedHost *
find_owner(Agent *agent, const NewVmCheck *check, size_t index, Shortcomings *lacks) {
        if (meets(check, check->own, index))
                return check->own;
        LIST_FOREACH(const CheckedHost, host, check->hosts)
                if (meets(check, host, index))
                        return host;
        lacks->pending |= !ask_all(agent, check);
        return NULL;
}

static void add_lack(Shortcomings *lacks, const Need *need, const Error *why) {
        if (lacks->n_storage + lacks->n_others == 0)
                lacks->why = *why;
        lacks->n_storage += need_is_storage(need);
        lacks->n_others += !need_is_storage(need);
}

/* A file that this host has only fetched itself goes when no VM here uses it, and its copy must not follow.
 */
static void add_copy(const Agent *agent, Shortcomings *lacks, const Need *need, const char *own_found) {
        Need *copy = needs_add(&lacks->copies, NEED_MEDIUM, need->name, own_found);

        LIST_FOREACH(const Leftover, leftover, leftovers_list(agent))
                if (streq(leftover->name, need->name))
                        facts_add(&copy->value,
                                  FACT_LEFTOVER,
                                  name_of(&leftover_state_names, (int) leftover->state));
}

static void assess_need(
        Agent *agent, const NewVmCheck *check, const CheckedHost *host, size_t index, Shortcomings *lacks) {
        const Need *need = check->query->needs->pdata[index];
        const char *own_found = host == check->own ? NULL : finding(check->own, index);
        Error why;

        NewVmVerdict verdict =
                preflight_new_vm(need, finding(host, index), own_found, check->copy_media, &why);
        const CheckedHost *owner =
                verdict == NEW_VM_NEED_DOUBTFUL ? find_owner(agent, check, index, lacks) : NULL;
        if (owner)
                error_format(&why, "%s %s has it.", why.message, owner->ranked->name);
        bool made_elsewhere = !owner && verdict == NEW_VM_NEED_DOUBTFUL && need_kind(need) == NEED_DISK &&
                              check->disks_host && check->disks_host != host;
        if (made_elsewhere)
                error_format(
                        &why, "%s It is to be made on %s.", why.message, check->disks_host->ranked->name);
        if (owner || made_elsewhere || verdict == NEW_VM_NEED_UNMET)
                add_lack(lacks, need, &why);
        else if (verdict == NEW_VM_NEED_COPIED)
                add_copy(agent, lacks, need, own_found);
}

/* A host of the first release is taken to have everything, but for what lies on another host's own disk. */
static void assess_unchecked(Agent *agent, const NewVmCheck *check, size_t index, Shortcomings *lacks) {
        const Need *need = check->query->needs->pdata[index];
        const CheckedHost *owner = need_is_storage(need) ? find_owner(agent, check, index, lacks) : NULL;
        Error why;

        if (!owner || !facts_have(finding(owner, index), FACT_LOCAL))
                return;

        error_format(&why,
                     "Its larsd is too old to check, and %s is a local disk of %s.",
                     need->name,
                     owner->ranked->name);
        if (need_kind(need) == NEED_DISK)
                add_lack(lacks, need, &why);
        else
                lacks->doubted = true;
}

static bool names_storage(const NewVmCheck *check) {
        return needs_find(check->query->needs, NEED_DISK, NULL) ||
               needs_find(check->query->needs, NEED_MEDIUM, NULL);
}

static Shortcomings assess(Agent *agent, const NewVmCheck *check, CheckedHost *host) {
        Shortcomings lacks = { .pending = !ask(agent, check, host) };

        lacks.pending |= names_storage(check) && !ask(agent, check, check->own);
        if (lacks.pending)
                return lacks;

        lacks.unknown = host->can_check && !has_findings(host);
        if (lacks.unknown) {
                error_format(&lacks.why, "%s", host->lookup->answer->error);
                return lacks;
        }

        for (size_t i = 0; i < list_length(check->query->needs); i++)
                if (host->can_check)
                        assess_need(agent, check, host, i, &lacks);
                else
                        assess_unchecked(agent, check, i, &lacks);
        return lacks;
}

/* Lower is better. A definition belongs with its disks, and room matters more than a network, which a tool
 * may define next. */
static uint64_t unsuitability(Agent *agent, const NewVmCheck *check, CheckedHost *host) {
        _cleanup_(shortcomings_done) Shortcomings lacks = assess(agent, check, host);

        if (lacks.unknown)
                return UINT64_MAX;
        return (2 * (uint64_t) lacks.n_storage + !host->has_room) * (QUERIED_NEEDS_MAX + 1) +
               lacks.n_others + lacks.doubted;
}

/* All hosts must have been heard. Returns NULL if none has answered. */
static CheckedHost *most_suitable(Agent *agent, NewVmCheck *check) {
        uint64_t least = UINT64_MAX;

        if (check->most_suitable)
                return check->most_suitable;

        LIST_FOREACH(CheckedHost, host, check->hosts) {
                uint64_t its = unsuitability(agent, check, host);

                if (its < least) {
                        least = its;
                        check->most_suitable = host;
                }
        }
        return check->most_suitable;
}

static HostVerdict
fetch_copies(Agent *agent, const NewVmCheck *check, CheckedHost *host, GPtrArray *copies, Error *why) {
        if (!copies || check->dry_run)
                return HOST_VERDICT_FIT;
        if (!host->fetch)
                host->fetch = needs_inquiry_new(agent,
                                                host->ranked->name,
                                                (NeedsQuery){ .needs = copies,
                                                              .fetch = true,
                                                              .vm_id = check->query->vm_id,
                                                              .vm_name = check->query->vm_name });
        if (!host->fetch->answer)
                return HOST_VERDICT_PENDING;
        if (host->fetch->answer->error)
                return error_set(why, HOST_VERDICT_UNFIT, "%s", host->fetch->answer->error);
        return HOST_VERDICT_FIT;
}

static HostVerdict
judge_lacking(Agent *agent, NewVmCheck *check, CheckedHost *host, const Shortcomings *lacks, Error *why) {
        bool heard = ask_all(agent, check);

        check->found_lack |= !lacks->unknown;
        if (check->define_only && !lacks->unknown) {
                if (!heard)
                        return HOST_VERDICT_PENDING;
                if (unsuitability(agent, check, host) ==
                    unsuitability(agent, check, most_suitable(agent, check)))
                        return fetch_copies(agent, check, host, lacks->copies, why);
        }
        return error_set(why, HOST_VERDICT_UNFIT, "%s", lacks->why.message);
}

HostVerdict needs_check_judge(Agent *agent, NewVmCheck *check, const char *name, Error *why) {
        CheckedHost *host = find_host(check, name);
        if (!host)
                return error_set(why, HOST_VERDICT_UNFIT, "It doesn't answer.");

        _cleanup_(shortcomings_done) Shortcomings lacks = assess(agent, check, host);
        if (lacks.pending)
                return HOST_VERDICT_PENDING;
        if (lacks.unknown || lacks.n_storage + lacks.n_others > 0)
                return judge_lacking(agent, check, host, &lacks, why);
        if (lacks.doubted && !host->was_put_off) {
                host->was_put_off = true;
                return HOST_VERDICT_LAST_RESORT;
        }
        return fetch_copies(agent, check, host, lacks.copies, why);
}

HostVerdict needs_check_fall_back(Agent *agent, NewVmCheck *check, const char **ret) {
        if (!check->define_only)
                return HOST_VERDICT_UNFIT;
        if (!ask_all(agent, check))
                return HOST_VERDICT_PENDING;

        CheckedHost *host = most_suitable(agent, check);
        if (!host)
                return HOST_VERDICT_UNFIT;

        /* libvirt takes the definition even if a copy fails. */
        _cleanup_(shortcomings_done) Shortcomings lacks = assess(agent, check, host);
        *ret = host->ranked->name;
        return fetch_copies(agent, check, host, lacks.copies, NULL) == HOST_VERDICT_PENDING
                       ? HOST_VERDICT_PENDING
                       : HOST_VERDICT_FIT;
}

/* --- Explaining --- */

void needs_check_note_refusal(NewVmCheck *check, const char *name, const char *why) {
        CheckedHost *host = find_host(check, name);

        if (host)
                set_string(&host->ranked->obstacle, why);
}

char *needs_check_explain(const NewVmCheck *check) {
        g_autoptr(GPtrArray) hosts = g_ptr_array_new();

        LIST_FOREACH(const CheckedHost, host, check->hosts)
                g_ptr_array_add(hosts, host->ranked);

        _cleanup_free_ char *reasons = ranked_hosts_explain(hosts);
        return xasprintf("No host can run it.%s", reasons);
}

bool needs_check_wants_room(const NewVmCheck *check) {
        return !check->found_lack;
}
