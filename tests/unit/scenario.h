/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* Lets a unit test describe a scenario in a few lines: these hosts, these VMs, this happens, this must hold.
 * It runs on the fleet of tests/fleet/, with fixed delays and no faults but those that the test sets.
 * tests/fleet/transfer.h says how long a move takes.
 *
 * Hosts are named "a", "b" and so on. Settings are written "Section.Key=value", separated by semicolons.
 * Any function fails the test if the fleet has a violation, such as a host that runs more than its room. */

#include "policy/agent.h"
#include "tests/fleet/fleet.h"
#include "tests/unit/test.h"

#define SECONDS(count) ((count) *USEC_PER_SEC)
#define MINUTES(count) ((count) *USEC_PER_MINUTE)
#define HOURS(count) ((count) *USEC_PER_HOUR)

/* A Monday at midnight. */
#define SCENARIO_START_USEC ((4 + 7 * 2800) * USEC_PER_DAY)

/* Returns a fleet whose agents are up and connected. Unless `settings` say otherwise they are in act mode,
 * and each host has 16 CPUs and room for 16 vCPUs and 64 GiB. */
TestFleet *scenario_new(size_t n_hosts, const char *settings);
/* The same, after test_link_watch(). That makes it slower. */
TestFleet *scenario_new_with_rosters(size_t n_hosts, const char *settings);
/* Declares `fleet`, and frees it at the end of the block. */
#define SCENARIO(...) _cleanup_(test_fleet_freep) TestFleet *fleet = scenario_new(__VA_ARGS__)

/* Lets this much time pass. */
void scenario_run(TestFleet *fleet, usec_t span_usec);

/* --- Looking. A name must exist. --- */

TestHost *scenario_host(const TestFleet *fleet, const char *name);
/* Returns NULL while the host sleeps. */
Agent *scenario_agent(const TestFleet *fleet, const char *host);
TestVm *scenario_vm(const TestFleet *fleet, const char *name);

/* Returns the name of test_vm_host(), or "" for a VM that has ended. */
const char *scenario_where(const TestFleet *fleet, const char *name);
/* Returns how many VMs are active on the host. */
size_t scenario_count(const TestFleet *fleet, const char *host);
/* Returns how many hosts have an active VM. */
size_t scenario_busy_hosts(const TestFleet *fleet);

/* Returns the host that has the VM, or NULL if it has ended. During a migration that is the source, until
 * the source's QEMU ends. */
TestHost *test_vm_host(const TestVm *vm);
/* Returns the host to which libvirt is transferring the VM, or NULL. */
TestHost *test_vm_target(const TestVm *vm);
/* Returns the id of the move that has stamped the VM, or 0. */
uint64_t test_vm_move_id(const TestVm *vm);
/* These return the VM's state on test_vm_host(). */
bool test_vm_is_active(const TestVm *vm);
bool test_vm_is_paused(const TestVm *vm);
bool test_vm_is_saved(const TestVm *vm);

/* --- Hosts --- */

/* Changes the settings of the host, or of all hosts if `name` is NULL. */
void scenario_configure(TestFleet *fleet, const char *name, const char *settings);
/* Stops the host's agent cleanly and starts it again, or boots the host if it sleeps. */
void scenario_restart_agent(TestFleet *fleet, const char *name);

/* --- What people do with libvirt. The host's agent hears of it at once. --- */

/* Defines and starts a new VM. It is a month old, so it is expected to stay. */
TestVm *scenario_start(TestFleet *fleet, const char *host, const char *name, uint64_t vcpus, uint64_t gib);
TestVm *scenario_start_aged(
        TestFleet *fleet, const char *host, const char *name, uint64_t vcpus, uint64_t gib, usec_t age_usec);
/* Tells the agent that the test has changed the VM's size or needs. */
void scenario_report(TestFleet *fleet, const TestVm *vm);
void scenario_set_autostart(TestFleet *fleet, const char *name);
/* Suspends or resumes an active VM. */
void scenario_set_paused(TestFleet *fleet, const char *name, bool paused);
/* Shuts the VM down or saves it. It stays defined. */
void scenario_shut_off(TestFleet *fleet, const char *name, bool saved);
/* Kills the VM's QEMU. It stays defined. */
void scenario_crash(TestFleet *fleet, const char *name);
/* Starts a VM that was shut off. */
void scenario_start_again(TestFleet *fleet, const char *name);
/* Stops the VM and undefines it. */
void scenario_end(TestFleet *fleet, const char *name);
/* Migrates the VM without larsd, and lets time pass until it has arrived. */
void scenario_migrate(TestFleet *fleet, const char *name, const char *target);

/* --- Talking to an agent --- */

/* Gives the host's agent the event, and returns what agent_step() does. `answer` may be NULL. */
int scenario_step(TestFleet *fleet, const char *host, const Event *event, Answer *answer);
/* Makes an operator's request, which must succeed. Returns the id of its job or move. */
uint64_t scenario_ask(TestFleet *fleet,
                      const char *host,
                      Request request,
                      const char *vm,
                      const char *peer,
                      RequestOptions options);
/* Asks for a move, which must be refused with these words: at once, or within five seconds. */
void scenario_refused(TestFleet *fleet, const char *vm, const char *peer, const char *words);
/* Sets a named cost on the VM, for a time, or for good if that is 0. */
void scenario_set_cost(
        TestFleet *fleet, const char *vm, const char *name, usec_t cost_usec, usec_t for_usec);
