/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* A cohort is a kind of VM whose lifetimes are counted together. This tracks how far its tables have
 * changed since they were merged or shared. */

#include "policy/lifetime/cohort.h"

#include <math.h>

#include "base/alloc.h"

/* Peers get a new copy of a row that has faded to this share. */
#define FADED_SHARE 0.7

/* What a peer's row counts for, in exits, when it holds no new exit. */
#define EXITS_PER_OTHER_CHANGE 0.25

Cohort *cohort_new(const char *name) {
        Cohort *cohort = new0(Cohort, 1);

        cohort->name = xstrdup(name);
        return cohort;
}

void cohort_free(void *pointer) {
        Cohort *cohort = pointer;

        record_unref(cohort->shared);
        list_clear(&cohort->peer_rows);
        free(cohort->merged);
        free(cohort->name);
        free(cohort);
}

void cohort_replace_peer_row(Cohort *cohort, const Evidence *old, const Evidence *row) {
        if (old)
                g_ptr_array_remove_fast(cohort->peer_rows, (void *) old);
        if (row) {
                double exits = life_table_exits(&row->table) - (old ? life_table_exits(&old->table) : 0);

                g_ptr_array_add(cohort->peer_rows, (void *) row);
                cohort->new_exits += fmax(fabs(exits), EXITS_PER_OTHER_CHANGE);
        } else
                cohort->new_exits = INFINITY;
}

bool cohort_has_shifted(const Cohort *cohort) {
        return cohort->new_exits > cohort->merged_exits * MERGE_NEW_SHARE;
}

bool cohort_needs_sharing(const Cohort *cohort) {
        if (!cohort->changed && cohort->n_vms == 0)
                return false;
        if (!cohort->shared)
                return life_table_has_outgrown(&cohort->own, &(LifeTable){ 0 });
        return life_table_has_outgrown(&cohort->own, &cohort->shared->table) ||
               (cohort->changed &&
                life_table_weight(&cohort->own) < FADED_SHARE * life_table_weight(&cohort->shared->table));
}

Evidence *cohort_to_row(const Cohort *cohort, usec_t now_usec) {
        Evidence *row = record_new(&evidence_schema);

        row->cohort = xstrdup(cohort->name);
        row->until_usec = MAX(now_usec, cohort->restored_usec);
        row->table = cohort->own;
        return row;
}
