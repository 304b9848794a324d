/* SPDX-License-Identifier: LGPL-2.1-or-later */

/* Looks for VMs that run on two hosts. Agents raise the alarm for their own peers, so this adds the pairs
 * of hosts that aren't peers. */

#include "policy/host/duplicates.h"
#include "base/alloc.h"
#include "cli/client/fleet.h"
#include "cli/doctor/checks.h"

/* At the end of a migration, two hosts list the VM for less than this. */
#define RECHECK_DELAY_USEC (3 * USEC_PER_SEC)

static bool are_peers(const QueriedHost *a, const QueriedHost *b) {
        return text_has_word(a->shown->peer_names, b->name);
}

/* Finds the VMs that run on two hosts which aren't peers. Returns a table from each VM's id to a message. */
static GHashTable *find_distant_copies(const FleetQuery *fleet) {
        g_autoptr(GHashTable) holders = g_hash_table_new(g_str_hash, g_str_equal);
        GHashTable *found = g_hash_table_new_full(g_str_hash, g_str_equal, free, free);

        LIST_FOREACH(QueriedHost, host, fleet->hosts)
                LIST_FOREACH(const ShownVm, vm, host->records) {
                        if (vm->paused || isempty(vm->id))
                                continue;

                        const QueriedHost *other = g_hash_table_lookup(holders, vm->id);
                        if (!other)
                                g_hash_table_insert(holders, vm->id, host);
                        else if (other != host && !are_peers(other, host))
                                g_hash_table_insert(
                                        found,
                                        xstrdup(vm->id),
                                        xasprintf("%s is running on %s and on %s. Two running copies "
                                                  "can corrupt its disks.",
                                                  strempty(vm->name),
                                                  other->name,
                                                  host->name));
                }
        return found;
}

/* Reports those that are still there after a pause and are not in `alarms`, and returns how many. */
static size_t check_distant_copies(Doctor *doctor, FleetQuery *fleet, const GPtrArray *alarms) {
        g_autoptr(GHashTable) first = find_distant_copies(fleet);
        const char *vm_id, *sentence;
        GHashTableIter iterator;
        size_t count = 0;

        LIST_FOREACH(const Duplicate, alarm, alarms)
                g_hash_table_remove(first, strempty(alarm->vm_id));
        if (g_hash_table_size(first) == 0)
                return 0;

        g_usleep(RECHECK_DELAY_USEC);
        fleet_query_ask(fleet, "ListVMs", NULL);
        g_autoptr(GHashTable) second = find_distant_copies(fleet);

        g_hash_table_iter_init(&iterator, first);
        while (g_hash_table_iter_next(&iterator, (void **) &vm_id, (void **) &sentence)) {
                if (!streq(sentence, g_hash_table_lookup(second, vm_id)))
                        continue;

                _cleanup_free_ char *remedy = xasprintf(
                        "Unless a post-copy migration is under way, decide which copy to keep, and run "
                        "\"virsh destroy %s\" on the other host.",
                        vm_id);
                doctor_note(doctor, "duplicates", RESULT_FAILURE, remedy, "%s", sentence);
                count++;
        }
        return count;
}

/* An alarm's detail ends with its remedy. */
void doctor_note_duplicates(Doctor *doctor, const GPtrArray *alarms) {
        LIST_FOREACH(const Duplicate, alarm, alarms)
                doctor_note(doctor, "duplicates", RESULT_FAILURE, NULL, "%s", strempty(alarm->detail));
}

void doctor_check_duplicates(Doctor *doctor, FleetQuery *fleet) {
        _cleanup_list_ GPtrArray *alarms = fleet_query_duplicates(fleet);
        size_t answered = 0;

        doctor_note_duplicates(doctor, alarms);
        if (check_distant_copies(doctor, fleet, alarms) > 0 || alarms)
                return;

        LIST_FOREACH(const QueriedHost, host, fleet->hosts)
                answered += !host->error;
        doctor_note(doctor,
                    "duplicates",
                    RESULT_OK,
                    NULL,
                    "No VM is known to be active on two hosts; %zu of %zu answered.",
                    answered,
                    list_length(fleet->hosts));
}
