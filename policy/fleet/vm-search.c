/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Decides whom to ask about a VM, and which of its copies counts. */

#include "policy/fleet/vm-search.h"

#include "base/alloc.h"

/* A host that is asked only for its rosters, or as a hint, has this long before another is asked too. */
#define HEDGE_USEC (50 * USEC_PER_MSEC)

typedef struct SearchedHost {
        const MappedHost *mapped;
        usec_t asked_usec;
        bool pending;
        bool answered;
        bool failed;
        bool given_up;
        bool wanted_again;
        bool old;
        bool blind;                  /* it has answered that its libvirt doesn't */
        struct SearchedHost *keeper; /* a host whose answer had this one's roster */
        GPtrArray *presences;        /* its answer */
} SearchedHost;

struct VmSearch {
        const HostMap *map;
        VmQuery query;
        SearchedHost *hosts;
        GPtrArray *rosters; /* Presence, from vm_search_add_roster() */
        usec_t answered_usec;
        bool rechecked;

        /* During vm_search_advance() */
        usec_t now_usec;
        usec_t wake_usec;
        GPtrArray *ask;
};

#define SEARCHED_FOREACH(host, search)                                                                   \
        for (SearchedHost *host = (search)->hosts; (host) < (search)->hosts + (search)->map->hosts->len; \
             (host)++)

VmSearch *vm_search_new(const HostMap *map, const VmQuery *query) {
        VmSearch *search = new0(VmSearch, 1);

        *search = (VmSearch){ map, *query, new0(SearchedHost, map->hosts->len) };
        LIST_FOREACH(const MappedHost, host, map->hosts)
                search->hosts[host->index] =
                        (SearchedHost){ host, .failed = host->agent_down || !host->route };
        return search;
}

void vm_search_free(VmSearch *search) {
        SEARCHED_FOREACH(host, search)
        list_clear(&host->presences);
        list_clear(&search->rosters);
        free(search->hosts);
        free(search);
}

static SearchedHost *find_host(const VmSearch *search, const char *name) {
        const MappedHost *mapped = host_map_find(search->map, name);

        return mapped ? &search->hosts[mapped->index] : NULL;
}

/* --- Answers --- */

static bool is_meant(const VmQuery *query, const Presence *presence) {
        return presence->state != PRESENCE_UNKNOWN && !isempty(presence->vm_id) &&
               ((query->name && streq(presence->name, query->name)) ||
                (query->uuid && g_ascii_strcasecmp(presence->vm_id, query->uuid) == 0));
}

void vm_search_answered(
        VmSearch *search, usec_t now_usec, const MappedHost *mapped, const GPtrArray *presences, bool old) {
        SearchedHost *host = &search->hosts[mapped->index];

        search->answered_usec = now_usec;
        host->pending = host->given_up = false;
        host->answered = true;
        host->old = old;
        host->blind = old && mapped->silence;
        list_clear(&host->presences);
        LIST_FOREACH(const Presence, presence, presences) {
                if (search->query.local_only && !presence->first_hand)
                        continue;

                host->blind |= !search->query.local_only && presence->first_hand &&
                               presence->state == PRESENCE_UNKNOWN;
                if (!is_meant(&search->query, presence))
                        continue;

                Presence *copy = record_copy(presence);
                if (copy->first_hand)
                        set_string(&copy->host, mapped->name);
                list_append(&host->presences, copy);
        }

        if (!old)
                LIST_FOREACH(const MappedHost, neighbour, mapped->neighbours)
                        if (!search->hosts[neighbour->index].keeper || mapped->index == 0)
                                search->hosts[neighbour->index].keeper = host;
}

void vm_search_failed(VmSearch *search, const MappedHost *host) {
        search->hosts[host->index].pending = false;
        search->hosts[host->index].failed = true;
}

bool vm_search_gave_up_on(const VmSearch *search, const MappedHost *host) {
        return search->hosts[host->index].given_up;
}

void vm_search_add_roster(VmSearch *search, const MappedHost *host, const GPtrArray *presences) {
        const MappedHost *keeper = vm_search_roster_keeper(search, host);

        search->hosts[host->index].keeper = &search->hosts[keeper->index];
        LIST_FOREACH(const Presence, presence, presences)
                if (is_meant(&search->query, presence))
                        list_append(&search->rosters, record_ref(presence));
}

/* --- Which copy counts --- */

static bool speaks_for_itself(const SearchedHost *host) {
        return host && host->answered && !host->blind;
}

/* Whether some answer says all that can be known of the host's VMs. */
static bool is_covered(const SearchedHost *host) {
        return host->keeper || (speaks_for_itself(host) && !host->old);
}

static bool is_in_use(const Presence *presence) {
        return presence && presence->state >= PRESENCE_LEAVING;
}

static bool is_same_copy(const Presence *a, const Presence *b) {
        return streq(a->vm_id, b->vm_id) && g_ascii_strcasecmp(strempty(a->host), strempty(b->host)) == 0;
}

static bool has_copy(const GPtrArray *list, const Presence *presence) {
        LIST_FOREACH(const Presence, other, list)
                if (is_same_copy(other, presence))
                        return true;
        return false;
}

/* All that has been said, as three lists of Presence. */
typedef struct SearchEvidence {
        GPtrArray *confirmed; /* by a host that speaks for itself */
        GPtrArray *hearsay;   /* about any host */
        GPtrArray *recovered; /* copies that no longer count, whoever else lists them */
} SearchEvidence;

static void evidence_done(SearchEvidence *evidence) {
        list_clear(&evidence->confirmed);
        list_clear(&evidence->hearsay);
        list_clear(&evidence->recovered);
}

static void sort_in(SearchEvidence *evidence, const GPtrArray *presences, bool speaks) {
        LIST_FOREACH(const Presence, presence, presences)
                list_append(!isempty(presence->recovered_on) ? &evidence->recovered
                            : presence->first_hand && speaks ? &evidence->confirmed
                                                             : &evidence->hearsay,
                            record_ref(presence));
}

/* A host of the first release can't tell of a dormant VM, so its roster does. If that lists the VM as
 * active, it has only just stopped or left. */
static void confirm_from_rosters(const VmSearch *search, SearchEvidence *evidence) {
        LIST_FOREACH(const Presence, presence, evidence->hearsay) {
                const SearchedHost *host = find_host(search, presence->host);

                if (speaks_for_itself(host) && host->old && !has_copy(evidence->confirmed, presence) &&
                    (presence->state == PRESENCE_ACTIVE ||
                     (presence->state == PRESENCE_DORMANT && !presence->active))) {
                        Presence *copy =
                                presence_elsewhere(presence,
                                                   host->mapped->name,
                                                   presence->active ? PRESENCE_LEFT : PRESENCE_DORMANT);

                        copy->active = false;
                        copy->persistent = true;
                        list_append(&evidence->confirmed, copy);
                }
        }
}

static SearchEvidence gather(const VmSearch *search) {
        SearchEvidence evidence = { 0 };

        SEARCHED_FOREACH(host, search)
        sort_in(&evidence, host->presences, speaks_for_itself(host));
        sort_in(&evidence, search->rosters, false);
        for (size_t i = list_length(evidence.hearsay); i-- > 0;)
                if (has_copy(evidence.recovered, evidence.hearsay->pdata[i]))
                        g_ptr_array_remove_index(evidence.hearsay, (guint) i);
        confirm_from_rosters(search, &evidence);
        return evidence;
}

static bool is_source(const Presence *presence) {
        return presence->state == PRESENCE_LEAVING ||
               (presence->state == PRESENCE_LEFT && !isempty(presence->moving_to));
}

/* Returns 0 for a copy that doesn't count at all. */
static unsigned rank_of(const VmQuery *query, const Presence *presence) {
        if (!presence ||
            (query->ignore_dormant && presence->state <= PRESENCE_DORMANT && !is_source(presence)))
                return 0;
        return query->source_first && is_source(presence) ? PRESENCE_ACTIVE + 1 : presence->state;
}

static const Presence *best_of(const VmQuery *query, const GPtrArray *presences) {
        const Presence *best = NULL;

        LIST_FOREACH(const Presence, presence, presences)
                if (rank_of(query, presence) > rank_of(query, best))
                        best = presence;
        return best;
}

static bool has_equal_claim(const VmQuery *query, const Presence *presence, const Presence *best) {
        if (streq(presence->vm_id, best->vm_id))
                return presence == best ||
                       (rank_of(query, presence) == rank_of(query, best) && best->state != PRESENCE_LEFT);
        return rank_of(query, presence) == rank_of(query, best) || (is_in_use(presence) && is_in_use(best));
}

static GPtrArray *equal_claims(const VmQuery *query, const GPtrArray *presences, const Presence *best) {
        GPtrArray *list = NULL;

        LIST_FOREACH(const Presence, presence, presences)
                if (best && has_equal_claim(query, presence, best))
                        list_append(&list, record_ref(presence));
        return list;
}

/* A move lasts until both of its ends have settled, whichever copy counts. */
static Presence *with_target(const Presence *best, const GPtrArray *presences) {
        Presence *copy = record_copy(best);

        LIST_FOREACH(const Presence, presence, presences)
                if (isempty(copy->moving_to) && streq(presence->vm_id, best->vm_id))
                        set_string(&copy->moving_to,
                                   isempty(presence->moving_to) ? NULL : presence->moving_to);
        return copy;
}

static Location location_of(LocationKind kind, Presence *presence) {
        Location location = { kind };

        list_append(&location.presences, presence);
        return location;
}

/* A host that is silent is judged by what was last heard of it. The VM that was found may have come from
 * there since, but another of the same name may be the one that is meant. */
static LocationKind judge_silent(const Presence *silent, const Presence *found) {
        if (silent->state == PRESENCE_LEFT)
                return LOCATION_FOUND;
        if (!found || (!is_in_use(found) && silent->state > found->state))
                return LOCATION_SILENT;
        if (!streq(silent->vm_id, found->vm_id) && (is_in_use(silent) || silent->state == found->state))
                return LOCATION_SILENT_RIVAL;
        return LOCATION_FOUND;
}

static bool has_unexpected_failure(const VmSearch *search) {
        SEARCHED_FOREACH(host, search)
        if (host->failed && !host->mapped->silence)
                return true;
        return false;
}

Location vm_search_result(const VmSearch *search) {
        _cleanup_(evidence_done) SearchEvidence evidence = gather(search);
        const Presence *best = best_of(&search->query, evidence.confirmed);

        LIST_FOREACH(const Presence, presence, evidence.hearsay) {
                LocationKind kind = judge_silent(presence, best);

                if (kind != LOCATION_FOUND && !speaks_for_itself(find_host(search, presence->host)))
                        return location_of(kind, record_ref(presence));
        }

        if (!best) {
                SEARCHED_FOREACH(host, search)
                if (!is_covered(host))
                        return location_of(LOCATION_UNCERTAIN,
                                           record_from(&presence_schema, &(Presence){ host->mapped->name }));
                return (Location){ LOCATION_ABSENT, .outdated_map = has_unexpected_failure(search) };
        }

        _cleanup_list_ GPtrArray *claims = equal_claims(&search->query, evidence.confirmed, best);
        if (list_length(claims) > 1)
                return (Location){ LOCATION_AMBIGUOUS, TAKE_PTR(claims) };
        return location_of(LOCATION_FOUND, with_target(best, evidence.confirmed));
}

GPtrArray *presences_that_count(const GPtrArray *presences) {
        GPtrArray *list = NULL;

        LIST_FOREACH(const Presence, presence, presences) {
                bool counts = presence->first_hand && !isempty(presence->moving_to);

                LIST_FOREACH(const Presence, other, presences)
                        if (other->first_hand && streq(other->vm_id, presence->vm_id) &&
                            (other->state > presence->state ||
                             (other->state == presence->state && other_index < presence_index)))
                                counts = false;
                if (counts)
                        list_append(&list, record_ref(presence));
        }
        return list;
}

const MappedHost *vm_search_roster_keeper(const VmSearch *search, const MappedHost *host) {
        if (is_covered(&search->hosts[host->index]))
                return NULL;

        _cleanup_(evidence_done) SearchEvidence evidence = gather(search);
        if (!is_in_use(best_of(&search->query, evidence.confirmed)))
                SEARCHED_FOREACH(keeper, search)
        if (keeper->answered && mapped_host_has_neighbour(keeper->mapped, host))
                return keeper->mapped;
        return NULL;
}

/* --- Whom to ask --- */

/* Has the host asked unless it has been. Returns whether its answer is still to be waited for. While other
 * answers keep coming, it may only be queued behind them. */
static bool await(VmSearch *search, SearchedHost *host, usec_t patience_usec) {
        if (!host || host->failed)
                return false;

        if (!host->pending && (!host->answered || host->wanted_again)) {
                host->pending = true;
                host->wanted_again = false;
                host->asked_usec = search->now_usec;
                g_ptr_array_add(search->ask, (void *) host->mapped);
        }
        if (!host->pending)
                return false;

        bool hedged = patience_usec == HEDGE_USEC;
        usec_t since_usec =
                hedged || host->given_up ? host->asked_usec : MAX(host->asked_usec, search->answered_usec);
        usec_t until_usec = usec_add(since_usec, search->query.thorough ? USEC_INFINITY : patience_usec);
        if (search->now_usec >= until_usec) {
                host->given_up |= !hedged;
                return false;
        }
        search->wake_usec = MIN(search->wake_usec, until_usec);
        return true;
}

/* Asks the hosts that somebody says have the VM, unless what they are said to have couldn't count. */
static bool follow_leads(VmSearch *search, const SearchEvidence *evidence, const Presence *best) {
        bool waits = false;

        LIST_FOREACH(const Presence, lead, evidence->hearsay)
                if (!is_in_use(best) || lead->state != PRESENCE_DORMANT)
                        waits |= await(search, find_host(search, lead->host), HOLDER_PATIENCE_USEC);
        LIST_FOREACH(const Presence, lead, evidence->recovered)
                if (!is_in_use(best))
                        waits |= await(
                                search, find_host(search, lead->recovered_on), BYSTANDER_PATIENCE_USEC);
        return waits;
}

static size_t count_uncovered(const VmSearch *search, const SearchedHost *host) {
        size_t count = !is_covered(host);

        LIST_FOREACH(const MappedHost, neighbour, host->mapped->neighbours)
                count += !is_covered(&search->hosts[neighbour->index]);
        return count;
}

/* Asks, one after another, the hosts that keep most of the rosters that haven't been consulted. */
static bool consult_rosters(VmSearch *search) {
        SearchedHost *best = NULL;
        size_t most = 0;

        SEARCHED_FOREACH(host, search) {
                size_t count = host->answered || host->failed || host->mapped->late
                                       ? 0
                                       : count_uncovered(search, host);

                if (count > 0 && host->pending && await(search, host, HEDGE_USEC))
                        return true;
                if (count > most && !host->pending) {
                        best = host;
                        most = count;
                }
        }
        if (best)
                return await(search, best, HEDGE_USEC);

        bool waits = false;
        SEARCHED_FOREACH(host, search)
        if (!host->answered && count_uncovered(search, host) > 0)
                waits |= await(search, host, HOLDER_PATIENCE_USEC);
        return waits;
}

static bool ask_everybody(VmSearch *search) {
        bool waits = false;

        SEARCHED_FOREACH(host, search)
        if (!host->mapped->late)
                waits |= await(search, host, BYSTANDER_PATIENCE_USEC);
        return waits;
}

/* Answers are given at different times, so a move can end between two of them. The hosts whose answers are
 * in doubt are asked once more. So are those that keep the roster of a host that was waited for in vain,
 * which has caught up meanwhile. */
static void recheck(VmSearch *search, const SearchEvidence *evidence, const Presence *best) {
        _cleanup_list_ GPtrArray *claims = equal_claims(&search->query, evidence->confirmed, best);

        LIST_FOREACH(const Presence, claim, claims)
                find_host(search, claim->host)->wanted_again |= claims->len > 1;
        if (is_in_use(best))
                return;

        LIST_FOREACH(const Presence, lead, evidence->hearsay) {
                SearchedHost *host = find_host(search, lead->host);

                if (speaks_for_itself(host) && !has_copy(evidence->confirmed, lead))
                        host->wanted_again = true;
        }
        SEARCHED_FOREACH(host, search)
        if (host->given_up && host->keeper)
                host->keeper->wanted_again = true;
}

static bool await_rechecks(VmSearch *search) {
        bool waits = false;

        SEARCHED_FOREACH(host, search)
        if (host->answered)
                waits |= await(search, host, BYSTANDER_PATIENCE_USEC);
        return waits;
}

static bool goes_on(VmSearch *search) {
        _cleanup_(evidence_done) SearchEvidence evidence = gather(search);
        const Presence *best = best_of(&search->query, evidence.confirmed);

        if (search->query.thorough && ask_everybody(search))
                return true;

        bool waits = await(search, &search->hosts[0], USEC_INFINITY);
        if (!is_in_use(best))
                waits |= await(search, find_host(search, search->query.hint), HEDGE_USEC);
        if (follow_leads(search, &evidence, best) || waits)
                return true;
        if (!is_in_use(best) && consult_rosters(search))
                return true;
        if ((!best || best->state == PRESENCE_LEFT) && ask_everybody(search))
                return true;

        if (!search->rechecked)
                recheck(search, &evidence, best);
        search->rechecked = true;
        return await_rechecks(search);
}

usec_t vm_search_advance(VmSearch *search, usec_t now_usec, GPtrArray *ask) {
        search->now_usec = now_usec;
        search->wake_usec = USEC_INFINITY;
        search->ask = ask;
        return goes_on(search) ? search->wake_usec : 0;
}
