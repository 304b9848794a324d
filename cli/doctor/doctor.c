/* SPDX-License-Identifier: LGPL-2.1-or-later */
#include "cli/doctor/doctor.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <unistd.h>

#include "base/alloc.h"
#include "cli/client/fleet.h"
#include "cli/command/options.h"
#include "cli/print/text.h"
#include "cli/util/subprocess.h"
#include "cli/verbs/verbs.h"
#include "policy/host/duplicates.h"
#include "policy/records/move.h"

#define VIRSH_TIMEOUT "20s"
#define LIBVIRT_VERSION_MIN 8000000
/* Each trial has both hosts inspect the VM. Past this many, the agent's own knowledge has to do. */
#define TRIALS_MAX 200
/* VMs of one group that last this long are probably replicas of a service, and not jobs. */
#define LONG_LIFE_USEC (7 * USEC_PER_DAY)
/* At the end of a migration, two hosts list the VM for less than this. */
#define RECHECK_DELAY_USEC (3 * USEC_PER_SEC)

DEFINE_NAMES(result_names,
             [RESULT_OK] = "ok",
             [RESULT_SKIPPED] = "skipped",
             [RESULT_WARNING] = "warning",
             [RESULT_FAILURE] = "failure");

DEFINE_SCHEMA(finding_schema,
              Finding,
              STRING_FIELD("Check", Finding, check),
              STRING_FIELD("Host", Finding, host),
              ENUM_FIELD("Result", Finding, result, result_names),
              STRING_FIELD("Message", Finding, message),
              STRING_FIELD("Remedy", Finding, remedy));

DEFINE_SCHEMA(move_check_schema,
              MoveCheck,
              STRING_FIELD("VM", MoveCheck, vm),
              STRING_FIELD("Peer", MoveCheck, peer),
              BOOL_FIELD("Possible", MoveCheck, possible),
              BOOL_FIELD("Tried", MoveCheck, tried),
              STRING_FIELD("Mechanism", MoveCheck, mechanism),
              STRING_FIELD("Refusal", MoveCheck, refusal),
              STRING_FIELD("Detail", MoveCheck, detail));

#define doctor_note(doctor, check, ...) findings_add(&(doctor)->findings, (check), NULL, __VA_ARGS__)

void findings_add(GPtrArray **findings,
                  const char *check,
                  const char *host,
                  FindingResult result,
                  const char *remedy,
                  const char *format,
                  ...) {
        Finding *finding = record_new(&finding_schema);
        va_list arguments;

        va_start(arguments, format);
        g_autofree char *message = g_strdup_vprintf(format, arguments);
        va_end(arguments);

        text_repair_utf8(message);
        *finding = (Finding){ xstrdup(check), xstrdup(host), result, xstrdup(message), xstrdup(remedy) };
        list_append(findings, finding);
}

int doctor_virsh(
        const char *uri, const char *command, const char *argument, char **ret_output, Error *error) {
        Error why;

        int r = subprocess_run(
                ARGV("timeout", VIRSH_TIMEOUT, "virsh", "--quiet", "--connect", uri, command, argument),
                ret_output,
                &why);
        if (r >= 0)
                return 0;
        return error_set(error, r, "%s", isempty(why.message) ? "no answer in " VIRSH_TIMEOUT : why.message);
}

bool doctor_uses_tls(const ShownHost *host) {
        const char *uri = strempty(host->migration_uri);

        return !g_str_has_prefix(uri, "qemu+ssh") && !g_str_has_prefix(uri, "qemu+libssh");
}

static bool lacks(const ShownHost *host, const char *kind) {
        LIST_FOREACH(const ShownProblem, lack, host->lacks)
                if (streq(lack->kind, kind))
                        return true;
        return false;
}

static void check_libvirt(Doctor *doctor) {
        uint64_t version = doctor->host->libvirt_version;
        bool old = version < LIBVIRT_VERSION_MIN;

        if (lacks(doctor->host, "libvirt"))
                return;
        if (version == 0)
                doctor_note(doctor,
                            "libvirt",
                            RESULT_FAILURE,
                            "See \"systemctl status libvirtd virtqemud\".",
                            "libvirt has not answered larsd yet.");
        else
                doctor_note(doctor,
                            "libvirt",
                            old ? RESULT_FAILURE : RESULT_OK,
                            old ? "Upgrade to libvirt 8.0 or later." : NULL,
                            "libvirt %" PRIu64 ".%" PRIu64 ".%" PRIu64 " answers larsd.",
                            version / 1000000,
                            version / 1000 % 1000,
                            version % 1000);
}

static void check_hook(Doctor *doctor) {
        usec_t called_usec = doctor->host->hook_called_usec;

        if (lacks(doctor->host, "hook"))
                return;
        if (called_usec > 0)
                doctor_note(doctor,
                            "hook",
                            RESULT_OK,
                            NULL,
                            "libvirt last called the hook at %s.",
                            FORMAT_TIMESTAMP(called_usec));
        else
                doctor_note(doctor,
                            "hook",
                            RESULT_WARNING,
                            "It does when a VM starts or stops. If one has, run \"systemctl reload "
                            "libvirtd\", or "
                            "virtqemud.",
                            "libvirt has not called the hook yet.");
}

static void doctor_check_agent(Doctor *doctor) {
        const ShownHost *host = doctor->host;

        doctor_note(doctor,
                    "agent",
                    RESULT_OK,
                    NULL,
                    "larsd %s runs in %s mode.",
                    strempty(host->version),
                    strempty(host->mode));
        if (host->fuse_blown)
                doctor_note(doctor,
                            "agent",
                            RESULT_FAILURE,
                            "Remove the cause, then run \"larsctl resume\".",
                            "Failed moves have blown the fuse. The last: %s",
                            strempty(host->last_failure));
        else if (host->paused)
                doctor_note(doctor, "agent", RESULT_WARNING, "Run \"larsctl resume\".", "Moves are paused.");

        /* A lack's message ends with its remedy. */
        LIST_FOREACH(const ShownProblem, lack, host->lacks)
                doctor_note(doctor,
                            lack->kind,
                            streq(lack->kind, "hook") ? RESULT_WARNING : RESULT_FAILURE,
                            NULL,
                            "%s",
                            strempty(lack->message));
        check_libvirt(doctor);
        check_hook(doctor);
}

static void try_move(Doctor *doctor, const ShownVm *vm, MoveCheck *move_check) {
        _cleanup_record_ ShownMove *move = NULL;
        Error why;

        if (client_move_vm(doctor->bus, vm->id, move_check->peer, true, true, &move, &why) < 0) {
                move_check->possible = false;
                set_string(&move_check->mechanism, NULL);
                set_string(&move_check->refusal, name_of(&refusal_names, REFUSAL_OTHER));
                set_string(&move_check->detail, why.message);
                return;
        }
        move_check->tried = true;
        move_check->possible = streq(move->outcome, name_of(&outcome_names, OUTCOME_POSSIBLE));
        set_string(&move_check->mechanism, move_check->possible ? move->mechanism : NULL);
        set_string(&move_check->refusal, move->refusal);
        set_string(&move_check->detail, move->detail);
}

/* What the agent remembers of a refusal may have been mended since, so those ways are tried too. */
static GPtrArray *doctor_check_moves(Doctor *doctor, const GPtrArray *vms) {
        size_t trials = doctor->is_root ? TRIALS_MAX : 0;
        GPtrArray *move_checks = NULL;

        LIST_FOREACH(const ShownVm, vm, vms) {
                _cleanup_list_ GPtrArray *targets = NULL;

                /* It may have stopped meanwhile. */
                (void) client_list(doctor->bus, "ListTargets", vm->id, &shown_target_schema, &targets, NULL);
                LIST_FOREACH(const ShownTarget, target, targets) {
                        int refusal = value_of(&refusal_names, strempty(target->refusal));
                        MoveCheck *move_check = record_new(&move_check_schema);

                        *move_check = (MoveCheck){ xstrdup(vm->name),          xstrdup(target->peer),
                                                   refusal == REFUSAL_NONE,    false,
                                                   xstrdup(target->mechanism), xstrdup(target->refusal),
                                                   xstrdup(target->detail) };
                        if (refusal != REFUSAL_UNREACHABLE && trials > 0) {
                                trials--;
                                try_move(doctor, vm, move_check);
                        }
                        list_append(&move_checks, move_check);
                }
        }
        return move_checks;
}

static bool is_long_lived(const ShownVm *vm) {
        return !isempty(vm->group) && (!vm->age_known || vm->age_usec >= LONG_LIFE_USEC);
}

/* Returns whether it warned. */
static bool check_group(Doctor *doctor, const FleetQuery *fleet, const char *group) {
        g_autoptr(GString) names = g_string_new(NULL);
        size_t count = 0, kept_apart_count = 0;

        LIST_FOREACH(const QueriedHost, host, fleet->hosts)
                LIST_FOREACH(const ShownVm, vm, host->records) {
                        if (!is_long_lived(vm) || !streq(vm->group, group))
                                continue;
                        g_string_append_printf(
                                names, "%s%s on %s", count++ ? ", " : "", vm->name, host->name);
                        kept_apart_count += vm->kept_apart;
                }
        if (count < 2 || kept_apart_count == count)
                return false;

        doctor_note(doctor,
                    "groups",
                    RESULT_WARNING,
                    "If they stand in for each other, give them KeepApart=NAME in a [VM pattern] section, "
                    "on every "
                    "host.",
                    "No rule keeps these long-lived VMs of the group %s apart: %s.",
                    group,
                    names->str);
        return true;
}

static void doctor_check_groups(Doctor *doctor, const FleetQuery *fleet, const GPtrArray *vms) {
        g_autoptr(GHashTable) seen = g_hash_table_new(g_str_hash, g_str_equal);
        bool warned = false;

        LIST_FOREACH(const ShownVm, vm, vms)
                if (is_long_lived(vm) && g_hash_table_add(seen, vm->group))
                        warned |= check_group(doctor, fleet, vm->group);
        if (!warned)
                doctor_note(doctor,
                            "groups",
                            RESULT_OK,
                            NULL,
                            "No long-lived VM here needs a rule to keep it apart from its group.");
}

static bool are_peers(const QueriedHost *a, const QueriedHost *b) {
        g_auto(GStrv) peers = g_strsplit(strempty(a->shown->peer_names), " ", -1);

        return g_strv_contains((const char *const *) peers, b->name);
}

/* The VMs that run on two hosts whose agents don't talk to each other, as sentences by the VMs' ids. */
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

/* Returns how many there are, beside those in `alarms`. */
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
static void doctor_note_duplicates(Doctor *doctor, const GPtrArray *alarms) {
        LIST_FOREACH(const Duplicate, alarm, alarms)
                doctor_note(doctor, "duplicates", RESULT_FAILURE, NULL, "%s", strempty(alarm->detail));
}

static void doctor_check_duplicates(Doctor *doctor, FleetQuery *fleet) {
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

static void check_fleet(Doctor *doctor, const GPtrArray *vms) {
        _cleanup_fleet_query_ FleetQuery *fleet = NULL;
        Error why;

        if (fleet_query_open(doctor->bus, ALL_HOSTS, &fleet, &why) < 0) {
                doctor_note_duplicates(doctor, doctor->host->duplicates);
                doctor_note(doctor, "groups", RESULT_SKIPPED, NULL, "%s", why.message);
                return;
        }
        fleet_query_ask(fleet, "ListVMs", NULL);
        doctor_check_duplicates(doctor, fleet);
        doctor_check_groups(doctor, fleet, vms);
}

static GPtrArray *examine(Doctor *doctor) {
        _cleanup_list_ GPtrArray *vms = NULL;
        Error why;

        if (client_open(&doctor->bus, &why) < 0 || client_host(doctor->bus, &doctor->host, &why) < 0 ||
            client_list(doctor->bus, "ListPeers", NULL, &shown_peer_schema, &doctor->peers, &why) < 0 ||
            client_list(doctor->bus, "ListVMs", NULL, &shown_vm_schema, &vms, &why) < 0) {
                doctor_note(doctor,
                            "agent",
                            RESULT_FAILURE,
                            "The checks of libvirt, peers and VMs need it.",
                            "%s",
                            why.message);
                doctor_check_certificates(doctor);
                return NULL;
        }

        doctor_check_agent(doctor);
        doctor_check_certificates(doctor);
        doctor_check_peers(doctor);
        GPtrArray *move_checks = doctor_check_moves(doctor, vms);
        doctor_check_storage(doctor, move_checks);
        check_fleet(doctor, vms);
        return move_checks;
}

static void print_findings(const GPtrArray *findings) {
        const char *host = NULL;

        print_line("This host");
        LIST_FOREACH(const Finding, finding, findings) {
                if (!streq(finding->host, host)) {
                        putchar('\n');
                        print_line("%s%s", finding->host ? "To " : "VMs", strempty(finding->host));
                }
                host = finding->host;
                print_line("  %-7s  %-12s  %s",
                           name_of(&result_names, (int) finding->result),
                           finding->check,
                           finding->message);
                if (finding->remedy)
                        print_line("%25s%s", "", finding->remedy);
        }
}

static void print_move_checks(const GPtrArray *move_checks) {
        Listing *listing = listing_new("VM", "TO", "COULD MOVE", "DETAIL", NULL);

        LIST_FOREACH(const MoveCheck, move_check, move_checks) {
                const char *verdict = move_check->tried ? "yes" : "untried";

                listing_add(listing,
                            move_check->vm,
                            move_check->peer,
                            move_check->possible ? verdict : "no",
                            move_check->possible ? move_check->mechanism : move_check->detail);
        }
        putchar('\n');
        listing_print(listing);
}

static void doctor_done(Doctor *doctor) {
        sd_bus_flush_close_unref(doctor->bus);
        record_unref(doctor->host);
        list_clear(&doctor->peers);
        list_clear(&doctor->findings);
}

int verb_doctor(int argc, char **argv) {
        static const Usage usage = {
                .description = "Check what a move from this host needs, give the remedy for each failure, "
                               "and list which\n"
                               "VMs could move where. It moves nothing. Run it as root, on each host. The "
                               "exit status is 1\n"
                               "if any check fails; warnings don't count.",
        };
        _cleanup_(doctor_done) Doctor doctor = { .is_root = geteuid() == 0 };
        Options options;

        if (!options_parse(argc, argv, &usage, &options))
                return options.exit_status;

        _cleanup_list_ GPtrArray *move_checks = examine(&doctor);
        if (options.json) {
                json_object *json = json_object_new_object();

                json_object_object_add(json, "findings", list_to_json(doctor.findings));
                json_object_object_add(json, "moves", list_to_json(move_checks));
                print_json(json);
        } else {
                print_findings(doctor.findings);
                if (move_checks)
                        print_move_checks(move_checks);
        }

        LIST_FOREACH(const Finding, finding, doctor.findings)
                if (finding->result == RESULT_FAILURE)
                        return EXIT_FAILURE;
        return EXIT_SUCCESS;
}
