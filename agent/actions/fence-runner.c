/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Has the operator's command switch a host off, and reports whether it says that the host is off. */

#include "agent/actions/fence-runner.h"

#include "agent/loop/command.h"
#include "base/alloc.h"

/* Fence agents wait up to 20 seconds for each of their steps, and may repeat them. */
#define FENCE_USEC (3 * USEC_PER_MINUTE)

struct FenceRunner {
        const AgentHandle *handle;
        GPtrArray *runs;
};

typedef struct FenceRun {
        FenceRunner *runner;
        char *host;
        uint64_t token;
        Command *command;
} FenceRun;

static void run_free(void *pointer) {
        FenceRun *run = pointer;

        command_free(run->command);
        free(run->host);
        free(run);
}

static void on_ended(void *userdata, int result, const char *failure) {
        FenceRun *run = userdata;

        feed_agent(run->runner->handle,
                   &(Event){ .kind = EVENT_FENCE_ENDED,
                             .peer = run->host,
                             .id = run->token,
                             .name = result == 0 ? NULL : strempty(failure) });
        g_ptr_array_remove(run->runner->runs, run);
}

void fence_runner_start(FenceRunner *runner, const Config *config, const char *host, uint64_t token) {
        _cleanup_free_ char *variable = xasprintf("LARSD_HOST=%s", host);
        CommandSpec spec = { config->fence_command,
                             (const char *[]){ host, NULL },
                             (const char *[]){ variable, NULL },
                             FENCE_USEC };
        FenceRun *run = new0(FenceRun, 1);

        *run = (FenceRun){ runner, xstrdup(host), token };
        run->command = command_start(runner->handle->loop, &spec, on_ended, run);
        g_ptr_array_add(runner->runs, run);
}

FenceRunner *fence_runner_new(const AgentHandle *handle) {
        FenceRunner *runner = new0(FenceRunner, 1);

        *runner = (FenceRunner){ handle, g_ptr_array_new_with_free_func(run_free) };
        return runner;
}

void fence_runner_free(FenceRunner *runner) {
        g_ptr_array_unref(runner->runs);
        free(runner);
}
