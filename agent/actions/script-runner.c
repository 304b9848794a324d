/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Keeps a queue of script runs, and starts each as a child process when its turn comes. */

#include "agent/actions/script-runner.h"

#include <inttypes.h>

#include "agent/log/journal.h"
#include "agent/loop/command.h"
#include "base/alloc.h"

typedef struct QueuedScript {
        ScriptRunner *runner;
        ScriptRun *run;
        Command *command; /* NULL while it waits for its turn */
} QueuedScript;

struct ScriptRunner {
        const AgentHandle *handle;

        GPtrArray *queue; /* in order */
};

static void queued_script_free(void *pointer) {
        QueuedScript *queued = pointer;

        command_free(queued->command);
        record_unref(queued->run);
        free(queued);
}

static void add_variable(GPtrArray *environment, const char *name, const char *value) {
        g_ptr_array_add(environment, xasprintf("LARSD_%s=%s", name, strempty(value)));
}

static GPtrArray *environment_of(const Agent *agent, const ScriptRun *run) {
        GPtrArray *environment = g_ptr_array_new_with_free_func(free);
        const Move *move = run->move;

        add_variable(environment, "HOST", agent->name);
        add_variable(environment, "HOST_STATE", run->host_state);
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
static bool must_wait(const ScriptRunner *runner, size_t index) {
        const ScriptRun *run = ((const QueuedScript *) runner->queue->pdata[index])->run;

        for (size_t i = 0; run->move && i < index; i++) {
                const ScriptRun *earlier = ((const QueuedScript *) runner->queue->pdata[i])->run;

                if (earlier->move && earlier->event != SCRIPT_MOVE &&
                    streq(earlier->move->vm_id, run->move->vm_id))
                        return true;
        }
        return false;
}

static void start_due(ScriptRunner *runner);

static void on_done(void *userdata, int result, const char *failure) {
        QueuedScript *queued = userdata;
        ScriptRunner *runner = queued->runner;
        _cleanup_record_ ScriptRun *run = record_ref(queued->run);
        _cleanup_free_ char *why = result != 0 ? xstrdup(failure) : NULL;
        const Move *move = run->move;

        if (why)
                journal_write(ENTRY_COMMAND_FAILED,
                              move ? &(JournalFields){ move->vm_name, move->vm_id, move->peer, move->id }
                                   : NULL,
                              "The command for %s failed. %s",
                              name_of(&script_event_names, (int) run->event),
                              why);
        g_ptr_array_remove(runner->queue, queued);
        feed_agent(runner->handle, &(Event){ .kind = EVENT_SCRIPT_DONE, .name = why, .record = run });
        start_due(runner);
}

static void start_due(ScriptRunner *runner) {
        LIST_FOREACH(QueuedScript, queued, runner->queue) {
                if (queued->command || must_wait(runner, queued_index))
                        continue;

                const ScriptRun *run = queued->run;
                g_autoptr(GPtrArray) environment = environment_of(runner->handle->agent, run);
                const char *arguments[] = { name_of(&script_event_names, (int) run->event),
                                            run->move ? run->move->vm_id : runner->handle->agent->name,
                                            run->move ? run->move->peer : NULL,
                                            NULL };
                CommandSpec spec = {
                        run->command, arguments, (const char *const *) environment->pdata, run->timeout_usec
                };

                queued->command = command_start(runner->handle->loop, &spec, on_done, queued);
        }
}

void script_runner_start(ScriptRunner *runner, const ScriptRun *run) {
        QueuedScript *queued = new0(QueuedScript, 1);

        *queued = (QueuedScript){ runner, record_ref(run) };
        g_ptr_array_add(runner->queue, queued);
        start_due(runner);
}

ScriptRunner *script_runner_new(const AgentHandle *handle) {
        ScriptRunner *runner = new0(ScriptRunner, 1);

        *runner = (ScriptRunner){
                .handle = handle,
                .queue = g_ptr_array_new_with_free_func(queued_script_free),
        };
        return runner;
}

void script_runner_free(ScriptRunner *runner) {
        g_ptr_array_unref(runner->queue);
        free(runner);
}
