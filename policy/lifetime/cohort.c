/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* A cohort is a kind of VM whose lifetimes are counted together. This tracks how far its tables have
 * changed since they were merged or shared. */

#include "policy/lifetime/cohort.h"

#include <math.h>

#include "base/alloc.h"
#include "policy/lifetime/declared.h"

/* Peers get a new copy of a row that has faded to this share. */
#define FADED_SHARE 0.7

/* What a peer's row counts for, in exits, when it holds no new exit. */
#define EXITS_PER_OTHER_CHANGE 0.25

Cohort *cohort_new(const char *name) {
        Cohort *cohort = new0(Cohort, 1);

        cohort->name = xstrdup(name);
        cohort->declared = g_str_has_prefix(name, COHORT_DECLARED);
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

double cohort_exits(const Cohort *cohort, const LifeTable *table) {
        return cohort->declared ? outcomes_exits(table) : life_table_exits(table);
}

void cohort_replace_peer_row(Cohort *cohort, const Evidence *old, const Evidence *row) {
        if (old)
                g_ptr_array_remove_fast(cohort->peer_rows, (void *) old);
        if (row) {
                double exits =
                        cohort_exits(cohort, &row->table) - (old ? cohort_exits(cohort, &old->table) : 0);

                g_ptr_array_add(cohort->peer_rows, (void *) row);
                cohort->new_exits += fmax(fabs(exits), EXITS_PER_OTHER_CHANGE);
        } else
                cohort->new_exits = INFINITY;
}

bool cohort_has_shifted(const Cohort *cohort) {
        return cohort->new_exits > cohort->merged_exits * MERGE_NEW_SHARE;
}

static bool has_outgrown(const Cohort *cohort, const LifeTable *old) {
        return cohort->declared ? outcomes_have_outgrown(&cohort->own, old)
                                : life_table_has_outgrown(&cohort->own, old);
}

bool cohort_needs_sharing(const Cohort *cohort) {
        if (!cohort->changed && cohort->n_vms == 0)
                return false;
        if (!cohort->shared)
                return has_outgrown(cohort, &(LifeTable){ 0 });
        return has_outgrown(cohort, &cohort->shared->table) ||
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
