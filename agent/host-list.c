/* SPDX-License-Identifier: LGPL-2.1-or-later */
#include "agent/host-list.h"

#include "agent/clock.h"
#include "agent/srv.h"
#include "agent/workers.h"
#include "base/alloc.h"

/* A name is asked for again when its records' time to live is over, within these bounds. The first is also
 * the pause after a failure. */
#define REFRESH_MIN_USEC (15 * USEC_PER_SEC)
#define REFRESH_MAX_USEC USEC_PER_HOUR

typedef struct Service {
        char *name;
        GPtrArray *hosts; /* of the last good answer; NULL before it */
        char *failure;    /* of the last question */
        usec_t due_usec;
} Service;

struct HostList {
        void (*changed)(void *userdata);
        void *userdata;
        Workers *thread;
        sd_event_source *timer;
        Config *config;
        GPtrArray *services;
        bool asking;
        bool news; /* that waits for the end of a round, so that peers aren't chosen from half a list */

        GPtrArray *hosts;
        bool whole;
        char *lack;
};

typedef struct Question {
        HostList *list;
        char *name;
        GPtrArray *hosts;
        usec_t valid_usec;
        Error error;
} Question;

static void service_free(void *pointer) {
        Service *service = pointer;

        free(service->name);
        list_clear(&service->hosts);
        free(service->failure);
        free(service);
}

static Service *find_service(const GPtrArray *services, const char *name) {
        LIST_FOREACH(Service, service, services)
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
        const Service *failed = NULL;

        list_clear(&list->hosts);
        list->whole = true;
        bool fits = add_hosts(list, names, list->config->hosts);
        LIST_FOREACH(const Service, service, list->services) {
                fits &= add_hosts(list, names, service->hosts);
                list->whole &= service->hosts != NULL;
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
        else if (list->whole && list->services->len > 0 && !g_hash_table_contains(names, list->config->name))
                list->lack =
                        xasprintf("DNS doesn't list this host as %s, so its peers won't know it. Add its "
                                  "SRV record, or set Name= under [Agent] to the name that is there.",
                                  list->config->name);
}

static void question_ask(void *data) {
        Question *question = data;

        (void) srv_lookup(question->name, &question->hosts, &question->valid_usec, &question->error);
}

static void take_answer(HostList *list, Service *service, Question *question) {
        const char *failure = question->hosts ? NULL : question->error.message;

        list->news |= !streq(failure, service->failure);
        set_string(&service->failure, failure);
        service->due_usec = clock_now() + CLAMP(question->valid_usec, REFRESH_MIN_USEC, REFRESH_MAX_USEC);
        if (failure || list_equal(question->hosts, service->hosts))
                return;

        list_clear(&service->hosts);
        service->hosts = TAKE_PTR(question->hosts);
        list->news = true;
}

static void question_answered(void *data) {
        Question *question = data;
        HostList *list = question->list;
        Service *service = find_service(list->services, question->name); /* a reload may have removed it */

        if (service)
                take_answer(list, service, question);
        list->asking = false;
        timer_set(list->timer, 0);
}

static void question_free(void *data) {
        Question *question = data;

        list_clear(&question->hosts);
        free(question->name);
        free(question);
}

/* One at a time, the most overdue first. */
static int on_timer(_unused_ sd_event_source *source, _unused_ uint64_t usec, void *userdata) {
        static const JobType type = { question_ask, question_answered, question_free };
        HostList *list = userdata;
        const Service *next = NULL;

        if (list->asking)
                return 0;
        LIST_FOREACH(const Service, service, list->services)
                if (!next || service->due_usec < next->due_usec)
                        next = service;

        /* Names that time out could keep a round going for ever, so one that fails doesn't hold news up. */
        bool due = next && next->due_usec <= clock_now();
        if (list->news && (!due || next->failure)) {
                list->news = false;
                merge(list);
                list->changed(list->userdata);
        }
        if (!due) {
                timer_set(list->timer, next ? next->due_usec : USEC_INFINITY);
                return 0;
        }

        Question *question = new0(Question, 1);
        *question = (Question){ list, xstrdup(next->name) };
        list->asking = true;
        workers_submit(list->thread, &type, question);
        return 0;
}

void host_list_configure(HostList *list, const Config *config) {
        if (config == list->config)
                return;

        _cleanup_list_ GPtrArray *old = TAKE_PTR(list->services);
        list->services = g_ptr_array_new_with_free_func(service_free);
        LIST_FOREACH(const ListedHost, listed, config->services) {
                Service *service = new0(Service, 1), *known = find_service(old, listed->name);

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

bool host_list_is_whole(const HostList *list) {
        return list->whole;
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
