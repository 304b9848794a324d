/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* For tests of the operator's bus: a private dbus-daemon, and a chain of agents a - b - c that are joined by
 * real TLS. Only a is on the bus. */

#include "dbus/operator/operator-bus.h"
#include "dbus/records/marshal.h"
#include "tests/unit/loop.h"

#define NOBODY 65534

typedef struct BusHost {
        const char *name;
        int reservation; /* keeps other programs from its port */
        uint16_t port;
        Agent *agent;
        PeerLink *link;
        OperatorBus *bus;

        int64_t wall_offset_usec; /* as if the date had been set forward by this since the agent's start */
        unsigned requests;
        unsigned work_seconds; /* of CPU time that showing the host is made to cost */
        bool store_hangs;
        const char *only_vm;  /* of every roster; "" for none, or NULL for endless rosters */
        uint64_t store_token; /* the token of the last change that waits for the store */
        GPtrArray *queries;   /* HistoryReply: those left unanswered while the store hangs */
} BusHost;

extern sd_event *event;
extern BusHost a, b, c;
extern sd_bus *client; /* connected as NOBODY */
extern sd_bus_message *last_reply;

/* For cmocka_run_group_tests(), whose tests are each a BUS_TEST with a chain of its own. */
int chain_group_setup(void **state);
int chain_group_teardown(void **state);
int chain_setup(void **state);
int chain_teardown(void **state);
#define BUS_TEST(name) cmocka_unit_test_setup_teardown(name, chain_setup, chain_teardown)

/* Whether each agent has its links to its neighbours. */
bool chain_is_up(void);
/* Starts the agent with those two hosts as its list of peers. */
void host_start(BusHost *host, const BusHost *one, const BusHost *other);
void host_stop(BusHost *host);
void start_bus_daemon(void);
void stop_bus_daemon(void);

/* Gives an event to the agent of the BusHost at `userdata`. */
int step(void *userdata, const Event *happening, Answer *answer);
void start_vm(BusHost *host, const char *name);

/* Connects to the bus as that user if the test runs as root, and otherwise as the test's own. */
sd_bus *connect_client(uid_t uid);
/* The bus admits only users that exist. Skips the test if it can't become that many besides NOBODY. */
uid_t other_user(unsigned index);

/* A handler that keeps the message in the variable at `userdata`. */
int keep_message(sd_bus_message *message, void *userdata, sd_bus_error *error);
/* Returns the name of the reply's error, or "". */
const char *error_of(sd_bus_message *reply);

#define begin_call(bus, reply, method, ...)                 \
        assert_true(sd_bus_call_method_async((bus),         \
                                             NULL,          \
                                             BUS_NAME,      \
                                             BUS_PATH,      \
                                             BUS_INTERFACE, \
                                             (method),      \
                                             keep_message,  \
                                             (reply),       \
                                             __VA_ARGS__) >= 0)

/* Gives the name of the error, or "", and leaves the reply in last_reply. */
#define call(bus, method, ...)                                         \
        ({                                                             \
                last_reply = sd_bus_message_unref(last_reply);         \
                begin_call((bus), &last_reply, (method), __VA_ARGS__); \
                run_until(event, last_reply);                          \
                error_of(last_reply);                                  \
        })

/* Calls AskHost with no arguments for the method. */
const char *ask(sd_bus *bus, const char *route, const char *method);
/* Returns a new list of the records in last_reply. */
GPtrArray *records_of(const Schema *schema);
