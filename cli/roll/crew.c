/* SPDX-License-Identifier: LGPL-2.1-or-later */

/* Reaches a roll's hosts, and reads and writes their copies of its record. */

#include "cli/roll/crew.h"

#include <errno.h>

#include "base/alloc.h"
#include "cli/client/lookup.h"
#include "cli/print/text.h"

#define LEASE_POLL_USEC USEC_PER_SEC
/* A host that returns gets the record from its peers, and is found before the lease on that runs out. */
#define SEARCH_USEC (15 * USEC_PER_SEC)

static void member_free(void *pointer) {
        CrewMember *member = pointer;

        free(member->name);
        free(member->aliases);
        free(member->route);
        free(member->error);
        record_unref(member->answer);
        free(member);
}

void crew_done(Crew *crew) {
        free(crew->own_host);
        list_clear(&crew->members);
        record_unref(crew->stored);
}

bool is_refusal(int r) {
        return r == -EIO || r == -EACCES || r == -EPERM || r == -EINVAL || r == -EOPNOTSUPP || r == -EBADR ||
               r == -EBADMSG;
}

static CrewMember *member_new(const QueriedHost *host) {
        CrewMember *member = new0(CrewMember, 1);

        *member = (CrewMember){
                .name = xstrdup(host->name),
                .aliases = xstrdup(host->aliases),
                .route = host->error ? NULL : xstrdup(queried_host_route(host)),
                .error = xstrdup(host->lacks_method ? "Its larsd is too old for a roll." : host->error),
                .asleep = host->asleep,
                .answer = record_ref(list_first(host->records)),
        };
        return member;
}

int crew_ask(Crew *crew, const char *method, Error *error) {
        _cleanup_bus_ sd_bus *bus = NULL;
        _cleanup_fleet_query_ FleetQuery *fleet = NULL;
        _cleanup_record_ ShownHost *here = NULL;

        int r = client_open(&bus, error);
        if (r >= 0)
                r = client_host(bus, &here, error);
        if (r >= 0)
                r = fleet_query_open(bus, ALL_HOSTS, &fleet, error);
        if (r < 0)
                return r;

        fleet_query_ask(fleet, method, NULL);
        crew->searched_usec = (usec_t) g_get_monotonic_time();
        set_string(&crew->own_host, strempty(here->name));
        list_clear(&crew->members);
        crew->members = g_ptr_array_new_with_free_func(member_free);
        LIST_FOREACH(const QueriedHost, host, fleet->hosts)
                g_ptr_array_add(crew->members, member_new(host));

        const CrewMember *own = crew_member(crew, crew->own_host);
        if (own && own->error)
                return error_set(error, -EIO, "%s: %s", own->name, own->error);
        return 0;
}

CrewMember *crew_member(const Crew *crew, const char *name) {
        LIST_FOREACH(CrewMember, member, crew->members)
                if (g_ascii_strcasecmp(member->name, name) == 0)
                        return member;

        g_autofree char *alias = g_ascii_strdown(name, -1);
        LIST_FOREACH(CrewMember, member, crew->members)
                if (member->aliases && text_has_word(member->aliases, alias))
                        return member;
        return NULL;
}

int crew_connect(const Crew *crew, const char *name, sd_bus **ret, Error *error) {
        CrewMember *member = crew_member(crew, name);
        _cleanup_bus_ sd_bus *local = NULL;

        if (member && member->route)
                return client_open_route(member->route, ret, error);

        int r = client_open(&local, error);
        if (r >= 0)
                r = connect_to_host(local, name, ret, error);
        if (r >= 0 && member)
                member->route = xstrdup(client_route(*ret));
        return r;
}

RollStatus *crew_status(const Crew *crew, const char *name) {
        _cleanup_bus_ sd_bus *bus = NULL;
        _cleanup_message_ sd_bus_message *reply = NULL;
        RollStatus *status = NULL;

        if (crew_connect(crew, name, &bus, NULL) >= 0 && client_call(bus, "GetRoll", &reply, NULL, "") >= 0)
                (void) unmarshal_record(reply, &roll_status_schema, &status);
        return status;
}

/* --- The record --- */

int crew_read_roll(Crew *crew, bool await_runner, Roll **ret, Error *error) {
        for (usec_t last_usec = USEC_INFINITY;; g_usleep(LEASE_POLL_USEC)) {
                const Roll *latest = NULL;
                usec_t lease_usec = 0;

                int r = crew_ask(crew, "GetRoll", error);
                if (r < 0)
                        return r;

                LIST_FOREACH(const CrewMember, member, crew->members) {
                        const RollStatus *status = member->answer;

                        if (status) {
                                latest = roll_later(latest, status->roll);
                                lease_usec = MAX(lease_usec, status->lease_usec);
                        }
                }
                if (!latest || lease_usec == 0 || !await_runner) {
                        *ret = record_ref(latest);
                        return 0;
                }
                if (lease_usec > last_usec)
                        return error_set(error,
                                         -EBUSY,
                                         "Another \"larsctl roll\" is running, on %s.",
                                         strempty(latest->runner_host));
                if (last_usec == USEC_INFINITY)
                        print_error("Waiting up to %s, to see whether the roll on %s is still running.",
                                    FORMAT_DURATION(lease_usec),
                                    strempty(latest->runner_host));
                last_usec = lease_usec;
        }
}

static int send_roll(const Crew *crew, const char *name, const Roll *roll, Error *error) {
        _cleanup_bus_ sd_bus *bus = NULL;
        _cleanup_message_ sd_bus_message *call = NULL;

        int r = crew_connect(crew, name, &bus, error);
        if (r < 0)
                return r;

        r = client_new_call(bus, "SetRoll", &call);
        if (r >= 0)
                r = marshal_record(call, roll);
        return r < 0 ? client_explain(r, NULL, error) : client_send(bus, call, NULL, error);
}

bool crew_is_behind(const Crew *crew, const Roll *roll) {
        return !crew->stored || !record_equal(crew->stored, roll);
}

/* Finds the way to the hosts that were down when the fleet was last asked, and are back. */
static void find_returned(Crew *crew) {
        _cleanup_bus_ sd_bus *bus = NULL;
        _cleanup_fleet_query_ FleetQuery *fleet = NULL;
        bool missing = false;

        crew->searched_usec = (usec_t) g_get_monotonic_time();
        LIST_FOREACH(const CrewMember, member, crew->members)
                missing |= !member->route;
        if (!missing || client_open(&bus, NULL) < 0 || fleet_query_open(bus, ALL_HOSTS, &fleet, NULL) < 0)
                return;

        LIST_FOREACH(CrewMember, member, crew->members) {
                const QueriedHost *host = member->route ? NULL : fleet_query_find_host(fleet, member->name);

                if (host && !host->error)
                        member->route = xstrdup(queried_host_route(host));
        }
}

static bool is_running_another(const Crew *crew, const char *name, const Roll *roll) {
        _cleanup_record_ RollStatus *status = crew_status(crew, name);

        return status && status->roll && status->lease_usec > 0 &&
               !streq(status->roll->runner_id, roll->runner_id);
}

/* Every larsctl writes in the same order, so of two that begin at once, one is refused by the first host. A
 * host without a turn may refuse for another reason, such as RemoteChanges=no. */
int crew_write_roll(Crew *crew, Roll *roll, Error *error) {
        bool first = !crew->stored;

        if (roll->state != ROLL_RUNNING ||
            (usec_t) g_get_monotonic_time() >= crew->searched_usec + SEARCH_USEC)
                find_returned(crew);
        if (crew_is_behind(crew, roll)) {
                roll->serial++;
                record_unref(crew->stored);
                crew->stored = roll_copy(roll);
        }

        LIST_FOREACH(CrewMember, member, crew->members)
                member->has_roll = false;
        LIST_FOREACH(CrewMember, member, crew->members) {
                Error cause;
                int r = member->route ? send_roll(crew, member->name, roll, &cause) : -EHOSTDOWN;

                member->has_roll = r >= 0;
                if (is_refusal(r) &&
                    (isempty(member->route) || roll_stage(roll, member->name) != TURN_DONE ||
                     (first && is_running_another(crew, member->name, roll)))) {
                        _cleanup_free_ char *text = roll_about_host(member->name, cause.message);

                        return error_set(error, r, "%s", isempty(member->route) ? cause.message : text);
                }
        }
        return 0;
}
