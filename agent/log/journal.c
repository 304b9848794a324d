/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Writes the daemon's log: words what the agent announces, and gives each entry its message id and
 * priority. */

#include "agent/log/journal.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

/* The location would be this file's, whoever logs. */
#define SD_JOURNAL_SUPPRESS_LOCATION
#include <systemd/sd-journal.h>

#include "base/alloc.h"
#include "base/log.h"
#include "base/words.h"
#include "policy/agent.h"
#include "policy/host/annotations.h"
#include "policy/host/duplicates.h"
#include "policy/power/power.h"
#include "policy/reasons/drain-record.h"
#include "policy/reasons/room-search.h"
#include "policy/recovery/message.h"
#include "policy/recovery/returning.h"

#define FIELDS_MAX 8

static const struct {
        const char *id;
        int priority;
} entries[ENTRY_COUNT] = {
        [ENTRY_BAD_CONFIG] = { "557b47cb49b248cd891bd231bccd82a6", LOG_ERR },
        [ENTRY_RELOADED] = { "f11e84adab7940a9bddd39095e1d2ce8", LOG_INFO },
        [ENTRY_RELOAD_FAILED] = { "ca0b7537389b4c66a7149db479355e11", LOG_ERR },
        [ENTRY_LACK] = { "11fc9eea09dc41919c0883d2fcb7b9da", LOG_WARNING },
        [ENTRY_LACK_MENDED] = { "bd38dad347d240549ddd76629d08f53d", LOG_INFO },
        [ENTRY_STORE_FAILED] = { "d85e6f851283425ea32040d8f30e3ce5", LOG_ERR },
        [ENTRY_VM_CAME] = { "751a2387f54c4b2f8d8f59568d2151a9", LOG_DEBUG },
        [ENTRY_VM_WENT] = { "f222aa94a4d44c469c366c71fb6f8ff1", LOG_DEBUG },
        [ENTRY_DECISION] = { "2a3432ec21f048be86ea5eca90c3b7d4", LOG_INFO },
        [ENTRY_MOVE_STEP] = { "3c4cca7240bb4f1fab4072de85090a49", LOG_DEBUG },
        [ENTRY_MOVE_STARTED] = { "5957a38578b84e8dafa1ecd5e0feb4e6", LOG_INFO },
        [ENTRY_MOVED] = { "6c057823a1744bf9b9d729127332fd77", LOG_NOTICE },
        [ENTRY_NOT_MOVED] = { "7aaaf3789f674cfb9ff61651131812e1", LOG_INFO },
        [ENTRY_MOVE_FAILED] = { "8078479eb9d84e3aaa4fc12bf938bc27", LOG_WARNING },
        [ENTRY_MOVE_UNSETTLED] = { "13ca820d187441ae8f188f5b6e66eb3c", LOG_ERR },
        [ENTRY_FUSE] = { "abbd95e071ee4a928d7b8945dc998402", LOG_ERR },
        [ENTRY_PEER_UP] = { "e2535780073043f5952cd4fe281ab099", LOG_INFO },
        [ENTRY_PEER_DOWN] = { "529a53aca9be4fe29a9e9ff3e96b562a", LOG_WARNING },
        [ENTRY_POWER] = { "6eb84f06057945eabf00beefa32e0a07", LOG_NOTICE },
        [ENTRY_POWER_FAILED] = { "6109131a972f4058aca82ecc0eeeb304", LOG_ERR },
        [ENTRY_DRAIN] = { "60008f2211db44f7b8807275c6943ba2", LOG_NOTICE },
        [ENTRY_DRAIN_BLOCKED] = { "1dcfafbf6eac4a768633cadfee962faf", LOG_WARNING },
        [ENTRY_ROOM] = { "c70ed1248b6240ccb1a6d8410512020e", LOG_INFO },
        [ENTRY_SLEEP] = { "280e010775764a0cbad4661488799d2d", LOG_NOTICE },
        [ENTRY_SLEEP_FAILED] = { "65933da5f717463aa4f093570e0c260a", LOG_WARNING },
        [ENTRY_START_REFUSED] = { "55119badb0c344819cd863281fa2b630", LOG_WARNING },
        [ENTRY_COMMAND_FAILED] = { "82fc93d2d95549589ee0bf3f77d729db", LOG_WARNING },
        [ENTRY_DUPLICATE] = { "226188bc59dc4fa2a080f0f060e74f27", LOG_CRIT },
        [ENTRY_DUPLICATE_GONE] = { "ecb6d0d348ec44f190a416b199523860", LOG_NOTICE },
        [ENTRY_RECOVERED_ELSEWHERE] = { "dc1f3eca524c43f19e0fa6b52b5af6da", LOG_WARNING },
        [ENTRY_HELD_START] = { "387eb89205e74ba2a1a0cc5608be1289", LOG_NOTICE },
        [ENTRY_HELD_START_FAILED] = { "f59de14d19bd4d1cbb9ac93ce007e311", LOG_ERR },
        [ENTRY_RECOVERY] = { "4be1c5a09d7f4e63a2f8c41b6d90e573", LOG_NOTICE },
        [ENTRY_RECOVERY_FAILED] = { "9a37d2f6c18b4705b3e64fa0d5c8217e", LOG_ERR },
};

static bool use_journal;
static atomic_int level = LOG_INFO;

static void
add_field(struct iovec fields[static FIELDS_MAX], int *count, const char *name, const char *value) {
        if (isempty(value))
                return;

        char *field = xasprintf("%s=%s", name, value);
        fields[(*count)++] = (struct iovec){ field, strlen(field) };
}

static int send_to_journal(int priority, const char *id, const JournalFields *about, const char *message) {
        _cleanup_free_ char *move = about->move_id ? xasprintf("%016" PRIx64, about->move_id) : NULL;
        struct iovec fields[FIELDS_MAX];
        int count = 0;

        add_field(fields, &count, "MESSAGE", message);
        add_field(fields, &count, "MESSAGE_ID", id);
        add_field(fields, &count, "PRIORITY", (char[]){ (char) ('0' + priority), 0 });
        add_field(fields, &count, "SYSLOG_IDENTIFIER", "larsd");
        add_field(fields, &count, "LARSD_VM", about->vm_name);
        add_field(fields, &count, "LARSD_VM_UUID", about->vm_id);
        add_field(fields, &count, "LARSD_PEER", about->peer);
        add_field(fields, &count, "LARSD_MOVE", move);

        int r = sd_journal_sendv(fields, count);
        while (count > 0)
                free(fields[--count].iov_base);
        return r;
}

static void emit(int priority, const char *id, const JournalFields *about, const char *message) {
        _cleanup_free_ char *line = xstrdup(message);

        /* Names and peers' sentences must not forge a line, or steer a terminal. */
        text_repair_utf8(line);
        for (char *c = line; *c; c++)
                if (g_ascii_iscntrl(*c))
                        *c = ' ';
        if (!use_journal || send_to_journal(priority, id, about ? about : &(JournalFields){ 0 }, line) < 0)
                (void) fprintf(stderr, "%s\n", line);
}

static void on_log(int priority, const char *message) {
        if (priority <= level)
                emit(priority, NULL, NULL, message);
}

void journal_open(void) {
        struct stat status;

        if (fstat(STDERR_FILENO, &status) == 0) {
                _cleanup_free_ char *stream =
                        xasprintf("%ju:%ju", (uintmax_t) status.st_dev, (uintmax_t) status.st_ino);
                use_journal = streq(getenv("JOURNAL_STREAM"), stream);
        }
        log_set_max_priority(LOG_DEBUG);
        log_set_sink(on_log);
}

void journal_set_level(int max_priority) {
        level = max_priority;
}

void journal_write(JournalEntry entry, const JournalFields *about, const char *format, ...) {
        va_list arguments;

        if (entries[entry].priority > level)
                return;

        va_start(arguments, format);
        g_autofree char *message = g_strdup_vprintf(format, arguments);
        va_end(arguments);
        emit(entries[entry].priority, entries[entry].id, about, message);
}

const char *journal_message_id(JournalEntry entry) {
        return entries[entry].id;
}

static JournalEntry entry_for(const Move *move) {
        static const JournalEntry by_outcome[] = {
                [OUTCOME_PENDING] = ENTRY_MOVE_STEP,   [OUTCOME_MOVED] = ENTRY_MOVED,
                [OUTCOME_POSSIBLE] = ENTRY_MOVE_STEP,  [OUTCOME_REFUSED] = ENTRY_NOT_MOVED,
                [OUTCOME_CANCELLED] = ENTRY_NOT_MOVED, [OUTCOME_FAILED] = ENTRY_MOVE_FAILED,
                [OUTCOME_STOPPED] = ENTRY_MOVE_FAILED,
        };

        if (move->offer && move->offer->trial)
                return ENTRY_MOVE_STEP;
        if (move->unsettled)
                return ENTRY_MOVE_UNSETTLED;
        if (move->state == MOVE_TRANSFERRING || move->state == MOVE_RECEIVING)
                return ENTRY_MOVE_STARTED;
        return move->state == MOVE_DONE ? by_outcome[move->outcome] : ENTRY_MOVE_STEP;
}

static void write_move(const Move *move) {
        g_autoptr(GString) line = g_string_new(NULL);

        g_string_printf(line,
                        "Move %016" PRIx64 " of %s %s %s: %s",
                        move->id,
                        strempty(move->vm_name),
                        move->incoming ? "from" : "to",
                        strempty(move->peer),
                        move->state == MOVE_DONE ? name_of(&outcome_names, (int) move->outcome)
                                                 : name_of(&move_state_names, (int) move->state));
        if (move->outcome == OUTCOME_MOVED && move->duration_usec > 0)
                g_string_append_printf(line, " in %s", FORMAT_DURATION(move->duration_usec));
        if (move->state == MOVE_DONE && move->downtime_usec > 0)
                g_string_append_printf(line, ", with %s of downtime", FORMAT_DURATION(move->downtime_usec));

        journal_write(entry_for(move),
                      &(JournalFields){ move->vm_name, move->vm_id, move->peer, move->id },
                      "%s.%s%s",
                      line->str,
                      isempty(move->detail) ? "" : " ",
                      strempty(move->detail));
}

static void write_drain(const Drain *drain) {
        if (!drain->maintenance)
                journal_write(ENTRY_DRAIN, NULL, "This host has left maintenance.");
        else if (drain->state == DRAIN_BLOCKED)
                journal_write(
                        ENTRY_DRAIN_BLOCKED, NULL, "The drain is blocked; larsctl status says by what.");
        else if (drain->state == DRAIN_DONE)
                journal_write(ENTRY_DRAIN,
                              NULL,
                              "This host is drained, after %s.",
                              FORMAT_DURATION(usec_sub(drain->done_usec, drain->started_usec)));
        else
                journal_write(ENTRY_DRAIN, NULL, "This host is in maintenance, and is being drained.");
}

static void write_search(const RoomSearch *search) {
        bool held = search->state == SEARCH_HELD;

        if (held || (search->state == SEARCH_FAILED && !search->dry_run))
                journal_write(ENTRY_ROOM,
                              &(JournalFields){ .peer = search->host },
                              "Room for %s and %s is %s%s. %s",
                              FORMAT_QUANTITY(search->size.vcpus, "vCPU"),
                              FORMAT_SIZE(search->size.memory_bytes),
                              held ? "held on " : "not held",
                              strempty(search->host),
                              strempty(search->detail));
}

static void write_held_start(const Agent *agent, const TaskResult *result) {
        const Vm *vm = agent_vm(agent, result->vm_id);
        const DormantVm *dormant = agent_dormant(agent, result->vm_id);
        JournalFields about = { dormant ? dormant->name : result->vm_id, result->vm_id };

        if (vm)
                about.vm_name = vm->info->name;
        if (!isempty(result->error))
                journal_write(ENTRY_HELD_START_FAILED, &about, "%s: %s", about.vm_name, result->error);
        else if (result->acted)
                journal_write(
                        ENTRY_HELD_START, &about, "%s is still this host's, and is started.", about.vm_name);
}

void journal_task(const Agent *agent, const TaskResult *result) {
        static const char *const phrases[TASK_KIND_COUNT] = {
                [TASK_SAVE] = "is saved",
                [TASK_START] = "is resumed, since there is room again",
                [TASK_START_PAUSED] = "is started paused, so that the drain can move it",
                [TASK_STOP] = "is shut off again",
                [TASK_PUT_AWAY] = "is being put away, since the drain can't move it",
                [TASK_BRING_BACK] = "is started again, since maintenance has ended",
        };

        if (result->kind == TASK_AUTOSTART)
                write_held_start(agent, result);

        bool idle = (result->kind == TASK_PUT_AWAY || result->kind == TASK_BRING_BACK) && !result->acted &&
                    isempty(result->error);
        const char *phrase = phrases[result->kind];
        if (!phrase || idle)
                return;
        if (annotations_being_started(agent, result->vm_id))
                phrase = result->kind == TASK_START ? "runs here, for \"larsctl start\""
                                                    : "is started paused, for \"larsctl start\"";

        JournalFields about = { strempty(annotations_of(agent, result->vm_id)->name), result->vm_id };
        if (isempty(result->error))
                journal_write(ENTRY_SLEEP, &about, "%s %s.", about.vm_name, phrase);
        else
                journal_write(ENTRY_SLEEP_FAILED, &about, "%s: %s", about.vm_name, result->error);
}

static void write_power(const Agent *agent, const Sleeper *sleeper) {
        static const char *const phrases[] = {
                [POWER_AWAKE] = "is awake",        [POWER_ASKING] = "is awake",
                [POWER_ASLEEP] = "goes to sleep",  [POWER_WAKING] = "is being woken",
                [POWER_FAILED] = "failed to wake",
        };
        bool own = streq(sleeper->name, agent->name);
        bool failed =
                sleeper->state == POWER_FAILED || (own && sleeper->state == POWER_AWAKE && sleeper->detail);

        journal_write(failed ? ENTRY_POWER_FAILED : ENTRY_POWER,
                      &(JournalFields){ .peer = own ? NULL : sleeper->name },
                      "%s %s.%s%s",
                      sleeper->name,
                      phrases[sleeper->state],
                      sleeper->detail ? " " : "",
                      strempty(sleeper->detail));
}

static void write_duplicate(JournalEntry entry, const Duplicate *duplicate) {
        journal_write(
                entry, &(JournalFields){ duplicate->vm_name, duplicate->vm_id }, "%s", duplicate->detail);
}

static void write_old_copy(const Agent *agent, const Recovery *recovery) {
        _cleanup_free_ char *text = returning_describe(agent, recovery);

        if (!isempty(text))
                journal_write(ENTRY_RECOVERED_ELSEWHERE,
                              &(JournalFields){ recovery->vm_name, recovery->vm_id, recovery->target },
                              "%s",
                              text);
}

static void write_recovery(const RecoveryNews *news) {
        if (!isempty(news->text))
                journal_write(news->bad ? ENTRY_RECOVERY_FAILED : ENTRY_RECOVERY,
                              &(JournalFields){ news->vm_name, news->vm_id },
                              "%s",
                              news->text);
}

void journal_notice(const Agent *agent, const Action *action) {
        if (action->topic == TOPIC_MOVE)
                write_move(action->record);
        else if (action->topic == TOPIC_DRAIN && action->record)
                write_drain(action->record);
        else if (action->topic == TOPIC_SEARCH)
                write_search(action->record);
        else if (action->topic == TOPIC_POWER)
                write_power(agent, action->record);
        else if (action->topic == TOPIC_RECOVER)
                write_recovery(action->record);
        else if (action->topic == TOPIC_DUPLICATE)
                write_duplicate(ENTRY_DUPLICATE, action->record);
        else if (action->topic == TOPIC_DUPLICATE_GONE)
                write_duplicate(ENTRY_DUPLICATE_GONE, action->record);
        else if (action->topic == TOPIC_OWNERSHIP && action->record)
                write_old_copy(agent, action->record);
        else if (action->topic == TOPIC_DECISION) {
                const Decision *decision = action->record;

                journal_write(ENTRY_DECISION,
                              NULL,
                              "Decided to %s: %s%s%s",
                              name_of(&verdict_names, (int) decision->verdict),
                              strempty(decision->explanation),
                              decision->model_detail ? " " : "",
                              strempty(decision->model_detail));
        } else if (action->topic == TOPIC_FUSE)
                journal_write(ENTRY_FUSE,
                              NULL,
                              "Paused after %" PRIu32
                              " failed moves in a row; run larsctl resume to go on. The last: %s",
                              agent->mover->failures,
                              strempty(agent->mover->last_failure));
}
