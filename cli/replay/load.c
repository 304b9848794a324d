/* SPDX-License-Identifier: LGPL-2.1-or-later */

/* Reads the trace and model files for "larsctl simulate" and "larsctl train". */

#include "cli/replay/load.h"

#include <errno.h>

#include "base/text-file.h"
#include "cli/replay/arguments.h"
#include "policy/neural/model-file.h"
#include "sim/trace/example.h"
#include "sim/trace/reader.h"

#define EXAMPLE_DURATION_USEC (7 * USEC_PER_DAY)

static int make_example(const ReplayArguments *arguments, Trace **ret, Error *error) {
        _cleanup_(trace_freep) Trace *trace =
                example_trace_generate(arguments->replay.fleet.seed, EXAMPLE_DURATION_USEC);

        for (size_t i = 0; i < trace->vms->len; i++)
                if (!resources_fit(trace_vm(trace, i)->size, arguments->settings->room))
                        return error_set(
                                error,
                                -EINVAL,
                                "The example's %s is larger than a host; raise --vcpus or --memory.",
                                trace_vm(trace, i)->id);
        *ret = TAKE_PTR(trace);
        return 0;
}

static int
load(const ReplayArguments *arguments, const char *const *paths, size_t n_paths, Trace **ret, Error *error) {
        int r = arguments->example ? make_example(arguments, ret, error)
                                   : trace_read(paths,
                                                n_paths,
                                                arguments->readings_path,
                                                arguments->settings->room,
                                                ret,
                                                error);
        if (r < 0)
                return r;
        g_array_append_vals((*ret)->rooms, arguments->rooms->data, arguments->rooms->len);
        return 0;
}

int load_merged_trace(const ReplayArguments *arguments, Trace **ret, Error *error) {
        return load(arguments, arguments->paths, arguments->n_paths, ret, error);
}

int load_traces(const ReplayArguments *arguments, GPtrArray **ret, Error *error) {
        g_autoptr(GPtrArray) traces = g_ptr_array_new_with_free_func((GDestroyNotify) trace_free);
        bool apart = arguments->n_paths > 1 && !arguments->readings_path, dated = true;
        Trace *trace;

        /* Standard input can be read only once. */
        for (size_t i = 0; i < arguments->n_paths; i++)
                apart &= !streq(arguments->paths[i], "-");
        for (size_t i = 0; apart && i < arguments->n_paths; i++) {
                int r = load(arguments, arguments->paths + i, 1, &trace, error);
                if (r < 0)
                        return r;
                dated &= trace->dated;
                g_ptr_array_add(traces, trace);
        }

        if (dated) {
                int r = load_merged_trace(arguments, &trace, error);
                if (r < 0)
                        return r;
                g_ptr_array_set_size(traces, 0);
                g_ptr_array_add(traces, trace);
        }
        *ret = TAKE_PTR(traces);
        return 0;
}

int load_model(const char *path, Network **ret, Error *error) {
        g_autoptr(GString) text = NULL;

        int r = text_file_read(path, &text, error);
        return r < 0 ? r : model_file_parse(path, text->str, ret, NULL, error);
}
