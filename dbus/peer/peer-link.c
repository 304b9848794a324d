/* SPDX-License-Identifier: LGPL-2.1-or-later */
#include "dbus/peer/peer-link.h"

#include <errno.h>
#include <gnutls/crypto.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/log.h"
#include "dbus/peer/connection.h"

/* Long enough for a host that is short of CPU. */
#define DEFAULT_TIMEOUT_USEC (15 * USEC_PER_SEC)

/* The wait before dialling again doubles from the first to the second. A peer that comes back dials us. */
#define REDIAL_MIN_USEC (100 * USEC_PER_MSEC)
#define REDIAL_DOUBLINGS 5U

/* Hosts that are short of CPU would finish none of 64 handshakes in time, and begin them all again. Taking
 * turns also spares most dials to peers that dial this host meanwhile. A dial gives up its turn, and goes
 * on, once it has taken a few times as long as the last that succeeded, or if no host seems to be there. */
#define DIALS_MAX 4
#define TURN_DIALS 4
#define TURN_MIN_USEC (250 * USEC_PER_MSEC)
#define TURN_POLL_USEC (50 * USEC_PER_MSEC)

/* Connections that haven't said who they are. One more pushes the oldest out, so silent callers can't hold
 * the door shut; and since this host dials too, even a flood of them keeps no peer away. */
#define CALLERS_MAX 128

/* When out of descriptors, the listener would otherwise spin. */
#define LISTEN_PAUSE_USEC USEC_PER_SEC

static void schedule_redial(Contact *contact) {
        usec_t limit_usec = REDIAL_MIN_USEC << MIN(contact->failures, REDIAL_DOUBLINGS);

        contact->failures++;
        oneshot_arm(contact->redial, limit_usec / 2 + random_below(&contact->link->random, limit_usec / 2));
}

void contact_failed(Contact *contact, const char *why) {
        const PeerLink *link = contact->link;
        PeerStatus *status = &contact->status;

        if (contact->current)
                return;
        if (!contact->is_self)
                schedule_redial(contact);

        bool was_up = status->up;
        if (!was_up && streq(status->error, why))
                return;

        set_string(&status->error, why);
        status->up = false;
        if (was_up) {
                status->since_usec = clock_usec(CLOCK_REALTIME);
                link->callbacks.down(link->userdata, status->name);
                return;
        }

        log_full(contact->is_self ? LOG_DEBUG : LOG_WARNING, "Peer %s is down: %s", status->name, why);
        if (link->callbacks.changed)
                link->callbacks.changed(link->userdata, status->name);
}

static void dial_failed(Contact *contact, const char *step, const char *cause) {
        _cleanup_free_ char *why = xasprintf("Can't %s %s: %s.", step, contact->host, cause);

        contact_failed(contact, why);
}

static void on_looked_up(void *userdata, const SocketAddress *address, const char *failure) {
        Contact *contact = userdata;

        g_clear_pointer(&contact->lookup, lookup_free);
        if (contact->current)
                return;
        if (!address) {
                dial_failed(contact, "look up", failure);
                return;
        }

        int r = net_connect(address);
        if (r >= 0)
                r = connection_start(contact->link, r, address, contact);
        if (r < 0)
                dial_failed(contact, "connect to", strerror(-r));
}

static void dial(Contact *contact) {
        const PeerLink *link = contact->link;

        if (!link->credentials) {
                contact_failed(contact, "This host has no usable certificate.");
                return;
        }

        contact->dialled_usec = clock_usec(CLOCK_MONOTONIC);
        int r = lookup_start(link->event,
                             contact->host,
                             contact->port,
                             contact->failures,
                             on_looked_up,
                             contact,
                             &contact->lookup);
        if (r < 0)
                dial_failed(contact, "look up", strerror(-r));
}

static bool is_dialling(const Contact *contact) {
        return contact->lookup || contact->attempt;
}

static bool holds_turn(const Contact *contact) {
        usec_t age_usec = clock_usec(CLOCK_MONOTONIC) - contact->dialled_usec;
        usec_t usual_usec = contact->link->dial_usec;

        if (!is_dialling(contact) || age_usec < TURN_MIN_USEC)
                return is_dialling(contact);
        if (contact->attempt && connection_is_connecting(contact->attempt))
                return false;
        return usual_usec == 0 || age_usec < TURN_DIALS * usual_usec;
}

/* In a random order, or all hosts would call on the same few first. */
static int on_dialler(sd_event_source *source, _unused_ uint64_t usec, void *userdata) {
        g_autoptr(GPtrArray) due = g_ptr_array_new();
        PeerLink *link = userdata;
        size_t n_turns = 0;

        LIST_FOREACH(Contact, contact, link->contacts) {
                n_turns += holds_turn(contact);
                contact->due &= !contact->current && !is_dialling(contact) && !contact->is_self;
                if (contact->due)
                        g_ptr_array_add(due, contact);
        }

        for (; n_turns < DIALS_MAX && due->len > 0; n_turns++) {
                Contact *contact =
                        g_ptr_array_steal_index_fast(due, (guint) random_below(&link->random, due->len));

                contact->due = false;
                dial(contact);
        }
        if (due->len > 0)
                oneshot_arm(source, TURN_POLL_USEC);
        return 0;
}

static int on_redial(_unused_ sd_event_source *source, _unused_ uint64_t usec, void *userdata) {
        Contact *contact = userdata;

        contact->due = true;
        oneshot_arm(contact->link->dialler, 0);
        return 0;
}

static Contact *contact_new(PeerLink *link, const char *name) {
        Contact *contact = new0(Contact, 1);

        contact->link = link;
        contact->status.name = xstrdup(name);
        contact->redial = oneshot_new(link->event, on_redial, contact);
        return contact;
}

static void contact_free(Contact *contact) {
        connection_free(contact->current);
        connection_free(contact->attempt);
        lookup_free(contact->lookup);
        sd_event_source_disable_unref(contact->redial);
        free(contact->host);
        free(contact->status.name);
        free(contact->status.address);
        free(contact->status.error);
        record_unref(contact->status.hello);
        free(contact);
}

static Contact *find_contact(const GPtrArray *contacts, const char *name) {
        LIST_FOREACH(Contact, contact, contacts)
                if (g_ascii_strcasecmp(contact->status.name, name) == 0)
                        return contact;
        return NULL;
}

static int pause_listening(PeerLink *link, usec_t delay_usec) {
        (void) sd_event_source_set_enabled(link->listener, SD_EVENT_OFF);
        oneshot_arm(link->resume_listening, delay_usec);
        return 0;
}

static int
on_caller(_unused_ sd_event_source *source, int listener, _unused_ uint32_t events, void *userdata) {
        SocketAddress address = { .length = sizeof(address.storage) };
        PeerLink *link = userdata;
        usec_t began_usec = budget_clock(), wait_usec = budget_wait_usec(&link->callers_budget);

        if (wait_usec > 0)
                return pause_listening(link, wait_usec);

        int fd = accept4(listener,
                         (struct sockaddr *) &address.storage,
                         &address.length,
                         SOCK_NONBLOCK | SOCK_CLOEXEC);
        if (fd < 0) {
                if (errno == EMFILE || errno == ENFILE || errno == ENOBUFS || errno == ENOMEM)
                        return pause_listening(link, LISTEN_PAUSE_USEC);
                return 0;
        }

        if (link->callers->len >= CALLERS_MAX)
                connection_free(link->callers->pdata[0]);
        (void) connection_start(link, fd, &address, NULL);
        budget_charge(&link->callers_budget, began_usec);
        return 0;
}

static int on_resume_listening(_unused_ sd_event_source *source, _unused_ uint64_t usec, void *userdata) {
        PeerLink *link = userdata;

        if (link->listener)
                (void) sd_event_source_set_enabled(link->listener, SD_EVENT_ON);
        return 0;
}

static void stop_listening(PeerLink *link) {
        link->listener = sd_event_source_disable_unref(link->listener);
}

static int start_listening(PeerLink *link, const char *address, uint16_t port, Error *error) {
        int fd = net_listen(address, port, error);
        if (fd < 0)
                return fd;

        int r = sd_event_add_io(link->event, &link->listener, fd, EPOLLIN, on_caller, link);
        if (r < 0) {
                close(fd);
                return error_set(error, r, "Can't listen for peers: %s.", strerror(-r));
        }

        (void) sd_event_source_set_io_fd_own(link->listener, true);
        (void) sd_event_source_set_priority(link->listener, PRIORITY_CLIENTS);
        set_string(&link->listen_address, address);
        link->listen_port = port;
        return 0;
}

static int configure_listener(PeerLink *link, const char *address, uint16_t port, Error *error) {
        bool was_listening = link->listener;

        if (was_listening && link->listen_port == port && streq(link->listen_address, address))
                return 0;

        /* The old socket may be in the new one's way. */
        stop_listening(link);
        int r = start_listening(link, address, port, error);
        if (r < 0 && was_listening)
                (void) start_listening(link, link->listen_address, link->listen_port, NULL);
        return r;
}

static int on_report_unlisted(_unused_ sd_event_source *source, _unused_ uint64_t usec, void *userdata) {
        PeerLink *link = userdata;

        LIST_FOREACH(const char, name, link->unlisted)
                link->callbacks.down(link->userdata, name);
        g_ptr_array_set_size(link->unlisted, 0);
        return 0;
}

static void configure_contacts(PeerLink *link, const PeerLinkConfig *config, uint16_t port) {
        GPtrArray *old = link->contacts;

        link->contacts = g_ptr_array_new();
        for (const PeerEntry *entry = config->peers; entry != config->peers + config->n_peers; entry++) {
                if (g_ascii_strcasecmp(entry->name, link->hello->name) == 0 ||
                    find_contact(link->contacts, entry->name))
                        continue;

                Contact *contact = find_contact(old, entry->name);
                if (contact)
                        g_ptr_array_remove(old, contact);
                else
                        contact = contact_new(link, entry->name);

                set_string(&contact->host, isempty(entry->address) ? entry->name : entry->address);
                contact->port = entry->port > 0 ? entry->port : port;
                contact->failures = 0;
                oneshot_arm(contact->redial, 0);
                g_ptr_array_add(link->contacts, contact);
        }

        LIST_FOREACH(Contact, contact, old) {
                if (contact->status.up) {
                        g_ptr_array_add(link->unlisted, xstrdup(contact->status.name));
                        oneshot_arm(link->report_unlisted, 0);
                }
                contact_free(contact);
        }
        g_ptr_array_unref(old);
}

static void for_each_connection(const PeerLink *link, void (*function)(Connection *)) {
        LIST_FOREACH(Connection, caller, link->callers)
                function(caller);
        LIST_FOREACH(const Contact, contact, link->contacts) {
                if (contact->current)
                        function(contact->current);
                if (contact->attempt)
                        function(contact->attempt);
        }
}

int peer_link_configure(PeerLink *link, const PeerLinkConfig *config, Error *error) {
        uint16_t port = config->port > 0 ? config->port : PEER_LINK_DEFAULT_PORT;
        TlsCredentials *credentials = NULL;

        link->timeout_usec = config->timeout_usec > 0 ? config->timeout_usec : DEFAULT_TIMEOUT_USEC;
        configure_contacts(link, config, port);
        if (link->contacts->len == 0) {
                stop_listening(link);
                return 0;
        }

        int r = tls_credentials_load(&config->paths, &credentials, error);
        if (r < 0)
                return r;

        tls_credentials_unref(link->credentials);
        link->credentials = credentials;
        for_each_connection(link, connection_verify);
        return configure_listener(link, config->listen_address, port, error);
}

PeerLink *
peer_link_new(sd_event *event, const char *name, const PeerLinkCallbacks *callbacks, void *userdata) {
        PeerLink *link = new0(PeerLink, 1);

        *link = (PeerLink){
                .event = sd_event_ref(event),
                .callbacks = *callbacks,
                .userdata = userdata,
                .hello = record_new(&hello_schema),
                .wire = wire_new(),
                .contacts = g_ptr_array_new(),
                .callers = g_ptr_array_new(),
                .unlisted = g_ptr_array_new_with_free_func(free),
                .report_unlisted = oneshot_new(event, on_report_unlisted, link),
                .dialler = oneshot_new(event, on_dialler, link),
                .resume_listening = oneshot_new(event, on_resume_listening, link),
        };
        if (gnutls_rnd(GNUTLS_RND_NONCE, &link->random, sizeof(link->random)) < 0)
                abort();

        *link->hello = (Hello){
                .name = xstrdup(name),
                .version = xstrdup(PACKAGE_VERSION),
                .protocol = PROTOCOL_VERSION,
                .oldest_protocol = PROTOCOL_VERSION_OLDEST,
                .instance = random_u64(&link->random),
        };
        return link;
}

void peer_link_free(PeerLink *link) {
        if (!link)
                return;

        while (link->callers->len > 0)
                connection_free(link->callers->pdata[0]);
        LIST_FOREACH(Contact, contact, link->contacts)
                contact_free(contact);

        g_ptr_array_unref(link->contacts);
        g_ptr_array_unref(link->callers);
        g_ptr_array_unref(link->unlisted);
        stop_listening(link);
        sd_event_source_disable_unref(link->report_unlisted);
        sd_event_source_disable_unref(link->dialler);
        sd_event_source_disable_unref(link->resume_listening);
        sd_event_unref(link->event);
        tls_credentials_unref(link->credentials);
        wire_free(link->wire);
        record_unref(link->hello);
        free(link->listen_address);
        free(link);
}

void peer_link_set_hello(PeerLink *link, const Hello *hello) {
        _cleanup_record_ Hello *merged = record_copy(link->hello);

        set_string(&merged->host_uuid, hello->host_uuid);
        set_string(&merged->migration_address, hello->migration_address);
        set_string(&merged->migration_uri, hello->migration_uri);
        merged->libvirt_version = hello->libvirt_version;
        if (record_equal(merged, link->hello))
                return;

        record_assign(&link->hello, merged);
        for_each_connection(link, connection_send_hello);
}

const Hello *peer_link_hello(const PeerLink *link) {
        return link->hello;
}

usec_t peer_link_expiry_usec(const PeerLink *link) {
        return link->credentials ? link->credentials->expires_usec : 0;
}

int peer_link_send(PeerLink *link, const char *peer, const void *record) {
        _cleanup_bytes_ GByteArray *message = NULL;
        const Contact *only = peer ? find_contact(link->contacts, peer) : NULL;
        const char *member = protocol_member(record_schema(record));

        if (peer && (!only || !only->current))
                return -ENOTCONN;

        int r = member ? wire_encode(link->wire, member, record, &message) : -EINVAL;
        if (r < 0)
                return r;

        LIST_FOREACH(const Contact, contact, link->contacts)
                if (contact->current && (!only || contact == only))
                        connection_send(contact->current, message);
        return 0;
}

void peer_link_set_query_handler(PeerLink *link, PeerQueryHandler listener, void *userdata) {
        link->on_question = listener;
        link->question_userdata = userdata;
}

bool peer_link_is_busy(const PeerLink *link, const char *peer) {
        const Contact *contact = find_contact(link->contacts, peer);

        return contact && contact->current &&
               (connection_is_behind(contact->current) ||
                budget_spent_usec(&contact->budget) > BUDGET_BURST_USEC / 2);
}

void peer_link_charge(PeerLink *link, const char *peer, usec_t began_usec) {
        Contact *contact = find_contact(link->contacts, peer);

        if (contact)
                budget_charge(&contact->budget, began_usec);
}

const PeerStatus *peer_link_peer_at(const PeerLink *link, size_t index) {
        LIST_FOREACH(const Contact, contact, link->contacts)
                if (!contact->is_self && index-- == 0)
                        return &contact->status;
        return NULL;
}

const PeerStatus *peer_link_peer(const PeerLink *link, const char *name) {
        const Contact *contact = find_contact(link->contacts, name);

        return contact && !contact->is_self ? &contact->status : NULL;
}
