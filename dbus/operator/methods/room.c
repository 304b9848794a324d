/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* The method that names a host for a new VM. */

#include "base/alloc.h"
#include "dbus/operator/service.h"

/* What is given beside a definition overrides it. */
typedef struct PlaceArguments {
        char *definition;
        char *name;
        char *group;
        uint64_t vcpus;
        uint64_t memory_bytes;
} PlaceArguments;

static const Field place_arguments_fields[] = {
        STRING_FIELD("Definition", PlaceArguments, definition), STRING_FIELD("Name", PlaceArguments, name),
        STRING_FIELD("Group", PlaceArguments, group),           U64_FIELD("VCPUs", PlaceArguments, vcpus),
        U64_FIELD("MemoryBytes", PlaceArguments, memory_bytes),
};
static const Schema place_arguments_schema = { sizeof(PlaceArguments),
                                               place_arguments_fields,
                                               ELEMENTSOF(place_arguments_fields) };

static void override(VmInfo *info, const PlaceArguments *vm) {
        if (!isempty(vm->name) || !info->name)
                set_string(&info->name, strempty(vm->name));
        if (vm->vcpus > 0)
                info->size.vcpus = vm->vcpus;
        if (vm->memory_bytes > 0)
                info->size.memory_bytes = vm->memory_bytes;
        if (!isempty(vm->group)) {
                Setting *setting = record_new(&setting_schema);

                *setting = (Setting){ .key = xstrdup("Group"), .value = xstrdup(vm->group) };
                list_append(&info->settings, setting);
        }
}

int do_place_vm(sd_bus_message *call, void *userdata, sd_bus_error *error) {
        OperatorBus *bus = userdata;
        _cleanup_record_ PlaceArguments *vm = NULL;
        _cleanup_record_ VmInfo *info = NULL;
        Answer answer = { 0 };
        RequestOptions terms = { 0 };
        int dry_run;

        if (unmarshal_record(call, &place_arguments_schema, &vm) < 0 ||
            sd_bus_message_read(call, "tb", &terms.for_usec, &dry_run) < 0)
                return sd_bus_error_set(
                        error,
                        SD_BUS_ERROR_INVALID_ARGS,
                        "The keys are Definition (s), Name (s), Group (s), VCPUs (t) and MemoryBytes (t).");

        if (isempty(vm->definition))
                info = record_new(&vm_info_schema);
        else if (bus->callbacks.parse_domain(vm->definition, &info, &answer.error) < 0)
                return sd_bus_error_set(error, SD_BUS_ERROR_INVALID_ARGS, answer.error.message);
        override(info, vm);

        terms.dry_run = dry_run;
        int r = request_or_refuse(
                bus, (Event){ .request = REQUEST_PLACE, .record = info, .options = &terms }, &answer, error);
        if (r < 0)
                return r;

        _cleanup_free_ char *path = job_path(answer.job_id);
        return sd_bus_reply_method_return(call, "o", path);
}
