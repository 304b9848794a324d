/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Builds each host's roster from its domains, and copies it to the peers. */

#include "tests/fleet/rosters.h"

#include "base/alloc.h"
#include "policy/host/duplicates.h"
#include "policy/recovery/restart.h"
#include "tests/fleet/daemon.h"
#include "tests/fleet/links.h"
#include "tests/fleet/observe.h"

#define SEND_USEC (250 * USEC_PER_MSEC)

static const RosterEntry *find_entry(const Roster *roster, const char *vm_id) {
        LIST_FOREACH(const RosterEntry, entry, roster ? roster->entries : NULL)
                if (streq(entry->vm_id, vm_id))
                        return entry;
        return NULL;
}

static RestartFacts *
facts_new(const TestDomain *domain, const RosterEntry *entry, const VmManifest *manifest) {
        RestartFacts *facts = record_new(&restart_facts_schema);

        *facts = (RestartFacts){ .definition_hash = text_hash(manifest->definition),
                                 .size = manifest->size,
                                 .persistent = manifest->persistent,
                                 .autostart = manifest->autostart,
                                 .saved = domain->saved,
                                 .has_snapshots = domain->definition.has_snapshot,
                                 .needs = list_copy(domain->vm->needs) };
        restart_complete_facts(domain->host->agent, entry, NULL, NULL, facts);
        return facts;
}

static RosterEntry *entry_new(const TestDomain *domain, const RosterEntry *old) {
        _cleanup_record_ VmManifest *manifest = test_manifest_new(domain);
        RosterEntry *entry = record_new(&roster_entry_schema);
        bool active = test_domain_is_active(domain);

        *entry = (RosterEntry){
                xstrdup(manifest->vm_id), xstrdup(manifest->name), active, xstrdup(manifest->definition)
        };
        if (active)
                entry->state = domain->executing              ? ROSTER_RUNNING
                               : domain->state == COPY_PAUSED ? ROSTER_PAUSED
                                                              : ROSTER_MOVING;

        /* The daemon leaves a VM alone while it is being migrated. */
        if (entry->state != ROSTER_MOVING)
                entry->restart = facts_new(domain, entry, manifest);
        else if (old)
                entry->restart = record_ref(old->restart);
        return entry;
}

void test_roster_update(TestHost *host) {
        if (!host->fleet->links_watched || !host->connected)
                return;

        _cleanup_record_ Roster *old = record_ref(host->roster), *roster = record_new(&roster_schema);
        LIST_FOREACH(const TestVm, vm, host->fleet->vms) {
                const TestDomain *domain = test_domain(host, vm);

                if (test_domain_is_active(domain) || domain->definition.exists)
                        list_append(&roster->entries, entry_new(domain, find_entry(old, vm->name)));
        }
        if (record_equal(roster, old))
                return;

        record_assign(&host->roster, roster);
        test_roster_send_soon(host);
        LIST_FOREACH(const TestVm, vm, host->fleet->vms) {
                const RosterEntry *entry = find_entry(roster, vm->name);

                if (!record_equal(entry, find_entry(old, vm->name)))
                        test_daemon_tell(host, (Event){ EVENT_ROSTER_ENTRY, vm->name, .record = entry });
        }
}

void test_roster_flush(TestHost *host, TestHost *peer) {
        if (!host->links[peer->index].roster_unsent || !host->roster || !test_link_is_open(host, peer))
                return;

        _cleanup_record_ Roster *roster = record_new(&roster_schema);
        LIST_FOREACH(const RosterEntry, own, host->roster->entries) {
                RosterEntry *entry = record_copy(own);

                entry->state = duplicates_own_state(host->agent, own->vm_id, own->state);
                list_append(&roster->entries, entry);
        }
        host->links[peer->index].roster_unsent = false;
        record_assign(&peer->links[host->index].roster, roster);
        test_daemon_tell(peer, (Event){ EVENT_MESSAGE, .peer = host->name, .record = roster });
}

static void on_send_due(TestFleet *fleet, const TestEvent *event) {
        LIST_FOREACH(TestHost, peer, fleet->hosts)
                test_roster_flush(event->host, peer);
}

void test_roster_send_soon(TestHost *host) {
        if (!host->fleet->links_watched)
                return;

        LIST_FOREACH(const TestHost, peer, host->fleet->hosts)
                host->links[peer->index].roster_unsent = peer != host;
        test_schedule(
                host->fleet, SEND_USEC + test_fleet_latency(host->fleet), (TestEvent){ on_send_due, host });
}

void test_roster_move_changed(TestHost *host, const Move *move) {
        const TestHost *source = test_fleet_find_host(host->fleet, move->peer);
        Roster **stored = source ? &host->links[source->index].roster : NULL;
        const RosterEntry *entry = stored ? find_entry(*stored, move->vm_id) : NULL;

        test_roster_send_soon(host);
        if (!move_has_brought_vm(move) || !entry || !entry->running)
                return;

        _cleanup_record_ Roster *roster = record_copy(*stored);
        g_ptr_array_remove(roster->entries, (void *) entry);
        record_assign(stored, roster);
}

static void on_read(_unused_ TestFleet *fleet, const TestEvent *event) {
        const Roster *stored = event->host->links[event->peer->index].roster;
        _cleanup_record_ Roster *roster = stored ? record_ref(stored) : record_new(&roster_schema);

        if (test_daemon_awaits(event))
                test_daemon_tell(event->host,
                                 (Event){ EVENT_ROSTER_READ,
                                          .peer = event->peer->name,
                                          .record = roster,
                                          .id = event->token });
}

void test_roster_read(TestHost *host, const char *peer, uint64_t token) {
        test_schedule(host->fleet,
                      test_fleet_latency(host->fleet),
                      (TestEvent){ on_read,
                                   host,
                                   test_fleet_find_host(host->fleet, peer),
                                   .agent_run = host->agent_run,
                                   .token = token });
}
