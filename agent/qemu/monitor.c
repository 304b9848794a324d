/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Sends QMP commands through libvirt, and parses the replies. */

#include "agent/qemu/monitor.h"

#include <json.h>
#include <libvirt/libvirt-qemu.h>

#include "agent/libvirt/virt.h"
#include "base/text.h"
#include "policy/records/vm.h"

DEFINE_CLEANUP(json_object *, json_object_put)

static json_object *member(const json_object *object, const char *key) {
        return json_object_object_get(object, key);
}

static int query(virDomainPtr domain, const char *command, char **ret_reply, Error *error) {
        _cleanup_free_ char *request = xasprintf("{\"execute\": \"%s\"}", command);

        return virDomainQemuMonitorCommand(domain, request, ret_reply, 0) < 0 ? virt_error(error, "ask QEMU")
                                                                              : 0;
}

int monitor_run_state_is(virDomainPtr domain, const char *name, Error *error) {
        _cleanup_free_ char *reply = NULL;

        int r = query(domain, "query-status", &reply, error);
        if (r < 0)
                return r;

        _cleanup_(json_object_putp) json_object *json = json_tokener_parse(reply);
        return streq(json_object_get_string(member(member(json, "return"), "status")), name);
}

/* A device takes no permission at all on its disk while that is inactive. */
int block_graph_is_inactive(const char *reply) {
        _cleanup_(json_object_putp) json_object *json = json_tokener_parse(reply);
        json_object *edges = member(member(json, "return"), "edges");

        if (!json_object_is_type(edges, json_type_array))
                return -EBADMSG;

        for (size_t i = 0; i < json_object_array_length(edges); i++) {
                const json_object *edge = json_object_array_get_idx(edges, i);
                json_object *permissions = member(edge, "perm");

                if (streq(json_object_get_string(member(edge, "name")), "root") &&
                    json_object_is_type(permissions, json_type_array) &&
                    json_object_array_length(permissions) == 0)
                        return 1;
        }
        return 0;
}

int monitor_would_abort(virDomainPtr domain, Error *error) {
        _cleanup_free_ char *graph = NULL, *reply = NULL;

        /* The process may be older than the QEMU that is installed now. */
        int r = query(domain, "query-version", &reply, error);
        if (r < 0)
                return r;

        _cleanup_(json_object_putp) json_object *json = json_tokener_parse(reply);
        if (json_object_get_int(member(member(member(json, "return"), "qemu"), "major")) >=
            TOLERANT_QEMU_MAJOR)
                return 0;

        r = query(domain, "x-debug-query-block-graph", &graph, error);
        if (r < 0)
                return r;

        r = block_graph_is_inactive(graph);
        return r < 0 ? error_set(error, r, "QEMU does not tell whether the paused VM's disks are active.")
                     : r;
}
