/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Turns a scenario's steps, which are given by names, into calls on the fleet's model. */

#include "tests/unit/scenario.h"

#include "tests/fleet/daemon.h"
#include "tests/fleet/links.h"
#include "tests/fleet/managed-save.h"
#include "tests/fleet/power.h"
#include "tests/fleet/reports.h"
#include "tests/fleet/transfer.h"

static void assert_no_violation(const TestFleet *fleet) {
        if (!isempty(fleet->violation.message))
                fail_msg("%s", fleet->violation.message);
}

static void apply_settings(Settings *settings, const char *text) {
        g_auto(GStrv) lines = g_strsplit(text, ";", -1);
        Error error;

        for (char **line = lines; *line; line++) {
                g_auto(GStrv) parts = g_strsplit_set(g_strstrip(*line), ".=", 3);

                if (settings_set(settings, parts[0], parts[1], parts[2], &error) < 0)
                        fail_msg("%s", error.message);
        }
}

static TestFleet *make_fleet(size_t n_hosts, const char *settings, bool with_rosters) {
        TestFleet *fleet = test_fleet_new(1, SCENARIO_START_USEC);
        _cleanup_record_ Settings *parsed = settings_new();

        apply_settings(parsed, "Agent.Mode=act; Host.VCPUs=16; Host.Memory=64G");
        apply_settings(parsed, settings);
        test_report_in_full(fleet);
        if (with_rosters)
                test_link_watch(fleet);
        for (size_t i = 0; i < n_hosts; i++)
                test_fleet_add_host(fleet, (char[]){ (char) ('a' + i), 0 }, parsed)->info.cpus = 16;
        LIST_FOREACH(TestHost, host, fleet->hosts) {
                test_daemon_start(host);
                test_report_now(host);
        }
        return fleet;
}

TestFleet *scenario_new(size_t n_hosts, const char *settings) {
        return make_fleet(n_hosts, settings, false);
}

TestFleet *scenario_new_with_rosters(size_t n_hosts, const char *settings) {
        return make_fleet(n_hosts, settings, true);
}

void scenario_run(TestFleet *fleet, usec_t span_usec) {
        test_scheduler_run(fleet, span_usec);
        assert_no_violation(fleet);
}

/* --- Looking --- */

TestHost *scenario_host(const TestFleet *fleet, const char *name) {
        TestHost *host = test_fleet_find_host(fleet, name);

        if (!host)
                abort();
        return host;
}

Agent *scenario_agent(const TestFleet *fleet, const char *host) {
        return scenario_host(fleet, host)->agent;
}

TestVm *scenario_vm(const TestFleet *fleet, const char *name) {
        TestVm *vm = test_fleet_find_vm(fleet, name);

        if (!vm)
                abort();
        return vm;
}

/* How good a claim the domain has to be the VM itself: 0 for none. */
static unsigned rank(const TestDomain *domain) {
        if (test_domain_is_active(domain) && domain->state != COPY_ARRIVING)
                return test_domain_is_copy(domain) ? 3 : 4;
        if (domain->definition.exists)
                return domain->ending == ENDING_MIGRATED ? 1 : 2;
        return 0;
}

/* Returns the domain that is the VM itself, or NULL if the VM has ended. */
static TestDomain *find_home(const TestVm *vm) {
        TestDomain *best = vm->domains;

        TEST_DOMAIN_FOREACH(domain, vm->domains)
                if (rank(domain) > rank(best))
                        best = domain;
        return rank(best) > 0 ? best : NULL;
}

static TestDomain *domain_of(const TestFleet *fleet, const char *name) {
        TestDomain *domain = find_home(scenario_vm(fleet, name));

        if (!domain)
                abort();
        return domain;
}

TestHost *test_vm_host(const TestVm *vm) {
        const TestDomain *domain = find_home(vm);

        return domain ? domain->host : NULL;
}

TestHost *test_vm_target(const TestVm *vm) {
        const TestDomain *domain = find_home(vm);

        return domain ? test_transfer_target(domain) : NULL;
}

uint64_t test_vm_move_id(const TestVm *vm) {
        const TestDomain *domain = find_home(vm);

        return domain ? domain->stamp : 0;
}

bool test_vm_is_active(const TestVm *vm) {
        const TestDomain *domain = find_home(vm);

        return domain && test_domain_is_active(domain);
}

bool test_vm_is_paused(const TestVm *vm) {
        const TestDomain *domain = find_home(vm);

        return domain && test_domain_is_active(domain) && !domain->executing;
}

bool test_vm_is_saved(const TestVm *vm) {
        const TestDomain *domain = find_home(vm);

        return domain && domain->saved;
}

const char *scenario_where(const TestFleet *fleet, const char *name) {
        const TestHost *host = test_vm_host(scenario_vm(fleet, name));

        return host ? host->name : "";
}

size_t scenario_count(const TestFleet *fleet, const char *host) {
        size_t count = 0;

        LIST_FOREACH(const TestVm, vm, fleet->vms)
                count += test_vm_is_active(vm) && test_vm_host(vm) == scenario_host(fleet, host);
        return count;
}

size_t scenario_busy_hosts(const TestFleet *fleet) {
        size_t count = 0;

        LIST_FOREACH(const TestHost, host, fleet->hosts)
                count += scenario_count(fleet, host->name) > 0;
        return count;
}

/* --- Hosts --- */

/* Spares the test the wait for libvirt's events. */
static void report(TestHost *host) {
        test_report_now(host);
        assert_no_violation(host->fleet);
}

void scenario_configure(TestFleet *fleet, const char *name, const char *settings) {
        LIST_FOREACH(TestHost, host, fleet->hosts) {
                if (name && !streq(name, host->name))
                        continue;

                _cleanup_record_ Settings *changed = record_copy(host->settings);
                apply_settings(changed, settings);
                record_assign(&host->settings, changed);
                test_daemon_tell(host, (Event){ EVENT_SETTINGS, .record = changed });
        }
}

void scenario_restart_agent(TestFleet *fleet, const char *name) {
        TestHost *host = scenario_host(fleet, name);

        if (host->powered) {
                test_daemon_stop(host);
                test_daemon_start(host);
        } else
                test_power_on(host);
        report(host);
}

/* --- What people do with libvirt --- */

TestVm *scenario_start_aged(TestFleet *fleet,
                            const char *host,
                            const char *name,
                            uint64_t vcpus,
                            uint64_t gib,
                            usec_t age_usec) {
        TestVm *vm = test_fleet_add_vm(fleet, name, (Resources){ vcpus, gib * GIB });
        TestDomain *domain = test_domain(scenario_host(fleet, host), vm);

        vm->born_usec = fleet->now_usec - age_usec;
        domain->definition.exists = true;
        test_domain_boot(domain);
        report(domain->host);
        return vm;
}

TestVm *scenario_start(TestFleet *fleet, const char *host, const char *name, uint64_t vcpus, uint64_t gib) {
        return scenario_start_aged(fleet, host, name, vcpus, gib, 30 * USEC_PER_DAY);
}

void scenario_report(TestFleet *fleet, const TestVm *vm) {
        test_report_domain(domain_of(fleet, vm->name));
}

void scenario_set_autostart(TestFleet *fleet, const char *name) {
        TestDomain *domain = domain_of(fleet, name);

        domain->definition.autostart = true;
        report(domain->host);
}

void scenario_set_paused(TestFleet *fleet, const char *name, bool paused) {
        TestDomain *domain = domain_of(fleet, name);

        /* libvirt would make the call wait for a job. */
        assert_true(test_domain_is_steady(domain));
        if (paused)
                test_domain_pause(domain);
        else
                test_domain_run(domain);
        report(domain->host);
}

/* A paused guest can't shut down, so it is destroyed. */
static void stop(TestDomain *domain) {
        test_domain_end(domain, domain->executing ? STOP_SHUTDOWN : STOP_DESTROYED);
}

void scenario_shut_off(TestFleet *fleet, const char *name, bool saved) {
        TestDomain *domain = domain_of(fleet, name);

        if (saved)
                test_managed_save(domain, true);
        else
                stop(domain);
        report(domain->host);
}

void scenario_crash(TestFleet *fleet, const char *name) {
        TestDomain *domain = domain_of(fleet, name);

        test_domain_end(domain, STOP_CRASHED);
        report(domain->host);
}

void scenario_start_again(TestFleet *fleet, const char *name) {
        TestDomain *domain = domain_of(fleet, name);

        test_managed_start(domain, false);
        report(domain->host);
}

void scenario_end(TestFleet *fleet, const char *name) {
        TestDomain *domain = domain_of(fleet, name);

        if (test_domain_is_active(domain))
                stop(domain);
        domain->saved = false;
        test_domain_undefine(domain);
        report(domain->host);
}

void scenario_migrate(TestFleet *fleet, const char *name, const char *target) {
        TestDomain *source = domain_of(fleet, name);

        test_transfer_by_hand(source, scenario_host(fleet, target));
        while (source->job)
                scenario_run(fleet, 100 * USEC_PER_MSEC);
        assert_string_equal(scenario_where(fleet, name), target);
}

/* --- Talking to an agent --- */

int scenario_step(TestFleet *fleet, const char *host, const Event *event, Answer *answer) {
        assert_non_null(scenario_agent(fleet, host));
        return test_daemon_step(scenario_host(fleet, host), event, answer);
}

uint64_t scenario_ask(TestFleet *fleet,
                      const char *host,
                      Request request,
                      const char *vm,
                      const char *peer,
                      RequestOptions options) {
        Answer answer = { 0 };

        if (scenario_step(fleet,
                          host,
                          &(Event){ EVENT_REQUEST, vm, peer, .options = &options, .request = request },
                          &answer) < 0)
                fail_msg("%s", answer.error.message);
        return answer.job_id != 0 ? answer.job_id : answer.move_id;
}

void scenario_refused(TestFleet *fleet, const char *vm, const char *peer, const char *words) {
        const char *host = scenario_where(fleet, vm);
        Answer answer = { 0 };

        if (scenario_step(
                    fleet, host, &(Event){ EVENT_REQUEST, vm, peer, .request = REQUEST_MOVE }, &answer) >=
            0) {
                scenario_run(fleet, SECONDS(5));
                const Move *move = agent_move(scenario_agent(fleet, host), answer.move_id);

                assert_int_equal(move->outcome, OUTCOME_REFUSED);
                error_format(&answer.error, "%s", move->detail);
        }
        assert_contains(answer.error.message, words);
}

void scenario_set_cost(
        TestFleet *fleet, const char *vm, const char *name, usec_t cost_usec, usec_t for_usec) {
        scenario_ask(fleet,
                     scenario_where(fleet, vm),
                     REQUEST_COST,
                     vm,
                     NULL,
                     (RequestOptions){ for_usec, .cost_name = name, .cost_usec = cost_usec });
}
