/* SPDX-License-Identifier: LGPL-2.1-or-later */

/* Reading traces in all their spellings, refusing bad ones, and exporting a history as a trace. */

#include <unistd.h>
#include <zlib.h>

#include "base/alloc.h"
#include "base/log.h"
#include "sim/history/export.h"
#include "sim/trace/reader.h"
#include "tests/unit/caps.h"
#include "tests/unit/test.h"

#define HEADER "vm,start,end,vcpus,memory_mib,group\n"
#define CLEAN HEADER "old,,4000,2,4096,db\nci,9.5,1250,1,1792,ci\nweb,600,,4,8192,\n"
#define ROOM ((Resources){ 64, 256 * GIB })
#define SEC USEC_PER_SEC

#define _cleanup_trace_ _cleanup_(trace_freep)

static void remove_file(char **path) {
        if (*path)
                (void) unlink(*path);
        g_free(*path);
}
#define _cleanup_file_ _cleanup_(remove_file)

static char *write_bytes(const void *bytes, size_t size) {
        char *path = NULL;
        int fd = g_file_open_tmp("trace-XXXXXX", &path, NULL);

        assert_true(fd >= 0);
        assert_int_equal(write(fd, bytes, size), size);
        assert_int_equal(close(fd), 0);
        return path;
}

static char *write_text(const char *text) {
        return text ? write_bytes(text, strlen(text)) : NULL;
}

/* `second` and `readings` may be NULL. Returns NULL on failure. */
static Trace *read_texts(const char *first, const char *second, const char *readings, Error *error) {
        _cleanup_file_ char *a = write_text(first), *b = write_text(second), *cpu = write_text(readings);
        Trace *trace = NULL;

        (void) trace_read((const char *[]){ a, b }, second ? 2 : 1, cpu, ROOM, &trace, error);
        return trace;
}

static Trace *read_well(const char *first, const char *second, const char *readings) {
        Error error;
        Trace *trace = read_texts(first, second, readings, &error);

        if (!trace)
                fail_msg("%s, in:\n%s", error.message, first);
        return trace;
}

static void assert_vm(const Trace *trace, size_t index, TraceVm expected) {
        const TraceVm *vm = trace_vm(trace, index);

        assert_string_equal(vm->id, expected.id);
        assert_string_equal(vm->group, expected.group);
        assert_int_equal(vm->size.vcpus, expected.size.vcpus);
        assert_int_equal(vm->size.memory_bytes, expected.size.memory_bytes);
        assert_int_equal(vm->age_known, expected.age_known);
        assert_int_equal(vm->start_usec, expected.start_usec);
        assert_int_equal(vm->end_usec, expected.end_usec);
}

static void assert_clean(const Trace *trace) {
        assert_int_equal(trace->vms->len, 3);
        assert_vm(trace, 0, (TraceVm){ "old", "db", { 2, 4 * GIB }, false, 0, 4000 * SEC });
        assert_vm(trace,
                  1,
                  (TraceVm){ "ci", "ci", { 1, 1792 * MIB }, true, 9500 * USEC_PER_MSEC, 1250 * SEC });
        assert_vm(trace, 2, (TraceVm){ "web", "", { 4, 8 * GIB }, true, 600 * SEC, USEC_INFINITY });
        assert_int_equal(trace->end_usec, 4000 * SEC);
}

TEST(every_spelling_gives_the_same_trace) {
        static const char *const spellings[] = {
                CLEAN,
                "Group,Memory (MiB),note,END,vCPUs,Start,VM\n"
                ",8192,,,4,600,web\ndb,4096,\"a, \"\"b\"\"\nc\",4000,2,,old\nci,1792,x,1250,1,9.5,ci",
                "\xef\xbb\xbfOur VMs; spring\r\n\r\nvm;start;end;vcpus;memory_mib;group\r\n"
                "old;;4.000;2;4.096;db\r\n;;;;;\r\nci;9,5;1.250,00;1;1792,0;ci\r\nweb;600;;4;8 192;\r\n\r\n",
                "vm\tstart\tend\tvcpus\tmemory_mib\tgroup\rold\tNULL\t4e3\t2\t4096\tdb\r"
                "# a comment\r ci \t 9.5\t1,250\t1\t1,792\tci\rweb\t600\tNA\t4.0\t8192\r",
                "\"vm\",\"start\",\"end\",\"vcpus\",\"memory_mib\",\"group\"\n\"old\",\"\",\"4000\",2,4096,"
                "\"db\"\n"
                "\"ci\",\"9,5\",1250,1,1792,ci\n" HEADER "web,600,,4,8192,\n",
                " vm | start | end | vcpus | memory_mib | group\n----+----+----+----+----+----\n"
                " old | | 4000 | 2 | 4096 | db\n ci | 9.5 | 1250 | 1 | 1792 | ci\n web | 600 | | 4 | 8192 "
                "|\n(3 rows)\n\n",
                "+----+----+\n| vm | start | end | vcpus | memory_mib | group |\n+----+----+\n"
                "| old | NULL | 4000 | 2 | 4096 | db |\n| ci | 9.5 | 1250 | 1 | 1792 | ci |\n"
                "| web | 600 | NULL | 4 | 8192 | |\n+----+----+\n3 rows in set (0.00 sec)\n",
                HEADER "old,0000-00-00,2024-02-29 15:06:40,2,4096,db\n"
                       "ci,2024-02-29 14:00:09.5,2024-02-29 14:20:50,1,1792,ci\n"
                       "web,2024-02-29 14:10,0000-00-00 00:00:00,4,8192,\n",
                HEADER "old,,2025-03-01T01:06:40Z,2,4096,db\n"
                       "ci,2025-03-01T01:00:09.5+01:00,2025-02-28T19:20:50-0500,1,1792,ci\n"
                       "web,20250301T001000Z,,4,8192,\n",
                HEADER "old,,2024-02-29 15:06:40,2,4096,db\n"
                       "ci,\"2024-02-29 14:00:09,500\",2024-02-29 14:20:50,1,1792,ci\nweb,2024-02-29 "
                       "14:10,,4,8192,\n",
                HEADER "old,,2017/11/28 17:06:40,2,4096,db\nci,2017/11/28 16:00:09.5,2017/11/28 "
                       "16:20:50,1,1792,ci\n"
                       "web,2017/11/28 16:10,,4,8192,\n",
                HEADER
                "old,,1800004000,2,4096,db\nci,1800000009.5,1800001250,1,1792,ci\nweb,1800000600,,4,8192,\n",
        };

        for (size_t i = 0; i < ELEMENTSOF(spellings); i++) {
                _cleanup_trace_ Trace *trace = read_well(spellings[i], NULL, NULL);

                assert_clean(trace);
        }
}

TEST(utf16_gives_the_same_trace) {
        static const char *const encodings[] = { "UTF-16LE", "UTF-16BE" };

        for (size_t i = 0; i < ELEMENTSOF(encodings); i++) {
                _cleanup_trace_ Trace *trace = NULL;
                size_t size;
                g_autofree char *bytes =
                        g_convert("\xef\xbb\xbf" CLEAN, -1, encodings[i], "UTF-8", NULL, &size, NULL);
                _cleanup_file_ char *path = write_bytes(bytes, size), *cut = write_bytes(bytes, size - 1);

                assert_true(trace_read((const char *[]){ cut }, 1, NULL, ROOM, &trace, NULL) < 0);
                assert_int_equal(trace_read((const char *[]){ path }, 1, NULL, ROOM, &trace, NULL), 0);
                assert_clean(trace);
        }
}

TEST(gzip_is_read_whole_or_not_at_all) {
        _cleanup_file_ char *path = write_text("");
        _cleanup_trace_ Trace *trace = NULL;
        gzFile file = gzopen(path, "w");
        Error error;

        assert_true(gzputs(file, CLEAN) > 0);
        assert_int_equal(gzflush(file, Z_FINISH), Z_OK);
        off_t size = gzoffset(file);
        assert_int_equal(gzclose(file), Z_OK);
        assert_int_equal(trace_read((const char *[]){ path }, 1, NULL, ROOM, &trace, NULL), 0);
        assert_clean(trace);

        /* Only the checksum and the length are missing, so every row is there. */
        assert_int_equal(truncate(path, size - 8), 0);
        assert_true(trace_read((const char *[]){ path }, 1, NULL, ROOM, &trace, &error) < 0);
        assert_contains(error.message, ":5: the gzip data is cut off");
}

TEST(what_is_ambiguous_or_impossible_is_named_with_its_line) {
        static const char *const cases[][2] = {
                { HEADER "a,50,40,1,512,\n", ":2: a ends at 40, before its start at 50" },
                { HEADER "a,1,2,1,512,\n\na,5,6,1,512,\n", ":4: a is repeated from line 2" },
                { HEADER "a,1,2,65,512,\n", ":2: a, with 65 vCPUs and 512M, is larger than a host" },
                { HEADER "a,1,2,1,262145,\n", "raise --memory" },
                { HEADER "a,1,2,0.5,512,\n", ":2: a VM can't have 0.5 vCPUs" },
                { HEADER "a,1,2,1,0,\n", ":2: a VM can't have 0 MiB" },
                { HEADER "a,1,2,1,4G,\n", ":2: memory_mib is \"4G\"" },
                { HEADER "a,-1,2,1,512,\n", ":2: start is \"-1\"" },
                { HEADER "a,1,2\n", ":2: vcpus is empty" },
                { HEADER "a,1,2,1,512,\nTotal,,,1,512,\n", ":3: Total looks like a row of sums" },
                { HEADER ",1,2,1,512,\n", ":2: vm is empty" },
                { HEADER "a,1,5,2,5,1,512,g\n", ":2: the row has 8 cells, not 6" },
                { HEADER "\"a,1,2,1,512,\n", ":2: a quote opens and never closes" },
                { HEADER "a,01/02/2024,,1,512,\n", ":2: start is \"01/02/2024\"" },
                { HEADER "a,2025-02-29T00:00Z,,1,512,\n", ":2: start is \"2025-02-29T00:00Z\"" },
                { HEADER "a,5,2025-01-01T00:00Z,1,512,\n", "write all times one way" },
                { HEADER "a,2025-01-01T00:00,2025-01-02T00:00Z,1,512,\n", "write all times one way" },
                { HEADER "a,2025-01-01,9999-12-31,1,512,\n", ":2: with the time 9999-12-31" },
                { HEADER "a,1800000000000,,1,512,\n", "milliseconds" },
                { HEADER "\033[2J,5,4,1,512,\n", ":2: ?[2J ends" },
                { "vm;start;end;vcpus;memory_mib\na;1;1,250;1;512\n", ":2: end is 1,250, which could" },
                { "vm;start;end;vcpus;memory_mib\na;2017.11.28;2017.11.29;1.000;512\n",
                  ":2: vcpus is 1.000, which could" },
                { "title\nvm,start,end,cores,memory_mib\n", ":2: the header has no column vcpus" },
                { "vm,start,end,END,vcpus,memory_mib\n", ":1: two columns are called end" },
                { HEADER "a,1,2,1,512,\nvm,start,end,memory_mib,vcpus\nb,1,2,32,2\n",
                  ":3: vcpus is \"memory_mib\"" },
                { "vm,time,cpu_percent\n", "--cpu" },
                { "a,1,2,1,512,\n", "has no header" },
                { HEADER "a,,,1,512,\n", "lasts no time" },
                { HEADER, "has no VMs" },
                { "\n", "is empty" },
        };

        for (size_t i = 0; i < ELEMENTSOF(cases); i++) {
                Error error;
                _cleanup_trace_ Trace *trace = read_texts(cases[i][0], NULL, NULL, &error);

                assert_null(trace);
                assert_contains(error.message, cases[i][1]);
        }
}

TEST(a_vmtable_has_vms_that_began_before_it_and_outlast_it) {
        _cleanup_trace_ Trace *trace = read_well("a,sub1,dep,0,900,99.3,3.4,10.1,Interactive,1,1.75\n"
                                                 "b,sub2,dep,300,1200,5,1,2,Unknown,>24,>64\n",
                                                 NULL,
                                                 NULL);

        assert_vm(trace, 0, (TraceVm){ "a", "sub1", { 1, 1792 * MIB }, false, 0, 900 * SEC });
        assert_vm(trace, 1, (TraceVm){ "b", "sub2", { 30, 70 * GIB }, true, 300 * SEC, USEC_INFINITY });
        assert_int_equal(trace->end_usec, 1200 * SEC);
}

TEST(a_vmtable_may_have_a_title_and_a_header_that_agrees_with_it) {
        static const char *const tops[] = {
                "Azure's VMs, 2017\n",
                "vmid,subscriptionid,deploymentid,vmcreated,vmdeleted,maxcpu,avgcpu,p95maxcpu,vmcategory,"
                "vmcorecountbucket,vmmemorybucket\n",
                "Azure\nid,sub,dep,created_at,deleted_at,max,avg,p95,category,Cores,Memory (GB)\n"
                ",,,s,s,%,%,%,,count,GB\n",
        };

        for (size_t i = 0; i < ELEMENTSOF(tops); i++) {
                _cleanup_free_ char *text = xasprintf("%sa,sub,dep,300,900,9,3,8,Unknown,2,3.5\n", tops[i]);
                _cleanup_trace_ Trace *trace = read_well(text, NULL, NULL);

                assert_vm(trace,
                          0,
                          (TraceVm){ "a", "sub", { 2, 3584 * MIB }, true, 300 * SEC, USEC_INFINITY });
        }
}

#define NOVA_HEADER                                                                                 \
        "uuid,project_id,display_name,vcpus,memory_mb,created_at,deleted_at,vm_state,host,root_gb," \
        "ephemeral_gb\n"
#define NOVA_FIRST "u1,p1,web,2,4096,2024-03-01 00:00:00,2024-03-09 00:00:00,deleted,n1,20,10\n"

TEST(novas_names_are_known) {
        static const char *const exports[] = {
                NOVA_HEADER NOVA_FIRST "u2,p2,web,4,8192,2024-03-02 00:00:00,NULL,active,n2,40,10\n",
                NOVA_HEADER NOVA_FIRST NOVA_HEADER "u2,p2,web,4,8192,2024-03-02 00:00:00,,active,n2,40,10\n",
                "created_at\tdeleted_at\tid\tproject_id\tmemory_mb\tvcpus\tlaunched_at\tuuid\n"
                "2024-03-01\t2024-03-09\t7\tp1\t4096\t2\t2024-03-03\tu1\n2024-03-"
                "02\t\\N\t8\tp2\t8192\t4\tNULL\tu2\n",
                "instance_id,tenant_id,launched_at,terminated_at,vcpus,memory_mb\n"
                "u1,p1,2024-03-01,2024-03-09,2,4096\nu2,p2,2024-03-02,,4,8192\nnever-ran,p2,NULL,NULL,1,"
                "512\n",
        };

        for (size_t i = 0; i < ELEMENTSOF(exports); i++) {
                _cleanup_trace_ Trace *trace = read_well(exports[i], NULL, NULL);

                assert_int_equal(trace->vms->len, 2);
                assert_vm(trace, 0, (TraceVm){ "u1", "p1", { 2, 4 * GIB }, true, 0, 8 * USEC_PER_DAY });
                assert_vm(trace,
                          1,
                          (TraceVm){ "u2", "p2", { 4, 8 * GIB }, true, USEC_PER_DAY, USEC_INFINITY });
        }
}

TEST(beside_larsds_own_names_novas_are_extra_columns) {
        _cleanup_trace_ Trace *trace = read_well(
                "uuid,project_id,memory_mb,vm,start,end,vcpus,memory_mib\nu,p,1,a,5,9,1,512\n", NULL, NULL);

        assert_vm(trace, 0, (TraceVm){ "a", "", { 1, 512 * MIB }, true, 5 * SEC, 9 * SEC });
}

TEST(another_table_of_eleven_columns_is_not_taken_for_a_vmtable) {
        static const char *const texts[] = {
                NOVA_FIRST,
                "u1,p1,web,2,4096,1709251200,1709942400,deleted,n1,20,10\n",
                "name,owner,os,cores,ram,born,died,state,node,disk,swap\na,o,x,2,4096,100,900,up,n1,20,10\n",
                "name,owner,os,created,deleted,a,b,c,d,cores,ram_mb\na,o,x,100,900,1,1,1,up,2,128\n",
        };

        for (size_t i = 0; i < ELEMENTSOF(texts); i++)
                assert_null(read_texts(texts[i], NULL, NULL, NULL));
}

TEST(a_header_with_unknown_names_is_told_what_it_lacks_and_has) {
        static const char *const cases[][2] = {
                { "name,born,died,cores,ram\na,1,2,1,512\n",
                  ":1: the header has no columns vm, start, end, vcpus, memory_mib; it has name, born, "
                  "died, cores, ram." },
                { "Our VMs, by start, in spring\nname;born;died;vCPUs;ram\na;1;2;1;512\n",
                  ":2: the header has no columns vm, start, end, memory_mib; it has name, born, died, "
                  "vCPUs, ram." },
                { "uuid,created_at,vcpus,ram\n",
                  ":1: the header has no columns end, memory_mib; it has uuid, created_at, vcpus, ram." },
        };
        Error error;

        for (size_t i = 0; i < ELEMENTSOF(cases); i++) {
                assert_null(read_texts(cases[i][0], NULL, NULL, &error));
                assert_contains(error.message, cases[i][1]);
        }
        assert_null(read_texts(CLEAN, NULL, "vm,when,load\nci,900,5\n", &error));
        assert_contains(error.message,
                        ":1: the header has no columns time, cpu_percent; it has vm, when, load.");
}

TEST(the_stays_of_a_vm_in_several_files_are_one_life) {
        _cleanup_trace_ Trace *trace =
                read_well(HEADER "a,100,500,1,512,g\nb,200,300,1,512,g\nb#2,900,950,1,512,g\n",
                          HEADER "a,101,,1,512,g\nb,900,990,1,512,g\nb#2,2000,,1,512,g\n",
                          NULL);
        Resources size = { 1, 512 * MIB };

        assert_int_equal(trace->vms->len, 4);
        assert_vm(trace, 0, (TraceVm){ "a", "g", size, true, 100 * SEC, USEC_INFINITY });
        assert_vm(trace, 1, (TraceVm){ "b", "g", size, true, 200 * SEC, 300 * SEC });
        assert_vm(trace, 2, (TraceVm){ "b#2", "g", size, true, 900 * SEC, 990 * SEC });
        assert_vm(trace, 3, (TraceVm){ "b#3", "g", size, true, 2000 * SEC, USEC_INFINITY });
}

TEST(two_vms_with_one_id_in_two_files_are_an_error) {
        Error error;

        assert_null(read_texts(HEADER "a,100,5000,1,512,\n", HEADER "a,2000,9000,1,512,\n", NULL, &error));
        assert_contains(error.message, ":2: a is repeated");
}

TEST(readings_are_sorted_and_kept_only_for_running_vms) {
        _cleanup_trace_ Trace *trace = read_well(
                CLEAN, NULL, "VM;Time;CPU percent\nci;900;12,5%\nold;300;50\nci;2000;1\nnone;5;1\n");
        const CpuReading *readings = &g_array_index(trace->readings, CpuReading, 0);

        assert_int_equal(trace->readings->len, 2);
        assert_int_equal(readings[0].vm, 0);
        assert_int_equal(readings[0].time_usec, 300 * SEC);
        assert_near(readings[1].share, 0.125, 0);
}

TEST(the_lower_bound_follows_the_scarcer_resource) {
        _cleanup_trace_ Trace *trace =
                read_well(HEADER "a,0,100,40,1024,\nb,50,300,40,1024,\nc,200,400,1,262144,\n", NULL, NULL);

        /* One host for 50 s, two for vCPUs until 100, one until 200, two for memory until 300, and one. */
        assert_near(trace_lower_bound_seconds(trace, ROOM), 50 + 2 * 50 + 100 + 2 * 100 + 100, 1e-9);
}

#define EPOCH_USEC (1800000000 * SEC)

static void add_life(GPtrArray **lives, const char *id, int born, int arrived, int left, Ending ending) {
        Life *life = record_new(&life_schema);

        *life = (Life){ .vm_id = xstrdup(id),
                        .name = xstrdup("=cmd(\"a\",b)"),
                        .group = xstrdup("é; x"),
                        .size = { 2, GIB },
                        .age_known = true,
                        .born_usec = EPOCH_USEC + (usec_t) born * SEC,
                        .arrived_usec = EPOCH_USEC + (usec_t) arrived * SEC,
                        .left_usec = EPOCH_USEC + (usec_t) left * SEC,
                        .ending = ending };
        list_append(lives, life);
}

static char *export(const GPtrArray *lives) {
        char *text = NULL;
        size_t size;
        FILE *file = open_memstream(&text, &size);

        export_write_csv(file, lives);
        assert_int_equal(fclose(file), 0);
        return text;
}

TEST(exports_of_two_hosts_read_back_as_the_fleets_history) {
        _cleanup_list_ GPtrArray *first = NULL, *second = NULL;

        add_life(&first, "back", 1000, 3000, 0, ENDING_NONE);
        add_life(&first, "back", 1000, 1000, 2000, ENDING_MIGRATED);
        add_life(&first, "old", 0, 500, 2500, ENDING_MIGRATED);
        add_life(&first, "twice", 600, 600, 700, ENDING_EXITED);
        add_life(&first, "twice", 5000, 5000, 6000, ENDING_EXITED);
        add_life(&second, "back", 1000, 2000, 3000, ENDING_MIGRATED);
        add_life(&second, "old", 0, 2500, 4000, ENDING_EXITED);

        _cleanup_free_ char *a = export(first), *b = export(second);
        _cleanup_trace_ Trace *trace = read_well(a, b, NULL);
        Resources size = { 2, GIB };

        assert_contains(a, "back,1800001000,,2,1024,\"é; x\",\"'=cmd(\"\"a\"\",b)\"\n");
        assert_int_equal(trace->vms->len, 4);
        assert_vm(trace, 0, (TraceVm){ "old", "é; x", size, false, 0, 4000 * SEC });
        assert_vm(trace, 1, (TraceVm){ "twice", "é; x", size, true, 600 * SEC, 700 * SEC });
        assert_vm(trace, 2, (TraceVm){ "back", "é; x", size, true, 1000 * SEC, USEC_INFINITY });
        assert_vm(trace, 3, (TraceVm){ "twice#2", "é; x", size, true, 5000 * SEC, 6000 * SEC });
}

#define DECLARING "vm,start,end,vcpus,memory_mib,declared_end\n"

TEST(a_declared_end_is_a_time_or_permanent_and_does_not_lengthen_the_trace) {
        static const char *const spellings[] = {
                DECLARING "old,,300,1,1,600\nci,60,120,1,1,7260\ndb,70,,1,1,permanent\nweb,80,,1,1,\n",
                "Declared End;vm;start;end;vcpus;memory_mib\n2025-01-31 14:10;old;;2025-01-31 14:05;1;1\n"
                "2025-01-31 16:01;ci;2025-01-31 14:01;2025-01-31 14:02;1;1\n"
                "Permanent;db;2025-01-31 14:01:10;;1;1\nNULL;web;2025-01-31 14:01:20;;1;1\n",
        };
        Error error;

        for (size_t i = 0; i < ELEMENTSOF(spellings); i++) {
                _cleanup_trace_ Trace *trace = read_well(spellings[i], NULL, NULL);

                assert_int_equal(trace_vm(trace, 0)->declared_usec, 600 * SEC);
                assert_int_equal(trace_vm(trace, 1)->declared_usec, 7200 * SEC);
                assert_int_equal(trace_vm(trace, 2)->declared_usec, USEC_INFINITY);
                assert_int_equal(trace_vm(trace, 3)->declared_usec, 0);
                assert_int_equal(trace->end_usec, 300 * SEC);
        }
        assert_null(read_texts(DECLARING "ci,600,700,1,1,100\n", NULL, NULL, &error));
        assert_contains(error.message, "before its start");
        assert_null(read_texts(DECLARING "ci,600,700,1,1,forever\n", NULL, NULL, &error));
        assert_contains(error.message, "or permanent");
}

TEST(an_export_keeps_the_declarations) {
        _cleanup_list_ GPtrArray *lives = NULL;

        add_life(&lives, "ci", 600, 600, 700, ENDING_EXITED);
        add_life(&lives, "db", 610, 610, 0, ENDING_NONE);
        add_life(&lives, "web", 620, 620, 0, ENDING_NONE);
        ((Life *) lives->pdata[0])->declared =
                (Declaration){ EPOCH_USEC + 600 * SEC, EPOCH_USEC + 900 * SEC };
        ((Life *) lives->pdata[1])->declared = (Declaration){ EPOCH_USEC + 610 * SEC, USEC_INFINITY };

        _cleanup_free_ char *text = export(lives);
        _cleanup_trace_ Trace *trace = read_well(text, NULL, NULL);
        assert_int_equal(trace_vm(trace, 0)->declared_usec, 300 * SEC);
        assert_int_equal(trace_vm(trace, 1)->declared_usec, USEC_INFINITY);
        assert_int_equal(trace_vm(trace, 2)->declared_usec, 0);
}

static void assert_refused(const char *path, const char *words) {
        Trace *trace = NULL;
        Error error;

        assert_true(trace_read(&path, 1, NULL, ROOM, &trace, &error) < 0);
        assert_contains(error.message, words);
}

/* gzip's members can be joined, so this unpacks to 8 GiB and takes no time to make. */
static char *write_bomb(const char *piece) {
        g_autoptr(GString) text = g_string_new(NULL), bomb = g_string_new(NULL);
        _cleanup_file_ char *path = write_text("");
        g_autofree char *member = NULL;
        size_t size;

        while (text->len < MIB)
                g_string_append(text, piece);
        gzFile file = gzopen(path, "w");
        assert_int_equal(gzwrite(file, text->str, text->len), text->len);
        assert_int_equal(gzclose(file), Z_OK);
        assert_true(g_file_get_contents(path, &member, &size, NULL));

        for (int i = 0; i < 8 * 1024; i++)
                g_string_append_len(bomb, member, (gssize) size);
        return write_bytes(bomb->str, bomb->len);
}

TEST(a_bomb_or_an_endless_line_is_refused_before_it_fills_the_memory) {
        _cleanup_file_ char *line = write_bomb(","), *rows = write_bomb("a,1,2,1,512,\n");
        g_autoptr(GString) row = g_string_new(HEADER);

        assert_refused("/dev/zero", "is not text");
        assert_refused(line, ":1: the row is longer than 1M");
        assert_refused(rows, "unpacks to over 100 times its size");

        while (row->len < 4 * MIB)
                g_string_append(row, "\"a cell that goes on\nin the next line\",");
        _cleanup_file_ char *quoted = write_text(row->str);
        assert_refused(quoted, ":2: the row is longer than 1M");
}

TEST(a_file_beyond_the_limit_is_refused_unread) {
        _cleanup_file_ char *path = write_text(HEADER);

        assert_int_equal(truncate(path, 4 * GIB + 1), 0);
        assert_refused(path, "holds more than 4G of text");
}

TEST(thousands_of_runs_of_one_vm_on_two_hosts_are_merged) {
        g_autoptr(GString) even = g_string_new(HEADER), odd = g_string_new(HEADER);
        Error error;

        for (int run = 0; run < 6000; run++)
                g_string_append_printf(run % 2 ? odd : even,
                                       "ci#%d,%d,%d,1,512,\n",
                                       2 + run / 2,
                                       600 * run,
                                       600 * run + 60);

        _cleanup_trace_ Trace *trace = read_texts(even->str, odd->str, NULL, &error);
        assert_int_equal(trace->vms->len, 6000);
        assert_string_equal(trace_vm(trace, 5999)->id, "ci#6001");
}

TEST(a_vmtable_may_have_a_header_that_only_numbers_its_columns) {
        static const char *const headers[] = {
                "0,1,2,3,4,5,6,7,8,9,10",
                "1,2,3,4,5,6,7,8,9,10,11",
                "V1,V2,V3,V4,V5,V6,V7,V8,V9,V10,V11",
                "Column1,Column2,Column3,Column4,Column5,Column6,Column7,Column8,Column9,Column10,Column11",
                "c00,c01,c02,c03,c04,c05,c06,c07,c08,c09,c10",
                "A,B,C,D,E,F,G,H,I,J,K",
        };
        const char *rows = "v1,s,d,300,600,90,10,50,Unknown,2,4\nv2,s,d,600,900,90,10,50,Unknown,2,4\n";
        Error error;

        for (size_t i = 0; i < ELEMENTSOF(headers); i++) {
                _cleanup_free_ char *text = xasprintf("%s\n%s", headers[i], rows);
                _cleanup_trace_ Trace *trace = read_well(text, NULL, NULL);

                assert_int_equal(trace->vms->len, 2);
                assert_vm(trace, 0, (TraceVm){ "v1", "s", { 2, 4 * GIB }, true, 300 * SEC, 600 * SEC });
        }

        _cleanup_free_ char *named = xasprintf("n1,owner,rack,disk,net,p50,p90,p95,kind,x86,ipv4\n%s", rows);
        assert_null(read_texts(named, NULL, NULL, &error));
        assert_contains(error.message, "the header has no columns vm, start, end, vcpus, memory_mib");
}

static Error last_warning;

static void note_warning(_unused_ int priority, const char *message) {
        error_format(&last_warning, "%s", message);
}

TEST(dates_that_are_plain_numbers_stay_seconds_with_a_warning) {
        static const char *const cases[][2] = {
                { "20171120,20171128", "span only 8s. If they are dates such as 20250131" },
                { "20171231,20180101", "dates such as 20250131" },
                { "43059.5,43067.5", "span only 8s. If they are a spreadsheet's day numbers" },
                { "0,43067", "" },
                { "36000,50400", "" },
                { "20000000,20400000", "" },
                { "1970-01-01T12:00:00Z,1970-01-01T12:00:08Z", "" },
        };

        log_set_sink(note_warning);
        for (size_t i = 0; i < ELEMENTSOF(cases); i++) {
                _cleanup_free_ char *text = xasprintf(HEADER "a,%s,1,512,\n", cases[i][0]);

                last_warning = (Error){ 0 };
                trace_free(read_well(text, NULL, NULL));
                assert_contains(last_warning.message, cases[i][1]);
                assert_int_equal(isempty(last_warning.message), isempty(cases[i][1]));
        }
        log_set_sink(NULL);
}

int main(void) {
        const struct CMUnitTest tests[] = {
                cmocka_unit_test(every_spelling_gives_the_same_trace),
                cmocka_unit_test(utf16_gives_the_same_trace),
                cmocka_unit_test(gzip_is_read_whole_or_not_at_all),
                cmocka_unit_test(what_is_ambiguous_or_impossible_is_named_with_its_line),
                cmocka_unit_test(a_vmtable_has_vms_that_began_before_it_and_outlast_it),
                cmocka_unit_test(a_vmtable_may_have_a_title_and_a_header_that_agrees_with_it),
                cmocka_unit_test(novas_names_are_known),
                cmocka_unit_test(beside_larsds_own_names_novas_are_extra_columns),
                cmocka_unit_test(another_table_of_eleven_columns_is_not_taken_for_a_vmtable),
                cmocka_unit_test(a_header_with_unknown_names_is_told_what_it_lacks_and_has),
                cmocka_unit_test(the_stays_of_a_vm_in_several_files_are_one_life),
                cmocka_unit_test(two_vms_with_one_id_in_two_files_are_an_error),
                cmocka_unit_test(readings_are_sorted_and_kept_only_for_running_vms),
                cmocka_unit_test(the_lower_bound_follows_the_scarcer_resource),
                cmocka_unit_test(exports_of_two_hosts_read_back_as_the_fleets_history),
                cmocka_unit_test(a_bomb_or_an_endless_line_is_refused_before_it_fills_the_memory),
                cmocka_unit_test(a_file_beyond_the_limit_is_refused_unread),
                cmocka_unit_test(thousands_of_runs_of_one_vm_on_two_hosts_are_merged),
                cmocka_unit_test(a_vmtable_may_have_a_header_that_only_numbers_its_columns),
                cmocka_unit_test(dates_that_are_plain_numbers_stay_seconds_with_a_warning),
                cmocka_unit_test(a_declared_end_is_a_time_or_permanent_and_does_not_lengthen_the_trace),
                cmocka_unit_test(an_export_keeps_the_declarations),
        };

        return cmocka_run_group_tests(tests, NULL, NULL);
}
