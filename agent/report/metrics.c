/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Renders the metrics in Prometheus's text format, and replaces the file on a worker. */

#include "agent/report/metrics.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "agent/loop/clock.h"
#include "base/alloc.h"
#include "dbus/records/shown.h"
#include "policy/agent.h"
#include "policy/host/duplicates.h"
#include "policy/lifetime/scorecard.h"
#include "policy/power/power.h"
#include "policy/reasons/drain.h"

#define INTERVAL_USEC (15 * USEC_PER_SEC)
#define AFTER_CHANGE_USEC USEC_PER_SEC
#define OUTCOME_COUNT (OUTCOME_STOPPED + 1)

struct Metrics {
        const AgentHandle *handle;
        Workers *workers;
        Health *health;
        const PeerLink *link;

        char *wanted_path; /* MetricsFile=, or NULL */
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

typedef struct MetricsText {
        GString *text;
        const char *family;
} MetricsText;

static void family(MetricsText *out, const char *name, const char *help) {
        const char *type = g_str_has_suffix(name, "_total") ? "counter" : "gauge";

        out->family = name;
        g_string_append_printf(
                out->text, "# HELP larsd_%s %s\n# TYPE larsd_%s %s\n", name, help, name, type);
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

static void sample(MetricsText *out, const char *label, const char *value, double number) {
        char digits[G_ASCII_DTOSTR_BUF_SIZE];

        g_string_append_printf(out->text, "larsd_%s", out->family);
        if (label)
                append_label(out->text, label, value);
        g_string_append_printf(out->text, " %s\n", g_ascii_formatd(digits, sizeof digits, "%.15g", number));
}

static void single(MetricsText *out, const char *name, double number, const char *help) {
        family(out, name, help);
        sample(out, NULL, NULL, number);
}

static void one_of(MetricsText *out, const char *label, const Names *names, unsigned chosen) {
        for (unsigned i = 0; i < names->count; i++)
                sample(out, label, name_of(names, (int) i), i == chosen);
}

static void write_host(MetricsText *out, const Agent *agent) {
        HostStatus host = host_status(agent, NULL);

        family(out, "build_info", "The version of larsd.");
        sample(out, "version", PACKAGE_VERSION, 1);
        family(out, "mode", "1 for the mode in force.");
        one_of(out, "mode", &mode_names, host.mode);
        family(out, "host_state", "1 for the state of this host.");
        one_of(out, "state", &host_state_names, host.state);
        single(out, "vms", host.n_vms, "VMs that run on this host.");
        single(out, "room_vcpus", (double) host.room.vcpus, "Room for VMs.");
        single(out, "room_memory_bytes", (double) host.room.memory_bytes, "Room for VMs.");
        single(out, "used_vcpus", (double) host.used.vcpus, "Room that is used or booked.");
        single(out, "used_memory_bytes", (double) host.used.memory_bytes, "Room that is used or booked.");
        single(out,
               "price_seconds",
               host.price_seconds,
               "The host time that it takes to empty this host, by moves or by waiting for VMs to end.");
}

static void write_health(MetricsText *out, const Metrics *metrics) {
        usec_t expiry_usec = peer_link_expiry_usec(metrics->link);
        _cleanup_list_ GPtrArray *lacks = NULL, *duplicates = duplicates_list(metrics->handle->agent);

        health_list_lacks(metrics->health, &lacks);
        family(out, "lack", "1 for each thing that the agent needs and lacks.");
        LIST_FOREACH(const ShownProblem, lack, lacks)
                sample(out, "kind", lack->kind, 1);
        single(out,
               "paused",
               metrics->handle->agent->mover->paused,
               "Whether the operator has paused moves.");
        single(out,
               "fuse_blown",
               metrics->handle->agent->mover->fuse_blown,
               "Whether failed moves have paused it.");
        single(out,
               "drain_blocked",
               drain_stored(metrics->handle->agent)->state == DRAIN_BLOCKED,
               "Whether only VMs that can't move are left in a drain.");
        single(out, "duplicate_vms", (double) list_length(duplicates), "VMs that are active on two hosts.");
        family(out, "certificate_expiry_timestamp_seconds", "When this host's certificate ends.");
        if (expiry_usec > 0)
                sample(out, NULL, NULL, usec_to_seconds(expiry_usec));
        single(out,
               "written_timestamp_seconds",
               usec_to_seconds((usec_t) g_get_real_time()),
               "When these figures were taken.");
}

static void write_moves(MetricsText *out, const Metrics *metrics) {
        size_t open = 0, unsettled = 0;

        LIST_FOREACH(const Move, move, metrics->handle->agent->moves) {
                open += move->state != MOVE_DONE;
                unsettled += move->unsettled;
        }
        single(out, "open_moves", (double) open, "Moves under way, in or out.");
        single(out, "unsettled_moves", (double) unsettled, "Moves that wait for the operator.");
        family(out, "moves_total", "Outgoing moves that have ended.");
        for (int outcome = 0; outcome < OUTCOME_COUNT; outcome++)
                if (outcome != OUTCOME_PENDING && outcome != OUTCOME_POSSIBLE)
                        sample(out,
                               "outcome",
                               name_of(&outcome_names, outcome),
                               (double) metrics->moves[outcome]);
        single(out, "moved_bytes_total", (double) metrics->moved_bytes, "What those moves sent.");
        single(out, "move_seconds_total", usec_to_seconds(metrics->transfer_usec), "How long they took.");
        single(out,
               "downtime_seconds_total",
               usec_to_seconds(metrics->downtime_usec),
               "How long their VMs stood still.");
}

static void write_peers(MetricsText *out, const Metrics *metrics) {
        const PeerStatus *peer;

        family(out, "peer_up", "Whether the peer's agent is connected.");
        for (size_t i = 0; (peer = peer_link_peer_at(metrics->link, i)); i++)
                sample(out, "peer", peer->name, peer->up);
        family(out, "peer_asleep", "Whether the peer sleeps, or is being woken.");
        for (size_t i = 0; (peer = peer_link_peer_at(metrics->link, i)); i++)
                sample(out,
                       "peer",
                       peer->name,
                       sleeper_is_away(power_sleeper(metrics->handle->agent, peer->name)));
        family(out, "peer_wake_failed", "Whether the peer was called and didn't wake.");
        for (size_t i = 0; (peer = peer_link_peer_at(metrics->link, i)); i++) {
                const Sleeper *sleeper = power_sleeper(metrics->handle->agent, peer->name);

                sample(out, "peer", peer->name, sleeper && sleeper->state == POWER_FAILED);
        }
}

static void write_predictions(MetricsText *out, const Scorecard *card) {
        single(out, "predictions_total", (double) card->predictions, "Predictions that were scored.");
        single(out, "expected_exits_total", card->expected_exits, "The exits that they foretold.");
        single(out, "observed_exits_total", (double) card->exits, "The exits that came.");
        single(out, "prediction_squared_error_total", card->squared_error, "Their squared errors, summed.");
}

static char *render(const Metrics *metrics) {
        MetricsText out = { g_string_new(NULL) };

        write_host(&out, metrics->handle->agent);
        write_health(&out, metrics);
        write_moves(&out, metrics);
        write_peers(&out, metrics);
        write_predictions(&out, metrics->handle->agent->scorecard);
        return g_string_free(out.text, false);
}

/* --- The file --- */

typedef struct MetricsWrite {
        Metrics *metrics;
        char *old_path;
        char *path;
        char *text;
        int result;
} MetricsWrite;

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
        MetricsWrite *job = data;

        if (job->old_path && !streq(job->old_path, job->path))
                (void) unlink(job->old_path);
        if (job->path)
                job->result = replace_file(job->path, job->text);
}

static void job_ended(void *data) {
        const MetricsWrite *job = data;
        _cleanup_free_ char *lack = NULL;

        if (job->result < 0)
                lack = xasprintf("MetricsFile=%s can't be written: %s. The service may write in /run/larsd.",
                                 job->path,
                                 g_strerror(-job->result));
        health_set_lack(job->metrics->health, LACK_METRICS, lack);
        job->metrics->busy = false;
}

static void job_free(void *data) {
        MetricsWrite *job = data;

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
        const char *path = metrics->wanted_path;

        metrics->due_usec = USEC_INFINITY;
        if (path || metrics->path)
                write_within(metrics, metrics->busy ? AFTER_CHANGE_USEC : INTERVAL_USEC);
        if (metrics->busy || (!path && !metrics->path))
                return 0;

        MetricsWrite *job = new0(MetricsWrite, 1);
        *job = (MetricsWrite){ metrics, metrics->path, xstrdup(path), path ? render(metrics) : NULL };
        metrics->path = xstrdup(path);
        metrics->busy = true;
        workers_submit(metrics->workers, &type, job);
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

void metrics_set_path(Metrics *metrics, const char *path) {
        set_string(&metrics->wanted_path, path);
}

void metrics_notice(Metrics *metrics, const Action *action) {
        if (action->topic == TOPIC_MOVE)
                count_move(metrics, action->record);
        else if (action->topic == TOPIC_MOVE_GONE)
                g_hash_table_remove(metrics->counted, &((const Move *) action->record)->id);
        if (metrics->wanted_path)
                write_within(metrics, AFTER_CHANGE_USEC);
}

Metrics *metrics_new(const AgentHandle *handle, Workers *workers, Health *health, const PeerLink *link) {
        Metrics *metrics = new0(Metrics, 1);

        *metrics = (Metrics){
                .handle = handle,
                .workers = workers,
                .health = health,
                .link = link,
                .timer = timer_new(handle->loop, on_timer, metrics),
                .due_usec = USEC_INFINITY,
                .counted = g_hash_table_new_full(g_int64_hash, g_int64_equal, g_free, NULL),
        };
        write_within(metrics, AFTER_CHANGE_USEC);
        return metrics;
}

void metrics_free(Metrics *metrics) {
        if (metrics->path)
                (void) unlink(metrics->path);
        sd_event_source_disable_unref(metrics->timer);
        g_hash_table_unref(metrics->counted);
        free(metrics->wanted_path);
        free(metrics->path);
        free(metrics);
}
