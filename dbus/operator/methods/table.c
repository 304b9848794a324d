/* SPDX-License-Identifier: LGPL-2.1-or-later */

/* The methods and signals of org.larsd.Agent1. Anyone may call those that read; the table `changes` names
 * the polkit action of each of the others. */

#include <errno.h>
#include <inttypes.h>

#include "base/alloc.h"
#include "dbus/operator/service.h"
#include "policy/reasons/consolidate/consolidate.h"

int set_error(sd_bus_error *error, const char *name, const char *message) {
        _cleanup_free_ char *text = xstrdup(message);

        /* It may have been cut in the middle of a character. */
        text_repair_utf8(text);
        return sd_bus_error_set(error, name, text);
}

static int ask(sd_bus_message *call, OperatorBus *bus, const HostQuery *question, Shape shape) {
        inquire(bus, question, (Asker){ call, shape, callers_uid(bus->callers, call) });
        return 1;
}

/* The methods of readings.c. Their arguments are a subject, or a page's cursor and limit, or both. */
static int read_here(sd_bus_message *call, OperatorBus *bus, Shape shape) {
        _cleanup_record_ HostQuery *question = record_new(&host_query_schema);
        const char *subject = NULL;
        int r = 0;

        if (sd_bus_message_get_signature(call, true)[0] == 's')
                r = sd_bus_message_read(call, "s", &subject);
        if (r >= 0 && shape == SHAPE_PAGE)
                r = sd_bus_message_read(call, "tu", &question->cursor, &question->limit);
        if (r < 0)
                return r;

        question->method = xstrdup(sd_bus_message_get_member(call));
        question->subject = xstrdup(subject);
        return ask(call, bus, question, shape);
}

static int method_record(sd_bus_message *call, void *userdata, _unused_ sd_bus_error *error) {
        return read_here(call, userdata, SHAPE_RECORD);
}

static int method_list(sd_bus_message *call, void *userdata, _unused_ sd_bus_error *error) {
        return read_here(call, userdata, SHAPE_LIST);
}

static int method_page(sd_bus_message *call, void *userdata, _unused_ sd_bus_error *error) {
        return read_here(call, userdata, SHAPE_PAGE);
}

static int method_ask_host(sd_bus_message *call, void *userdata, sd_bus_error *error) {
        _cleanup_record_ HostQuery *question = NULL;
        const char *route, *method;

        if (sd_bus_message_read(call, "ss", &route, &method) < 0 ||
            unmarshal_record(call, &host_query_schema, &question) < 0)
                return sd_bus_error_set(
                        error,
                        SD_BUS_ERROR_INVALID_ARGS,
                        "The arguments are Subject (s), Cursor (t), Limit (u) and SinceUSec (t).");

        question->authorized = false;
        set_string(&question->route, route);
        set_string(&question->method, method);
        return ask(call, userdata, question, SHAPE_PAGE);
}

int request_or_refuse(OperatorBus *bus, Event event, Answer *answer, sd_bus_error *error) {
        event.kind = EVENT_REQUEST;
        int r = bus->callbacks.request(bus->userdata, &event, answer);
        if (r == -EINVAL)
                return set_error(error, SD_BUS_ERROR_INVALID_ARGS, answer->error.message);
        if (r < 0)
                return set_error(error,
                                 r == -ENOENT ? BUS_ERROR_NOT_FOUND : BUS_ERROR_REFUSED,
                                 answer->error.message);

        objects_changed(bus->objects, NULL);
        return 0;
}

static int submit(sd_bus_message *call, OperatorBus *bus, Event event, sd_bus_error *error) {
        Answer answer = { 0 };

        int r = request_or_refuse(bus, event, &answer, error);
        if (r < 0)
                return r;
        if (event.request != REQUEST_MOVE && event.request != REQUEST_TRIAL)
                return sd_bus_reply_method_return(call, NULL);

        _cleanup_free_ char *path = move_path(answer.move_id);
        return sd_bus_reply_method_return(call, "o", path);
}

static int start_move(sd_bus_message *call, OperatorBus *bus, Request request, sd_bus_error *error) {
        const char *vm, *host;

        int r = sd_bus_message_read(call, "ss", &vm, &host);
        if (r < 0)
                return r;

        const PeerStatus *status = peer_link_peer(bus->link, host);
        if (status && !status->up)
                return sd_bus_error_setf(
                        error, BUS_ERROR_REFUSED, "%s is down. %s", status->name, strempty(status->error));

        Event event = { .request = request,
                        .name = vm,
                        .peer = isempty(host) ? NULL : listed_name(bus, host) };
        return submit(call, bus, event, error);
}

static int do_move_vm(sd_bus_message *call, void *userdata, sd_bus_error *error) {
        return start_move(call, userdata, REQUEST_MOVE, error);
}

static int do_try_move_vm(sd_bus_message *call, void *userdata, sd_bus_error *error) {
        return start_move(call, userdata, REQUEST_TRIAL, error);
}

static int do_resolve_move(sd_bus_message *call, void *userdata, sd_bus_error *error) {
        const char *id, *choice;

        int r = sd_bus_message_read(call, "ss", &id, &choice);
        if (r < 0)
                return r;

        bool keep = g_ascii_strcasecmp(choice, "keep") == 0;
        if (!keep && g_ascii_strcasecmp(choice, "drop") != 0)
                return sd_bus_error_setf(
                        error, SD_BUS_ERROR_INVALID_ARGS, "\"%s\" is neither keep nor drop.", choice);

        Event event = { .request = keep ? REQUEST_KEEP : REQUEST_DROP, .id = move_id_from_string(id) };
        if (event.id == 0)
                return sd_bus_error_setf(error,
                                         SD_BUS_ERROR_INVALID_ARGS,
                                         "\"%s\" is not the id of a move; \"larsctl status\" shows those.",
                                         id);
        return submit(call, userdata, event, error);
}

static int do_pause(sd_bus_message *call, void *userdata, sd_bus_error *error) {
        return submit(call, userdata, (Event){ .request = REQUEST_PAUSE }, error);
}

static int do_resume(sd_bus_message *call, void *userdata, sd_bus_error *error) {
        return submit(call, userdata, (Event){ .request = REQUEST_RESUME }, error);
}

static int tell_host(sd_bus_message *call, OperatorBus *bus, const char *method) {
        _cleanup_record_ HostQuery *question = record_new(&host_query_schema);
        const char *route;

        int r = sd_bus_message_read(call, "s", &route);
        if (r < 0)
                return r;

        *question = (HostQuery){ .route = xstrdup(route), .method = xstrdup(method), .authorized = true };
        return ask(call, bus, question, SHAPE_NONE);
}

static int do_pause_host(sd_bus_message *call, void *userdata, _unused_ sd_bus_error *error) {
        return tell_host(call, userdata, "Pause");
}

static int do_resume_host(sd_bus_message *call, void *userdata, _unused_ sd_bus_error *error) {
        return tell_host(call, userdata, "Resume");
}

static int do_reload(sd_bus_message *call, void *userdata, sd_bus_error *error) {
        OperatorBus *bus = userdata;
        Error why = { 0 };

        if (bus->callbacks.reload(bus->userdata, &why) < 0)
                return set_error(error, BUS_ERROR_REFUSED, why.message);

        objects_changed(bus->objects, NULL);
        return sd_bus_reply_method_return(call, NULL);
}

static const struct {
        const char *method;
        const char *action;
        sd_bus_message_handler_t proceed;
} changes[] = {
        { "MoveVM", BUS_NAME ".move", do_move_vm },
        { "TryMoveVM", BUS_NAME ".try-move", do_try_move_vm },
        { "ResolveMove", BUS_NAME ".resolve", do_resolve_move },
        { "Pause", BUS_NAME ".pause", do_pause },
        { "Resume", BUS_NAME ".resume", do_resume },
        { "Reload", BUS_NAME ".reload", do_reload },
        { "PauseHost", BUS_NAME ".pause-host", do_pause_host },
        { "ResumeHost", BUS_NAME ".resume-host", do_resume_host },
        { "Drain", BUS_NAME ".drain", do_drain },
        { "Undrain", BUS_NAME ".drain", do_undrain },
        { "SetCost", BUS_NAME ".set-cost", do_set_cost },
        { "HoldVM", BUS_NAME ".hold", do_hold_vm },
        { "ReleaseVM", BUS_NAME ".hold", do_release_vm },
        { "ConfigureVM", BUS_NAME ".configure-vm", do_configure_vm },
        { "MakeRoom", BUS_NAME ".make-room", do_make_room },
        { "PlaceVM", BUS_NAME ".place", do_place_vm },
        { "ReleaseRoom", BUS_NAME ".make-room", do_release_room },
};

static int method_change(sd_bus_message *call, void *userdata, _unused_ sd_bus_error *error) {
        for (size_t i = 0; i < ELEMENTSOF(changes); i++)
                if (streq(changes[i].method, sd_bus_message_get_member(call)))
                        return authorize_call(userdata, call, changes[i].action, changes[i].proceed);
        return -EOPNOTSUPP;
}

/* Without the flag sd-bus would look the caller up itself, and block while it did. */
#define METHOD(name, in, in_names, out, out_names, handler) \
        SD_BUS_METHOD_WITH_NAMES(name, in, in_names, out, out_names, handler, SD_BUS_VTABLE_UNPRIVILEGED)

/* clang-format off */
const sd_bus_vtable methods_vtable[] = {
        SD_BUS_VTABLE_START(0),
        METHOD("ListVMs", "", "", "aa{sv}", "vms\0", method_list),
        METHOD("ListPeers", "", "", "aa{sv}", "peers\0", method_list),
        METHOD("ListOpenMoves", "", "", "aa{sv}", "moves\0", method_list),
        METHOD("ListJobs", "", "", "aa{sv}", "jobs\0", method_list),
        METHOD("ListReasons", "", "", "aa{sv}", "decisions\0", method_list),
        METHOD("PreviewDrain", "tb", "notice_usec\0dormant_too\0", "a{sv}", "job\0", method_preview_drain),
        METHOD("GetVM", "s", "vm\0", "a{sv}", "properties\0", method_record),
        METHOD("GetSurvival", "s", "vm\0", "aa{sv}", "points\0", method_list),
        METHOD("ListTargets", "s", "vm\0", "aa{sv}", "targets\0", method_list),
        METHOD("ListDecisions", "tu", "cursor\0limit\0", "aa{sv}t", "decisions\0next\0", method_page),
        METHOD("ListMoves", "tu", "cursor\0limit\0", "aa{sv}t", "moves\0next\0", method_page),
        METHOD("ListLives", "tu", "cursor\0limit\0", "aa{sv}t", "lives\0next\0", method_page),
        METHOD("ListNaps", "tu", "cursor\0limit\0", "aa{sv}t", "naps\0next\0", method_page),
        METHOD("ListHoldings", "stu", "peer\0cursor\0limit\0", "aa{sv}t", "vms\0next\0", method_page),
        METHOD("AskHost", "ssa{sv}", "route\0method\0arguments\0", "aa{sv}t", "records\0next\0", method_ask_host),
        METHOD("MoveVM", "ss", "vm\0host\0", "o", "move\0", method_change),
        METHOD("TryMoveVM", "ss", "vm\0host\0", "o", "move\0", method_change),
        METHOD("ResolveMove", "ss", "id\0choice\0", "", "", method_change),
        METHOD("Pause", "", "", "", "", method_change),
        METHOD("Resume", "", "", "", "", method_change),
        METHOD("Reload", "", "", "", "", method_change),
        METHOD("PauseHost", "s", "route\0", "", "", method_change),
        METHOD("ResumeHost", "s", "route\0", "", "", method_change),
        METHOD("Drain", "tb", "notice_usec\0dormant_too\0", "o", "job\0", method_change),
        METHOD("Undrain", "b", "recall\0", "", "", method_change),
        METHOD("SetCost", "sstt", "vm\0name\0amount_usec\0for_usec\0", "", "", method_change),
        METHOD("HoldVM", "sst", "vm\0name\0for_usec\0", "", "", method_change),
        METHOD("ReleaseVM", "ss", "vm\0name\0", "", "", method_change),
        METHOD("ConfigureVM", "sa{ss}", "vm\0settings\0", "", "", method_change),
        METHOD("MakeRoom", "ttutb", "vcpus\0memory_bytes\0priority\0for_usec\0dry_run\0", "o", "job\0", method_change),
        METHOD("PlaceVM", "a{sv}tb", "vm\0for_usec\0dry_run\0", "o", "job\0", method_change),
        METHOD("ReleaseRoom", "s", "id\0", "", "", method_change),
        SD_BUS_SIGNAL_WITH_NAMES("Decided", "a{sv}", "decision\0", 0),
        SD_BUS_SIGNAL_WITH_NAMES("MoveChanged", "a{sv}", "move\0", 0),
        SD_BUS_SIGNAL_WITH_NAMES("JobEnded", "a{sv}", "job\0", 0),
        SD_BUS_VTABLE_END,
};
/* clang-format on */

static int on_find(_unused_ sd_bus *connection,
                   const char *path,
                   _unused_ const char *interface,
                   void *userdata,
                   void **ret,
                   _unused_ sd_bus_error *error) {
        *ret = userdata;
        return streq(path, BUS_PATH);
}

/* A fallback, since sd-bus allows only one kind of table at a path, and the properties need that kind. */
int methods_export(OperatorBus *bus) {
        return sd_bus_add_fallback_vtable(
                bus->connection, NULL, BUS_PATH, BUS_INTERFACE, methods_vtable, on_find, bus);
}
