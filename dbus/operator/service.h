/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* The inside of the operator's bus.
 *
 *   operator-bus.c  the connection
 *   show.c          the agent's state as the records of views.h
 *   objects.c       those as objects, and signals of their changes
 *   methods.c       the methods
 *   operations.c    those of them that drain, set costs and settings, and make room
 *   jobs.c          drains and requests for room, as records
 *   place.c         the one that names a host for a new VM
 *   readings.c      what can be asked of this host
 *   inquiry.c       questions that wait for the store or for a peer
 *   callers.c       who calls, and how much
 *   authorize.c     who may change anything */

#include "dbus/loop/budget.h"
#include "dbus/operator/operator-bus.h"
#include "dbus/records/marshal.h"
#include "dbus/records/query.h"
#include "policy/reasons/reasons.h"

typedef struct Callers Callers;
typedef struct BusObjects BusObjects;

struct OperatorBus {
        sd_event *event;
        const Agent *agent;
        PeerLink *link;
        OperatorBusCallbacks callbacks;
        void *userdata;

        sd_bus *connection; /* NULL between attempts */
        sd_event_source *reconnect;
        char *error;
        bool settled;

        BusObjects *objects;
        GPtrArray *authorizations; /* under way */
        Callers *callers;          /* with the connection */
        GPtrArray *inquiries;
        uint64_t last_question_id;
        GPtrArray *promises; /* calls that wait for the daemon */
        uint64_t last_token;
        usec_t changed_usec;
};

/* show.c. Each returns a new record. */
usec_t show_now_usec(const OperatorBus *bus);
ShownHost *show_host(const OperatorBus *bus);
ShownHost *show_peer(const OperatorBus *bus, const PeerStatus *status);
ShownVm *show_vm(const OperatorBus *bus, const Vm *vm);
ShownMove *show_move(const Move *move);
ShownTarget *show_target(const OperatorBus *bus, const Vm *vm, const PeerStatus *status);

/* As the list of peers spells it, if it is there. */
const char *listed_name(const OperatorBus *bus, const char *peer);

/* The caller frees it. */
char *move_id_to_string(uint64_t id);
/* 0, which no move has, if it isn't one. */
uint64_t move_id_from_string(const char *text);

/* jobs.c. These return new records; the first gives NULL if there is no such job. */
ShownJob *show_job(const OperatorBus *bus, uint64_t id);
ShownJob *show_drain(const Drain *drain);
/* 0 past the last. */
uint64_t job_id_at(const OperatorBus *bus, size_t index);

/* objects.c */
BusObjects *objects_new(OperatorBus *bus);
void objects_free(BusObjects *objects);
/* On a new connection. */
int objects_export(BusObjects *objects);
/* Signals what has changed, in a moment. Of VMs it only looks at those named here; `vm` may be NULL. */
void objects_changed(BusObjects *objects, const Vm *vm);
/* Likewise, it only looks at the jobs that are named. */
void objects_job_changed(BusObjects *objects, uint64_t id);
/* The caller frees these. */
char *move_path(uint64_t id);
char *job_path(uint64_t id);

/* The interfaces of the objects, for their description. False past the last. */
bool objects_interface(size_t index, const char **ret_name, const Schema **ret_schema);
bool property_is_signalled(const Field *field);

/* methods.c */
extern const sd_bus_vtable methods_vtable[];
int methods_export(OperatorBus *bus);
int set_error(sd_bus_error *error, const char *name, const char *message);
/* Has the agent carry out an EVENT_REQUEST. Returns as a method does, but sends no reply. */
int request_or_refuse(OperatorBus *bus, Event event, Answer *answer, sd_bus_error *error);

/* operations.c. Each is a method's work, once its caller is authorized. */
int do_drain(sd_bus_message *call, void *userdata, sd_bus_error *error);
int do_undrain(sd_bus_message *call, void *userdata, sd_bus_error *error);
int do_set_cost(sd_bus_message *call, void *userdata, sd_bus_error *error);
int do_hold_vm(sd_bus_message *call, void *userdata, sd_bus_error *error);
int do_release_vm(sd_bus_message *call, void *userdata, sd_bus_error *error);
int do_configure_vm(sd_bus_message *call, void *userdata, sd_bus_error *error);
int do_make_room(sd_bus_message *call, void *userdata, sd_bus_error *error);
int do_release_room(sd_bus_message *call, void *userdata, sd_bus_error *error);
int method_preview_drain(sd_bus_message *call, void *userdata, sd_bus_error *error);
void promise_free(void *pointer);

/* place.c */
int do_place_vm(sd_bus_message *call, void *userdata, sd_bus_error *error);

/* readings.c */
typedef struct Reading {
        const char *method;
        GPtrArray *(*read)(const OperatorBus *bus, const Vm *vm); /* NULL for one from the store */
        bool of_vm;
        HistoryKind kind;
        uint32_t page_max;
} Reading;

const Reading *reading_find(const char *method);
HostReply *reading_answer(const OperatorBus *bus, const Reading *reading, const char *subject);
/* A page from the store. A subject keeps what concerns that VM. */
HostReply *reading_page(const GPtrArray *stored, uint64_t next_cursor, const char *subject);

/* inquiry.c */
typedef enum Shape {
        SHAPE_RECORD, /* a{sv} */
        SHAPE_LIST,   /* aa{sv} */
        SHAPE_PAGE,   /* aa{sv}t */
        SHAPE_NONE,
} Shape;

/* A local call, or a peer. */
typedef struct Asker {
        sd_bus_message *call;
        Shape shape;
        uint32_t uid; /* UID_UNKNOWN for a peer */
        char *peer;
} Asker;

/* Answers, now or later. It copies what it needs. */
void inquire(OperatorBus *bus, const HostQuery *question, Asker asker);
/* The link's listener. */
void inquiries_receive(void *userdata, const char *peer, const void *record);
void inquiries_peer_changed(OperatorBus *bus, const char *peer);
void inquiries_abandon(OperatorBus *bus, bool of_peers_too);

/* callers.c. Free it only along with the connection. */
#define UID_UNKNOWN UINT32_MAX
int callers_new(sd_event *event, sd_bus *connection, Callers **ret);
void callers_free(Callers *callers);
uint32_t callers_uid(const Callers *callers, sd_bus_message *call);
/* For work that a call caused after it was dispatched. */
void callers_charge(Callers *callers, uint32_t uid, usec_t began_usec);

/* authorize.c. `proceed` is called now or later, if the caller may perform the polkit action, and replies as
 * a method does. Otherwise the call gets an error. */
int authorize_call(OperatorBus *bus,
                   sd_bus_message *call,
                   const char *action,
                   sd_bus_message_handler_t proceed);
void authorizations_cancel(OperatorBus *bus);
