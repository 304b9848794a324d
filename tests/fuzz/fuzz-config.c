/* SPDX-License-Identifier: LGPL-2.1-or-later */

/* The input is larsd.conf. It is refused by name, or gives settings with which an agent works. */

#include <errno.h>

#include "agent/config/config.h"
#include "base/log.h"
#include "base/text-file.h"
#include "policy/records/summary.h"
#include "tests/fuzz/fuzz.h"
#include "tests/fuzz/lone-agent.h"
#include "tests/fuzz/scratch-file.h"

static const char *input_path;

/* The linker's --wrap sends the code under test here, so that it opens no file that the input names. */
int __real_text_file_read(const char *path, GString **ret_text, Error *error);
int __wrap_text_file_read(const char *path, GString **ret_text, Error *error);

int __wrap_text_file_read(const char *path, GString **ret_text, Error *error) {
        if (!streq(path, input_path))
                return error_set(error, -ENOENT, "There is no such file.");
        return __real_text_file_read(path, ret_text, error);
}

static void try_settings(const Settings *settings) {
        _cleanup_(agent_freep) Agent *agent = lone_agent_new(settings);
        _cleanup_record_ Summary *summary = record_new(&summary_schema);

        *summary = (Summary){ 1,         HOST_OPEN, MODE_ACT, .room = { 64, 256 * GIB }, .used = { 8, GIB },
                              .n_vms = 1 };
        summary->price_seconds = 1e6;
        lone_agent_step(agent, 0, &(Event){ .kind = EVENT_MESSAGE, .peer = "b", .record = summary });
        for (usec_t delay_usec = USEC_PER_SEC; delay_usec < USEC_PER_DAY; delay_usec *= 8)
                lone_agent_step(agent, delay_usec, &(Event){ .kind = EVENT_TICK });
        lone_agent_check(agent);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
        _cleanup_(scratch_file_done) ScratchFile file = scratch_file_new(data, size);
        _cleanup_record_ Config *config = NULL;
        Error error;

        log_set_max_priority(LOG_ERR);
        input_path = file.path;
        if (config_load(file.path, &config, &error) < 0) {
                check_refusal(&error);
                g_assert_nonnull(strstr(error.message, file.path));
                return 0;
        }

        /* Names go into URIs, and so onto ssh's command line. */
        g_assert_true(is_host_name(config->name));
        LIST_FOREACH(const ListedHost, host, config->peers.hosts)
                g_assert_true(is_host_name(host->name) && host->port <= UINT16_MAX);
        try_settings(config->settings);
        return 0;
}
