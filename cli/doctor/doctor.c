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
#define SECOND_LOOK_USEC (3 * USEC_PER_SEC)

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

DEFINE_SCHEMA(way_schema,
              Way,
              STRING_FIELD("VM", Way, vm),
              STRING_FIELD("Peer", Way, peer),
              BOOL_FIELD("Possible", Way, possible),
              BOOL_FIELD("Tried", Way, tried),
              STRING_FIELD("Mechanism", Way, mechanism),
              STRING_FIELD("Refusal", Way, refusal),
              STRING_FIELD("Detail", Way, detail));

#define note(doctor, check, ...) findings_add(&(doctor)->findings, (check), NULL, __VA_ARGS__)

void findings_add(GPtrArray **findings,
                  const char *check,
                  const char *host,
                  Result result,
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
                note(doctor,
                     "libvirt",
                     RESULT_FAILURE,
                     "See \"systemctl status libvirtd virtqemud\".",
                     "libvirt has not answered larsd yet.");
        else
                note(doctor,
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
                note(doctor,
                     "hook",
                     RESULT_OK,
                     NULL,
                     "libvirt last called the hook at %s.",
                     FORMAT_TIMESTAMP(called_usec));
        else
                note(doctor,
                     "hook",
                     RESULT_WARNING,
                     "It does when a VM starts or stops. If one has, run \"systemctl reload libvirtd\", or "
                     "virtqemud.",
                     "libvirt has not called the hook yet.");
}

static void check_agent(Doctor *doctor) {
        const ShownHost *host = doctor->host;

        note(doctor,
             "agent",
             RESULT_OK,
             NULL,
             "larsd %s runs in %s mode.",
             strempty(host->version),
             strempty(host->mode));
        if (host->fuse_blown)
                note(doctor,
                     "agent",
                     RESULT_FAILURE,
                     "Remove the cause, then run \"larsctl resume\".",
                     "Failed moves have blown the fuse. The last: %s",
                     strempty(host->last_failure));
        else if (host->paused)
                note(doctor, "agent", RESULT_WARNING, "Run \"larsctl resume\".", "Moves are paused.");

        /* A lack's message ends with its remedy. */
        LIST_FOREACH(const ShownProblem, lack, host->lacks)
                note(doctor,
                     lack->kind,
                     streq(lack->kind, "hook") ? RESULT_WARNING : RESULT_FAILURE,
                     NULL,
                     "%s",
                     strempty(lack->message));
        check_libvirt(doctor);
        check_hook(doctor);
}

static void try_way(Doctor *doctor, const ShownVm *vm, Way *way) {
        _cleanup_record_ ShownMove *move = NULL;
        Error why;

        if (client_move_vm(doctor->bus, vm->id, way->peer, true, true, &move, &why) < 0) {
                way->possible = false;
                set_string(&way->mechanism, NULL);
                set_string(&way->refusal, name_of(&refusal_names, REFUSAL_OTHER));
                set_string(&way->detail, why.message);
                return;
        }
        way->tried = true;
        way->possible = streq(move->outcome, name_of(&outcome_names, OUTCOME_POSSIBLE));
        set_string(&way->mechanism, way->possible ? move->mechanism : NULL);
        set_string(&way->refusal, move->refusal);
        set_string(&way->detail, move->detail);
}

/* What the agent remembers of a refusal may have been mended since, so those ways are tried too. */
static GPtrArray *find_ways(Doctor *doctor, const GPtrArray *vms) {
        size_t trials = doctor->is_root ? TRIALS_MAX : 0;
        GPtrArray *ways = NULL;

        LIST_FOREACH(const ShownVm, vm, vms) {
                _cleanup_list_ GPtrArray *targets = NULL;

                /* It may have stopped meanwhile. */
                (void) client_list(doctor->bus, "ListTargets", vm->id, &shown_target_schema, &targets, NULL);
                LIST_FOREACH(const ShownTarget, target, targets) {
                        int refusal = value_of(&refusal_names, strempty(target->refusal));
                        Way *way = record_new(&way_schema);

                        *way = (Way){ xstrdup(vm->name),          xstrdup(target->peer),
                                      refusal == REFUSAL_NONE,    false,
                                      xstrdup(target->mechanism), xstrdup(target->refusal),
                                      xstrdup(target->detail) };
                        if (refusal != REFUSAL_UNREACHABLE && trials > 0) {
                                trials--;
                                try_way(doctor, vm, way);
                        }
                        list_append(&ways, way);
                }
        }
        return ways;
}

static bool is_long_lived(const ShownVm *vm) {
        return !isempty(vm->group) && (!vm->age_known || vm->age_usec >= LONG_LIFE_USEC);
}

/* Returns whether it warned. */
static bool check_group(Doctor *doctor, const Survey *survey, const char *group) {
        g_autoptr(GString) names = g_string_new(NULL);
        size_t count = 0, ruled = 0;

        LIST_FOREACH(const Member, member, survey->members)
                LIST_FOREACH(const ShownVm, vm, member->records) {
                        if (!is_long_lived(vm) || !streq(vm->group, group))
                                continue;
                        g_string_append_printf(
                                names, "%s%s on %s", count++ ? ", " : "", vm->name, member->name);
                        ruled += vm->kept_apart;
                }
        if (count < 2 || ruled == count)
                return false;

        note(doctor,
             "groups",
             RESULT_WARNING,
             "If they stand in for each other, give them KeepApart=NAME in a [VM pattern] section, on every "
             "host.",
             "No rule keeps these long-lived VMs of the group %s apart: %s.",
             group,
             names->str);
        return true;
}

static void check_groups(Doctor *doctor, const Survey *survey, const GPtrArray *vms) {
        g_autoptr(GHashTable) seen = g_hash_table_new(g_str_hash, g_str_equal);
        bool warned = false;

        LIST_FOREACH(const ShownVm, vm, vms)
                if (is_long_lived(vm) && g_hash_table_add(seen, vm->group))
                        warned |= check_group(doctor, survey, vm->group);
        if (!warned)
                note(doctor,
                     "groups",
                     RESULT_OK,
                     NULL,
                     "No long-lived VM here needs a rule to keep it apart from its group.");
}

static bool are_peers(const Member *a, const Member *b) {
        g_auto(GStrv) peers = g_strsplit(strempty(a->host->peer_names), " ", -1);

        return g_strv_contains((const char *const *) peers, b->name);
}

/* The VMs that run on two hosts whose agents don't talk to each other, as sentences by the VMs' ids. */
static GHashTable *find_distant_copies(const Survey *survey) {
        g_autoptr(GHashTable) holders = g_hash_table_new(g_str_hash, g_str_equal);
        GHashTable *found = g_hash_table_new_full(g_str_hash, g_str_equal, free, free);

        LIST_FOREACH(Member, member, survey->members)
                LIST_FOREACH(const ShownVm, vm, member->records) {
                        if (vm->paused || isempty(vm->id))
                                continue;

                        const Member *other = g_hash_table_lookup(holders, vm->id);
                        if (!other)
                                g_hash_table_insert(holders, vm->id, member);
                        else if (other != member && !are_peers(other, member))
                                g_hash_table_insert(
                                        found,
                                        xstrdup(vm->id),
                                        xasprintf("%s is running on %s and on %s. Two running copies "
                                                  "can corrupt its disks.",
                                                  strempty(vm->name),
                                                  other->name,
                                                  member->name));
                }
        return found;
}

/* Returns how many there are, beside those in `alarms`. */
static size_t check_distant_copies(Doctor *doctor, Survey *survey, const GPtrArray *alarms) {
        g_autoptr(GHashTable) first = find_distant_copies(survey);
        const char *vm_id, *sentence;
        GHashTableIter iterator;
        size_t count = 0;

        LIST_FOREACH(const Duplicate, alarm, alarms)
                g_hash_table_remove(first, strempty(alarm->vm_id));
        if (g_hash_table_size(first) == 0)
                return 0;

        g_usleep(SECOND_LOOK_USEC);
        survey_ask(survey, "ListVMs", NULL);
        g_autoptr(GHashTable) second = find_distant_copies(survey);

        g_hash_table_iter_init(&iterator, first);
        while (g_hash_table_iter_next(&iterator, (void **) &vm_id, (void **) &sentence)) {
                if (!streq(sentence, g_hash_table_lookup(second, vm_id)))
                        continue;

                _cleanup_free_ char *remedy = xasprintf(
                        "Unless a post-copy migration is under way, decide which copy to keep, and run "
                        "\"virsh destroy %s\" on the other host.",
                        vm_id);
                note(doctor, "duplicates", RESULT_FAILURE, remedy, "%s", sentence);
                count++;
        }
        return count;
}

/* An alarm's detail ends with its remedy. */
static void note_alarms(Doctor *doctor, const GPtrArray *alarms) {
        LIST_FOREACH(const Duplicate, alarm, alarms)
                note(doctor, "duplicates", RESULT_FAILURE, NULL, "%s", strempty(alarm->detail));
}

static void check_duplicates(Doctor *doctor, Survey *survey) {
        _cleanup_list_ GPtrArray *alarms = survey_duplicates(survey);
        size_t answered = 0;

        note_alarms(doctor, alarms);
        if (check_distant_copies(doctor, survey, alarms) > 0 || alarms)
                return;

        LIST_FOREACH(const Member, member, survey->members)
                answered += !member->error;
        note(doctor,
             "duplicates",
             RESULT_OK,
             NULL,
             "No VM is known to be active on two hosts; %zu of %zu answered.",
             answered,
             list_length(survey->members));
}

static void check_fleet(Doctor *doctor, const GPtrArray *vms) {
        _cleanup_survey_ Survey *survey = NULL;
        Error why;

        if (survey_open(doctor->bus, SURVEY_ALL, &survey, &why) < 0) {
                note_alarms(doctor, doctor->host->duplicates);
                note(doctor, "groups", RESULT_SKIPPED, NULL, "%s", why.message);
                return;
        }
        survey_ask(survey, "ListVMs", NULL);
        check_duplicates(doctor, survey);
        check_groups(doctor, survey, vms);
}

static GPtrArray *examine(Doctor *doctor) {
        _cleanup_list_ GPtrArray *vms = NULL;
        Error why;

        if (client_open(&doctor->bus, &why) < 0 || client_host(doctor->bus, &doctor->host, &why) < 0 ||
            client_list(doctor->bus, "ListPeers", NULL, &shown_peer_schema, &doctor->peers, &why) < 0 ||
            client_list(doctor->bus, "ListVMs", NULL, &shown_vm_schema, &vms, &why) < 0) {
                note(doctor,
                     "agent",
                     RESULT_FAILURE,
                     "The checks of libvirt, peers and VMs need it.",
                     "%s",
                     why.message);
                doctor_check_certificates(doctor);
                return NULL;
        }

        check_agent(doctor);
        doctor_check_certificates(doctor);
        doctor_check_peers(doctor);
        GPtrArray *ways = find_ways(doctor, vms);
        doctor_check_storage(doctor, ways);
        check_fleet(doctor, vms);
        return ways;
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

static void print_ways(const GPtrArray *ways) {
        Listing *listing = listing_new("VM", "TO", "COULD MOVE", "DETAIL", NULL);

        LIST_FOREACH(const Way, way, ways) {
                const char *verdict = way->tried ? "yes" : "untried";

                listing_add(listing,
                            way->vm,
                            way->peer,
                            way->possible ? verdict : "no",
                            way->possible ? way->mechanism : way->detail);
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

        _cleanup_list_ GPtrArray *ways = examine(&doctor);
        if (options.json) {
                json_object *json = json_object_new_object();

                json_object_object_add(json, "findings", list_to_json(doctor.findings));
                json_object_object_add(json, "moves", list_to_json(ways));
                print_json(json);
        } else {
                print_findings(doctor.findings);
                if (ways)
                        print_ways(ways);
        }

        LIST_FOREACH(const Finding, finding, doctor.findings)
                if (finding->result == RESULT_FAILURE)
                        return EXIT_FAILURE;
        return EXIT_SUCCESS;
}
