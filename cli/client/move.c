/* SPDX-License-Identifier: LGPL-2.1-or-later */

/* Starts or cancels a move, and follows it until it ends: by the local agent's signals, or by asking another
 * host's. */

#include "cli/client/move.h"

#include <errno.h>

#include "cli/client/client.h"
#include "cli/client/job.h"

typedef struct MoveWatch {
        const char *id;
        ShownMove *move;
        bool agent_left;
} MoveWatch;

static bool has_ended(const ShownMove *move) {
        return move && (streq(move->state, name_of(&move_state_names, MOVE_DONE)) || move->unsettled);
}

static int on_move_changed(sd_bus_message *message, void *userdata, _unused_ sd_bus_error *error) {
        _cleanup_record_ ShownMove *move = NULL;
        MoveWatch *watch = userdata;

        if (unmarshal_record(message, &shown_move_schema, &move) >= 0 && streq(move->id, watch->id))
                record_assign(&watch->move, move);
        return 0;
}

static int on_owner_changed(_unused_ sd_bus_message *message, void *userdata, _unused_ sd_bus_error *error) {
        ((MoveWatch *) userdata)->agent_left = true;
        return 0;
}

static int await_end(sd_bus *bus, MoveWatch *watch, ShownMove **ret, Error *error) {
        int r = 0;

        while (r >= 0 && !has_ended(watch->move) && !watch->agent_left) {
                r = sd_bus_process(bus, NULL);
                if (r == 0)
                        r = sd_bus_wait(bus, UINT64_MAX);
                if (r == -EINTR)
                        r = 0;
        }

        _cleanup_record_ ShownMove *move = TAKE_PTR(watch->move);
        if (!has_ended(move))
                return error_set(error,
                                 -ECONNRESET,
                                 "larsd left the bus during move %s. It settles the move when it is back; "
                                 "\"larsctl moves\" will show the outcome.",
                                 watch->id);
        *ret = TAKE_PTR(move);
        return 0;
}

typedef struct PolledMove {
        const char *path;
        ShownMove *move;
} PolledMove;

static int check_ended(sd_bus *bus, void *userdata, Error *error) {
        _cleanup_record_ ShownMove *move = NULL;
        PolledMove *polled = userdata;

        int r = client_move(bus, polled->path, &move, error);
        if (r < 0 || !has_ended(move))
                return r;

        polled->move = TAKE_PTR(move);
        return 1;
}

static int poll_until_end(sd_bus *bus, const char *path, ShownMove **ret, Error *error) {
        PolledMove polled = { path };

        int r = job_follow(bus, check_ended, &polled, error);
        if (r < 0)
                return error_set(error,
                                 -ECONNRESET,
                                 "%s \"larsctl moves%s\" will show the outcome of move %s.",
                                 error->message,
                                 client_host_option(bus),
                                 strrchr(path, '/') + 1);

        *ret = polled.move;
        return 0;
}

/* Calls a method that returns a move. `host` is NULL if it takes only the VM. */
static int call_and_follow(sd_bus *bus,
                           const char *method,
                           const char *vm,
                           const char *host,
                           bool wait,
                           ShownMove **ret,
                           Error *error) {
        static const char owner_rule[] = "type='signal',sender='org.freedesktop.DBus',"
                                         "member='NameOwnerChanged',arg0='" BUS_NAME "',arg2=''";
        _cleanup_(sd_bus_slot_unrefp) sd_bus_slot *changes = NULL, *owner = NULL;
        _cleanup_message_ sd_bus_message *reply = NULL;
        MoveWatch watch = { 0 };
        const char *path = "";

        /* Before the call, since the move may end at once. */
        int r = sd_bus_match_signal(
                bus, &changes, BUS_NAME, BUS_PATH, BUS_INTERFACE, "MoveChanged", on_move_changed, &watch);
        if (r >= 0)
                r = sd_bus_add_match(bus, &owner, owner_rule, on_owner_changed, &watch);
        if (r < 0)
                return client_explain(r, NULL, error);

        r = client_call(bus, method, &reply, error, host ? "ss" : "s", vm, host);
        if (r >= 0)
                r = client_check_reply(sd_bus_message_read(reply, "o", &path), error);
        if (r < 0)
                return r;
        if (!wait)
                return client_move(bus, path, ret, error);
        if (client_is_remote(bus))
                return poll_until_end(bus, path, ret, error);

        watch.id = strrchr(path, '/') + 1;
        return await_end(bus, &watch, ret, error);
}

int client_move_vm(sd_bus *bus,
                   const char *vm,
                   const char *host,
                   bool trial,
                   bool wait,
                   ShownMove **ret,
                   Error *error) {
        return call_and_follow(bus, trial ? "TryMoveVM" : "MoveVM", vm, strempty(host), wait, ret, error);
}

int client_cancel_move(sd_bus *bus, const char *vm, bool wait, ShownMove **ret, Error *error) {
        return call_and_follow(bus, "CancelMove", vm, NULL, wait, ret, error);
}
