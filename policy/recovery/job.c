/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Makes and frees a recovery's job and its items. */

#include "policy/recovery/job.h"

#include "base/alloc.h"

DEFINE_NAMES(recovery_job_state_names,
             [RECOVERY_JOB_SURVEYING] = "asking",
             [RECOVERY_JOB_PLANNING] = "checking",
             [RECOVERY_JOB_FENCING] = "fencing",
             [RECOVERY_JOB_STARTING] = "running",
             [RECOVERY_JOB_PLANNED] = "planned",
             [RECOVERY_JOB_DONE] = "done",
             [RECOVERY_JOB_BLOCKED] = "blocked",
             [RECOVERY_JOB_FAILED] = "failed");

static void verdict_free(void *pointer) {
        free(((TargetVerdict *) pointer)->detail);
        free(pointer);
}

static void item_free(void *pointer) {
        RecoveryItem *item = pointer;

        free(item->home);
        record_unref(item->vm);
        free(item->target);
        free(item->detail);
        g_hash_table_unref(item->verdicts);
        free(item);
}

RecoveryJob *recovery_job_new(void) {
        RecoveryJob *job = new0(RecoveryJob, 1);

        *job = (RecoveryJob){ .warnings = g_string_new(NULL),
                              .items = g_ptr_array_new_with_free_func(item_free),
                              .awaited = g_hash_table_new_full(g_str_hash, g_str_equal, free, NULL),
                              .surveyed = g_string_new(NULL),
                              .surveys =
                                      g_hash_table_new_full(g_str_hash, g_str_equal, free, record_unref) };
        return job;
}

void recovery_job_free(void *pointer) {
        RecoveryJob *job = pointer;

        free(job->dead_hosts);
        free(job->caller);
        free(job->failure);
        g_string_free(job->warnings, true);
        g_ptr_array_unref(job->items);
        g_hash_table_unref(job->awaited);
        g_string_free(job->surveyed, true);
        g_hash_table_unref(job->surveys);
        free(job);
}

RecoveryItem *recovery_job_add(RecoveryJob *job, const char *home, const RosterEntry *vm) {
        RecoveryItem *item = new0(RecoveryItem, 1);

        *item = (RecoveryItem){ xstrdup(home),
                                record_ref(vm),
                                .refusal = REFUSAL_NONE,
                                .verdicts =
                                        g_hash_table_new_full(g_str_hash, g_str_equal, free, verdict_free) };
        g_ptr_array_add(job->items, item);
        return item;
}

void recovery_job_warn(RecoveryJob *job, const char *format, ...) {
        va_list arguments;

        if (job->warnings->len > 0)
                g_string_append_c(job->warnings, '\n');
        va_start(arguments, format);
        g_string_append_vprintf(job->warnings, format, arguments);
        va_end(arguments);
}

void recovery_item_settle(
        RecoveryItem *item, RecoveryFate fate, const char *target, Refusal refusal, const char *detail) {
        item->fate = fate;
        item->refusal = refusal;
        item->order_id = 0;
        if (target != item->target)
                set_string(&item->target, target);
        set_string(&item->detail, detail);
}

void recovery_item_note_verdict(RecoveryItem *item, Refusal refusal, const char *detail) {
        TargetVerdict *verdict = new0(TargetVerdict, 1);

        *verdict = (TargetVerdict){ refusal, xstrdup(strempty(detail)) };
        g_hash_table_insert(item->verdicts, xstrdup(item->target), verdict);
        item->order_id = 0;
}

const char *recovery_item_fate_name(const RecoveryItem *item) {
        switch (item->fate) {
        case RECOVERY_FATE_PLANNED:
        case RECOVERY_FATE_ORDERED:
                return item->vm->running ? "start" : "define";
        case RECOVERY_FATE_RECOVERED:
                return item->vm->running ? "started" : "defined";
        case RECOVERY_FATE_ELSEWHERE:
                return "elsewhere";
        case RECOVERY_FATE_DORMANT:
                return "dormant";
        default:
                return "blocked";
        }
}
