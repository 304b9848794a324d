/* SPDX-License-Identifier: LGPL-2.1-or-later */

/* The bus methods that change a VM's costs, holds and settings. */

#include "dbus/operator/methods/vm.h"

#include <errno.h>

#include "base/alloc.h"
#include "base/date.h"
#include "policy/host/annotations.h"
#include "policy/request.h"

/* Far above any list of hosts or groups, and far below what libvirt takes. */
#define SETTINGS_PER_CALL_MAX 64
#define SETTING_BYTES_MAX 4096

/* --- Costs and holds --- */

int method_set_cost(BusCall *call) {
        RequestOptions options = { 0 };
        const char *vm;

        int r = sd_bus_message_read(
                call->message, "sstt", &vm, &options.cost_name, &options.cost_usec, &options.for_usec);
        if (r < 0)
                return r;
        if (g_str_has_prefix(options.cost_name, HOLD_PREFIX))
                return sd_bus_error_set(call->error,
                                        SD_BUS_ERROR_INVALID_ARGS,
                                        "Names that start with \"" HOLD_PREFIX "\" are for holds.");

        options.cost_usec = MIN(options.cost_usec, COST_MAX_USEC);
        return bus_call_submit_durably(call,
                                       (Event){ .request = REQUEST_COST, .name = vm, .options = &options });
}

static int change_hold(BusCall *call, bool hold) {
        RequestOptions options = { .cost_usec = hold ? COST_HOLD : 0 };
        const char *vm, *name;

        int r = sd_bus_message_read(call->message, "ss", &vm, &name);
        if (r >= 0 && hold)
                r = sd_bus_message_read(call->message, "t", &options.for_usec);
        if (r < 0)
                return r;

        _cleanup_free_ char *cost_name = xasprintf(HOLD_PREFIX "%s", name);
        options.cost_name = cost_name;
        return bus_call_submit_durably(call,
                                       (Event){ .request = REQUEST_COST, .name = vm, .options = &options });
}

int method_hold_vm(BusCall *call) {
        return change_hold(call, true);
}

int method_release_vm(BusCall *call) {
        return change_hold(call, false);
}

/* --- A VM's own settings --- */

/* As the manual spells it; NULL if it is no key of a VM. */
static const char *spell_key(const char *key) {
        const Key *found = key_find(&vm_keys, VM_SECTION, key);

        return found ? found->name : NULL;
}

/* Returns 0 if the setting can be written. An empty value removes its key, even one that isn't known. */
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

/* In metadata, 18:00 would count from the VM's start. Whoever sets it now means the next 18:00. */
static int fix_end(Setting *setting, Error *why) {
        _cleanup_free_ char *date = NULL;
        Error cause;

        if (!streq(setting->key, ENDS_KEY) || isempty(setting->value))
                return 0;
        if (deadline_to_date(setting->value, (usec_t) g_get_real_time(), &date, &cause) < 0)
                return error_set(why, -EINVAL, ENDS_KEY "=%s", cause.message);
        set_string(&setting->value, date);
        return 0;
}

static int read_settings(BusCall *call, GPtrArray **changes) {
        const char *key, *value;
        Error why;

        int r = sd_bus_message_enter_container(call->message, 'a', "{ss}");
        while (r >= 0 && (r = sd_bus_message_read(call->message, "{ss}", &key, &value)) > 0) {
                Setting *setting = record_new(&setting_schema);

                setting->key = xstrdup(spell_key(key) ? spell_key(key) : key);
                setting->value = g_strstrip(xstrdup(value));
                list_append(changes, setting);
                if (fix_end(setting, &why) < 0 || check_setting(call->backend->agent, setting, &why) < 0)
                        return bus_error_set_text(call->error, SD_BUS_ERROR_INVALID_ARGS, why.message);
                if (list_length(*changes) > SETTINGS_PER_CALL_MAX)
                        return sd_bus_error_setf(call->error,
                                                 SD_BUS_ERROR_INVALID_ARGS,
                                                 "One call changes at most %d settings.",
                                                 SETTINGS_PER_CALL_MAX);
        }
        return r;
}

int method_configure_vm(BusCall *call) {
        _cleanup_list_ GPtrArray *changes = NULL;
        const BusBackend *backend = call->backend;
        const char *name;

        int r = sd_bus_message_read(call->message, "s", &name);
        if (r >= 0)
                r = read_settings(call, &changes);
        if (r >= 0)
                r = deferred_replies_check_limit(call->deferred, call->error);
        if (r < 0)
                return r;

        const char *vm_id;
        Error why;

        r = request_check_configure(backend->agent, name, &vm_id, &why);
        if (r < 0)
                return bus_error_set_text(
                        call->error, r == -ENOENT ? BUS_ERROR_NOT_FOUND : BUS_ERROR_REFUSED, why.message);

        uint64_t token = deferred_replies_add(call->deferred, call->message, NULL);
        backend->callbacks.change_settings(backend->userdata, vm_id, changes, token);
        return 0;
}
