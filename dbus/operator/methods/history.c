/* SPDX-License-Identifier: LGPL-2.1-or-later */

/* Serves the bus methods that list stored history: filters records by VM, and converts those that are
 * shown in another form. */

#include "dbus/operator/methods/history.h"

#include "dbus/operator/view/host-names.h"
#include "dbus/operator/view/show.h"
#include "policy/records/decision.h"

static bool matches_subject(const char *subject, const char *name, const char *id) {
        return isempty(subject) || streq(subject, name) || g_ascii_strcasecmp(subject, strempty(id)) == 0;
}

/* Returns the decision with only the choice about that VM, or NULL if it has none. */
static Decision *narrow_decision(const Decision *decision, const char *subject) {
        if (isempty(subject))
                return record_ref(decision);

        LIST_FOREACH(const Choice, choice, decision->choices)
                if (matches_subject(subject, choice->vm_name, choice->vm_id)) {
                        Decision *narrowed = record_copy(decision);

                        list_clear(&narrowed->choices);
                        list_append(&narrowed->choices, record_ref(choice));
                        return narrowed;
                }
        return NULL;
}

/* Returns the record as the bus shows it, or NULL if it doesn't concern the VM. */
static void *show_stored(const BusBackend *backend, const void *record, const char *subject) {
        const Move *move = record;
        const Life *life = record;

        if (record_schema(record) == &decision_schema)
                return narrow_decision(record, subject);
        if (record_schema(record) == &move_schema)
                return matches_subject(subject, move->vm_name, move->vm_id) ? show_move(backend, move)
                                                                            : NULL;
        if (record_schema(record) == &life_schema && !matches_subject(subject, life->name, life->vm_id))
                return NULL;
        return record_ref(record);
}

HostReply *history_page_reply(const BusBackend *backend,
                              const GPtrArray *stored,
                              uint64_t next_cursor,
                              const char *subject) {
        _cleanup_list_ GPtrArray *records = NULL;

        LIST_FOREACH(const void, record, stored) {
                _cleanup_record_ void *shown = show_stored(backend, record, subject);

                if (shown)
                        list_append(&records, host_names_show(backend, shown));
        }
        return host_reply_new(records, next_cursor);
}
