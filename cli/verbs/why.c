/* SPDX-License-Identifier: LGPL-2.1-or-later */

/* larsctl why: explains why a VM moves or stays, why it doesn't go to a certain host, or why a host is
 * open or closed. */

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>

#include "base/alloc.h"
#include "cli/client/fleet.h"
#include "cli/print/format.h"
#include "cli/print/json.h"
#include "cli/print/listing.h"
#include "cli/print/text.h"
#include "cli/show/decision.h"
#include "cli/show/host.h"
#include "cli/show/job.h"
#include "cli/show/move.h"
#include "cli/show/prediction.h"
#include "cli/show/survival.h"
#include "cli/util/suggest.h"
#include "cli/verbs/verbs.h"
#include "policy/host/annotations.h"

/* How far back the last attempt to move a VM is looked for. */
#define RECENT_USEC (7 * USEC_PER_DAY)

DEFINE_NAMES(
        remedies,
        [REFUSAL_OTHER] = "Remove the cause.",
        [REFUSAL_NO_ROOM] = "Room there: VMs leaving it, reserved room being released, or a higher "
                            "CPUOvercommit= or lower MemoryReserve=.",
        [REFUSAL_NOT_TAKING] = "That host taking VMs again: \"larsctl undrain\" there ends maintenance, and "
                               "\"larsctl resume\" a pause. Automatic moves also need Mode=act there.",
        [REFUSAL_BUSY] = "The end of that job; larsd then tries again.",
        [REFUSAL_DUPLICATE] =
                "Stopping a second copy of this VM, or undefining or renaming another VM of its name.",
        [REFUSAL_SETTINGS] =
                "Other settings for the VM, in a [VM] section of larsd.conf or in its metadata.",
        [REFUSAL_MANAGED] = "Having its manager move it, by hand or through MoveCommand=.",
        [REFUSAL_CPU] = "A CPU model that both hosts have; \"virsh hypervisor-cpu-baseline\" finds one.",
        [REFUSAL_MACHINE] = "The same QEMU, machine type and firmware on that host.",
        [REFUSAL_MEMORY] = "Matching huge pages and NUMA nodes there, or a VM that isn't pinned to them.",
        [REFUSAL_NETWORK] = "The same bridges, networks and filters on that host.",
        [REFUSAL_SECRET] = "The same libvirt secret on that host.",
        [REFUSAL_STORAGE] = "Storage that both hosts share, or CopyDisks=yes for the VM.",
        [REFUSAL_DEVICE] = "Detaching that device.",
        [REFUSAL_STATE] = "Doing what the obstacle says, or else removing that state from the VM.",
        [REFUSAL_TOO_BUSY] = "A faster link, a higher MaxDowntime=, or AutoConverge=yes for the VM.",
        [REFUSAL_UNREACHABLE] = "Reaching that host again; \"larsctl doctor\" checks the way.",
        [REFUSAL_RULE] = "Changing that rule, or its end.",
        [REFUSAL_OLDER] = "Upgrading QEMU on that host.",
        [REFUSAL_STALE] = "Nothing but time; larsd tries again.",
        [REFUSAL_FAILED] = "Removing the cause; larsd tries again later, and \"larsctl move\" at once.");

/* What its host's agent says about one VM. Each list holds the answer to one method. */
typedef struct VmFacts {
        const QueriedHost *host;
        GPtrArray *vm, *decision, *survival, *targets, *moves, *reasons, *jobs;
} VmFacts;

static void vm_facts_done(VmFacts *facts) {
        list_clear(&facts->vm);
        list_clear(&facts->decision);
        list_clear(&facts->survival);
        list_clear(&facts->targets);
        list_clear(&facts->moves);
        list_clear(&facts->reasons);
        list_clear(&facts->jobs);
}

/* Fills in `facts`. The host's records must hold the VM, as fleet_query_find_vm() leaves them. */
static int gather_facts(FleetQuery *fleet, QueriedHost *host, VmFacts *facts, Error *error) {
        const char *id = ((const ShownVm *) host->records->pdata[0])->id;

        facts->host = host;
        facts->vm = TAKE_PTR(host->records);
        if (fleet_query_ask_one(fleet, host, "GetDecision", NULL, &facts->decision, error) < 0 ||
            fleet_query_ask_one(fleet, host, "ListReasons", NULL, &facts->reasons, error) < 0 ||
            fleet_query_ask_one(fleet, host, "ListJobs", NULL, &facts->jobs, error) < 0 ||
            fleet_query_ask_one(fleet, host, "GetSurvival", id, &facts->survival, error) < 0 ||
            fleet_query_ask_one(fleet, host, "ListTargets", id, &facts->targets, error) < 0)
                return -EIO;

        /* If the store is broken, the host's state says so, and the rest of the answer is still useful. */
        fleet->limit = 1;
        host->since_usec = usec_sub(host->shown->changed_usec, RECENT_USEC);
        (void) fleet_query_ask_one(fleet, host, "ListMoves", id, &facts->moves, NULL);
        return 0;
}

static const Choice *find_choice(const Decision *decision, const ShownVm *vm) {
        if (!decision)
                return NULL;

        LIST_FOREACH(const Choice, choice, decision->choices)
                if (streq(choice->vm_id, vm->id))
                        return choice;
        return NULL;
}

/* A target that isn't refused may still have a detail. That says why larsd wouldn't choose it by itself,
 * though the operator may. */
static bool is_refused(const ShownTarget *target) {
        return !streq(target->refusal, name_of(&refusal_names, REFUSAL_NONE));
}

static char *describe_transfer(const ShownTarget *target) {
        return xasprintf("A %s move would take about %s, with %s of downtime.",
                         strempty(target->mechanism),
                         FORMAT_DURATION(target->duration_usec),
                         FORMAT_DURATION(target->downtime_usec));
}

static void print_targets(const VmFacts *facts) {
        Listing *listing = listing_new("PEER", "OBSTACLE", "DETAIL", NULL);

        LIST_FOREACH(const ShownTarget, target, facts->targets) {
                _cleanup_free_ char *transfer = describe_transfer(target);

                if (is_refused(target))
                        listing_add(listing, target->peer, target->refusal, target->detail);
                else if (!isempty(target->detail))
                        listing_add(listing, target->peer, "not-taking", target->detail);
                else
                        listing_add(listing, target->peer, "none known", transfer);
        }
        listing_print(listing);
}

/* Prints the VM's rules, its costs, and how often it has been disturbed. */
static void print_vm_rules(const ShownVm *vm) {
        g_autoptr(GString) rules = g_string_new(NULL);

        LIST_FOREACH(const ShownRule, rule, vm->rules)
                g_string_append_printf(rules,
                                       "%s%s=%s",
                                       rules->len > 0 ? ", " : "",
                                       strempty(rule->key),
                                       strempty(rule->value));
        if (rules->len > 0)
                print_item("Rules", "%s", rules->str);
        if (!isempty(vm->broken_rule))
                print_alert("Broken rule", "%s", vm->broken_rule);

        LIST_FOREACH(const Cost, cost, vm->costs) {
                bool expires = cost->expires_usec != USEC_INFINITY;

                print_item(cost_index == 0 ? "Costs" : "",
                           "%s, %s%s%s",
                           strempty(cost->name),
                           cost->amount_usec == COST_HOLD ? "which keeps it here"
                                                          : FORMAT_DURATION(cost->amount_usec),
                           expires ? ", until " : "",
                           expires ? FORMAT_TIMESTAMP(cost->expires_usec) : "");
        }
        if (vm->charge_seconds > 0)
                print_item("Charge",
                           "%s of host time on top of a move, for its costs and priority",
                           FORMAT_SECONDS(vm->charge_seconds));
        if (vm->disturbances > 0)
                print_item("Disturbed",
                           "%" PRIu32 " time%s",
                           vm->disturbances,
                           vm->disturbances == 1 ? "" : "s");
}

static void print_vm(const VmFacts *facts) {
        const ShownVm *vm = facts->vm->pdata[0];

        print_item("VM",
                   "%s on %s, of the group %s, with %" PRIu64 " vCPU%s and %s",
                   strempty(vm->name),
                   facts->host->name,
                   strempty(vm->group),
                   vm->vcpus,
                   vm->vcpus == 1 ? "" : "s",
                   FORMAT_SIZE(vm->memory_bytes));
        print_item(
                "Age", "%s", vm->age_known ? FORMAT_DURATION(vm->age_usec) : "unknown, so it counts as old");
        print_prediction(vm);
        print_duplicates(facts->host->shown, vm->id);
        if (!isempty(vm->settings_error))
                print_alert("Settings", "%s", vm->settings_error);
        print_vm_rules(vm);
}

static void print_vm_decision(const VmFacts *facts) {
        const ShownVm *vm = facts->vm->pdata[0];
        const Choice *choice = find_choice(list_first(facts->decision), vm);
        const ShownMove *move = list_first(facts->moves);

        print_jobs(facts->jobs, facts->host->shown, vm->id);
        print_reasons(facts->reasons, vm->id);
        print_decision(list_first(facts->decision));
        print_host_obstacles(facts->host->shown);
        if (choice && !isempty(choice->blocker))
                print_alert("Blocked", "%s", choice->blocker);
        else if (choice)
                print_item("Its move",
                           "costs %s of host time%s%s",
                           FORMAT_SECONDS(choice->cost_seconds),
                           isempty(choice->target) ? "" : ", to ",
                           strempty(choice->target));
        if (choice && !isempty(choice->shadow_target))
                print_item("", "the model would send it to %s", choice->shadow_target);
        if (move) {
                _cleanup_free_ char *text = describe_move(move);

                print_item("Last move", "%s: %s", FORMAT_TIMESTAMP(move->created_usec), text);
        }
}

static void print_one_target(const VmFacts *facts, const ShownTarget *target) {
        const Choice *choice = find_choice(list_first(facts->decision), facts->vm->pdata[0]);
        _cleanup_free_ char *transfer = describe_transfer(target);

        if (is_refused(target)) {
                int refusal = value_of(&refusal_names, strempty(target->refusal));

                print_alert("Obstacle", "%s. %s", strempty(target->refusal), strempty(target->detail));
                print_item("To change", "%s", name_of(&remedies, MAX(refusal, REFUSAL_OTHER)));
                return;
        }

        print_item("Obstacle", "none known. %s", transfer);
        if (!isempty(target->detail))
                print_item("Not chosen", "%s", target->detail);
        else if (choice && !isempty(choice->target) && !streq(choice->target, target->peer))
                print_item("Not chosen",
                           "%s is preferred, for a tighter fit or because it will stay busy for longer.",
                           choice->target);
        else
                print_vm_decision(facts);
        print_item("By hand",
                   "\"larsctl move\" on %s moves it there; --dry-run has %s run its own checks.",
                   facts->host->name,
                   target->peer);
}

/* Leaves only that peer among the targets. */
static int keep_target(VmFacts *facts, const char *name, Error *error) {
        const char *source = facts->host->name;
        Suggestion suggestion = { name };

        LIST_FOREACH(ShownTarget, target, facts->targets) {
                if (g_ascii_strcasecmp(strempty(target->peer), name) == 0) {
                        record_ref(target);
                        list_clear(&facts->targets);
                        list_append(&facts->targets, target);
                        return 0;
                }
                suggestion_consider(&suggestion, target->peer);
        }
        if (g_ascii_strcasecmp(source, name) == 0)
                return error_set(error, -EINVAL, "The VM is on %s already.", source);
        return error_set(error,
                         -ENOENT,
                         "%s is not a peer of %s, where the VM runs. %s",
                         name,
                         source,
                         suggestion_or(&suggestion, "VMs move only to peers."));
}

static int explain_vm(FleetQuery *fleet, QueriedHost *host, const char *target, bool json) {
        _cleanup_(vm_facts_done) VmFacts facts = { 0 };
        Error error;

        if (gather_facts(fleet, host, &facts, &error) < 0 ||
            (target && keep_target(&facts, target, &error) < 0))
                return print_error("%s", error.message);

        if (json) {
                json_object *object = json_object_new_object();

                json_object_object_add(object, "host", record_to_json(host->shown));
                json_object_object_add(object, "vm", record_to_json(list_first(facts.vm)));
                json_object_object_add(object, "survival", list_to_json(facts.survival));
                json_object_object_add(object, "decision", record_to_json(list_first(facts.decision)));
                json_object_object_add(object, "reasons", list_to_json(facts.reasons));
                json_object_object_add(object, "jobs", list_to_json(facts.jobs));
                json_object_object_add(object, "last_move", record_to_json(list_first(facts.moves)));
                json_object_object_add(object, "targets", list_to_json(facts.targets));
                return print_json(object);
        }

        print_vm(&facts);
        if (target) {
                print_item("To", "%s", target);
                print_one_target(&facts, facts.targets->pdata[0]);
                return EXIT_SUCCESS;
        }

        print_survival(facts.survival);
        putchar('\n');
        print_vm_decision(&facts);
        putchar('\n');
        if (facts.targets)
                print_targets(&facts);
        else
                print_line("%s has no peer to move it to.", host->name);
        return EXIT_SUCCESS;
}

static int compare_remaining(const void *left, const void *right) {
        usec_t a = (*(ShownVm *const *) left)->remaining_p50_usec;
        usec_t b = (*(ShownVm *const *) right)->remaining_p50_usec;

        return (a < b) - (a > b);
}

static void print_host_vms(GPtrArray *vms, const Decision *decision) {
        Listing *listing = listing_new("VM", ">LEFT", ">COST", "TARGET", "!BLOCKED BY", NULL);

        g_ptr_array_sort(vms, compare_remaining);
        LIST_FOREACH(const ShownVm, vm, vms) {
                const Choice *choice = find_choice(decision, vm);

                listing_add(listing,
                            vm->name,
                            FORMAT_LIFE_LEFT(vm),
                            choice && choice->cost_seconds > 0 ? FORMAT_SECONDS(choice->cost_seconds) : "",
                            vm->target,
                            choice ? choice->blocker : "");
        }
        listing_print(listing);
}

static int explain_host(FleetQuery *fleet, QueriedHost *host, bool json) {
        _cleanup_list_ GPtrArray *decision = NULL, *vms = NULL, *reasons = NULL, *jobs = NULL;
        Error error;

        if (fleet_query_ask_one(fleet, host, "GetDecision", NULL, &decision, &error) < 0 ||
            fleet_query_ask_one(fleet, host, "ListReasons", NULL, &reasons, &error) < 0 ||
            fleet_query_ask_one(fleet, host, "ListJobs", NULL, &jobs, &error) < 0 ||
            fleet_query_ask_one(fleet, host, "ListVMs", NULL, &vms, &error) < 0)
                return print_error("%s", error.message);

        if (json) {
                json_object *object = json_object_new_object();

                json_object_object_add(object, "host", record_to_json(host->shown));
                json_object_object_add(object, "decision", record_to_json(list_first(decision)));
                json_object_object_add(object, "reasons", list_to_json(reasons));
                json_object_object_add(object, "jobs", list_to_json(jobs));
                json_object_object_add(object, "vms", list_to_json(vms));
                return print_json(object);
        }

        print_host(host->shown);
        print_jobs(jobs, host->shown, NULL);
        print_reasons(reasons, NULL);
        print_decision(list_first(decision));
        if (vms) {
                putchar('\n');
                print_host_vms(vms, list_first(decision));
        }
        return EXIT_SUCCESS;
}

static int run(Invocation *invocation, Error *error) {
        FleetQuery *near = invocation->fleet;
        _cleanup_fleet_query_ FleetQuery *everywhere = NULL;
        QueriedHost *found;

        const char *name = invocation->arguments[0], *target = name ? invocation->arguments[1] : NULL;
        if (!name)
                return explain_host(near, near->hosts->pdata[0], invocation->json);

        /* A peer that hangs must not delay what this host can answer. */
        if (fleet_query_find_vm(near, name, false, &found, error) >= 0)
                return explain_vm(near, found, target, invocation->json);
        if (!target && fleet_query_find_host(near, name))
                return explain_host(near, near->hosts->pdata[0], invocation->json);
        if (invocation->host || fleet_query_open(invocation->bus, ALL_HOSTS, &everywhere, error) < 0)
                return -ENOENT;

        if (!target && fleet_query_find_host(everywhere, name))
                return explain_host(everywhere, fleet_query_find_host(everywhere, name), invocation->json);
        if (fleet_query_find_vm(everywhere, name, !target, &found, error) >= 0)
                return explain_vm(everywhere, found, target, invocation->json);

        print_error("%s", error->message);
        fleet_query_finish(everywhere);
        return EXIT_FAILURE;
}

static const char description[] =
        "Explain a decision, and what would change it.\n\n"
        "  larsctl why VM         why it moves or stays: its predicted life, and what keeps it from each "
        "peer\n"
        "  larsctl why VM HOST    why not to that host\n"
        "  larsctl why [HOST]     why that host, or this one, is open, closed or being emptied\n\n"
        "A VM is given by name or UUID, and may run on any host. If a VM and a host share a name, it\n"
        "means a VM on this host first, then the host; --host says where to look.";

const Verb verb_why = {
        .name = "why",
        .summary = "Explain why a VM moves or stays, or a host closes",
        .description = description,
        .arguments = "[VM [HOST] | HOST]",
        .brief_arguments = "[VM] [HOST]",
        .max_arguments = 2,
        .needs = NEEDS_HOST,
        .flags = VERB_HOST_OPTION | VERB_PAGER,
        .run = run,
};
