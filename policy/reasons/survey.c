/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Inspects VMs, tries their moves, and plans again until the plan has passed. */

#include "policy/reasons/survey.h"

#include "base/alloc.h"
#include "policy/fleet/summaries.h"
#include "policy/host/annotations.h"
#include "policy/host/backoff.h"
#include "policy/move/mover.h"
#include "policy/reasons/drain-plan.h"
#include "policy/records/disk-copy.h"
#include "policy/rules/estimate.h"
#include "policy/rules/preflight.h"

/* At once. Each takes a thread and a connection to libvirt, here or on the target. */
#define INSPECTIONS_MAX 16
#define TRIALS_MAX 16

#define INSPECTION_TIMEOUT_USEC (30 * USEC_PER_SEC)
#define SUMMARY_TIMEOUT_USEC (2 * USEC_PER_SEC)
#define SUMMARY_POLL_USEC (50 * USEC_PER_MSEC)
/* A refusal outlasts the survey by this long, which is enough for a drain to begin its next. */
#define REFUSAL_USEC (2 * USEC_PER_MINUTE)

Survey *survey_new(Agent *agent, const Drain *drain) {
        Survey *survey = new0(Survey, 1);

        *survey = (Survey){ record_ref(drain), findings_new(),
                            g_ptr_array_new(), g_array_new(false, false, sizeof(uint64_t)),
                            agent->now_usec,   agent->now_usec };
        summaries_ask(agent);
        agent->reasons_wake_usec = 0;
        return survey;
}

void survey_free(Survey *survey) {
        if (!survey)
                return;

        record_unref(survey->drain);
        record_unref(survey->result);
        g_ptr_array_unref(survey->order);
        g_hash_table_unref(survey->findings);
        g_array_unref(survey->trials);
        free(survey);
}

void survey_add(const Agent *agent, Survey *survey, const char *vm_id, bool heed_failures) {
        const Vm *vm = agent_vm(agent, vm_id);

        if (findings_of(survey->findings, vm_id) || agent_open_move(agent, vm_id) ||
            (!vm && !agent_dormant(agent, vm_id)))
                return;

        VmFindings *found = findings_insert(survey->findings, agent, vm_id);
        found->refusals = vm && heed_failures ? backoff_copy_untriable(vm) : NULL;
        g_ptr_array_add(survey->order, found);
}

void survey_add_all(const Agent *agent, Survey *survey, bool heed_failures) {
        LIST_FOREACH(const Vm, vm, agent->vms)
                survey_add(agent, survey, vm->life.vm_id, heed_failures);
        LIST_FOREACH(const DormantVm, dormant, agent->dormant)
                if (survey->drain->dormant_too &&
                    !annotations_put_away(annotations_of(agent, dormant->vm_id)))
                        survey_add(agent, survey, dormant->vm_id, heed_failures);
}

/* Plans read a VM's refusals from the VM itself. So the survey's are swapped in while it works, and swapped
 * out again before anything else runs. */
static void exchange_refusals(const Agent *agent, VmFindings *found) {
        Vm *vm = agent_vm(agent, found->vm_id);

        if (vm && !found->stand_in)
                backoff_exchange(vm, &found->refusals);
}

/* --- Inspecting --- */

static void judge_inspection(const Agent *agent, VmFindings *found, const char *error) {
        Vm *vm = findings_vm(agent, found);
        Error why;

        found->inspected = true;
        found->inspection_id = 0;
        for (Mechanism mechanism = 0; vm && mechanism < MECHANISM_COUNT; mechanism++) {
                /* Plans know that a paused VM can't restart. As a passing cause it would rule out the others
                 * too. */
                if (mechanism == MECHANISM_RESTART && found->manifest && found->manifest->paused)
                        continue;

                Refusal refusal = found->manifest ? preflight_source(agent->settings,
                                                                     vm->settings,
                                                                     found->manifest->needs,
                                                                     mechanism,
                                                                     &why)
                                                  : refuse(&why, REFUSAL_BUSY, "%s", strempty(error));

                if (refusal != REFUSAL_NONE)
                        backoff_remember(agent, vm, NULL, mechanism, refusal, why.message);
        }
}

void survey_task_done(Agent *agent, Survey *survey, const TaskResult *result) {
        VmFindings *found = survey && result->kind == TASK_INSPECT
                                    ? findings_of(survey->findings, strempty(result->vm_id))
                                    : NULL;

        if (!found || found->inspection_id == 0 || found->inspection_id != result->move_id)
                return;

        found->manifest = isempty(result->error) ? record_ref(result->manifest) : NULL;
        exchange_refusals(agent, found);
        judge_inspection(agent, found, result->error);
        exchange_refusals(agent, found);
        survey->progress_usec = agent->now_usec;
        agent->reasons_wake_usec = 0;
}

static void begin_inspection(Agent *agent, const Survey *survey, VmFindings *found) {
        const Vm *vm = findings_vm(agent, found);

        /* A manager makes its own checks. */
        found->inspected = !vm || vm_manager(vm);
        if (found->inspected)
                return;

        /* Measuring takes a second, so a mere list does it only if the last dirty rate is in the way. */
        bool measure = survey->drain ||
                       estimate_cheapest(agent, vm, NULL, REASON_DRAIN, NULL, NULL) == REFUSAL_TOO_BUSY;
        found->inspection_id = mover_inspect(agent, vm, measure);
        found->asked_usec = agent->now_usec;
}

/* Returns whether all are inspected. */
static bool inspect(Agent *agent, const Survey *survey) {
        size_t open = 0;

        LIST_FOREACH(VmFindings, found, survey->order) {
                if (!found->inspected && found->inspection_id == 0 && open < INSPECTIONS_MAX)
                        begin_inspection(agent, survey, found);
                if (found->inspection_id != 0 &&
                    agent_reasons_due(agent, found->asked_usec + INSPECTION_TIMEOUT_USEC))
                        judge_inspection(agent, found, "libvirt doesn't answer for this VM.");
                open += !found->inspected;
        }
        return open == 0;
}

/* --- Trying --- */

static void note_refusal(const Agent *agent, const VmFindings *found, const Move *trial) {
        Vm *vm = findings_vm(agent, found);
        bool senseless = trial->refusal == REFUSAL_NONE ||
                         (trial->refusal == REFUSAL_OLDER && trial->offer->last_resort);

        if (vm)
                backoff_remember(agent,
                                 vm,
                                 trial->peer,
                                 trial->estimate.mechanism,
                                 senseless ? REFUSAL_OTHER : trial->refusal,
                                 trial->detail);
}

static void note_trial(const Agent *agent, const Survey *survey, const Move *trial) {
        VmFindings *found = findings_of(survey->findings, trial->vm_id);

        found->refused_trials += trial->outcome != OUTCOME_POSSIBLE;
        if (trial->outcome == OUTCOME_POSSIBLE) {
                PassedTrial passed = { agent_peer(agent, trial->peer),
                                       trial->estimate,
                                       *mover_target_findings(trial) };

                g_array_append_val(found->passed, passed);
        } else if (trial->refusal == REFUSAL_UNREACHABLE)
                /* Waiting for a silent peer once is enough. */
                LIST_FOREACH(const VmFindings, each, survey->order)
                        note_refusal(agent, each, trial);
        else
                note_refusal(agent, found, trial);
}

/* Returns whether all have ended. */
static bool collect_trials(const Agent *agent, Survey *survey) {
        for (guint i = survey->trials->len; i-- > 0;) {
                const Move *trial = agent_move(agent, g_array_index(survey->trials, uint64_t, i));

                if (trial && trial->state != MOVE_DONE)
                        continue;
                if (trial)
                        note_trial(agent, survey, trial);
                g_array_remove_index(survey->trials, i);
                survey->progress_usec = agent->now_usec;
        }
        return survey->trials->len == 0;
}

static void begin_trial(
        Agent *agent, Survey *survey, const VmFindings *found, const Peer *peer, const Estimate *estimate) {
        Vm *vm = findings_vm(agent, found);

        if (!vm || survey->trials->len >= TRIALS_MAX || findings_passed(found, peer, estimate->mechanism))
                return;

        uint64_t id = mover_begin_trial(agent, vm, peer, REASON_DRAIN, estimate, found->manifest);
        g_array_append_val(survey->trials, id);
}

/* A VM that some targets have refused may well be refused by all, so the rest are asked together. */
static void try_other_targets(Agent *agent, Survey *survey, const VmFindings *found, const Peer *planned) {
        const Vm *vm = agent_vm(agent, found->vm_id);
        Estimate estimate;

        if (!vm || found->passed->len > 0 || found->refused_trials < 2)
                return;

        _cleanup_plan_ Plan *plan = plan_new(agent, REASON_DRAIN);
        LIST_FOREACH(const Peer, peer, agent->peers)
                if (peer != planned && plan_check_host(plan, peer, vm->life.size, NULL) == REFUSAL_NONE &&
                    plan_assess_vm(plan, vm, peer, &estimate, NULL) == REFUSAL_NONE)
                        begin_trial(agent, survey, found, peer, &estimate);
}

static void try_plan(Agent *agent, Survey *survey, const Drain *plan) {
        LIST_FOREACH(const DrainStep, step, plan->steps) {
                const VmFindings *found = findings_of(survey->findings, step->vm_id);

                if (found && step->choice.peer && step->refusal == REFUSAL_NONE) {
                        begin_trial(agent, survey, found, step->choice.peer, &step->estimate);
                        try_other_targets(agent, survey, found, step->choice.peer);
                }
        }
}

/* What the VMs of a plan take of one target's disk. */
typedef struct DiskUse {
        uint64_t bytes;
        GPtrArray *fetchers; /* VmManifest, of the VMs for which it fetches files */
} DiskUse;

/* The target fetches a base once, however many overlays it is under. */
static bool fetches_the_same(const VmManifest *manifest, const GPtrArray *fetchers) {
        LIST_FOREACH(const VmManifest, other, fetchers) {
                bool same = true;

                LIST_FOREACH(const Need, need, manifest->needs)
                        same &= need_kind(need) != NEED_MEDIUM ||
                                needs_find(other->needs, NEED_MEDIUM, need->name);
                if (same)
                        return true;
        }
        return false;
}

static bool
take_disk_space(DiskUse *use, const VmManifest *manifest, const PassedTrial *passed, Error *why) {
        const TargetFindings *target = &passed->target;
        uint64_t bytes = target->disk_bytes,
                 left = target->disk_free_bytes - MIN(use->bytes, target->disk_free_bytes);

        if (fetches_the_same(manifest, use->fetchers))
                bytes -= MIN(bytes, target->fetch_bytes);
        else if (target->fetch_bytes > 0)
                list_append(&use->fetchers, record_ref(manifest));

        use->bytes = bytes_add(use->bytes, bytes);
        return bytes <= left || error_set(why,
                                          false,
                                          "The copies of its disks need %s, and those of the VMs before it "
                                          "leave %s only %s free.",
                                          FORMAT_SIZE(bytes),
                                          passed->peer->name,
                                          FORMAT_SIZE(left));
}

/* `refused` has lost its place on that host to the VMs before it. If the next plan took them elsewhere, the
 * space would go to nobody. */
static void
keep_earlier_there(const Agent *agent, const Survey *survey, const Drain *plan, const DrainStep *refused) {
        LIST_FOREACH(const DrainStep, step, plan->steps) {
                const VmFindings *found = findings_of(survey->findings, step->vm_id);
                Vm *vm = found && step->choice.peer == refused->choice.peer ? findings_vm(agent, found)
                                                                            : NULL;
                const PassedTrial *passed =
                        vm ? findings_passed(found, step->choice.peer, step->estimate.mechanism) : NULL;

                if (step == refused)
                        return;
                if (passed && passed->target.disk_bytes > 0)
                        LIST_FOREACH(const Peer, other, agent->peers)
                                if (other != step->choice.peer)
                                        backoff_remember(agent,
                                                         vm,
                                                         other->name,
                                                         step->estimate.mechanism,
                                                         REFUSAL_NO_ROOM,
                                                         "Its disks have their space on another host.");
        }
}

/* A trial books nothing, so a target has judged each VM's disks alone. As in the drain itself, the VMs that
 * go first get the space. Returns whether all fit, and otherwise refuses the first that doesn't. */
static bool check_disks(const Agent *agent, const Survey *survey, const Drain *plan) {
        g_autofree DiskUse *uses = g_new0(DiskUse, agent->peers->len + 1);
        bool fit = true;
        Error why;

        LIST_FOREACH(const DrainStep, step, plan->steps) {
                const VmFindings *found = findings_of(survey->findings, step->vm_id);
                const PassedTrial *passed =
                        found && found->manifest
                                ? findings_passed(found, step->choice.peer, step->estimate.mechanism)
                                : NULL;
                Vm *vm = passed && step->refusal == REFUSAL_NONE ? findings_vm(agent, found) : NULL;

                fit = !vm || take_disk_space(&uses[passed->peer->index], found->manifest, passed, &why);
                if (!fit) {
                        backoff_remember(agent,
                                         vm,
                                         passed->peer->name,
                                         passed->estimate.mechanism,
                                         REFUSAL_NO_ROOM,
                                         why.message);
                        keep_earlier_there(agent, survey, plan, step);
                        break;
                }
        }
        for (size_t i = 0; i < agent->peers->len; i++)
                list_clear(&uses[i].fetchers);
        return fit;
}

static Drain *make_plan(const Agent *agent, const Survey *survey) {
        Drain *plan = survey->drain ? record_copy(survey->drain) : record_new(&drain_schema);

        LIST_FOREACH(const VmFindings, found, survey->order)
                if (findings_vm(agent, found))
                        backoff_extend(findings_vm(agent, found), agent->now_usec + REFUSAL_USEC);

        list_clear(&plan->steps);
        if (!survey->drain) {
                drain_plan_each_alone(agent, plan, survey->order);
                return plan;
        }

        /* The notice counts from when the operator sees the plan. */
        if (plan->id == 0 && plan->deadline_usec > 0)
                plan->deadline_usec = usec_add(plan->deadline_usec, agent->now_usec - plan->started_usec);
        if (plan->id == 0)
                plan->started_usec = agent->now_usec;
        drain_plan(agent, agent->now_usec, plan, false, survey->findings);
        return plan;
}

static bool has_summaries(Agent *agent, const Survey *survey) {
        if (summaries_are_newer(agent, survey->started_usec) ||
            agent->now_usec >= survey->started_usec + SUMMARY_TIMEOUT_USEC)
                return true;
        return agent_reasons_due(agent, agent->now_usec + SUMMARY_POLL_USEC);
}

static void advance(Agent *agent, Survey *survey) {
        if (!inspect(agent, survey) || !has_summaries(agent, survey) || !collect_trials(agent, survey))
                return;

        while (survey->trials->len == 0 && !survey->result) {
                _cleanup_record_ Drain *plan = make_plan(agent, survey);

                try_plan(agent, survey, plan);
                if (survey->trials->len == 0 && (!survey->drain || check_disks(agent, survey, plan)))
                        survey->result = TAKE_PTR(plan);
        }
}

bool survey_run(Agent *agent, Survey *survey) {
        if (survey->result)
                return true;

        LIST_FOREACH(VmFindings, found, survey->order)
                exchange_refusals(agent, found);
        advance(agent, survey);
        LIST_FOREACH(VmFindings, found, survey->order)
                exchange_refusals(agent, found);
        return survey->result;
}
