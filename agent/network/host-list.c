/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Merges the hosts of Hosts= with the latest answer for each SRV name, and asks again as those expire. */

#include "agent/network/host-list.h"

#include "agent/loop/clock.h"
#include "agent/loop/workers.h"
#include "agent/network/srv.h"
#include "base/alloc.h"

/* A name is asked for again when its records' time to live is over, within these bounds. The first is also
 * the pause after a failure. */
#define REFRESH_MIN_USEC (15 * USEC_PER_SEC)
#define REFRESH_MAX_USEC USEC_PER_HOUR

typedef struct SrvName {
        char *name;
        GPtrArray *hosts; /* of the last good answer; NULL before it */
        char *failure;    /* of the last question */
        usec_t due_usec;
} SrvName;

struct HostList {
        void (*changed)(void *userdata);
        void *userdata;
        Workers *thread;
        sd_event_source *timer;
        Config *config;
        GPtrArray *services;
        bool asking;
        bool unreported_change; /* it waits until no name is due, so that peers aren't chosen from half a
                                   list */

        GPtrArray *hosts;
        bool complete;
        char *lack;
};

typedef struct SrvQuery {
        HostList *list;
        char *name;
        GPtrArray *hosts;
        usec_t valid_usec;
        Error error;
} SrvQuery;

static void service_free(void *pointer) {
        SrvName *service = pointer;

        free(service->name);
        list_clear(&service->hosts);
        free(service->failure);
        free(service);
}

static SrvName *find_service(const GPtrArray *services, const char *name) {
        LIST_FOREACH(SrvName, service, services)
                if (streq(service->name, name))
                        return service;
        return NULL;
}

/* Returns false if there was no room for all. */
static bool add_hosts(HostList *list, GHashTable *names, const GPtrArray *hosts) {
        LIST_FOREACH(ListedHost, host, hosts) {
                if (g_hash_table_contains(names, host->name))
                        continue;
                if (list_length(list->hosts) >= HOSTS_MAX)
                        return false;
                g_hash_table_add(names, host->name);
                list_append(&list->hosts, record_ref(host));
        }
        return true;
}

static void merge(HostList *list) {
        g_autoptr(GHashTable) names = g_hash_table_new(g_str_hash, g_str_equal);
        const SrvName *failed = NULL;

        list_clear(&list->hosts);
        list->complete = true;
        bool fits = add_hosts(list, names, list->config->peers.hosts);
        LIST_FOREACH(const SrvName, service, list->services) {
                fits &= add_hosts(list, names, service->hosts);
                list->complete &= service->hosts != NULL;
                if (service->failure && !failed)
                        failed = service;
        }

        free(TAKE_PTR(list->lack));
        if (failed)
                list->lack =
                        xasprintf("Cannot list the hosts of %s: %s. %sCheck DNS, and Hosts= under [Peers].",
                                  failed->name,
                                  failed->failure,
                                  failed->hosts ? "Its last answer stays in use. " : "");
        else if (!fits)
                list->lack = xasprintf(
                        "Hosts= gives more than %d hosts, and the rest are left out. Split the fleet.",
                        HOSTS_MAX);
        else if (list->complete && list->services->len > 0 &&
                 !g_hash_table_contains(names, list->config->name))
                list->lack =
                        xasprintf("DNS doesn't list this host as %s, so its peers won't know it. Add its "
                                  "SRV record, or set Name= under [Agent] to the name that is there.",
                                  list->config->name);
}

static void query_ask(void *data) {
        SrvQuery *query = data;

        (void) srv_lookup(query->name, &query->hosts, &query->valid_usec, &query->error);
}

static void take_answer(HostList *list, SrvName *service, SrvQuery *query) {
        const char *failure = query->hosts ? NULL : query->error.message;

        list->unreported_change |= !streq(failure, service->failure);
        set_string(&service->failure, failure);
        service->due_usec = clock_now() + CLAMP(query->valid_usec, REFRESH_MIN_USEC, REFRESH_MAX_USEC);
        if (failure || list_equal(query->hosts, service->hosts))
                return;

        list_clear(&service->hosts);
        service->hosts = TAKE_PTR(query->hosts);
        list->unreported_change = true;
}

static void query_answered(void *data) {
        SrvQuery *query = data;
        HostList *list = query->list;
        SrvName *service = find_service(list->services, query->name); /* a reload may have removed it */

        if (service)
                take_answer(list, service, query);
        list->asking = false;
        timer_set(list->timer, 0);
}

static void query_free(void *data) {
        SrvQuery *query = data;

        list_clear(&query->hosts);
        free(query->name);
        free(query);
}

/* One at a time, the most overdue first. */
static int on_timer(_unused_ sd_event_source *source, _unused_ uint64_t usec, void *userdata) {
        static const JobType type = { query_ask, query_answered, query_free };
        HostList *list = userdata;
        const SrvName *next = NULL;

        if (list->asking)
                return 0;
        LIST_FOREACH(const SrvName, service, list->services)
                if (!next || service->due_usec < next->due_usec)
                        next = service;

        /* Names that time out could keep a round going for ever, so a change isn't held back for one that
         * has failed. */
        bool due = next && next->due_usec <= clock_now();
        if (list->unreported_change && (!due || next->failure)) {
                list->unreported_change = false;
                merge(list);
                list->changed(list->userdata);
        }
        if (!due) {
                timer_set(list->timer, next ? next->due_usec : USEC_INFINITY);
                return 0;
        }

        SrvQuery *query = new0(SrvQuery, 1);
        *query = (SrvQuery){ list, xstrdup(next->name) };
        list->asking = true;
        workers_submit(list->thread, &type, query);
        return 0;
}

void host_list_configure(HostList *list, const Config *config) {
        if (config == list->config)
                return;

        _cleanup_list_ GPtrArray *old = TAKE_PTR(list->services);
        list->services = g_ptr_array_new_with_free_func(service_free);
        LIST_FOREACH(const ListedHost, listed, config->peers.services) {
                SrvName *service = new0(SrvName, 1), *known = find_service(old, listed->name);

                service->name = xstrdup(listed->name);
                if (known) {
                        service->hosts = TAKE_PTR(known->hosts);
                        service->failure = TAKE_PTR(known->failure);
                }
                g_ptr_array_add(list->services, service);
        }
        record_assign(&list->config, config);
        merge(list);
        timer_set(list->timer, 0);
}

const GPtrArray *host_list_hosts(const HostList *list) {
        return list->hosts;
}

bool host_list_is_complete(const HostList *list) {
        return list->complete;
}

const char *host_list_lack(const HostList *list) {
        return list->lack;
}

HostList *host_list_new(sd_event *loop, void (*changed)(void *userdata), void *userdata) {
        HostList *list = new0(HostList, 1);

        *list = (HostList){ changed, userdata, workers_new(loop, 1), timer_new(loop, on_timer, list) };
        return list;
}

bool host_list_stop(HostList *list, usec_t deadline_usec) {
        timer_set(list->timer, USEC_INFINITY);
        return workers_stop(list->thread, deadline_usec);
}

void host_list_free(HostList *list) {
        workers_free(list->thread);
        sd_event_source_disable_unref(list->timer);
        record_unref(list->config);
        list_clear(&list->services);
        list_clear(&list->hosts);
        free(list->lack);
        free(list);
}
