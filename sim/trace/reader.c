/* SPDX-License-Identifier: LGPL-2.1-or-later */

/* Turns rows into VMs and CPU readings, checks them, and merges several files into one trace. */

#include "sim/trace/reader.h"

#include <errno.h>
#include <inttypes.h>
#include <math.h>

#include "base/alloc.h"
#include "base/log.h"
#include "sim/trace/columns.h"
#include "sim/trace/csv-value.h"

/* Azure's 2019 vmtable hides its largest sizes. These are the values that analyses of it commonly use. */
#define VMTABLE_LARGE_VCPUS 30
#define VMTABLE_LARGE_GIB 70

/* How far two hosts' clocks may disagree about one VM's start. */
#define CLOCK_SLACK_USEC (2 * USEC_PER_MINUTE)
/* A longer trace has a mistaken time, or a far date that stands for "never". */
#define DURATION_MAX_USEC (20 * USEC_PER_YEAR)
/* Far above any VM, and far below where bytes overflow. */
#define SIZE_NUMBER_MAX 1e9

/* Where a VM of the trace was last read. */
typedef struct RowOrigin {
        const char *file;
        size_t file_index;
        size_t line;
        size_t vm;
        struct RowOrigin *other; /* another run under the same id */
        unsigned n_renamed;      /* in the first: how many run numbers from 2 up are taken */
} RowOrigin;

typedef struct TraceReader {
        Trace *trace;
        Resources room;
        TimeFormat times;
        GHashTable *origins; /* RowOrigin, by the id less its run's number */
        GHashTable *lines;   /* of the current file, by id */
        size_t file_index;
        usec_t earliest_usec, latest_usec;
        usec_t zero_usec; /* is subtracted from every time */
} TraceReader;

static void row_origin_free(void *pointer) {
        for (RowOrigin *origin = pointer, *other; origin; origin = other) {
                other = origin->other;
                free(origin);
        }
}

static int read_amount(TraceColumns *columns, TraceColumn column, double *ret, Error *error) {
        bool vcpus = column == COLUMN_VCPUS;
        const char *cell = columns_text(columns, column);

        if (columns->header.vmtable && streq(cell, vcpus ? ">24" : ">64")) {
                *ret = vcpus ? VMTABLE_LARGE_VCPUS : VMTABLE_LARGE_GIB;
                return 0;
        }

        int r = columns_number(columns, column, ret, error);
        if (r < 0)
                return r;
        if (*ret == 0 || *ret > SIZE_NUMBER_MAX ||
            (*ret != floor(*ret) && (vcpus || !columns->header.vmtable)))
                return csv_reader_error(columns->csv,
                                        error,
                                        "a VM can't have %s %s; write a whole number from 1 up.",
                                        cell,
                                        vcpus ? "vCPUs" : "MiB of memory");
        return 0;
}

static int read_size(const TraceReader *reader, TraceColumns *columns, Resources *ret, Error *error) {
        double vcpus, memory;

        int r = read_amount(columns, COLUMN_VCPUS, &vcpus, error);
        if (r >= 0)
                r = read_amount(columns, COLUMN_MEMORY, &memory, error);
        if (r < 0)
                return r;

        *ret = (Resources){ (uint64_t) vcpus,
                            (uint64_t) ceil(columns->header.vmtable ? memory * KIB : memory) * MIB };
        if (!resources_fit(*ret, reader->room))
                return csv_reader_error(columns->csv,
                                        error,
                                        "%.60s, with %" PRIu64
                                        " vCPUs and %s, is larger than a host, with %" PRIu64
                                        " and %s; raise %s.",
                                        columns_text(columns, COLUMN_VM),
                                        ret->vcpus,
                                        FORMAT_SIZE(ret->memory_bytes),
                                        reader->room.vcpus,
                                        FORMAT_SIZE(reader->room.memory_bytes),
                                        ret->vcpus > reader->room.vcpus ? "--vcpus" : "--memory");
        return 0;
}

static int
read_time(TraceReader *reader, TraceColumns *columns, TraceColumn column, usec_t *ret_usec, Error *error) {
        int r = columns_time(columns, column, &reader->times, ret_usec, error);
        if (r < 0 || *ret_usec == USEC_INFINITY)
                return r;

        reader->earliest_usec = MIN(reader->earliest_usec, *ret_usec);
        reader->latest_usec = MAX(reader->latest_usec, *ret_usec);

        usec_t duration_usec =
                reader->latest_usec - (reader->times.kind == TIME_RELATIVE ? 0 : reader->earliest_usec);
        if (duration_usec > DURATION_MAX_USEC)
                return csv_reader_error(
                        columns->csv,
                        error,
                        "with the time %s the trace lasts %" PRIu64
                        " years; leave a start empty if it is unknown, and an end if the VM still runs.",
                        columns_text(columns, column),
                        duration_usec / USEC_PER_YEAR);
        return 0;
}

static int read_life(TraceReader *reader, TraceColumns *columns, TraceVm *vm, Error *error) {
        int r = read_time(reader, columns, COLUMN_START, &vm->start_usec, error);
        if (r >= 0)
                r = read_time(reader, columns, COLUMN_END, &vm->end_usec, error);
        if (r < 0)
                return r;

        vm->age_known = vm->start_usec != USEC_INFINITY && !(columns->header.vmtable && vm->start_usec == 0);
        if (!vm->age_known)
                vm->start_usec = 0;
        if (vm->end_usec < vm->start_usec)
                return csv_reader_error(columns->csv,
                                        error,
                                        "%.60s ends at %s, before its start at %s; correct one of them.",
                                        vm->id,
                                        columns_text(columns, COLUMN_END),
                                        columns_text(columns, COLUMN_START));
        return 0;
}

/* Leaves the time itself in `declared_usec`, since a VM's start is settled only when all files are read. It
 * may lie beyond the trace's end, and doesn't lengthen the trace. */
static int read_declared_end(TraceReader *reader, TraceColumns *columns, TraceVm *vm, Error *error) {
        const char *cell = columns_text(columns, COLUMN_DECLARED_END);

        if (g_ascii_strcasecmp(cell, "permanent") == 0) {
                vm->declared_usec = USEC_INFINITY;
                return 0;
        }
        if (csv_is_missing(cell))
                return 0;

        int r = columns_time(columns, COLUMN_DECLARED_END, &reader->times, &vm->declared_usec, error);
        if (r >= 0 && vm->declared_usec < vm->start_usec)
                return csv_reader_error(columns->csv,
                                        error,
                                        "%.60s has the declared_end %s, before its start at %s; write a "
                                        "time, not a duration.",
                                        vm->id,
                                        cell,
                                        columns_text(columns, COLUMN_START));
        return r;
}

/* An export calls the later runs of one VM "id#2", "id#3" and so on, and each host counts for itself. */
static char *id_without_run(const char *id) {
        const char *mark = strrchr(id, '#');
        bool numbered = mark && mark[1] && !mark[1 + strspn(mark + 1, "0123456789")];

        return g_strndup(id, numbered ? (size_t) (mark - id) : strlen(id));
}

static bool is_same_run(const TraceVm *a, const TraceVm *b) {
        if (a->age_known && b->age_known)
                return MAX(a->start_usec, b->start_usec) - MIN(a->start_usec, b->start_usec) <=
                       CLOCK_SLACK_USEC;
        return a->start_usec <= b->end_usec && b->start_usec <= a->end_usec;
}

/* Each host's file ends a VM when it left that host, so the latest end is the true one. */
static void merge(TraceVm *vm, const TraceVm *stay) {
        if (stay->age_known && (!vm->age_known || stay->start_usec < vm->start_usec)) {
                vm->age_known = true;
                vm->start_usec = stay->start_usec;
        }
        if (stay->end_usec > vm->end_usec)
                vm->declared_usec = stay->declared_usec;
        vm->end_usec = MAX(vm->end_usec, stay->end_usec);
        vm->size.vcpus = MAX(vm->size.vcpus, stay->size.vcpus);
        vm->size.memory_bytes = MAX(vm->size.memory_bytes, stay->size.memory_bytes);
}

static bool is_id_taken(const TraceReader *reader, const RowOrigin *first, const char *id) {
        for (const RowOrigin *origin = first; origin; origin = origin->other)
                if (streq(trace_vm(reader->trace, origin->vm)->id, id))
                        return true;
        return false;
}

static int add_vm(TraceReader *reader, const CsvReader *csv, TraceVm vm, Error *error) {
        g_autofree char *key = id_without_run(vm.id);
        RowOrigin *first = g_hash_table_lookup(reader->origins, key);
        RowOrigin here = { csv->name, reader->file_index, csv->line, reader->trace->vms->len };

        for (RowOrigin *origin = first; origin && reader->file_index > 0; origin = origin->other) {
                TraceVm *known = trace_vm(reader->trace, origin->vm);

                if (origin->file_index == reader->file_index)
                        continue;
                if (is_same_run(known, &vm)) {
                        merge(known, &vm);
                        origin->file = here.file;
                        origin->file_index = here.file_index;
                        origin->line = here.line;
                        return 0;
                }
                if (MAX(known->start_usec, vm.start_usec) + CLOCK_SLACK_USEC <
                    MIN(known->end_usec, vm.end_usec))
                        return csv_reader_error(
                                csv,
                                error,
                                "%.60s is repeated: it runs at the same time in %s:%zu, with another "
                                "start; give each VM its own id.",
                                vm.id,
                                origin->file,
                                origin->line);
        }

        _cleanup_free_ char *renamed = NULL;
        while (reader->file_index > 0 && first && is_id_taken(reader, first, vm.id)) {
                free(renamed);
                vm.id = renamed = xasprintf("%s#%u", key, 2 + first->n_renamed++);
        }
        trace_add(reader->trace, vm);

        RowOrigin *origin = new0(RowOrigin, 1);
        *origin = here;
        if (first) {
                origin->other = first->other;
                first->other = origin;
        } else
                g_hash_table_insert(reader->origins, TAKE_PTR(key), origin);
        return 0;
}

/* A spreadsheet's row of sums could pass for a VM that ran throughout. */
static bool is_total(const char *id) {
        static const char *const labels[] = { "total", "totals", "total:", "sum", "grand total" };

        for (size_t i = 0; i < ELEMENTSOF(labels); i++)
                if (g_ascii_strcasecmp(id, labels[i]) == 0)
                        return true;
        return false;
}

static int read_vm(TraceReader *reader, TraceColumns *columns, Error *error) {
        TraceVm vm = { .id = columns_text(columns, COLUMN_VM),
                       .group = columns_text(columns, COLUMN_GROUP) };
        const CsvReader *csv = columns->csv;

        if (columns->header.start_is_launch && csv_is_missing(columns_text(columns, COLUMN_START)))
                return 0;
        if (isempty(vm.id))
                return csv_reader_error(
                        csv, error, "%s is empty; give each VM an id.", columns->header.name[COLUMN_VM]);
        if (is_total(vm.id))
                return csv_reader_error(csv,
                                        error,
                                        "%s looks like a row of sums; remove it, or give the VM another id.",
                                        vm.id);

        size_t line = GPOINTER_TO_SIZE(g_hash_table_lookup(reader->lines, vm.id));
        if (line > 0)
                return csv_reader_error(csv,
                                        error,
                                        "%.60s is repeated from line %zu; give each VM its own id.",
                                        vm.id,
                                        line);
        g_hash_table_insert(reader->lines, xstrdup(vm.id), GSIZE_TO_POINTER(csv->line));

        int r = read_size(reader, columns, &vm.size, error);
        if (r >= 0)
                r = read_life(reader, columns, &vm, error);
        if (r >= 0)
                r = read_declared_end(reader, columns, &vm, error);
        return r < 0 ? r : add_vm(reader, csv, vm, error);
}

/* A vmtable gives the time of its last reading as the end of the VMs that still ran. */
static void reopen_last_ends(TraceReader *reader, size_t first) {
        reader->trace->end_usec = reader->latest_usec;
        for (size_t i = first; i < reader->trace->vms->len; i++)
                if (trace_vm(reader->trace, i)->end_usec == reader->latest_usec)
                        trace_vm(reader->trace, i)->end_usec = USEC_INFINITY;
}

static int read_vms(TraceReader *reader, const char *path, Error *error) {
        _cleanup_(csv_reader_freep) CsvReader *csv = NULL;
        size_t first = reader->trace->vms->len;
        TraceColumns columns;

        int r = csv_reader_open(path, &csv, error);
        if (r >= 0)
                r = columns_find(csv, TRACE_FILE_VMS, &columns, error);
        if (r < 0)
                return r;

        g_hash_table_remove_all(reader->lines);
        while ((r = columns_next(&columns, error)) > 0) {
                r = read_vm(reader, &columns, error);
                if (r < 0)
                        return r;
        }
        if (columns.header.vmtable)
                reopen_last_ends(reader, first);
        return r;
}

/* Dates that are written as plain numbers are read as seconds, which shrinks years to minutes or hours. */
static void warn_of_numeric_dates(const TraceReader *reader) {
        /* Each form from 1990 to 2050, and the span that it gives to about ten years. */
        static const struct {
                const char *name;
                uint64_t first, last, span;
        } forms[] = {
                { "dates such as 20250131", 19900101, 20501231, 100000 },
                { "a spreadsheet's day numbers", 32874, 55153, 3653 },
        };
        uint64_t earliest = reader->earliest_usec / USEC_PER_SEC,
                 latest = reader->latest_usec / USEC_PER_SEC;

        if (reader->times.kind != TIME_RELATIVE || reader->earliest_usec == reader->latest_usec)
                return;
        for (size_t i = 0; i < ELEMENTSOF(forms); i++)
                if (earliest >= forms[i].first && latest <= forms[i].last &&
                    latest - earliest < forms[i].span)
                        log_warning("The trace's times are read as seconds, and span only %s. If they are "
                                    "%s, write them like 2025-01-31 or 2025-01-31T14:30:00Z.",
                                    FORMAT_DURATION(reader->latest_usec - reader->earliest_usec),
                                    forms[i].name);
}

/* A dated trace starts on the hour before its earliest time. */
static void shift_times(TraceReader *reader) {
        Trace *trace = reader->trace;

        if (reader->times.kind == TIME_RELATIVE)
                return;

        reader->zero_usec = reader->earliest_usec - reader->earliest_usec % USEC_PER_HOUR;
        trace->offset_usec = reader->times.has_dates ? 0 : reader->zero_usec;
        trace->dated = true;
        trace->end_usec = usec_sub(trace->end_usec, reader->zero_usec);
        for (size_t i = 0; i < trace->vms->len; i++) {
                TraceVm *vm = trace_vm(trace, i);

                vm->start_usec = usec_sub(vm->start_usec, reader->zero_usec);
                if (vm->end_usec != USEC_INFINITY)
                        vm->end_usec -= reader->zero_usec;
        }
}

/* Turns each declared end into a declared life. */
static void measure_declared_lives(const TraceReader *reader) {
        for (size_t i = 0; i < reader->trace->vms->len; i++) {
                TraceVm *vm = trace_vm(reader->trace, i);

                if (vm->declared_usec != USEC_INFINITY)
                        vm->declared_usec = usec_sub(vm->declared_usec, reader->zero_usec + vm->start_usec);
        }
}

/* Readings of other VMs and times are passed over, so that one file serves any part of its trace. */
static int read_reading(TraceReader *reader, TraceColumns *columns, GHashTable *vms, Error *error) {
        usec_t time_usec;
        double percent;

        int r = columns_time(columns, COLUMN_TIME, &reader->times, &time_usec, error);
        if (r < 0)
                return r;
        if (time_usec == USEC_INFINITY)
                return csv_reader_error(columns->csv, error, "time is empty; give each reading a time.");
        if (csv_is_missing(columns_text(columns, COLUMN_CPU_PERCENT)))
                return 0;

        r = columns_number(columns, COLUMN_CPU_PERCENT, &percent, error);
        if (r < 0)
                return r;
        if (percent > 100)
                return csv_reader_error(
                        columns->csv,
                        error,
                        "cpu_percent is %g; write the share of all the VM's vCPUs, from 0 to 100.",
                        percent);

        const TraceVm *vm = g_hash_table_lookup(vms, columns_text(columns, COLUMN_VM));
        if (!vm || time_usec < reader->zero_usec + vm->start_usec ||
            time_usec - reader->zero_usec >= vm->end_usec)
                return 0;

        CpuReading reading = { time_usec - reader->zero_usec,
                               (size_t) (vm - trace_vm(reader->trace, 0)),
                               percent / 100 };
        g_array_append_val(reader->trace->readings, reading);
        return 0;
}

static int compare_readings(const void *left, const void *right) {
        const CpuReading *a = left, *b = right;

        if (a->time_usec != b->time_usec)
                return a->time_usec < b->time_usec ? -1 : 1;
        if (a->vm != b->vm)
                return a->vm < b->vm ? -1 : 1;
        return (a->share > b->share) - (a->share < b->share);
}

static int read_readings(TraceReader *reader, const char *path, Error *error) {
        g_autoptr(GHashTable) vms = g_hash_table_new(g_str_hash, g_str_equal);
        _cleanup_(csv_reader_freep) CsvReader *csv = NULL;
        Trace *trace = reader->trace;
        TraceColumns columns;

        int r = csv_reader_open(path, &csv, error);
        if (r >= 0)
                r = columns_find(csv, TRACE_FILE_READINGS, &columns, error);
        if (r < 0)
                return r;

        for (size_t i = 0; i < trace->vms->len; i++)
                g_hash_table_insert(vms, (char *) trace_vm(trace, i)->id, trace_vm(trace, i));
        while ((r = columns_next(&columns, error)) > 0) {
                r = read_reading(reader, &columns, vms, error);
                if (r < 0)
                        return r;
        }
        if (r == 0 && trace->readings->len == 0)
                return error_set(error,
                                 -EINVAL,
                                 "%s has no reading of a running VM of this trace; check its ids and times.",
                                 csv->name);

        g_array_sort(trace->readings, compare_readings);
        return r;
}

int trace_read(const char *const *paths,
               size_t n_paths,
               const char *readings_path,
               Resources room,
               Trace **ret,
               Error *error) {
        _cleanup_(trace_freep) Trace *trace = trace_new();
        g_autoptr(GHashTable) origins =
                g_hash_table_new_full(g_str_hash, g_str_equal, g_free, row_origin_free);
        g_autoptr(GHashTable) lines = g_hash_table_new_full(g_str_hash, g_str_equal, free, NULL);
        TraceReader reader = { .trace = trace,
                               .room = room,
                               .origins = origins,
                               .lines = lines,
                               .earliest_usec = USEC_INFINITY };

        for (; reader.file_index < n_paths; reader.file_index++) {
                int r = read_vms(&reader, paths[reader.file_index], error);
                if (r < 0)
                        return r;
        }
        if (trace->vms->len == 0)
                return error_set(
                        error, -EINVAL, "The trace has no VMs; add a row for each below the header.");

        warn_of_numeric_dates(&reader);
        shift_times(&reader);
        measure_declared_lives(&reader);
        trace_finish(trace);
        if (trace->end_usec == trace->begin_usec)
                return error_set(error,
                                 -EINVAL,
                                 "The trace lasts no time: no VM starts or ends after its beginning. Record "
                                 "a longer one.");

        if (readings_path) {
                int r = read_readings(&reader, readings_path, error);
                if (r < 0)
                        return r;
        }
        *ret = TAKE_PTR(trace);
        return 0;
}
