/* SPDX-License-Identifier: LGPL-2.1-or-later */

/* The methods that drain, set costs, holds and settings, and make room. Whoever calls one may reboot the
 * host or start a backup as soon as it returns, so the reply waits until the change would outlast that. */

#include <errno.h>

#include "base/alloc.h"
#include "dbus/operator/service.h"
#include "policy/host/annotations.h"

/* Calls that wait for the store or for libvirt. */
#define PROMISES_MAX 256
/* Far above any list of hosts or groups, and far below what libvirt takes. */
#define SETTINGS_PER_CALL_MAX 64
#define SETTING_BYTES_MAX 4096

typedef struct Promise {
        uint64_t token;
        sd_bus_message *call;
        uint64_t job_id; /* for the reply, unless it is 0 */
} Promise;

void promise_free(void *pointer) {
        Promise *promise = pointer;

        sd_bus_message_unref(promise->call);
        free(promise);
}

static int check_promises(const OperatorBus *bus, sd_bus_error *error) {
        if (bus->promises->len < PROMISES_MAX)
                return 0;
        return sd_bus_error_set(error,
                                SD_BUS_ERROR_LIMITS_EXCEEDED,
                                "Too many changes are waiting for the disk or for libvirt; try again.");
}

static uint64_t promise(OperatorBus *bus, sd_bus_message *call, uint64_t job_id) {
        Promise *made = new0(Promise, 1);

        *made = (Promise){ ++bus->last_token, sd_bus_message_ref(call), job_id };
        g_ptr_array_add(bus->promises, made);
        return made->token;
}

static int reply(sd_bus_message *call, uint64_t job_id) {
        _cleanup_free_ char *path = job_id != 0 ? job_path(job_id) : NULL;

        return sd_bus_reply_method_return(call, path ? "o" : NULL, path);
}

void operator_bus_finish(OperatorBus *bus, uint64_t token, const char *failure) {
        _cleanup_(sd_bus_error_free) sd_bus_error error = SD_BUS_ERROR_NULL;

        LIST_FOREACH(Promise, kept, bus->promises) {
                if (kept->token != token)
                        continue;

                if (failure)
                        (void) sd_bus_reply_method_errno(
                                kept->call, set_error(&error, SD_BUS_ERROR_FAILED, failure), &error);
                else
                        (void) reply(kept->call, kept->job_id);
                g_ptr_array_remove_fast(bus->promises, kept);
                return;
        }
}

static int submit_durably(sd_bus_message *call, OperatorBus *bus, Event event, sd_bus_error *error) {
        Answer answer = { 0 };

        int r = check_promises(bus, error);
        if (r >= 0)
                r = request_or_refuse(bus, event, &answer, error);
        if (r < 0)
                return r;

        bus->callbacks.await_stored(bus->userdata,
                                    promise(bus, call, event.request == REQUEST_DRAIN ? answer.job_id : 0));
        return 1;
}

/* --- Drains --- */

static int read_drain_terms(sd_bus_message *call, RequestOptions *terms, sd_bus_error *error) {
        int dormant_too;

        int r = sd_bus_message_read(call, "tb", &terms->for_usec, &dormant_too);
        if (r < 0)
                return r;
        if (terms->for_usec > USEC_PER_YEAR)
                return sd_bus_error_set(
                        error, SD_BUS_ERROR_INVALID_ARGS, "A drain's notice is at most a year.");

        terms->dormant_too = dormant_too;
        return 0;
}

int method_preview_drain(sd_bus_message *call, void *userdata, sd_bus_error *error) {
        _cleanup_message_ sd_bus_message *message = NULL;
        const OperatorBus *bus = userdata;
        RequestOptions terms = { 0 };

        int r = read_drain_terms(call, &terms, error);
        if (r < 0)
                return r;
        if (!bus->agent->host_up)
                return sd_bus_error_set(error,
                                        BUS_ERROR_REFUSED,
                                        "libvirt doesn't answer, so this host's VMs aren't known.");

        _cleanup_record_ Drain *drain = drain_preview(bus->agent, show_now_usec(bus), &terms);
        _cleanup_record_ ShownJob *job = show_drain(drain);
        r = sd_bus_message_new_method_return(call, &message);
        if (r >= 0)
                r = marshal_record(message, job);
        return r < 0 ? r : sd_bus_send(NULL, message, NULL);
}

int do_drain(sd_bus_message *call, void *userdata, sd_bus_error *error) {
        RequestOptions terms = { 0 };

        int r = read_drain_terms(call, &terms, error);
        return r < 0 ? r
                     : submit_durably(call,
                                      userdata,
                                      (Event){ .request = REQUEST_DRAIN, .options = &terms },
                                      error);
}

int do_undrain(sd_bus_message *call, void *userdata, sd_bus_error *error) {
        int recall;

        int r = sd_bus_message_read(call, "b", &recall);
        if (r < 0)
                return r;

        RequestOptions terms = { .recall = recall };
        return submit_durably(
                call, userdata, (Event){ .request = REQUEST_UNDRAIN, .options = &terms }, error);
}

/* --- Costs and holds --- */

int do_set_cost(sd_bus_message *call, void *userdata, sd_bus_error *error) {
        RequestOptions terms = { 0 };
        const char *vm;

        int r = sd_bus_message_read(call, "sstt", &vm, &terms.cost_name, &terms.cost_usec, &terms.for_usec);
        if (r < 0)
                return r;
        if (g_str_has_prefix(terms.cost_name, HOLD_PREFIX))
                return sd_bus_error_set(error,
                                        SD_BUS_ERROR_INVALID_ARGS,
                                        "Names that start with \"" HOLD_PREFIX "\" are for holds.");

        terms.cost_usec = MIN(terms.cost_usec, COST_MAX_USEC);
        return submit_durably(
                call, userdata, (Event){ .request = REQUEST_COST, .name = vm, .options = &terms }, error);
}

static int change_hold(sd_bus_message *call, OperatorBus *bus, bool hold, sd_bus_error *error) {
        RequestOptions terms = { .cost_usec = hold ? COST_HOLD : 0 };
        const char *vm, *name;

        int r = sd_bus_message_read(call, "ss", &vm, &name);
        if (r >= 0 && hold)
                r = sd_bus_message_read(call, "t", &terms.for_usec);
        if (r < 0)
                return r;

        _cleanup_free_ char *cost_name = xasprintf(HOLD_PREFIX "%s", name);
        terms.cost_name = cost_name;
        return submit_durably(
                call, bus, (Event){ .request = REQUEST_COST, .name = vm, .options = &terms }, error);
}

int do_hold_vm(sd_bus_message *call, void *userdata, sd_bus_error *error) {
        return change_hold(call, userdata, true, error);
}

int do_release_vm(sd_bus_message *call, void *userdata, sd_bus_error *error) {
        return change_hold(call, userdata, false, error);
}

/* --- A VM's own settings --- */

/* As the manual spells it; NULL if it is no key of a VM. */
static const char *spell_key(const char *key) {
        const Key *found = key_find(&vm_keys, VM_SECTION, key);

        return found ? found->name : NULL;
}

/* A key that isn't known may still be removed. */
static int check_setting(const Agent *agent, const Setting *setting, Error *why) {
        _cleanup_list_ GPtrArray *own = NULL;

        if (isempty(setting->value))
                return 0;
        if (strlen(setting->value) > SETTING_BYTES_MAX)
                return error_set(why, -EINVAL, "A value has at most %d bytes.", SETTING_BYTES_MAX);
        for (const char *c = setting->value; *c; c++)
                if (g_ascii_iscntrl(*c))
                        return error_set(why, -EINVAL, "%s= can't hold a control character.", setting->key);

        list_append(&own, record_ref(setting));
        record_unref(vm_settings_resolve(agent->settings, "", own, why));
        return isempty(why->message) ? 0 : -EINVAL;
}

static int
read_settings(sd_bus_message *call, const Agent *agent, GPtrArray **changes, sd_bus_error *error) {
        const char *key, *value;
        Error why;

        int r = sd_bus_message_enter_container(call, 'a', "{ss}");
        while (r >= 0 && (r = sd_bus_message_read(call, "{ss}", &key, &value)) > 0) {
                Setting *setting = record_new(&setting_schema);

                setting->key = xstrdup(spell_key(key) ? spell_key(key) : key);
                setting->value = g_strstrip(xstrdup(value));
                list_append(changes, setting);
                if (check_setting(agent, setting, &why) < 0)
                        return set_error(error, SD_BUS_ERROR_INVALID_ARGS, why.message);
                if (list_length(*changes) > SETTINGS_PER_CALL_MAX)
                        return sd_bus_error_setf(error,
                                                 SD_BUS_ERROR_INVALID_ARGS,
                                                 "One call changes at most %d settings.",
                                                 SETTINGS_PER_CALL_MAX);
        }
        return r;
}

int do_configure_vm(sd_bus_message *call, void *userdata, sd_bus_error *error) {
        _cleanup_list_ GPtrArray *changes = NULL;
        OperatorBus *bus = userdata;
        const char *name;

        int r = sd_bus_message_read(call, "s", &name);
        if (r >= 0)
                r = read_settings(call, bus->agent, &changes, error);
        if (r >= 0)
                r = check_promises(bus, error);
        if (r < 0)
                return r;

        const char *vm_id = agent_vm_id(bus->agent, name);
        if (!vm_id)
                return sd_bus_error_setf(error, BUS_ERROR_NOT_FOUND, "This host has no VM called %s.", name);
        /* The target would define the VM as it was offered. */
        if (mover_has(bus->agent, vm_id))
                return sd_bus_error_setf(
                        error, BUS_ERROR_REFUSED, "%s is being moved; try again when that has ended.", name);

        bus->callbacks.change_settings(bus->userdata, vm_id, changes, promise(bus, call, 0));
        return 1;
}

/* --- Room --- */

int do_make_room(sd_bus_message *call, void *userdata, sd_bus_error *error) {
        Answer answer = { 0 };
        RequestOptions terms = { 0 };
        int dry_run;

        int r = sd_bus_message_read(call,
                                    "ttutb",
                                    &terms.size.vcpus,
                                    &terms.size.memory_bytes,
                                    &terms.priority,
                                    &terms.for_usec,
                                    &dry_run);
        if (r < 0)
                return r;

        terms.dry_run = dry_run;
        r = request_or_refuse(
                userdata, (Event){ .request = REQUEST_ROOM, .options = &terms }, &answer, error);
        return r < 0 ? r : reply(call, answer.job_id);
}

int do_release_room(sd_bus_message *call, void *userdata, sd_bus_error *error) {
        const char *id;

        int r = sd_bus_message_read(call, "s", &id);
        if (r < 0)
                return r;

        Event event = { .request = REQUEST_RELEASE, .id = move_id_from_string(id) };
        if (event.id == 0)
                return sd_bus_error_setf(error,
                                         SD_BUS_ERROR_INVALID_ARGS,
                                         "\"%s\" is not the id of a job; \"larsctl status\" shows those.",
                                         id);

        r = request_or_refuse(userdata, event, &(Answer){ 0 }, error);
        return r < 0 ? r : reply(call, 0);
}
