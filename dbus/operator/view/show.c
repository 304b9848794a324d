/* SPDX-License-Identifier: LGPL-2.1-or-later */

/* The agent's state, as the records that operators see. */

#include "dbus/operator/view/show.h"

#include <inttypes.h>

#include "base/alloc.h"
#include "base/words.h"
#include "dbus/loop/timer.h"
#include "dbus/operator/view/host-names.h"
#include "dbus/operator/view/jobs.h"
#include "dbus/peer/aliases.h"
#include "dbus/records/attention.h"
#include "policy/agent.h"
#include "policy/explain/refusal-remedy.h"
#include "policy/explain/situation.h"
#include "policy/fleet/absences.h"
#include "policy/host/annotations.h"
#include "policy/host/duplicates.h"
#include "policy/host/load.h"
#include "policy/lifetime/lifetimes.h"
#include "policy/move/mover.h"
#include "policy/move/stage.h"
#include "policy/power/power.h"
#include "policy/reasons/consolidate/consolidate.h"
#include "policy/reasons/drain.h"
#include "policy/reasons/operator.h"
#include "policy/reasons/put-away.h"
#include "policy/reasons/repair.h"
#include "policy/reasons/why.h"
#include "policy/records/homes.h"
#include "policy/recovery/returning.h"
#include "policy/rules/estimate.h"
#include "policy/rules/rules.h"

/* The host's record has to fit in one message to a peer. */
#define SHOWN_DUPLICATES_MAX 256
#define SHOWN_RECOVERED_MAX 256

usec_t show_now_usec(const BusBackend *backend) {
        usec_t now_usec =
                usec_shift(clock_usec(CLOCK_REALTIME), -backend->callbacks.wall_offset(backend->userdata));

        return MAX(now_usec, backend->agent->now_usec);
}

void *show_for_operators(const BusBackend *backend, void *record) {
        _cleanup_record_ void *original = record;
        _cleanup_record_ void *named = host_names_show(backend, original);

        return record_shift_times(named, backend->callbacks.wall_offset(backend->userdata));
}

char *bus_id_to_string(uint64_t id) {
        return xasprintf("%016" PRIx64, id);
}

uint64_t bus_id_from_string(const char *text) {
        guint64 id;

        return g_ascii_string_to_unsigned(text, 16, 1, UINT64_MAX, &id, NULL) ? id : 0;
}

static char *keyword(const Names *names, unsigned value) {
        return xstrdup(name_of(names, (int) value));
}

static void fill_host(ShownHost *shown, const char *name, const HostStatus *status, const Hello *hello) {
        shown->name = xstrdup(name);
        shown->mode = keyword(&mode_names, status->mode);
        shown->state = keyword(&host_state_names, status->state);
        shown->vm_count = status->n_vms;
        shown->vcpus = status->room.vcpus;
        shown->memory_bytes = status->room.memory_bytes;
        shown->used_vcpus = status->used.vcpus;
        shown->used_memory_bytes = status->used.memory_bytes;
        shown->price_seconds = status->price_seconds;
        if (!hello)
                return;

        shown->version = xstrdup(hello->version);
        shown->host_uuid = xstrdup(hello->host_uuid);
        shown->migration_address = xstrdup(hello->migration_address);
        shown->migration_uri = xstrdup(hello->migration_uri);
        shown->libvirt_version = hello->libvirt_version;
}

static void fill_power(ShownHost *shown, const Agent *agent) {
        const Sleeper *sleeper = power_sleeper(agent, shown->name);
        const char *obstacle = streq(shown->name, agent->name) ? power_obstacle(agent) : NULL;

        shown->power = keyword(&power_state_names, sleeper ? sleeper->state : POWER_AWAKE);
        shown->power_detail = xstrdup(sleeper && sleeper->state > POWER_ASKING ? sleeper->detail : obstacle);
        shown->asleep_since_usec = sleeper ? sleeper->since_usec : 0;
}

static char *join_peer_names(const PeerLink *link) {
        g_autoptr(GPtrArray) peers = alias_distinct_peers(link);
        GString *names = g_string_new(NULL);

        LIST_FOREACH(const PeerStatus, peer, peers)
                g_string_append_printf(names, "%s%s", peer_index > 0 ? " " : "", peer->name);
        return g_string_free(names, false);
}

/* The two connections keep replacing each other. */
static void add_double_listings(GPtrArray **lacks, const PeerLink *link) {
        g_autoptr(GPtrArray) peers = alias_distinct_peers(link);

        LIST_FOREACH(const PeerStatus, peer, peers) {
                const PeerStatus *twin = alias_twin(link, peer);

                if (twin)
                        problems_add(lacks,
                                     "peers",
                                     "Hosts= lists one host twice, as \"%s\" and \"%s\", so its link keeps "
                                     "breaking. Remove one, and run \"larsctl reload\".",
                                     peer->name,
                                     twin->name);
        }
}

static void add_vm_note(GPtrArray **list, const char *vm_id, const char *vm_name, const char *detail) {
        ShownVmNote *item = record_new(&shown_vm_note_schema);

        *item = (ShownVmNote){ xstrdup(vm_id), xstrdup(vm_name), xstrdup(detail) };
        list_append(list, item);
}

/* A VM that somebody has deleted meanwhile isn't listed. */
static void fill_put_away(ShownHost *shown, const Agent *agent) {
        LIST_FOREACH(const AnnotationsEntry, entry, agent->annotations) {
                const VmAnnotations *annotations = entry->annotations;
                bool failed = annotations->suspend_state == SUSPEND_PUT_AWAY && !agent->status.maintenance;

                if (annotations_put_away(annotations) &&
                    (agent_vm_id(agent, annotations->vm_id) ||
                     annotations->suspend_state != SUSPEND_PUT_AWAY) &&
                    !put_away_failure(agent, annotations->vm_id))
                        add_vm_note(&shown->put_away,
                                    annotations->vm_id,
                                    annotations->name,
                                    failed ? entry->error : NULL);
        }
}

static void fill_recovered(ShownHost *shown, const Agent *agent) {
        _cleanup_list_ GPtrArray *records = returning_list(agent);

        shown->guard_duplicates =
                xstrdup(name_of(&guard_duplicates_names, (int) agent->settings->guard_duplicates));
        for (size_t i = 0; i < MIN(list_length(records), SHOWN_RECOVERED_MAX); i++) {
                const Recovery *recovery = records->pdata[i];
                _cleanup_free_ char *detail = returning_describe(agent, recovery);

                add_vm_note(&shown->recovered_elsewhere, recovery->vm_id, recovery->vm_name, detail);
        }
}

static void fill_warnings(ShownHost *shown, const Agent *agent) {
        Error what;

        shown->duplicates = duplicates_list(agent);
        if (list_length(shown->duplicates) > SHOWN_DUPLICATES_MAX)
                g_ptr_array_set_size(shown->duplicates, SHOWN_DUPLICATES_MAX);
        shown->maintenance = agent->status.maintenance;
        shown->drain_blocked = drain_stored(agent)->state == DRAIN_BLOCKED;
        fill_put_away(shown, agent);
        shown->overloaded = load_is_overloaded(agent);
        if (repair_lacks_spare_hosts(agent, &what))
                shown->lack_of_spares = xstrdup(what.message);
        LIST_FOREACH(const Vm, vm, agent->vms)
                if (rules_violation(agent, vm, &what).broken)
                        add_vm_note(&shown->breaches, vm->life.vm_id, vm->life.name, what.message);
        LIST_FOREACH(const AnnotationsEntry, entry, agent->annotations) {
                const VmAnnotations *annotations = entry->annotations;

                if (!annotations->preempted)
                        continue;
                error_format(&what,
                             "It resumes when there is room for %s and %s.",
                             FORMAT_QUANTITY(annotations->size.vcpus, "vCPU"),
                             FORMAT_SIZE(annotations->size.memory_bytes));
                add_vm_note(&shown->suspended,
                            annotations->vm_id,
                            annotations->name,
                            entry->error ? entry->error : what.message);
        }
}

/* Call it once the rest of the record is filled in. */
static void fill_attention(ShownHost *shown, const BusBackend *backend) {
        const Agent *agent = backend->agent;
        _cleanup_list_ GPtrArray *peers = NULL, *moves = NULL, *misconfigured = NULL;
        _cleanup_record_ ShownJob *drain =
                backend_drain(backend) ? show_drain(backend_drain(backend)) : NULL;
        _cleanup_record_ Roll *roll =
                roll_as_it_stands(agent->roll, usec_sub(agent->roll_lease_usec, show_now_usec(backend)));
        g_autoptr(GPtrArray) statuses = alias_distinct_peers(backend->link);

        LIST_FOREACH(const PeerStatus, status, statuses)
                if (!status->up)
                        list_append(&peers, show_peer(backend, status));
        LIST_FOREACH(const Move, move, agent->moves)
                if (move->unsettled)
                        list_append(&moves, show_move(backend, move));
        LIST_FOREACH(const Vm, vm, agent->vms)
                if (vm->settings_error)
                        add_vm_note(&misconfigured, vm->life.vm_id, vm->life.name, vm->settings_error);

        shown->attention = attention_list(&(AttentionFacts){ shown,
                                                             clock_usec(CLOCK_REALTIME),
                                                             peers,
                                                             moves,
                                                             drain,
                                                             roll,
                                                             misconfigured,
                                                             agent->recovered });
}

ShownHost *show_host(const BusBackend *backend) {
        const Agent *agent = backend->agent;
        HostStatus status = host_status(agent, NULL);
        ShownHost *shown = record_new(&shown_host_schema);

        status.mode = agent->settings->mode;
        fill_host(shown, agent->name, &status, peer_link_hello(backend->link));
        fill_power(shown, agent);
        shown->booked_vcpus = agent->booked.vcpus;
        shown->booked_memory_bytes = agent->booked.memory_bytes;
        shown->paused = agent->mover->paused;
        shown->fuse_blown = agent->mover->fuse_blown;
        shown->last_failure = xstrdup(agent->mover->last_failure);
        LIST_FOREACH(const Move, move, agent->moves)
                shown->unsettled_moves += move->unsettled;
        shown->migration_cost_usec = agent->settings->migration_cost_usec;
        shown->min_busy_hosts = agent->settings->min_busy_hosts;
        shown->has_fence_command = agent->settings->power.has_fence_command;
        shown->idle_watts = agent->settings->power.idle_watts;
        shown->energy_price = xstrdup(agent->settings->power.energy_price);
        shown->certificate_expires_usec = peer_link_expiry_usec(backend->link);
        shown->changed_usec = backend->changed_usec;
        shown->peer_names = join_peer_names(backend->link);
        shown->peer_aliases = alias_list(backend->link);
        shown->hook_called_usec = backend->callbacks.hook_called(backend->userdata);
        fill_warnings(shown, agent);
        fill_recovered(shown, agent);
        backend->callbacks.lacks(backend->userdata, &shown->lacks);
        add_double_listings(&shown->lacks, backend->link);
        shown->summary = situation_of_host(agent, show_now_usec(backend));
        fill_attention(shown, backend);
        return shown;
}

ShownHost *show_peer(const BusBackend *backend, const PeerStatus *status) {
        const Peer *peer = agent_peer(backend->agent, status->name);
        HostStatus host = peer ? host_status(backend->agent, peer) : (HostStatus){ HOST_UNKNOWN };
        const Absence *absence = absence_of(backend->agent, status->name);
        ShownHost *shown = record_new(&shown_peer_schema);

        fill_host(shown, status->name, &host, status->hello);
        fill_power(shown, backend->agent);
        if (host.state == HOST_UNKNOWN)
                set_string(&shown->mode, NULL);
        shown->up = status->up;
        shown->since_usec = status->since_usec;
        shown->address = xstrdup(status->address);
        shown->error = status->up ? xstrdup(status->error)
                                  : absence_explain(backend->agent, status->name, status->error);
        if (absence && !status->up)
                shown->absence = keyword(&absence_cause_names, absence->cause);
        shown->clock_ahead_seconds = status->clock_ahead_seconds;
        if (peer) {
                shown->link_bytes_per_sec = peer->link.bytes_per_sec;
                shown->link_used_bytes_per_sec = peer->link.used_bytes_per_sec;
        }
        return shown;
}

static void fill_verdict(ShownVm *shown, const Agent *agent, const Vm *vm) {
        const char *target;
        Verdict verdict;

        if (!consolidate_vm_verdict(agent, vm, &verdict, &target))
                return;

        shown->verdict = keyword(&verdict_names, verdict);
        shown->target = xstrdup(target);
}

static void add_rule(ShownVm *shown, const char *key, const char *value) {
        ShownRule *rule = record_new(&shown_rule_schema);

        *rule = (ShownRule){ xstrdup(key), xstrdup(value) };
        list_append(&shown->rules, rule);
}

/* Wrong metadata leaves a VM without mechanisms so that it stays, but nobody has set that as a rule. */
static void fill_rules(ShownVm *shown, const Vm *vm) {
        _cleanup_list_ GPtrArray *rules = vm_settings_list_rules(vm->settings);

        LIST_FOREACH(const Setting, rule, rules)
                if (!vm->settings_error || !streq(rule->key, "Mechanisms"))
                        add_rule(shown, rule->key, rule->value);
}

static void fill_costs_and_rules(ShownVm *shown, const Agent *agent, const Vm *vm) {
        const VmAnnotations *annotations = annotations_of(agent, vm->life.vm_id);
        Error what;

        shown->costs = list_copy(annotations->costs);
        shown->charge_seconds = annotations_charge_seconds(agent, vm);
        shown->disturbances = annotations->disturbances;
        fill_rules(shown, vm);
        if (rules_violation(agent, vm, &what).broken)
                shown->broken_rule = xstrdup(what.message);
}

static void fill_movability(ShownVm *shown, const Agent *agent, const Vm *vm, usec_t now_usec) {
        g_auto(GStrv) homes = homes_list(annotations_of(agent, vm->life.vm_id));
        g_autofree char *earlier = g_strjoinv(" ", homes);
        const char *cause;

        shown->movable =
                keyword(&movable_names, movability_of(operator_movability(agent), vm, now_usec, &cause));
        shown->blocker = xstrdup(cause);
        shown->homes = g_strchug(xasprintf("%s %s", earlier, agent->name));
}

static void fill_basis(ShownVm *shown, const Vm *vm, usec_t now_usec) {
        PredictionBasis basis = lifetime_basis(vm, now_usec);

        shown->history_vms = (uint64_t) llround(basis.vms);
        shown->history_group_vms = (uint64_t) llround(fmin(basis.group_vms, basis.vms));
        shown->history_declarations = (uint64_t) llround(basis.declarations);
        if (declaration_is_made(vm->life.declared)) {
                shown->declared_end_usec = vm->life.declared.end_usec;
                shown->basis = xstrdup("declaration");
        } else
                shown->basis = xstrdup(shown->history_vms > 0 ? "history" : "none");
}

ShownVm *show_vm(const BusBackend *backend, const Vm *vm) {
        const Agent *agent = backend->agent;
        usec_t now_usec = show_now_usec(backend);
        ShownVm *shown = record_new(&shown_vm_schema);

        *shown = (ShownVm){
                .id = xstrdup(vm->info->id),
                .name = xstrdup(vm->info->name),
                .group = xstrdup(vm->life.group),
                .vcpus = vm->info->size.vcpus,
                .memory_bytes = vm->info->size.memory_bytes,
                .persistent = vm->info->persistent,
                .paused = vm->info->paused,
                .manager = xstrdup(vm_manager(vm)),
                .settings_error = xstrdup(vm->settings_error),
                .kept_apart = rules_keep_apart(vm->settings),
                .age_known = vm->life.age_known,
                .age_usec = usec_sub(now_usec, vm->life.born_usec),
                .remaining_p10_usec = lifetime_remaining(agent, vm, now_usec, 0.1),
                .remaining_p50_usec = lifetime_remaining(agent, vm, now_usec, 0.5),
                .remaining_p90_usec = lifetime_remaining(agent, vm, now_usec, 0.9),
                .cpus = vm->usage.cpus,
                .resident_bytes = vm->usage.resident_bytes,
                .disk_bytes_per_sec = vm->usage.disk_bytes_per_sec,
                .network_bytes_per_sec = vm->usage.network_bytes_per_sec,
                .dirty_bytes_per_sec = vm->dirty_bytes_per_sec,
                .move_id = vm->move ? bus_id_to_string(vm->move->id) : NULL,
                .summary = situation_of_vm(agent, vm, backend_drain(backend), now_usec),
                .guess = lifetime_is_guess(vm, now_usec),
        };
        fill_basis(shown, vm, now_usec);
        fill_costs_and_rules(shown, agent, vm);
        fill_verdict(shown, agent, vm);
        fill_movability(shown, agent, vm, now_usec);
        return shown;
}

/* A record from the store or an announcement lacks the observations that the agent's own has. */
static MoveStage stage_of(const BusBackend *backend, const Move *move) {
        const Move *current =
                move->progress || move->state == MOVE_DONE ? NULL : agent_move(backend->agent, move->id);

        return move_stage(current && current->state == move->state ? current : move);
}

ShownMove *show_move(const BusBackend *backend, const Move *move) {
        MoveStage stage = stage_of(backend, move);
        ShownMove *shown = record_new(&shown_move_schema);
        bool went_well = move->outcome == OUTCOME_PENDING || move->outcome == OUTCOME_MOVED ||
                         move->outcome == OUTCOME_POSSIBLE;

        *shown = (ShownMove){
                .id = bus_id_to_string(move->id),
                .vm_id = xstrdup(move->vm_id),
                .vm_name = xstrdup(move->vm_name),
                .incoming = move->incoming,
                .peer = xstrdup(move->peer),
                .reason = keyword(&reason_names, move->reason),
                .decision_id = move->decision_id,
                .trial = move->offer && move->offer->trial,
                .mechanism = move->offer ? keyword(&mechanism_names, move->offer->mechanism) : NULL,
                .state = keyword(&move_state_names, move->state),
                .unsettled = move->unsettled,
                .outcome = keyword(&outcome_names, move->outcome),
                .refusal = keyword(&refusal_names, went_well ? REFUSAL_NONE : move->refusal),
                .detail = xstrdup(move->detail),
                .created_usec = move->created_usec,
                .started_usec = move->started_usec,
                .ended_usec = move->ended_usec,
                .bytes = move->bytes,
                .duration_usec = move->duration_usec,
                .downtime_usec = move->downtime_usec,
                .predicted_bytes = move->estimate.bytes,
                .predicted_duration_usec = move->estimate.duration_usec,
                .predicted_downtime_usec = estimate_standstill_usec(&move->estimate),
                .stage = xstrdup(stage.name),
                .summary = xstrdup(stage.summary.message),
                .progress = stage.progress,
                .cancellable = stage.cancellable,
        };
        return shown;
}

ShownTarget *show_target(const BusBackend *backend, const Vm *vm, const PeerStatus *status) {
        const Peer *peer = agent_peer(backend->agent, status->name);
        ShownTarget *shown = record_new(&shown_target_schema);
        TargetExplanation why = { 0 };

        if (peer && status->up)
                why = why_target(backend->agent, vm, peer);
        else
                why.refusal = refuse(
                        &why.detail, REFUSAL_UNREACHABLE, "Its agent is down. %s", strempty(status->error));

        shown->peer = xstrdup(status->name);
        shown->refusal = keyword(&refusal_names, why.refusal);
        shown->detail = xstrdup(why.detail.message);
        shown->remedy = xstrdup(refusal_remedy(why.refusal));
        if (why.refusal == REFUSAL_NONE) {
                shown->mechanism = keyword(&mechanism_names, why.estimate.mechanism);
                shown->duration_usec = why.estimate.duration_usec;
                shown->downtime_usec = estimate_standstill_usec(&why.estimate);
        }
        return shown;
}
