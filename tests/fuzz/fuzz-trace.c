/* SPDX-License-Identifier: LGPL-2.1-or-later */

/* The input is a trace, then perhaps a form feed and a second, then perhaps another and the CPU readings. It
 * is refused with a cause, or is in order, and a short one can be simulated. */

#include "base/alloc.h"
#include "sim/replay/replay.h"
#include "sim/trace/reader.h"
#include "tests/fuzz/fuzz.h"
#include "tests/fuzz/scratch-file.h"

#define FILES_MAX 3
#define ROOM ((Resources){ 32, 128 * GIB })
#define SHORT_USEC USEC_PER_HOUR
#define SHORT_VMS 8

static void check_order(const Trace *trace) {
        g_autoptr(GHashTable) ids = g_hash_table_new(g_str_hash, g_str_equal);
        usec_t last_usec = trace->begin_usec;

        g_assert_true(trace->begin_usec < trace->end_usec && trace->end_usec <= 21 * USEC_PER_YEAR);
        ARRAY_FOREACH(const TraceVm, vm, trace->vms) {
                g_assert_true(!isempty(vm->id) && g_hash_table_add(ids, (char *) vm->id));
                g_assert_true(vm->size.vcpus > 0 && vm->size.memory_bytes > 0 &&
                              resources_fit(vm->size, ROOM));
                g_assert_true(last_usec <= vm->start_usec &&
                              vm->start_usec <= MIN(vm->end_usec, trace->end_usec));
                g_assert_true(vm->end_usec <= trace->end_usec || vm->end_usec == USEC_INFINITY);
                last_usec = vm->start_usec;
        }

        last_usec = trace->begin_usec;
        ARRAY_FOREACH(const CpuReading, reading, trace->readings) {
                g_assert_true(reading->vm < trace->vms->len && reading->share >= 0 && reading->share <= 1);
                g_assert_true(last_usec <= reading->time_usec);
                last_usec = reading->time_usec;
        }
}

static void check_replay(const Trace *trace) {
        _cleanup_record_ Settings *settings = settings_new();

        settings->room = ROOM;
        ReplayResult result = replay(trace, &(ReplayOptions){ { settings, POLICY_LARS }, SCHEDULER_SPREAD });
        g_assert_true(result.lower_bound_seconds >= 0);
        g_assert_true(result.score.host_seconds >= result.lower_bound_seconds - 1e-3);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
        _cleanup_(trace_freep) Trace *trace = NULL;
        ScratchFile files[FILES_MAX];
        size_t count = 0;
        Error error;

        for (const uint8_t *start = data, *feed = data; feed; count++) {
                size_t left = size - (size_t) (start - data);

                feed = count + 1 < FILES_MAX ? memchr(start, '\f', left) : NULL;
                files[count] = scratch_file_new(start, feed ? (size_t) (feed - start) : left);
                start = feed ? feed + 1 : NULL;
        }

        const char *paths[] = { files[0].path, files[1].path };
        if (trace_read(paths, MIN(count, 2), count > 2 ? files[2].path : NULL, ROOM, &trace, &error) < 0)
                check_refusal(&error);
        else {
                check_order(trace);
                if (trace->vms->len <= SHORT_VMS && trace->end_usec - trace->begin_usec <= SHORT_USEC)
                        check_replay(trace);
        }

        while (count > 0)
                scratch_file_done(&files[--count]);
        return 0;
}
