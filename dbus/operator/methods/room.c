/* SPDX-License-Identifier: LGPL-2.1-or-later */

/* The bus methods that place a new VM, make room for one, and give that room up again. */

#include "dbus/operator/methods/room.h"

#include "base/alloc.h"
#include "dbus/operator/view/host-names.h"
#include "dbus/operator/view/show.h"
#include "policy/reasons/placement.h"

/* Anyone may call RankHosts, and reading XML takes the event loop's time. */
#define RANKED_VM_BYTES_MAX (64 * KIB)

/* PlaceVM's description of the new VM. The other keys override what its definition says. */
typedef struct PlaceArguments {
        char *definition;
        char *name;
        char *group;
        char *lifetime;
        uint64_t vcpus;
        uint64_t memory_bytes;
        bool define_only;
        bool creates_now;
        bool copy_media;
        char *disks_host;
} PlaceArguments;

static const Field place_arguments_fields[] = {
        STRING_FIELD("Definition", PlaceArguments, definition),
        STRING_FIELD("Name", PlaceArguments, name),
        STRING_FIELD("Group", PlaceArguments, group),
        STRING_FIELD("Lifetime", PlaceArguments, lifetime),
        U64_FIELD("VCPUs", PlaceArguments, vcpus),
        U64_FIELD("MemoryBytes", PlaceArguments, memory_bytes),
        BOOL_FIELD("DefineOnly", PlaceArguments, define_only),
        BOOL_FIELD("CreatesNow", PlaceArguments, creates_now),
        BOOL_FIELD("CopyMedia", PlaceArguments, copy_media),
        STRING_FIELD("NewDisksOn", PlaceArguments, disks_host),
};
static const Schema place_arguments_schema = { sizeof(PlaceArguments),
                                               place_arguments_fields,
                                               ELEMENTSOF(place_arguments_fields) };

static void override_setting(VmInfo *info, const char *key, const char *value) {
        if (isempty(value))
                return;

        Setting *setting = record_new(&setting_schema);
        *setting = (Setting){ .key = xstrdup(key), .value = xstrdup(value) };
        list_append(&info->settings, setting);
}

static void override(VmInfo *info, const PlaceArguments *vm) {
        if (!isempty(vm->name) || !info->name)
                set_string(&info->name, strempty(vm->name));
        if (vm->vcpus > 0)
                info->size.vcpus = vm->vcpus;
        if (vm->memory_bytes > 0)
                info->size.memory_bytes = vm->memory_bytes;
        override_setting(info, "Group", vm->group);
        override_setting(info, "Lifetime", vm->lifetime);
}

static int read_arguments(BusCall *call, PlaceArguments **ret) {
        if (unmarshal_record(call->message, &place_arguments_schema, ret) < 0)
                return sd_bus_error_set(call->error,
                                        SD_BUS_ERROR_INVALID_ARGS,
                                        "The keys are Definition (s), Name (s), Group (s), Lifetime (s), "
                                        "VCPUs (t), MemoryBytes (t), DefineOnly (b), CreatesNow (b), "
                                        "CopyMedia (b) and NewDisksOn (s).");
        return 0;
}

static int describe_vm(BusCall *call, const PlaceArguments *vm, VmInfo **ret) {
        Error why = { 0 };

        if (isempty(vm->definition))
                *ret = record_new(&vm_info_schema);
        else if (call->backend->callbacks.parse_domain(vm->definition, ret, &why) < 0)
                return bus_error_set_text(call->error, SD_BUS_ERROR_INVALID_ARGS, why.message);
        override(*ret, vm);
        return 0;
}

/* CopyMedia has libvirt, as root, read a file here and create it on a peer. Arguments that can't be read
 * here fail in the handler too. */
const char *action_of_place_vm(const BusMethod *method, sd_bus_message *message) {
        _cleanup_record_ PlaceArguments *vm = NULL;
        bool copies = unmarshal_record(message, &place_arguments_schema, &vm) >= 0 && vm->copy_media;

        (void) sd_bus_message_rewind(message, true);
        return copies ? POLKIT_CHANGE_HOST : method->action;
}

int method_place_vm(BusCall *call) {
        _cleanup_record_ PlaceArguments *vm = NULL;
        _cleanup_record_ VmInfo *info = NULL;
        RequestOptions options = { 0 };
        int dry_run;

        int r = read_arguments(call, &vm);
        if (r < 0)
                return r;

        r = sd_bus_message_read(call->message, "tb", &options.for_usec, &dry_run);
        if (r >= 0)
                r = describe_vm(call, vm, &info);
        if (r < 0)
                return r;

        options.dry_run = dry_run;
        options.define_only = vm->define_only;
        options.creates_now = vm->creates_now;
        options.copy_media = vm->copy_media;
        options.disks_host = vm->disks_host;
        return bus_call_submit_job(call,
                                   (Event){ .request = REQUEST_PLACE, .record = info, .options = &options });
}

int method_rank_hosts(BusCall *call) {
        _cleanup_message_ sd_bus_message *reply = NULL;
        _cleanup_record_ PlaceArguments *vm = NULL;
        _cleanup_record_ VmInfo *info = NULL;
        _cleanup_list_ GPtrArray *hosts = NULL;
        Error why;

        int r = read_arguments(call, &vm);
        if (r < 0)
                return r;
        if (record_bytes(vm) > RANKED_VM_BYTES_MAX)
                return sd_bus_error_setf(
                        call->error,
                        SD_BUS_ERROR_INVALID_ARGS,
                        "The VM's description takes over %s. Give its Name, VCPUs and MemoryBytes.",
                        FORMAT_SIZE(RANKED_VM_BYTES_MAX));

        r = describe_vm(call, vm, &info);
        if (r < 0)
                return r;
        if (placement_rank_all(call->backend->agent, show_now_usec(call->backend), info, &hosts, &why) < 0)
                return bus_error_set_text(call->error, SD_BUS_ERROR_INVALID_ARGS, why.message);

        _cleanup_list_ GPtrArray *shown = NULL;
        LIST_FOREACH(const void, host, hosts)
                list_append(&shown, host_names_show(call->backend, host));

        r = sd_bus_message_new_method_return(call->message, &reply);
        if (r >= 0)
                r = marshal_list(reply, shown);
        return r < 0 ? r : sd_bus_send(NULL, reply, NULL);
}

int method_make_room(BusCall *call) {
        RequestOptions options = { 0 };
        int dry_run;

        int r = sd_bus_message_read(call->message,
                                    "ttutb",
                                    &options.size.vcpus,
                                    &options.size.memory_bytes,
                                    &options.priority,
                                    &options.for_usec,
                                    &dry_run);
        if (r < 0)
                return r;

        options.dry_run = dry_run;
        return bus_call_submit_job(call, (Event){ .request = REQUEST_ROOM, .options = &options });
}

int method_release_room(BusCall *call) {
        const char *id;

        int r = sd_bus_message_read(call->message, "s", &id);
        if (r < 0)
                return r;

        Event event = { .request = REQUEST_RELEASE, .id = bus_id_from_string(id) };
        if (event.id == 0)
                return sd_bus_error_setf(call->error,
                                         SD_BUS_ERROR_INVALID_ARGS,
                                         "\"%s\" is not the id of a job; \"larsctl status\" shows those.",
                                         id);

        return bus_call_submit(call, event);
}
