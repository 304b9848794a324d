/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* The whole daemon on libvirt's test driver, whose state all connections of a process share. */

#include <inttypes.h>
#include <stdatomic.h>
#include <unistd.h>

#include "agent/daemon.h"
#include "agent/libvirt/connections.h"
#include "agent/libvirt/domain-xml.h"
#include "agent/log/journal.h"
#include "agent/loop/clock.h"
#include "base/log.h"
#include "dbus/records/shown.h"
#include "policy/agent.h"
#include "policy/lifetime/lifetimes.h"
#include "policy/rules/limits.h"
#include "tests/unit/caps.h"
#include "tests/unit/loop.h"

/* While libvirt is slow no timer takes longer, so that patience runs out at once. */
#define HURRIED_USEC (50 * USEC_PER_MSEC)

static char *scratch;
static sd_event *loop;
static Daemon *larsd;
static virConnectPtr connection;
static atomic_bool libvirt_is_slow;
static _Atomic time_t date_set_by_seconds;

/* The linker's --wrap sends the code under test here. */
char *__real_virDomainGetXMLDesc(virDomainPtr domain, unsigned flags);
char *__wrap_virDomainGetXMLDesc(virDomainPtr domain, unsigned flags);
void __real_timer_set(sd_event_source *timer, usec_t at_usec);
void __wrap_timer_set(sd_event_source *timer, usec_t at_usec);
int __real_clock_gettime(clockid_t clock, struct timespec *ret);
int __wrap_clock_gettime(clockid_t clock, struct timespec *ret);

int __wrap_clock_gettime(clockid_t clock, struct timespec *ret) {
        int r = __real_clock_gettime(clock, ret);

        if (clock == CLOCK_REALTIME)
                ret->tv_sec += date_set_by_seconds;
        return r;
}

char *__wrap_virDomainGetXMLDesc(virDomainPtr domain, unsigned flags) {
        while (libvirt_is_slow)
                g_usleep(USEC_PER_MSEC);
        return __real_virDomainGetXMLDesc(domain, flags);
}

void __wrap_timer_set(sd_event_source *timer, usec_t at_usec) {
        bool hurries = libvirt_is_slow && at_usec != USEC_INFINITY;

        __real_timer_set(timer, hurries ? MIN(at_usec, clock_now() + HURRIED_USEC) : at_usec);
}

static void launch(const char *lines) {
        _cleanup_free_ char *text =
                xasprintf("[Agent]\nLibvirtURI=test:///default\nStateDirectory=%s\n%s", scratch, lines);
        _cleanup_record_ Config *config = NULL;

        assert_true(g_file_set_contents("larsd.conf", text, -1, NULL));
        assert_int_equal(config_load("larsd.conf", &config, NULL), 0);
        assert_int_equal(daemon_new(loop, "larsd.conf", config, &larsd, NULL), 0);
}

static void start(const char *lines) {
        launch(lines);
        run_until(loop, daemon_agent(larsd)->host_up);
        if (!connection)
                connection = virConnectOpen("test:///default");
}

static void stop(void) {
        assert_true(daemon_stop(larsd));
        daemon_free(TAKE_PTR(larsd));
}

static void create(const char *name, const char *metadata) {
        _cleanup_free_ char *xml =
                xasprintf("<domain type='test'><name>%s</name><metadata>%s</metadata>"
                          "<memory unit='MiB'>64</memory><os><type>hvm</type></os></domain>",
                          name,
                          metadata);
        _cleanup_(virDomainFreep) virDomainPtr domain = virDomainCreateXML(connection, xml, 0);

        assert_non_null(domain);
}

static const Vm *await_vm(const char *name) {
        run_until(loop, agent_vm_by_name(daemon_agent(larsd), name));
        return agent_vm_by_name(daemon_agent(larsd), name);
}

static void destroy(const char *name) {
        _cleanup_(virDomainFreep) virDomainPtr domain = virDomainLookupByName(connection, name);

        assert_int_equal(virDomainDestroy(domain), 0);
        if (larsd)
                run_until(loop, !agent_vm_by_name(daemon_agent(larsd), name));
}

static void create_born(const char *name, usec_t born_usec) {
        _cleanup_free_ char *state =
                xasprintf("<l:state xmlns:l='" METADATA_STATE "' born='%" PRIu64 "'/>", born_usec);

        create(name, state);
}

static bool has_birth_recorded(const char *name) {
        _cleanup_(virDomainFreep) virDomainPtr domain = virDomainLookupByName(connection, name);
        _cleanup_free_ char *xml = virDomainGetXMLDesc(domain, 0);

        return strstr(xml, METADATA_STATE);
}

TEST(a_vm_that_is_found_running_has_the_age_in_its_metadata_or_none) {
        usec_t born_usec = clock_now() - 3 * USEC_PER_DAY;

        start("");
        stop();
        create_born("traveller", born_usec);
        create("stranger", "");
        start("");

        assert_true(await_vm("traveller")->life.age_known);
        assert_int_equal(await_vm("traveller")->life.born_usec, born_usec);
        assert_false(await_vm("stranger")->life.age_known);
}

TEST(a_vm_that_is_made_from_anothers_xml_is_newborn) {
        start("");
        usec_t before_usec = clock_now();
        create_born("clone", before_usec - 3 * USEC_PER_DAY);

        const Vm *vm = await_vm("clone");
        assert_true(vm->life.age_known);
        assert_in_range(vm->life.born_usec, before_usec, clock_now());
}

static atomic_uint unit_warnings;

static void count_unit_warnings(_unused_ int priority, const char *message) {
        if (strstr(message, "of web, ShutdownTimeout=6M is read with M as minutes"))
                unit_warnings++;
}

TEST(a_capital_m_in_metadata_is_minutes_with_a_warning) {
        log_set_sink(count_unit_warnings);
        log_set_max_priority(LOG_WARNING);
        start("");
        create("web", "<l:settings xmlns:l='" METADATA_SETTINGS "' ShutdownTimeout='6M'/>");

        const Vm *vm = await_vm("web");
        log_set_max_priority(LOG_ERR);
        assert_int_equal(vm->settings->shutdown_timeout_usec, 6 * USEC_PER_MINUTE);
        assert_null(vm->settings_error);
        assert_int_equal(unit_warnings, 1);
}

TEST(only_an_acting_agent_writes_to_a_vm) {
        start("");
        create("web", "");
        await_vm("web");
        stop(); /* which waits for the workers */
        assert_false(has_birth_recorded("web"));

        start("Mode=act");
        run_until(loop, has_birth_recorded("web"));
}

static bool is_set(char *const *answer) {
        return *answer;
}

static void on_lives(void *userdata, const GPtrArray *rows, _unused_ const char *failure) {
        GString *text = g_string_new(NULL);

        LIST_FOREACH(const StoredRow, row, rows) {
                const Life *life = row->record;

                if (!streq(life->name, "test")) /* the driver's own */
                        g_string_append_printf(
                                text, "%s:%s ", life->name, name_of(&ending_names, (int) life->ending));
        }
        *(char **) userdata = g_string_free(text, false);
}

TEST(an_end_that_nobody_saw_is_no_exit) {
        static const char *const names[] = { "seen", "unseen", "running" };
        g_autofree char *lives = NULL;

        start("");
        for (size_t i = 0; i < ELEMENTSOF(names); i++) {
                create(names[i], "");
                await_vm(names[i]);
        }
        destroy("seen");
        stop();
        destroy("unseen");
        start("");

        store_query(daemon_store(larsd), TABLE_LIVES, &(RowFilter){ 0 }, on_lives, &lives);
        run_until(loop, is_set(&lives));
        assert_string_equal(lives, "seen:exited unseen:interrupted running:none ");
}

static double chance_of_another_hour(const char *name) {
        const Vm *vm = await_vm(name);

        return lifetime_survival(daemon_agent(larsd), vm, clock_now(), USEC_PER_HOUR);
}

TEST(what_was_learned_survives_a_restart) {
        char name[32];

        start("");
        stop();
        for (int i = 0; i <= 20; i++) {
                (void) snprintf(name, sizeof name, "batch-%02d", i);
                create_born(name, clock_now() - USEC_PER_DAY);
        }
        start("");
        /* With no evidence, a VM lives about as long again. */
        assert_true(chance_of_another_hour("batch-00") > 0.9);

        for (int i = 1; i <= 20; i++) {
                (void) snprintf(name, sizeof name, "batch-%02d", i);
                destroy(name);
        }
        stop();
        start("");
        assert_true(chance_of_another_hour("batch-00") < 0.7);
}

TEST(a_failed_reload_keeps_the_old_configuration) {
        Error error;

        start("[Policy]\nMigrationCost=7min");
        assert_true(
                g_file_set_contents("larsd.conf", "[Policy]\nMigrationCost=9min\nThreshold=high", -1, NULL));
        assert_true(daemon_reload(larsd, &error) < 0);
        assert_contains(error.message, "larsd.conf:3: Threshold=high");
        assert_int_equal(daemon_agent(larsd)->settings->migration_cost_usec, 7 * USEC_PER_MINUTE);
}

static bool lacks(const char *words) {
        _cleanup_list_ GPtrArray *list = NULL;

        health_list_lacks(daemon_health(larsd), &list);
        LIST_FOREACH(const ShownProblem, lack, list)
                if (strstr(lack->message, words))
                        return true;
        return false;
}

TEST(the_host_is_not_up_before_its_vms_are_read) {
        start("");
        stop();
        create("web", "");

        libvirt_is_slow = true;
        launch("");
        run_until(loop, daemon_agent(larsd)->host_up || lacks("slow to describe"));
        assert_false(daemon_agent(larsd)->host_up);

        libvirt_is_slow = false;
        run_until(loop, daemon_agent(larsd)->host_up);
        assert_non_null(agent_vm_by_name(daemon_agent(larsd), "web"));
}

/* --- Setting the date --- */

#define DAY_SECONDS ((time_t) 24 * 3600)

static usec_t wall_now(void) {
        return (usec_t) (g_get_real_time() + date_set_by_seconds * G_USEC_PER_SEC);
}

static void set_time_of_day(int days_ahead, time_t hour) {
        date_set_by_seconds = days_ahead * DAY_SECONDS + hour * 3600 - time(NULL) % DAY_SECONDS;
}

TEST(windows_follow_the_date_as_it_is_set) {
        set_time_of_day(0, 12);
        clock_start();
        start("[Rules]\nMoveWindows=22:00-02:00");
        assert_false(limits_in_window(daemon_agent(larsd), NULL));

        set_time_of_day(365 * 80, 23);
        run_until(loop, limits_in_window(daemon_agent(larsd), NULL));
        set_time_of_day(-3, 4);
        run_until(loop, !limits_in_window(daemon_agent(larsd), NULL));
}

static double age_seconds(const char *name) {
        return usec_to_seconds(clock_now()) - usec_to_seconds(await_vm(name)->life.born_usec);
}

TEST(setting_the_date_ages_no_vm_even_after_a_restart) {
        start("");
        stop();
        create_born("old", wall_now() - USEC_PER_DAY);
        start("");
        create("young", "");
        await_vm("young");

        date_set_by_seconds = 30 * DAY_SECONDS;
        _cleanup_(virDomainFreep) virDomainPtr old = virDomainLookupByName(connection, "old");
        assert_int_equal(virDomainSuspend(old), 0); /* so that its metadata is read again */
        run_until(loop, await_vm("old")->info->paused);
        assert_near(age_seconds("old"), DAY_SECONDS, 600);
        assert_near(age_seconds("young"), 0, 600);

        stop();
        clock_start();
        start("");
        assert_near(age_seconds("young"), 0, 600);
}

static void keep_rows(void *userdata, const GPtrArray *rows, _unused_ const char *failure) {
        *(GPtrArray **) userdata = g_ptr_array_ref((GPtrArray *) rows);
}

TEST(history_and_metadata_are_dated_by_the_wall_clock) {
        _cleanup_list_ GPtrArray *rows = NULL;
        _cleanup_record_ VmInfo *info = NULL;
        const Life *life = NULL;

        start("Mode=act");
        date_set_by_seconds = 30 * DAY_SECONDS;
        usec_t since_usec = wall_now() - USEC_PER_SEC;
        create("web", "");
        run_until(loop, has_birth_recorded("web"));

        _cleanup_(virDomainFreep) virDomainPtr domain = virDomainLookupByName(connection, "web");
        _cleanup_free_ char *xml = virDomainGetXMLDesc(domain, 0);
        assert_int_equal(domain_xml_parse(xml, &info, NULL), 0);
        assert_in_range(info->born_usec, since_usec, wall_now() + USEC_PER_SEC);

        destroy("web");
        store_query(daemon_store(larsd),
                    TABLE_LIVES,
                    &(RowFilter){ .since_usec = since_usec },
                    keep_rows,
                    &rows);
        run_until(loop, rows);
        LIST_FOREACH(const StoredRow, row, rows)
                if (streq(((const Life *) row->record)->name, "web"))
                        life = row->record;
        if (!life)
                abort();
        assert_in_range(life->born_usec, since_usec, life->left_usec);
        assert_in_range(life->left_usec, since_usec, wall_now() + USEC_PER_SEC);
}

/* A point in time that isn't declared with TIME_FIELD would be wrong once the date has been set. */
static void assert_times_are_declared(const Schema *schema) {
        static const char *const others[] = {
                /* Lengths of time */
                "AgeUSec",
                "AmountUSec",
                "BootUSec",
                "DowntimeUSec",
                "DurationUSec",
                "LifetimeUSec",
                "MaxDowntimeUSec",
                "MigrationCostUSec",
                "PredictedDowntimeUSec",
                "PredictedDurationUSec",
                "RemainingP10USec",
                "RemainingP50USec",
                "RemainingP90USec",
                "RestartUSec",
                "SettleUSec",
                "ShutdownTimeoutUSec",
                "WorkUSec",
                /* On the wall clock already */
                "BegunUSec",
                "CertificateExpiresUSec",
                "EndsUSec",
                "HookCalledUSec",
                NULL,
        };

        FIELD_FOREACH(field, schema)
                if (field->schema)
                        assert_times_are_declared(field->schema);
                else if (g_str_has_suffix(field->name, "USec") && !field->is_time &&
                         !g_strv_contains(others, field->name))
                        fail_msg("%s is neither a TIME_FIELD nor listed here", field->name);
}

TEST(every_stored_or_shown_point_in_time_is_declared_as_one) {
        DatabaseTable tables[STORE_TABLE_COUNT];

        store_list_tables(tables);
        /* Peers compare the time of evidence with that of its last version, so it must never go back. */
        for (int table = 0; table < STORE_TABLE_COUNT; table++)
                if (table != TABLE_EVIDENCE)
                        assert_times_are_declared(tables[table].schema);
        assert_times_are_declared(&shown_host_schema);
        assert_times_are_declared(&shown_vm_schema);
        assert_times_are_declared(&shown_move_schema);
        assert_times_are_declared(&shown_job_schema);
}

static int set_up(_unused_ void **state) {
        date_set_by_seconds = 0;
        clock_start();
        scratch = g_dir_make_tmp("larsd-test-XXXXXX", NULL);
        return scratch && chdir(scratch) == 0 ? sd_event_new(&loop) : -1;
}

static int tear_down(_unused_ void **state) {
        libvirt_is_slow = false;
        if (larsd)
                stop();
        (void) virConnectClose(TAKE_PTR(connection)); /* the last one, so the driver forgets its VMs */
        sd_event_unref(loop);
        remove_flat_directory(scratch);
        g_free(scratch);
        return 0;
}

#define DAEMON_TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void) {
        const struct CMUnitTest tests[] = {
                DAEMON_TEST(a_vm_that_is_found_running_has_the_age_in_its_metadata_or_none),
                DAEMON_TEST(a_vm_that_is_made_from_anothers_xml_is_newborn),
                DAEMON_TEST(a_capital_m_in_metadata_is_minutes_with_a_warning),
                DAEMON_TEST(only_an_acting_agent_writes_to_a_vm),
                DAEMON_TEST(an_end_that_nobody_saw_is_no_exit),
                DAEMON_TEST(what_was_learned_survives_a_restart),
                DAEMON_TEST(a_failed_reload_keeps_the_old_configuration),
                DAEMON_TEST(the_host_is_not_up_before_its_vms_are_read),
                DAEMON_TEST(windows_follow_the_date_as_it_is_set),
                DAEMON_TEST(setting_the_date_ages_no_vm_even_after_a_restart),
                DAEMON_TEST(history_and_metadata_are_dated_by_the_wall_clock),
                cmocka_unit_test(every_stored_or_shown_point_in_time_is_declared_as_one),
        };

        (void) setenv("DBUS_SYSTEM_BUS_ADDRESS", "unix:path=no-bus", true);
        (void) setenv("TZ", "UTC", true);
        journal_open();
        journal_set_level(LOG_ERR);
        return cmocka_run_group_tests(tests, NULL, NULL);
}
