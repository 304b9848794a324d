/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* The list of actions that a step gives. */

#include "policy/core/action.h"

#include "base/alloc.h"

void actions_clear(Actions *actions) {
        if (actions_count(actions) == 0)
                return;

        for (size_t i = 0; i < actions_count(actions); i++) {
                free(actions_get(actions, i)->name);
                record_unref(actions_get(actions, i)->record);
        }
        g_array_set_size(actions->items, 0);
}

void actions_done(Actions *actions) {
        actions_clear(actions);
        g_clear_pointer(&actions->items, g_array_unref);
}

static void append(Actions *actions, Action action, const char *name, const void *record) {
        if (!actions->items)
                actions->items = g_array_new(false, false, sizeof(Action));

        action.name = xstrdup(name);
        action.record = record_ref(record);
        g_array_append_val(actions->items, action);
}

void actions_send(Actions *actions, const char *peer, const void *message) {
        append(actions, (Action){ .kind = ACTION_SEND }, peer, message);
}

void actions_store(
        Actions *actions, Table table, const char *key, const void *record, bool archive, uint64_t token) {
        append(actions,
               (Action){ .kind = ACTION_STORE, .table = table, .archive = archive, .token = token },
               key,
               record);
}

void actions_task(Actions *actions, const Task *task) {
        append(actions, (Action){ .kind = ACTION_TASK }, NULL, task);
}

void actions_run_script(Actions *actions, const void *run) {
        append(actions, (Action){ .kind = ACTION_RUN_SCRIPT }, NULL, run);
}

void actions_record_birth(Actions *actions, const Life *life) {
        append(actions, (Action){ .kind = ACTION_RECORD_BIRTH }, NULL, life);
}

void actions_announce(Actions *actions, Topic topic, const char *name, const void *record) {
        append(actions, (Action){ .kind = ACTION_ANNOUNCE, .topic = topic }, name, record);
}

void actions_sleep(Actions *actions) {
        append(actions, (Action){ .kind = ACTION_SLEEP }, NULL, NULL);
}

void actions_wake(Actions *actions, const void *sleeper) {
        append(actions, (Action){ .kind = ACTION_WAKE }, NULL, sleeper);
}

void actions_read_roster(Actions *actions, const char *peer, uint64_t token) {
        append(actions, (Action){ .kind = ACTION_READ_ROSTER, .token = token }, peer, NULL);
}

void actions_fence(Actions *actions, const char *peer, uint64_t token) {
        append(actions, (Action){ .kind = ACTION_FENCE, .token = token }, peer, NULL);
}
