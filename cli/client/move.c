/* SPDX-License-Identifier: LGPL-2.1-or-later */

/* Starts or cancels a move, and follows it until it ends: by the local agent's signals, or by asking another
 * host's. */

#include "cli/client/move.h"

#include <errno.h>

#include "cli/client/client.h"
#include "cli/client/job.h"

/* No signal tells of progress. */
#define OBSERVE_INTERVAL_USEC (500 * USEC_PER_MSEC)

typedef struct MoveWatch {
        const MoveObserver *observer;
        const char *path;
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

/* Only the signals say how the move ends, so a failure here doesn't matter. */
static void observe(sd_bus *bus, const MoveWatch *watch) {
        _cleanup_record_ ShownMove *move = NULL;

        if (client_move(bus, watch->path, &move, &(Error){ 0 }) >= 0)
                watch->observer->observe(watch->observer->userdata, move);
}

static int await_end(sd_bus *bus, MoveWatch *watch, ShownMove **ret, Error *error) {
        usec_t due_usec = 0;
        int r = 0;

        while (r >= 0 && !has_ended(watch->move) && !watch->agent_left) {
                usec_t now_usec = (usec_t) g_get_monotonic_time();

                r = sd_bus_process(bus, NULL);
                if (r == 0 && watch->observer && now_usec >= due_usec) {
                        observe(bus, watch);
                        due_usec = (usec_t) g_get_monotonic_time() + OBSERVE_INTERVAL_USEC;
                } else if (r == 0)
                        r = sd_bus_wait(bus, watch->observer ? due_usec - now_usec : UINT64_MAX);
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
        const MoveObserver *observer;
        ShownMove *move;
} PolledMove;

static int check_ended(sd_bus *bus, void *userdata, Error *error) {
        _cleanup_record_ ShownMove *move = NULL;
        PolledMove *polled = userdata;

        int r = client_move(bus, polled->path, &move, error);
        if (r >= 0 && polled->observer)
                polled->observer->observe(polled->observer->userdata, move);
        if (r < 0 || !has_ended(move))
                return r;

        polled->move = TAKE_PTR(move);
        return 1;
}

static int
poll_until_end(sd_bus *bus, const char *path, const MoveObserver *observer, ShownMove **ret, Error *error) {
        PolledMove polled = { path, observer };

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
                           const MoveObserver *observer,
                           ShownMove **ret,
                           Error *error) {
        static const char owner_rule[] = "type='signal',sender='org.freedesktop.DBus',"
                                         "member='NameOwnerChanged',arg0='" BUS_NAME "',arg2=''";
        _cleanup_(sd_bus_slot_unrefp) sd_bus_slot *changes = NULL, *owner = NULL;
        _cleanup_message_ sd_bus_message *reply = NULL;
        MoveWatch watch = { observer };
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
                return poll_until_end(bus, path, observer, ret, error);

        watch.path = path;
        watch.id = strrchr(path, '/') + 1;
        return await_end(bus, &watch, ret, error);
}

int client_move_vm(sd_bus *bus,
                   const char *vm,
                   const char *host,
                   bool trial,
                   bool wait,
                   const MoveObserver *observer,
                   ShownMove **ret,
                   Error *error) {
        return call_and_follow(
                bus, trial ? "TryMoveVM" : "MoveVM", vm, strempty(host), wait, observer, ret, error);
}

int client_cancel_move(sd_bus *bus,
                       const char *vm,
                       bool wait,
                       const MoveObserver *observer,
                       ShownMove **ret,
                       Error *error) {
        return call_and_follow(bus, "CancelMove", vm, NULL, wait, observer, ret, error);
}
