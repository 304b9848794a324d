/* SPDX-License-Identifier: LGPL-2.1-or-later */
#include "agent/errands.h"

#include <inttypes.h>

#include "agent/command.h"
#include "agent/journal.h"
#include "base/alloc.h"

typedef struct Run {
        Errands *errands;
        ScriptRun *errand;
        Command *command; /* NULL while it waits for its turn */
} Run;

struct Errands {
        Daemon *daemon;
        GPtrArray *runs; /* in order */
};

static void run_free(void *pointer) {
        Run *run = pointer;

        command_free(run->command);
        record_unref(run->errand);
        free(run);
}

static void add_variable(GPtrArray *environment, const char *name, const char *value) {
        g_ptr_array_add(environment, xasprintf("LARSD_%s=%s", name, strempty(value)));
}

static GPtrArray *environment_of(const Agent *agent, const ScriptRun *errand) {
        GPtrArray *environment = g_ptr_array_new_with_free_func(free);
        const Move *move = errand->move;

        add_variable(environment, "HOST", agent->name);
        add_variable(environment, "HOST_STATE", errand->host_state);
        if (move) {
                g_ptr_array_add(environment, xasprintf("LARSD_MOVE=%016" PRIx64, move->id));
                add_variable(environment, "VM", move->vm_name);
                add_variable(environment, "VM_UUID", move->vm_id);
                add_variable(environment, "TARGET", move->peer);
                add_variable(environment, "MANAGER", move->offer->manager);
                add_variable(environment, "REASON", name_of(&reason_names, (int) move->reason));
                add_variable(
                        environment, "MECHANISM", name_of(&mechanism_names, (int) move->estimate.mechanism));
                add_variable(environment, "OUTCOME", name_of(&outcome_names, (int) move->outcome));
                add_variable(environment, "DETAIL", move->detail);
        }
        g_ptr_array_add(environment, NULL);
        return environment;
}

/* A MoveCommand= that lingers after its VM has moved holds nothing up. */
static bool must_wait(const Errands *errands, size_t index) {
        const ScriptRun *errand = ((const Run *) errands->runs->pdata[index])->errand;

        for (size_t i = 0; errand->move && i < index; i++) {
                const ScriptRun *earlier = ((const Run *) errands->runs->pdata[i])->errand;

                if (earlier->move && earlier->event != SCRIPT_MOVE &&
                    streq(earlier->move->vm_id, errand->move->vm_id))
                        return true;
        }
        return false;
}

static void start_due(Errands *errands);

static void on_done(void *userdata, int result, const char *failure) {
        Run *run = userdata;
        Errands *errands = run->errands;
        _cleanup_record_ ScriptRun *errand = record_ref(run->errand);
        _cleanup_free_ char *why = result != 0 ? xstrdup(failure) : NULL;
        const Move *move = errand->move;

        if (why)
                journal_write(ENTRY_COMMAND_FAILED,
                              move ? &(Subject){ move->vm_name, move->vm_id, move->peer, move->id } : NULL,
                              "The command for %s failed. %s",
                              name_of(&script_event_names, (int) errand->event),
                              why);
        g_ptr_array_remove(errands->runs, run);
        daemon_feed(errands->daemon, &(Event){ .kind = EVENT_SCRIPT_DONE, .name = why, .record = errand });
        start_due(errands);
}

static void start_due(Errands *errands) {
        const Daemon *daemon = errands->daemon;

        LIST_FOREACH(Run, run, errands->runs) {
                if (run->command || must_wait(errands, run_index))
                        continue;

                const ScriptRun *errand = run->errand;
                g_autoptr(GPtrArray) environment = environment_of(daemon->agent, errand);
                const char *arguments[] = { name_of(&script_event_names, (int) errand->event),
                                            errand->move ? errand->move->vm_id : daemon->agent->name,
                                            errand->move ? errand->move->peer : NULL,
                                            NULL };
                CommandSpec spec = { errand->command,
                                     arguments,
                                     (const char *const *) environment->pdata,
                                     errand->timeout_usec };

                run->command = command_start(daemon->loop, &spec, on_done, run);
        }
}

void errands_start(Errands *errands, const ScriptRun *errand) {
        Run *run = new0(Run, 1);

        *run = (Run){ errands, record_ref(errand) };
        g_ptr_array_add(errands->runs, run);
        start_due(errands);
}

Errands *errands_new(Daemon *daemon) {
        Errands *errands = new0(Errands, 1);

        *errands = (Errands){ daemon, g_ptr_array_new_with_free_func(run_free) };
        return errands;
}

void errands_free(Errands *errands) {
        g_ptr_array_unref(errands->runs);
        free(errands);
}
