/* SPDX-License-Identifier: LGPL-2.1-or-later */
#include "agent/metrics.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "agent/clock.h"
#include "agent/status.h"
#include "base/alloc.h"
#include "policy/host/duplicates.h"
#include "policy/lifetime/scorecard.h"
#include "policy/power/power.h"
#include "policy/reasons/consolidate/consolidate.h"

#define INTERVAL_USEC (15 * USEC_PER_SEC)
#define AFTER_CHANGE_USEC USEC_PER_SEC
#define OUTCOME_COUNT (OUTCOME_STOPPED + 1)

struct Metrics {
        Daemon *daemon;
        sd_event_source *timer;
        usec_t due_usec;
        bool busy;
        char *path; /* that was last written */

        GHashTable *counted; /* the ids of the moves that are done, for as long as the agent has them */
        uint64_t moves[OUTCOME_COUNT];
        uint64_t moved_bytes;
        usec_t transfer_usec, downtime_usec;
};

/* --- The text --- */

typedef struct Sheet {
        GString *text;
        const char *family;
} Sheet;

static void family(Sheet *sheet, const char *name, const char *help) {
        const char *type = g_str_has_suffix(name, "_total") ? "counter" : "gauge";

        sheet->family = name;
        g_string_append_printf(
                sheet->text, "# HELP larsd_%s %s\n# TYPE larsd_%s %s\n", name, help, name, type);
}

static void append_label(GString *text, const char *label, const char *value) {
        g_autofree char *valid = g_utf8_make_valid(strempty(value), -1);

        g_string_append_printf(text, "{%s=\"", label);
        for (const char *c = valid; *c; c++) {
                if (strchr("\\\"\n", *c))
                        g_string_append_c(text, '\\');
                g_string_append_c(text, *c == '\n' ? 'n' : *c);
        }
        g_string_append(text, "\"}");
}

static void sample(Sheet *sheet, const char *label, const char *value, double number) {
        char digits[G_ASCII_DTOSTR_BUF_SIZE];

        g_string_append_printf(sheet->text, "larsd_%s", sheet->family);
        if (label)
                append_label(sheet->text, label, value);
        g_string_append_printf(
                sheet->text, " %s\n", g_ascii_formatd(digits, sizeof digits, "%.15g", number));
}

static void single(Sheet *sheet, const char *name, double number, const char *help) {
        family(sheet, name, help);
        sample(sheet, NULL, NULL, number);
}

static void one_of(Sheet *sheet, const char *label, const Names *names, unsigned chosen) {
        for (unsigned i = 0; i < names->count; i++)
                sample(sheet, label, name_of(names, (int) i), i == chosen);
}

static void write_host(Sheet *sheet, const Agent *agent) {
        HostStatus host = host_status(agent, NULL);

        family(sheet, "build_info", "The version of larsd.");
        sample(sheet, "version", PACKAGE_VERSION, 1);
        family(sheet, "mode", "1 for the mode in force.");
        one_of(sheet, "mode", &mode_names, host.mode);
        family(sheet, "host_state", "1 for the state of this host.");
        one_of(sheet, "state", &host_state_names, host.state);
        single(sheet, "vms", host.n_vms, "VMs that run on this host.");
        single(sheet, "room_vcpus", (double) host.room.vcpus, "Room for VMs.");
        single(sheet, "room_memory_bytes", (double) host.room.memory_bytes, "Room for VMs.");
        single(sheet, "used_vcpus", (double) host.used.vcpus, "Room that is used or booked.");
        single(sheet, "used_memory_bytes", (double) host.used.memory_bytes, "Room that is used or booked.");
        single(sheet,
               "price_seconds",
               host.price_seconds,
               "The host time that it takes to empty this host.");
}

static void write_health(Sheet *sheet, const Daemon *daemon) {
        usec_t expiry_usec = peer_link_expiry_usec(daemon->link);
        _cleanup_list_ GPtrArray *lacks = NULL, *duplicates = duplicates_list(daemon->agent);

        status_list_lacks(daemon->status, &lacks);
        family(sheet, "lack", "1 for each thing that the agent needs and lacks.");
        LIST_FOREACH(const ShownProblem, lack, lacks)
                sample(sheet, "kind", lack->kind, 1);
        single(sheet, "paused", daemon->agent->mover->paused, "Whether the operator has paused moves.");
        single(sheet,
               "fuse_blown",
               daemon->agent->mover->fuse_blown,
               "Whether failed moves have paused it.");
        single(sheet,
               "duplicate_vms",
               (double) list_length(duplicates),
               "VMs that are active on two hosts.");
        family(sheet, "certificate_expiry_timestamp_seconds", "When this host's certificate ends.");
        if (expiry_usec > 0)
                sample(sheet, NULL, NULL, usec_to_seconds(expiry_usec));
        single(sheet,
               "written_timestamp_seconds",
               usec_to_seconds((usec_t) g_get_real_time()),
               "When these figures were taken.");
}

static void write_moves(Sheet *sheet, const Metrics *metrics) {
        size_t open = 0, unsettled = 0;

        LIST_FOREACH(const Move, move, metrics->daemon->agent->moves) {
                open += move->state != MOVE_DONE;
                unsettled += move->unsettled;
        }
        single(sheet, "open_moves", (double) open, "Moves under way, in or out.");
        single(sheet, "unsettled_moves", (double) unsettled, "Moves that wait for the operator.");
        family(sheet, "moves_total", "Outgoing moves that have ended.");
        for (int outcome = 0; outcome < OUTCOME_COUNT; outcome++)
                if (outcome != OUTCOME_PENDING && outcome != OUTCOME_POSSIBLE)
                        sample(sheet,
                               "outcome",
                               name_of(&outcome_names, outcome),
                               (double) metrics->moves[outcome]);
        single(sheet, "moved_bytes_total", (double) metrics->moved_bytes, "What those moves sent.");
        single(sheet, "move_seconds_total", usec_to_seconds(metrics->transfer_usec), "How long they took.");
        single(sheet,
               "downtime_seconds_total",
               usec_to_seconds(metrics->downtime_usec),
               "How long their VMs stood still.");
}

static void write_peers(Sheet *sheet, const Daemon *daemon) {
        const PeerStatus *peer;

        family(sheet, "peer_up", "Whether the peer's agent is connected.");
        for (size_t i = 0; (peer = peer_link_peer_at(daemon->link, i)); i++)
                sample(sheet, "peer", peer->name, peer->up);
        family(sheet, "peer_asleep", "Whether the peer sleeps, or is being woken.");
        for (size_t i = 0; (peer = peer_link_peer_at(daemon->link, i)); i++)
                sample(sheet, "peer", peer->name, sleeper_is_away(power_sleeper(daemon->agent, peer->name)));
        family(sheet, "peer_wake_failed", "Whether the peer was called and didn't wake.");
        for (size_t i = 0; (peer = peer_link_peer_at(daemon->link, i)); i++) {
                const Sleeper *sleeper = power_sleeper(daemon->agent, peer->name);

                sample(sheet, "peer", peer->name, sleeper && sleeper->state == POWER_FAILED);
        }
}

static void write_predictions(Sheet *sheet, const Scorecard *card) {
        single(sheet, "predictions_total", (double) card->predictions, "Predictions that were scored.");
        single(sheet, "expected_exits_total", card->expected_exits, "The exits that they foretold.");
        single(sheet, "observed_exits_total", (double) card->exits, "The exits that came.");
        single(sheet,
               "prediction_squared_error_total",
               card->squared_error,
               "Their squared errors, summed.");
}

static char *render(const Metrics *metrics) {
        Sheet sheet = { g_string_new(NULL) };

        write_host(&sheet, metrics->daemon->agent);
        write_health(&sheet, metrics->daemon);
        write_moves(&sheet, metrics);
        write_peers(&sheet, metrics->daemon);
        write_predictions(&sheet, metrics->daemon->agent->scorecard);
        return g_string_free(sheet.text, false);
}

/* --- The file --- */

typedef struct Job {
        Metrics *metrics;
        char *old_path;
        char *path;
        char *text;
        int result;
} Job;

/* The collector runs as another user, and reads only names that end in .prom. */
static int replace_file(const char *path, const char *text) {
        _cleanup_free_ char *draft = xasprintf("%s.XXXXXX", path);
        int r = 0;

        int fd = mkostemp(draft, O_CLOEXEC);
        if (fd < 0)
                return -errno;
        if (fchmod(fd, 0644) < 0 || dprintf(fd, "%s", text) < 0)
                r = -errno;
        if ((close(fd) < 0 && r == 0) || (r == 0 && rename(draft, path) < 0))
                r = -errno;
        if (r < 0)
                (void) unlink(draft);
        return r;
}

static void job_run(void *data) {
        Job *job = data;

        if (job->old_path && !streq(job->old_path, job->path))
                (void) unlink(job->old_path);
        if (job->path)
                job->result = replace_file(job->path, job->text);
}

static void job_ended(void *data) {
        const Job *job = data;
        _cleanup_free_ char *lack = NULL;

        if (job->result < 0)
                lack = xasprintf("MetricsFile=%s can't be written: %s. The service may write in /run/larsd.",
                                 job->path,
                                 g_strerror(-job->result));
        status_set_lack(job->metrics->daemon->status, LACK_METRICS, lack);
        job->metrics->busy = false;
}

static void job_free(void *data) {
        Job *job = data;

        free(job->old_path);
        free(job->path);
        g_free(job->text);
        free(job);
}

static void write_within(Metrics *metrics, usec_t delay_usec) {
        usec_t due_usec = clock_now() + delay_usec;

        if (due_usec < metrics->due_usec) {
                metrics->due_usec = due_usec;
                timer_set(metrics->timer, due_usec);
        }
}

static int on_timer(_unused_ sd_event_source *source, _unused_ uint64_t usec, void *userdata) {
        static const JobType type = { job_run, job_ended, job_free };
        Metrics *metrics = userdata;
        const char *path = metrics->daemon->config->metrics_file;

        metrics->due_usec = USEC_INFINITY;
        if (path || metrics->path)
                write_within(metrics, metrics->busy ? AFTER_CHANGE_USEC : INTERVAL_USEC);
        if (metrics->busy || (!path && !metrics->path))
                return 0;

        Job *job = new0(Job, 1);
        *job = (Job){ metrics, metrics->path, xstrdup(path), path ? render(metrics) : NULL };
        metrics->path = xstrdup(path);
        metrics->busy = true;
        workers_submit(metrics->daemon->helpers, &type, job);
        return 0;
}

static void count_move(Metrics *metrics, const Move *move) {
        if (move->incoming || move->state != MOVE_DONE || (move->offer && move->offer->trial) ||
            move->outcome >= OUTCOME_COUNT ||
            !g_hash_table_add(metrics->counted, g_memdup2(&move->id, sizeof move->id)))
                return;

        metrics->moves[move->outcome]++;
        metrics->moved_bytes += move->bytes;
        metrics->transfer_usec += move->duration_usec;
        metrics->downtime_usec += move->downtime_usec;
}

void metrics_notice(Metrics *metrics, const Action *action) {
        if (action->topic == TOPIC_MOVE)
                count_move(metrics, action->record);
        else if (action->topic == TOPIC_MOVE_GONE)
                g_hash_table_remove(metrics->counted, &((const Move *) action->record)->id);
        if (metrics->daemon->config->metrics_file)
                write_within(metrics, AFTER_CHANGE_USEC);
}

Metrics *metrics_new(Daemon *daemon) {
        Metrics *metrics = new0(Metrics, 1);

        *metrics = (Metrics){ daemon,
                              timer_new(daemon->loop, on_timer, metrics),
                              USEC_INFINITY,
                              .counted = g_hash_table_new_full(g_int64_hash, g_int64_equal, g_free, NULL) };
        write_within(metrics, AFTER_CHANGE_USEC);
        return metrics;
}

void metrics_free(Metrics *metrics) {
        if (metrics->path)
                (void) unlink(metrics->path);
        sd_event_source_disable_unref(metrics->timer);
        g_hash_table_unref(metrics->counted);
        free(metrics->path);
        free(metrics);
}
