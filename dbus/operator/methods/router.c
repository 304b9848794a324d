/* SPDX-License-Identifier: LGPL-2.1-or-later */

/* A question on its way through this agent. It comes from a local caller or from a peer, and is answered at
 * once, by the store, or by the next peer on its route. */

#include <errno.h>

#include "base/alloc.h"
#include "dbus/loop/timer.h"
#include "dbus/operator/service.h"

/* Questions that wait for the store, which also writes the journal of moves, or for any one peer, whose link
 * also carries commits. Root has as many again, so that nobody can crowd root out. */
#define WAITING_MAX 4

#define PEER_TIMEOUT_USEC (10 * USEC_PER_SEC)

/* Twice what a fleet of 10,000 hosts needs. */
#define ROUTE_HOSTS_MAX 320

typedef struct Inquiry {
        OperatorBus *bus;
        HostQuery *question;
        Asker asker;

        HistoryReply *history;
        char *next_peer;
        uint64_t next_id;
        sd_event_source *timeout;
} Inquiry;

struct HistoryReply {
        Inquiry *inquiry; /* NULL once abandoned */
};

static void inquiry_free(Inquiry *inquiry) {
        if (inquiry->history)
                inquiry->history->inquiry = NULL;
        g_ptr_array_remove_fast(inquiry->bus->inquiries, inquiry);
        sd_event_source_disable_unref(inquiry->timeout);
        sd_bus_message_unref(inquiry->asker.call);
        record_unref(inquiry->question);
        free(inquiry->asker.peer);
        free(inquiry->next_peer);
        free(inquiry);
}

static int answer_caller(const Asker *asker, const HostReply *reply) {
        _cleanup_message_ sd_bus_message *message = NULL;
        const GPtrArray *records = host_reply_records(reply);

        if (reply->error) {
                _cleanup_free_ char *text = xstrdup(strempty(reply->message));

                /* A peer may have chosen the name, and the bus drops whoever sends an invalid one. */
                bool valid = sd_bus_interface_name_is_valid(reply->error) > 0;
                text_repair_utf8(text);
                return sd_bus_reply_method_errorf(
                        asker->call, valid ? reply->error : SD_BUS_ERROR_FAILED, "%s", text);
        }

        int r = sd_bus_message_new_method_return(asker->call, &message);
        if (r >= 0 && asker->shape != SHAPE_NONE)
                r = asker->shape == SHAPE_RECORD ? marshal_record(message, records->pdata[0])
                                                 : marshal_list(message, records);
        if (r >= 0 && asker->shape == SHAPE_PAGE)
                r = sd_bus_message_append_basic(message, 't', &reply->next_cursor);
        return r < 0 ? r : sd_bus_send(NULL, message, NULL);
}

static int answer_peer(const Inquiry *inquiry, const HostReply *reply) {
        _cleanup_record_ HostReply *addressed = record_copy(reply);

        addressed->id = inquiry->question->id;
        return peer_link_send(inquiry->bus->link, inquiry->asker.peer, addressed);
}

static int answer(const Inquiry *inquiry, const HostReply *reply) {
        return inquiry->asker.call ? answer_caller(&inquiry->asker, reply) : answer_peer(inquiry, reply);
}

static void dispatch(Inquiry *inquiry);

/* Takes over the reply. */
static void finish(Inquiry *inquiry, HostReply *reply) {
        int r = answer(inquiry, reply);

        record_unref(reply);
        if (r == -EMSGSIZE && inquiry->question->limit > 1 && !inquiry->next_peer) {
                inquiry->question->limit /= 2;
                dispatch(inquiry);
                return;
        }
        if (r < 0) {
                _cleanup_record_ HostReply *failure = host_reply_error(SD_BUS_ERROR_FAILED,
                                                                       "%s can't answer: %s.",
                                                                       inquiry->bus->agent->name,
                                                                       strerror(-r));

                (void) answer(inquiry, failure);
        }
        inquiry_free(inquiry);
}

static HostReply *reply_busy(const OperatorBus *bus) {
        return host_reply_error(SD_BUS_ERROR_LIMITS_EXCEEDED,
                                "%s has too many questions to answer; try again.",
                                bus->agent->name);
}

/* For that peer, or with NULL for the store. */
static bool may_wait(const Inquiry *inquiry, const char *peer) {
        size_t waiting = 0;

        LIST_FOREACH(const Inquiry, other, inquiry->bus->inquiries)
                waiting += other != inquiry && (other->asker.uid == 0) == (inquiry->asker.uid == 0) &&
                           streq(other->next_peer, peer);
        return waiting < WAITING_MAX;
}

void history_reply_finish(HistoryReply *reply,
                          const GPtrArray *records,
                          uint64_t next_cursor,
                          const char *failure) {
        Inquiry *inquiry = reply->inquiry;
        usec_t began_usec = budget_clock();

        free(reply);
        if (!inquiry)
                return;

        OperatorBus *bus = inquiry->bus;
        _cleanup_free_ char *peer = xstrdup(inquiry->asker.peer);
        uint32_t uid = inquiry->asker.uid;

        inquiry->history = NULL;
        finish(inquiry,
               failure ? host_reply_error(SD_BUS_ERROR_FAILED, "%s", failure)
                       : reading_page(records, next_cursor, inquiry->question->subject));
        if (peer)
                peer_link_charge(bus->link, peer, began_usec);
        else
                callers_charge(bus->callers, uid, began_usec);
}

static void ask_store(Inquiry *inquiry, const Reading *reading) {
        OperatorBus *bus = inquiry->bus;
        HostQuery *question = inquiry->question;

        if (question->limit == 0 || question->limit > reading->page_max)
                question->limit = reading->page_max;

        HistoryQuery query = {
                .kind = reading->kind,
                .peer = listed_name(bus, strempty(question->subject)),
                .cursor = question->cursor,
                .limit = question->limit,
                .since_usec = question->since_usec,
        };
        inquiry->history = new0(HistoryReply, 1);
        inquiry->history->inquiry = inquiry;
        bus->callbacks.history(bus->userdata, &query, inquiry->history);
}

static HostReply *reply_down(const PeerStatus *status) {
        return host_reply_error(
                BUS_ERROR_UNREACHABLE, "%s is down. %s", status->name, strempty(status->error));
}

static int on_timeout(_unused_ sd_event_source *source, _unused_ uint64_t usec, void *userdata) {
        Inquiry *inquiry = userdata;
        const PeerStatus *status = peer_link_peer(inquiry->bus->link, inquiry->next_peer);

        finish(inquiry,
               status && !status->up ? reply_down(status)
                                     : host_reply_error(BUS_ERROR_SILENT,
                                                        "%s was silent for %s.",
                                                        inquiry->question->route,
                                                        FORMAT_DURATION(PEER_TIMEOUT_USEC)));
        return 0;
}

/* Returns a refusal, or NULL if the question is on its way. */
static HostReply *ask_peer(Inquiry *inquiry) {
        OperatorBus *bus = inquiry->bus;
        g_auto(GStrv) hosts = g_strsplit(inquiry->question->route, ROUTE_SEPARATOR, ROUTE_HOSTS_MAX + 1);
        const PeerStatus *status = peer_link_peer(bus->link, hosts[0]);

        if (g_strv_length(hosts) > ROUTE_HOSTS_MAX)
                return host_reply_error(
                        SD_BUS_ERROR_INVALID_ARGS, "A route has at most %d hosts.", ROUTE_HOSTS_MAX);
        if (!status)
                return host_reply_error(
                        BUS_ERROR_UNREACHABLE, "\"%s\" is not a peer of %s.", hosts[0], bus->agent->name);
        if (!status->up)
                return reply_down(status);
        if (!may_wait(inquiry, status->name) || peer_link_is_busy(bus->link, status->name))
                return reply_busy(bus);

        _cleanup_record_ HostQuery *onward = record_copy(inquiry->question);
        onward->id = ++bus->last_question_id;
        free(onward->route);
        onward->route = g_strjoinv(ROUTE_SEPARATOR, hosts + 1);
        int r = peer_link_send(bus->link, status->name, onward);
        if (r < 0)
                return host_reply_error(
                        BUS_ERROR_UNREACHABLE, "Can't ask %s: %s.", status->name, strerror(-r));

        inquiry->next_peer = xstrdup(status->name);
        inquiry->next_id = onward->id;
        inquiry->timeout = oneshot_new(bus->event, on_timeout, inquiry);
        oneshot_arm(inquiry->timeout, PEER_TIMEOUT_USEC);
        return NULL;
}

static HostReply *set_paused(OperatorBus *bus, bool paused) {
        _cleanup_(sd_bus_error_free) sd_bus_error error = SD_BUS_ERROR_NULL;
        Event event = { .request = paused ? REQUEST_PAUSE : REQUEST_RESUME };

        if (request_or_refuse(bus, event, &(Answer){ 0 }, &error) < 0)
                return host_reply_error(error.name, "%s", error.message);
        return host_reply_new(NULL, 0);
}

/* Likewise returns NULL if the reply is yet to come. */
static HostReply *ask(Inquiry *inquiry) {
        const OperatorBus *bus = inquiry->bus;
        const HostQuery *question = inquiry->question;
        const Reading *reading = reading_find(question->method);

        if (inquiry->asker.peer && peer_link_is_busy(bus->link, inquiry->asker.peer))
                return reply_busy(bus);
        if (!isempty(question->route) && g_ascii_strcasecmp(question->route, bus->agent->name) != 0)
                return ask_peer(inquiry);
        if (question->authorized && (streq(question->method, "Pause") || streq(question->method, "Resume")))
                return set_paused(inquiry->bus, streq(question->method, "Pause"));
        if (!reading)
                return host_reply_error(SD_BUS_ERROR_UNKNOWN_METHOD,
                                        "larsd " PACKAGE_VERSION " on %s answers no question \"%s\".",
                                        bus->agent->name,
                                        strempty(question->method));
        if (reading->read)
                return reading_answer(bus, reading, question->subject);
        if (!may_wait(inquiry, NULL))
                return reply_busy(bus);

        ask_store(inquiry, reading);
        return NULL;
}

static void dispatch(Inquiry *inquiry) {
        HostReply *reply = ask(inquiry);

        if (reply)
                finish(inquiry, reply);
}

/* Far above any name or route, and small enough that passing a question on costs nothing. */
static bool is_oversized(const HostQuery *question) {
        return strlen(strempty(question->route)) + strlen(strempty(question->method)) +
                       strlen(strempty(question->subject)) >
               64 * KIB;
}

void inquire(OperatorBus *bus, const HostQuery *question, Asker asker) {
        Inquiry *inquiry = new0(Inquiry, 1);

        *inquiry = (Inquiry){ bus, record_copy(question), asker };
        inquiry->asker.peer = xstrdup(asker.peer);
        sd_bus_message_ref(asker.call);
        g_ptr_array_add(bus->inquiries, inquiry);
        if (is_oversized(question))
                finish(inquiry,
                       host_reply_error(SD_BUS_ERROR_INVALID_ARGS, "The question is over 64K long."));
        else
                dispatch(inquiry);
}

void inquiries_receive(void *userdata, const char *peer, const void *record) {
        OperatorBus *bus = userdata;

        if (record_schema(record) == &host_query_schema) {
                inquire(bus, record, (Asker){ .uid = UID_UNKNOWN, .peer = (char *) peer });
                return;
        }

        LIST_FOREACH(Inquiry, inquiry, bus->inquiries)
                if (streq(inquiry->next_peer, peer) &&
                    inquiry->next_id == ((const HostReply *) record)->id) {
                        finish(inquiry, record_ref(record));
                        return;
                }
}

void inquiries_peer_changed(OperatorBus *bus, const char *peer) {
        const PeerStatus *status = peer_link_peer(bus->link, peer);

        LIST_FOREACH(const Inquiry, inquiry, bus->inquiries)
                if (status && !status->up && streq(inquiry->next_peer, status->name))
                        oneshot_arm(inquiry->timeout, 0);
}

void inquiries_abandon(OperatorBus *bus, bool of_peers_too) {
        for (size_t i = bus->inquiries->len; i > 0; i--) {
                Inquiry *inquiry = bus->inquiries->pdata[i - 1];

                if (inquiry->asker.call || of_peers_too)
                        inquiry_free(inquiry);
        }
}
