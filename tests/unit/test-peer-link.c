/* SPDX-License-Identifier: LGPL-2.1-or-later */

/* Tests the peer link over loopback with real TLS: up to three hosts, and a raw client that can break the
 * protocol. */

#include <arpa/inet.h>
#include <errno.h>
#include <poll.h>
#include <unistd.h>

#include "base/log.h"
#include "dbus/peer/aliases.h"
#include "dbus/peer/net.h"
#include "dbus/peer/peer-link.h"
#include "dbus/peer/tls-stream.h"
#include "policy/move/message.h"
#include "policy/records/recovery.h"
#include "tests/unit/caps.h"
#include "tests/unit/loop.h"
#include "tests/unit/pki.h"

#define LOOPBACK "127.0.0.1"

typedef struct LinkHost {
        const char *name;
        const char *certificate,
                *client_certificate; /* base names of files; by default its name, and none */
        usec_t timeout_usec;
        int reservation; /* keeps other programs from its port */
        uint16_t port;

        PeerLink *link;
        unsigned ups, downs;
        unsigned work_seconds; /* of CPU time that handling each message is made to cost */
        usec_t sleep_usec;     /* of elapsed time, as if it waited for a processor */
        char *sender;
        GPtrArray *messages;
} LinkHost;

/* A TLS client that sends whatever a test likes. */
static struct {
        TlsStream *stream;
        Budget budget;
        bool ready;
        unsigned messages;
        char *closed;
} client;

static sd_event *event;
static LinkHost a, b, c;

static void on_up(void *host, _unused_ const char *peer) {
        ((LinkHost *) host)->ups++;
}

static void on_down(void *host, _unused_ const char *peer) {
        ((LinkHost *) host)->downs++;
}

static void on_message(void *userdata, const char *peer, const void *record) {
        LinkHost *host = userdata;

        seem_to_work(host->work_seconds);
        g_usleep(host->sleep_usec);
        set_string(&host->sender, peer);
        list_append(&host->messages, record_ref(record));
}

static PeerEntry entry(const LinkHost *host) {
        return (PeerEntry){ host->name, LOOPBACK, host->port };
}

static int configure(LinkHost *host, const PeerEntry *peers, size_t n_peers, Error *error) {
        static const PeerLinkCallbacks callbacks = { on_up, on_down, on_message };
        const char *file = host->certificate ? host->certificate : host->name;
        _cleanup_free_ char *certificate = xasprintf("%s.pem", file), *key = xasprintf("%s.key", file);
        _cleanup_free_ char *client_file = xasprintf("%s.pem", strempty(host->client_certificate));
        _cleanup_free_ char *client_key = xasprintf("%s.key", strempty(host->client_certificate));
        PeerLinkConfig config = {
                { "ca.pem", "crl.pem", certificate, key, client_file, client_key },
                LOOPBACK,
                host->port,
                peers,
                n_peers,
                host->timeout_usec,
        };

        if (!host->link)
                host->link = peer_link_new(event, host->name, &callbacks, host);
        return peer_link_configure(host->link, &config, error);
}

#define start(host, ...)                                                       \
        assert_int_equal(configure((host),                                     \
                                   (PeerEntry[]){ __VA_ARGS__ },               \
                                   ELEMENTSOF(((PeerEntry[]){ __VA_ARGS__ })), \
                                   NULL),                                      \
                         0)

static const PeerStatus *status(const LinkHost *host, const char *peer) {
        return peer_link_peer(host->link, peer);
}

static bool error_contains(const LinkHost *host, const char *peer, const char *text) {
        return strstr(strempty(status(host, peer)->error), text);
}

static bool both_up(const LinkHost *one, const LinkHost *other) {
        return status(one, other->name)->up && status(other, one->name)->up && link_at_rest(one->link) &&
               link_at_rest(other->link);
}

static int send_text(const LinkHost *from, const char *to, const char *text) {
        _cleanup_record_ RosterEntry *roster_entry = record_new(&roster_entry_schema);

        roster_entry->definition = xstrdup(text);
        return peer_link_send(from->link, to, roster_entry);
}

static void assert_carries(const LinkHost *from, LinkHost *to, const char *text) {
        list_clear(&to->messages);
        assert_int_equal(send_text(from, to->name, text), 0);
        run_until(event, to->messages);
        assert_true(streq(((RosterEntry *) to->messages->pdata[0])->definition, text));
        assert_string_equal(to->sender, from->name);
}

static void connect_a_and_b(void) {
        start(&a, entry(&a), entry(&b));
        start(&b, entry(&a), entry(&b));
        run_until(event, both_up(&a, &b));
}

static int dial(const LinkHost *host) {
        SocketAddress address = { .length = sizeof(struct sockaddr_in) };

        *(struct sockaddr_in *) &address.storage =
                (struct sockaddr_in){ AF_INET, htons(host->port), { htonl(INADDR_LOOPBACK) } };
        int fd = net_connect(&address);
        assert_true(fd >= 0);
        return fd;
}

static int
client_authorize(_unused_ void *userdata, _unused_ gnutls_session_t session, _unused_ Error *error) {
        return 0;
}

static void client_ready(_unused_ void *userdata) {
        client.ready = true;
}

static void client_message(_unused_ void *userdata, _unused_ const uint8_t *data, _unused_ size_t size) {
        client.messages++;
}

static void client_idle(_unused_ void *userdata) {
}

static void client_closed(_unused_ void *userdata, const char *why) {
        set_string(&client.closed, why);
        g_clear_pointer(&client.stream, tls_stream_free);
}

static void client_reset(void) {
        tls_stream_free(client.stream);
        free(client.closed);
        memset(&client, 0, sizeof(client));
}

/* Connects the raw client with the certificate of that name, or with none for NULL. */
static void client_connect(const LinkHost *host, const char *file) {
        static const TlsStreamCallbacks callbacks = {
                client_authorize, client_ready, client_message, client_idle, client_closed
        };
        _cleanup_free_ char *certificate = xasprintf("%s.pem", file ? file : "b"),
                            *key = xasprintf("%s.key", file ? file : "b");
        TlsStreamConfig config = { .outgoing = true,
                                   .timeout_usec = 2 * PATIENCE_USEC,
                                   .callbacks = &callbacks,
                                   .budget = &client.budget };

        client_reset();
        assert_int_equal(tls_credentials_load(&(CertificatePaths){ "ca.pem", NULL, certificate, key },
                                              &config.credentials,
                                              NULL),
                         0);
        if (!file)
                gnutls_certificate_free_keys(config.credentials->client);
        assert_int_equal(tls_stream_new(event, dial(host), &config, &client.stream), 0);
        tls_credentials_unref(config.credentials);
        run_until(event, client.ready || client.closed);
}

static void client_send(const char *member, const void *record) {
        _cleanup_(wire_freep) Wire *wire = wire_new();
        _cleanup_bytes_ GByteArray *bytes = NULL;

        assert_int_equal(wire_encode(wire, member, record, &bytes), 0);
        if (client.stream)
                tls_stream_send(client.stream, bytes);
}

static void client_send_hello(const char *name) {
        _cleanup_record_ Hello *hello = record_new(&hello_schema);

        *hello = (Hello){ .name = xstrdup(name), .protocol = 1, .oldest_protocol = 1, .instance = 1 };
        client_send("Hello", hello);
}

static void client_send_report(void) {
        _cleanup_record_ Report *report = record_new(&report_schema);

        client_send("Report", report);
}

static void client_connect_as_b(void) {
        unsigned ups = a.ups;

        client_connect(&a, "b");
        client_send_hello("b");
        run_until(event, a.ups > ups);
}

static void assert_refused(const char *file) {
        client_connect(&a, file);
        client_send_hello("b");
        client_send_report();
        run_until(event, client.closed);
        assert_int_equal(client.messages, 0);
        assert_int_equal(a.ups, 0);
        assert_null(a.messages);
}

TEST(listed_peers_connect_and_carry_messages_both_ways) {
        connect_a_and_b();
        assert_carries(&a, &b, "there");
        assert_carries(&b, &a, "and back");
        assert_string_equal(status(&a, "B")->address, LOOPBACK);
        assert_string_equal(peer_link_peer_at(a.link, 0)->name, "b");
        assert_null(peer_link_peer_at(a.link, 1));
}

TEST(a_message_leaves_before_the_loop_runs_again) {
        connect_a_and_b();
        assert_int_equal(send_text(&a, "b", "commit"), 0);
        g_clear_pointer(&a.link, peer_link_free);
        run_until(event, b.messages);
}

TEST(peers_that_dial_at_once_agree_on_one_connection) {
        for (int i = 0; i < 10; i++) {
                connect_a_and_b();
                assert_carries(&a, &b, "there");
                assert_carries(&b, &a, "and back");
                assert_true(both_up(&a, &b));
                g_clear_pointer(&a.link, peer_link_free);
                g_clear_pointer(&b.link, peer_link_free);
        }
}

TEST(a_changed_hello_reaches_peers) {
        char uuid[] = "1234";

        connect_a_and_b();
        peer_link_set_hello(a.link, &(Hello){ .host_uuid = uuid });
        run_until(event, streq(status(&b, "a")->hello->host_uuid, uuid));
        assert_string_equal(status(&b, "a")->hello->version, PACKAGE_VERSION);
}

TEST(a_peer_that_is_down_holds_up_no_other) {
        start(&a, entry(&c), entry(&b));
        start(&b, entry(&a));
        run_until(event, both_up(&a, &b) && error_contains(&a, "c", "Connection refused"));
        assert_int_equal(send_text(&a, "c", "lost"), -ENOTCONN);
        assert_int_equal(send_text(&a, NULL, "to all"), 0);
        run_until(event, b.messages);
}

/* Gives host a six peers that hang: the kernel accepts their connections on c's port, and nothing reads. */
static void list_hung_peers(void) {
        a.timeout_usec = 100 * PATIENCE_USEC;
        assert_int_equal(listen(c.reservation, SOMAXCONN), 0);
        start(&a,
              entry(&b),
              { "hung-1", LOOPBACK, c.port },
              { "hung-2", LOOPBACK, c.port },
              { "hung-3", LOOPBACK, c.port },
              { "hung-4", LOOPBACK, c.port },
              { "hung-5", LOOPBACK, c.port },
              { "hung-6", LOOPBACK, c.port });
}

TEST(peers_are_dialled_four_at_a_time_and_may_connect_meanwhile) {
        list_hung_peers();
        run_until(event, peer_link_backlog(a.link).n_dials >= 4);
        assert_int_equal(peer_link_backlog(a.link).n_dials, 4);

        start(&b, entry(&a));
        run_until(event, status(&a, "b")->up);
}

TEST(once_a_dial_has_succeeded_peers_that_hang_keep_no_other_waiting) {
        start(&b, { "a", LOOPBACK, c.port });
        start(&a, entry(&b));
        run_until(event, status(&a, "b")->up);

        list_hung_peers();
        run_until(event, peer_link_backlog(a.link).n_dials == 6);
}

TEST(a_peer_that_restarts_is_dialled_again) {
        connect_a_and_b();
        a.downs = 0;
        g_clear_pointer(&b.link, peer_link_free);
        run_until(event, a.downs == 1 && error_contains(&a, "b", "Connection refused"));

        /* It dials the wrong port, so only a's retries can join them. */
        start(&b, { "a", LOOPBACK, c.port });
        run_until(event, both_up(&a, &b));
        assert_carries(&a, &b, "again");
}

TEST(a_new_connection_replaces_the_old) {
        start(&a, entry(&b));
        client_connect_as_b();
        start(&b, entry(&a));
        run_until(event, client.closed && both_up(&a, &b));
        assert_int_equal(a.downs, 0);
        assert_carries(&a, &b, "on the new one");
}

TEST(a_silent_peer_is_sent_heartbeats_and_then_given_up) {
        a.timeout_usec = USEC_PER_SEC;
        start(&a, entry(&b));
        client_connect_as_b();
        while (client.messages < 4 && !client.closed) {
                unsigned seen = client.messages;

                client_send("Heartbeat", NULL);
                run_until(event, client.messages > seen || client.closed);
        }
        assert_true(client.messages > 1);
        run_until(event, a.downs == 1);
        assert_true(error_contains(&a, "b", "Nothing came from it for 1s"));
}

TEST(a_client_without_a_valid_certificate_is_refused) {
        pki_issue((Issue){ "other-ca", .common_name = "ca" });
        pki_issue((Issue){ "forged", "other-ca", "b" });
        pki_issue((Issue){ "expired", "ca", "b", .expired = true });
        pki_issue((Issue){ "misnamed", "ca", "b", { "elsewhere" } });
        pki_issue((Issue){ "second-hand", "c", "b" });

        start(&a, entry(&b));
        assert_refused(NULL);
        assert_refused("forged");
        assert_refused("expired");
        assert_refused("misnamed");
        assert_refused("second-hand");
        client_connect_as_b();
}

TEST(a_valid_certificate_that_is_not_listed_is_refused) {
        start(&a, entry(&b));
        assert_refused("c");

        start(&c, entry(&a));
        run_until(event, error_contains(&c, "a", "It refused this host"));
}

TEST(a_host_that_answers_for_another_is_refused) {
        start(&a, { "b", LOOPBACK, c.port });
        start(&c, entry(&a));
        run_until(event, error_contains(&a, "b", "Its certificate is for c"));
        assert_int_equal(a.ups + c.ups, 0);
}

TEST(a_peer_is_known_by_its_certificate_and_not_by_its_claim) {
        start(&a, entry(&b), entry(&c));
        client_connect(&a, "c");
        client_send_hello("b");
        client_send_report();
        run_until(event, a.messages);
        assert_string_equal(a.sender, "c");
        assert_false(status(&a, "b")->up);
        assert_string_equal(alias_shown_name(a.link, "c"), "c");
        assert_string_equal(alias_listed_name(a.link, "b"), "b");
}

TEST(a_peer_is_shown_by_its_own_name_even_once_it_is_down_or_listed_by_that) {
        pki_issue((Issue){ "b-long", "ca", .names = { "b.example" } });
        b.certificate = "b-long";
        start(&a, { "b.example", LOOPBACK, b.port });
        start(&b, entry(&a));
        run_until(event, status(&a, "b.example")->up);
        g_clear_pointer(&b.link, peer_link_free);
        run_until(event, !status(&a, "b.example")->up);
        assert_string_equal(alias_shown_name(a.link, "b.example"), "b");
        assert_string_equal(alias_listed_name(a.link, "B"), "b.example");
        assert_string_equal(alias_listed_name(a.link, "B.example"), "b.example");

        start(&a, entry(&b));
        assert_string_equal(alias_shown_name(a.link, "b.example"), "b");
        assert_string_equal(alias_listed_name(a.link, "b"), "b");
}

TEST(hosts_that_call_themselves_the_same_keep_their_listed_names) {
        start(&a, entry(&b), entry(&c));
        peer_link_set_own_name(a.link, "b", "clone");
        peer_link_set_own_name(a.link, "c", "clone");
        assert_string_equal(alias_shown_name(a.link, "b"), "b");
        assert_string_equal(alias_shown_name(a.link, "c"), "c");

        peer_link_set_own_name(a.link, "b", "a");
        peer_link_set_own_name(a.link, "c", "two words");
        assert_string_equal(alias_shown_name(a.link, "b"), "b");
        assert_string_equal(alias_shown_name(a.link, "c"), "c");
}

TEST(a_host_that_is_listed_twice_is_shown_once) {
        pki_issue((Issue){ "b-both", "ca", .names = { "b", "b.example" } });
        b.certificate = "b-both";
        start(&a, { "b.example", LOOPBACK, b.port }, entry(&b));
        start(&b, entry(&a));
        run_until(event, alias_twin(a.link, status(&a, "b")));
        g_autoptr(GPtrArray) distinct = alias_distinct_peers(a.link);
        assert_int_equal(distinct->len, 1);
        assert_string_equal(alias_shown_name(a.link, ((PeerStatus *) distinct->pdata[0])->name), "b");
}

/* Sends a record of a recovery. It stays in the receiver's `messages`. */
static const Recovery *
tell_of(const LinkHost *from, const char *listed, LinkHost *to, const char *dead, const char *target) {
        _cleanup_record_ LedgerMessage *message = record_new(&ledger_message_schema);

        list_append(&message->recoveries,
                    record_from(&recovery_schema,
                                &(Recovery){ .host = (char *) dead, .target = (char *) target }));
        list_clear(&to->messages);
        assert_int_equal(peer_link_send(from->link, listed, message), 0);
        run_until(event, to->messages);
        assert_string_equal(((Recovery *) message->recoveries->pdata[0])->host, dead);
        return ((LedgerMessage *) to->messages->pdata[0])->recoveries->pdata[0];
}

TEST(a_message_names_each_host_as_its_receiver_does) {
        pki_issue((Issue){ "c-wild", "ca", .names = { "*.one.example", "*.two.example" } });
        c.certificate = "c-wild";
        start(&a, entry(&b), { "c.one.example", LOOPBACK, c.port });
        start(&b, entry(&a), { "c.two.example", LOOPBACK, c.port });
        start(&c, entry(&a), entry(&b));
        run_until(event,
                  both_up(&a, &b) && status(&a, "c.one.example")->up && status(&b, "c.two.example")->up &&
                          status(&c, "a")->up && link_at_rest(c.link));

        assert_string_equal(tell_of(&a, "b", &b, "c.one.example", "a")->host, "c.two.example");
        assert_string_equal(tell_of(&a, "c.one.example", &c, "c.one.example", "a")->host, "c");
        assert_string_equal(tell_of(&c, "a", &a, "b", "c")->target, "c.one.example");
        assert_string_equal(tell_of(&a, "b", &b, "x c.one.example b", "a")->host, "x c.two.example b");
        /* The wildcard fits other hosts too. */
        assert_string_equal(tell_of(&a, "c.one.example", &c, "d.one.example", "a")->host, "d.one.example");
}

TEST(a_host_answers_to_the_names_on_its_certificate_unless_it_shares_that) {
        pki_issue((Issue){ "b-both", "ca", .names = { "b", "b.example" } });
        b.certificate = "b-both";
        connect_a_and_b();
        assert_string_equal(tell_of(&a, "b", &b, "b.example", "a")->host, "b");

        pki_issue((Issue){ "b-shared", "ca", .names = { "b", "far" } });
        b.certificate = "b-shared";
        start(&b, entry(&a), { "far", LOOPBACK, c.port });
        assert_false(peer_link_is_certified_as(b.link, "b"));
        assert_string_equal(tell_of(&a, "b", &b, "far", "a")->host, "far");
}

TEST(a_peer_that_claims_the_name_of_another_is_not_taken_for_it) {
        start(&a, entry(&b), entry(&c));
        start(&b, entry(&a));
        run_until(event, both_up(&a, &b));
        peer_link_set_own_name(a.link, "c", "b");
        assert_string_equal(tell_of(&b, "a", &a, "b", "a")->host, "b");
        assert_string_equal(tell_of(&a, "b", &b, "c", "a")->host, "c");
}

TEST(a_peer_of_the_first_release_is_sent_the_listed_names) {
        connect_a_and_b();
        peer_link_set_own_name(a.link, "c.example", "c");
        assert_string_equal(tell_of(&a, "b", &b, "c.example", "a")->host, "c");
        status(&a, "b")->hello->own_names = false;
        assert_string_equal(tell_of(&a, "b", &b, "c.example", "a")->host, "c.example");
}

TEST(a_client_certificate_with_only_a_common_name_is_accepted) {
        pki_issue((Issue){ "b-client", "ca", "b", .client_only = true });
        b.client_certificate = "b-client";
        start(&a, { "b", LOOPBACK, c.port });
        start(&b, entry(&a));
        run_until(event, both_up(&a, &b));
}

TEST(hosts_that_share_a_certificate_are_told_apart_and_know_themselves) {
        pki_issue((Issue){ "shared", "ca", .names = { "a.example", "b.example" } });
        a.certificate = b.certificate = "shared";
        start(&a, { "a.example", LOOPBACK, a.port }, { "b.example", LOOPBACK, b.port });
        start(&b, { "a.example", LOOPBACK, a.port }, { "b.example", LOOPBACK, b.port });
        run_until(event,
                  !status(&a, "a.example") && !status(&b, "b.example") && status(&a, "b.example")->up &&
                          status(&b, "a.example")->up);
}

TEST(a_reload_cuts_off_a_revoked_certificate_and_takes_a_renewed_one) {
        pki_issue((Issue){ "b-renewed", "ca", "b" });
        connect_a_and_b();
        pki_revoke("ca", "b", "crl.pem");
        start(&a, entry(&b));
        run_until(event, error_contains(&a, "b", "has been revoked") && !status(&b, "a")->up);
        a.ups = 0;
        assert_refused("b");

        b.certificate = "b-renewed";
        start(&b, entry(&a));
        run_until(event, both_up(&a, &b));
}

TEST(a_reload_keeps_connections_but_for_peers_no_longer_listed) {
        connect_a_and_b();
        a.ups = a.downs = 0;
        start(&a, entry(&b), entry(&c));
        assert_carries(&a, &b, "still");
        assert_int_equal(a.ups + a.downs, 0);

        start(&a, entry(&c));
        assert_int_equal(a.downs, 0);
        run_until(event, a.downs == 1 && error_contains(&b, "a", "It refused this host"));
}

TEST(unusable_certificates_are_named_and_the_old_ones_kept) {
        Error error;

        connect_a_and_b();
        a.certificate = "absent";
        assert_int_equal(configure(&a, (PeerEntry[]){ entry(&b) }, 1, &error), -ENOENT);
        assert_contains(error.message, "absent.pem");

        a.certificate = NULL;
        assert_true(g_file_set_contents("crl.pem", "junk", -1, NULL));
        assert_int_equal(configure(&a, (PeerEntry[]){ entry(&b) }, 1, &error), -EINVAL);
        assert_contains(error.message, "crl.pem");
        assert_carries(&a, &b, "still");
}

TEST(a_host_without_peers_needs_no_certificate) {
        a.certificate = "absent";
        start(&a, entry(&a));
}

TEST(large_messages_arrive_and_oversized_ones_are_not_sent) {
        _cleanup_free_ char *text = g_strnfill(WIRE_MESSAGE_BYTES_MAX, 'x');

        connect_a_and_b();
        assert_int_equal(send_text(&a, "b", text), -EMSGSIZE);
        text[WIRE_MESSAGE_BYTES_MAX - KIB] = '\0';
        assert_int_equal(send_text(&a, "b", text), 0);
        assert_int_equal(send_text(&a, "b", text), 0);
        assert_int_equal(send_text(&a, "b", "last"), 0);
        run_until(event, list_length(b.messages) == 3);
        assert_true(streq(((RosterEntry *) b.messages->pdata[1])->definition, text));
        assert_string_equal(((RosterEntry *) b.messages->pdata[2])->definition, "last");
}

TEST(a_peer_that_announces_an_oversized_message_is_cut_off) {
        const uint8_t header[] = { 'l', 4, 0, 1, 0, 0, 0x40, 0, 1, 0, 0, 0, 0, 0, 0, 0 };
        _cleanup_bytes_ GByteArray *bytes = g_byte_array_append(g_byte_array_new(), header, sizeof(header));

        start(&a, entry(&b));
        client_connect_as_b();
        tls_stream_send(client.stream, bytes);
        run_until(event, a.downs == 1);
        assert_true(error_contains(&a, "b", "over 4M"));
}

TEST(a_peer_that_does_not_read_is_cut_off) {
        _cleanup_free_ char *text = g_strnfill(MIB, 'x');

        connect_a_and_b();
        a.downs = 0;
        /* The loop doesn't run, so b reads nothing. The kernel's buffers hold a few more. */
        for (size_t i = 0; i < 3 * TLS_STREAM_QUEUE_BYTES_MAX / MIB; i++)
                assert_int_equal(send_text(&a, "b", text), 0);
        run_until(event, a.downs == 1);
        assert_true(error_contains(&a, "b", "unread"));
}

TEST(an_unknown_kind_of_message_is_ignored) {
        start(&a, entry(&b));
        client_connect_as_b();
        client_send("Novelty", peer_link_hello(a.link));
        client_send_report();
        run_until(event, a.messages);
        assert_ptr_equal(record_schema(a.messages->pdata[0]), &report_schema);
}

TEST(nothing_is_taken_before_a_hello) {
        start(&a, entry(&b));
        client_connect(&a, "b");
        client_send_report();
        run_until(event, client.closed);
        assert_null(a.messages);
}

/* For making a host pose as another version of larsd. */
static Hello *own_hello(const LinkHost *host) {
        return (Hello *) peer_link_hello(host->link);
}

TEST(a_newer_peer_is_accepted_unless_it_has_dropped_our_protocol) {
        start(&a, entry(&b));
        start(&b, entry(&a));
        own_hello(&b)->protocol = own_hello(&b)->oldest_protocol = PROTOCOL_VERSION + 1;
        run_until(event,
                  error_contains(&a, "b", "It is too new") &&
                          error_contains(&a, "b", "Upgrade larsd on this host"));
        assert_int_equal(a.ups, 0);

        own_hello(&b)->oldest_protocol = PROTOCOL_VERSION;
        run_until(event, both_up(&a, &b));
}

TEST(a_peer_with_a_protocol_that_we_have_dropped_is_the_one_to_upgrade) {
        start(&a, entry(&b));
        start(&b, entry(&a));
        own_hello(&b)->protocol = own_hello(&b)->oldest_protocol = PROTOCOL_VERSION_OLDEST - 1;
        run_until(event,
                  error_contains(&a, "b", "It is too old") &&
                          error_contains(&a, "b", "Upgrade larsd on that host"));
        assert_int_equal(a.ups, 0);
}

TEST(silent_connections_are_limited_and_keep_no_peer_out) {
        int fds[140];

        start(&a, entry(&b));
        for (size_t i = 0; i < ELEMENTSOF(fds); i++)
                fds[i] = dial(&a);
        client_connect_as_b();
        assert_in_range(peer_link_backlog(a.link).n_unidentified, 0, 128);
        run_until(event, poll(&(struct pollfd){ fds[0], POLLIN }, 1, 0) == 1);
        for (size_t i = 0; i < ELEMENTSOF(fds); i++)
                close(fds[i]);
}

TEST(a_peer_that_has_spent_its_budget_waits_and_others_do_not) {
        start(&a, entry(&b), entry(&c));
        start(&b, entry(&a));
        start(&c, entry(&a));
        run_until(event, both_up(&a, &b) && both_up(&a, &c));

        a.work_seconds = 60;
        assert_carries(&b, &a, "costly");
        a.work_seconds = 0;
        assert_true(peer_link_is_busy(a.link, "b", false));
        assert_false(peer_link_is_busy(a.link, "c", false));

        for (int i = 0; i < 100; i++)
                assert_int_equal(send_text(&b, "a", "flood"), 0);
        for (int i = 0; i < 10; i++) {
                assert_carries(&c, &a, "commit");
                assert_int_equal(list_length(a.messages), 1);
        }
}

TEST(a_peer_also_pays_for_the_time_in_which_its_message_waits_for_a_processor) {
        connect_a_and_b();
        a.sleep_usec = 50 * USEC_PER_MSEC;

        const Budget *budget = peer_link_budget(a.link, "b");
        usec_t before_usec = MAX(budget->refilled_usec, clock_usec(CLOCK_MONOTONIC));
        assert_carries(&b, &a, "slow");
        assert_true(budget->refilled_usec >= before_usec + BUDGET_REFILL_DIVISOR * a.sleep_usec);
}

TEST(a_flood_is_slowed_down_and_loses_nothing) {
        connect_a_and_b();
        a.work_seconds = 1;
        assert_carries(&b, &a, "costly");
        a.work_seconds = 0;
        for (int i = 0; i < 1000; i++)
                assert_int_equal(send_text(&b, "a", "flood"), 0);
        run_until(event, list_length(a.messages) == 1001);
}

TEST(a_host_swamped_with_handshakes_still_reaches_its_peers) {
        start(&a, entry(&b));
        usec_t began_usec = budget_clock();
        seem_to_work(60);
        budget_charge(peer_link_budget(a.link, NULL), began_usec);

        int fd = dial(&a);
        start(&b, { "a", LOOPBACK, c.port });
        run_until(event, status(&a, "b")->up && status(&b, "a")->up);
        assert_int_equal(peer_link_backlog(a.link).n_unidentified, 0);
        close(fd);
}

static void host_init(LinkHost *host, const char *name) {
        *host = (LinkHost){ .name = name };
        host->reservation = reserve_port(&host->port);
}

static void host_done(LinkHost *host) {
        peer_link_free(host->link);
        close(host->reservation);
        free(host->sender);
        list_clear(&host->messages);
}

static int setup(_unused_ void **state) {
        host_init(&a, "a");
        host_init(&b, "b");
        host_init(&c, "c");
        return sd_event_new(&event);
}

static int teardown(_unused_ void **state) {
        client_reset();
        host_done(&a);
        host_done(&b);
        host_done(&c);
        event = sd_event_unref(event);
        (void) unlink("crl.pem");
        return 0;
}

#define LINK_TEST(name) cmocka_unit_test_setup_teardown(name, setup, teardown)

int main(void) {
        const struct CMUnitTest tests[] = {
                LINK_TEST(listed_peers_connect_and_carry_messages_both_ways),
                LINK_TEST(a_message_leaves_before_the_loop_runs_again),
                LINK_TEST(peers_that_dial_at_once_agree_on_one_connection),
                LINK_TEST(a_changed_hello_reaches_peers),
                LINK_TEST(a_peer_that_is_down_holds_up_no_other),
                LINK_TEST(peers_are_dialled_four_at_a_time_and_may_connect_meanwhile),
                LINK_TEST(once_a_dial_has_succeeded_peers_that_hang_keep_no_other_waiting),
                LINK_TEST(a_peer_that_restarts_is_dialled_again),
                LINK_TEST(a_new_connection_replaces_the_old),
                LINK_TEST(a_silent_peer_is_sent_heartbeats_and_then_given_up),
                LINK_TEST(a_client_without_a_valid_certificate_is_refused),
                LINK_TEST(a_valid_certificate_that_is_not_listed_is_refused),
                LINK_TEST(a_host_that_answers_for_another_is_refused),
                LINK_TEST(a_peer_is_known_by_its_certificate_and_not_by_its_claim),
                LINK_TEST(a_peer_is_shown_by_its_own_name_even_once_it_is_down_or_listed_by_that),
                LINK_TEST(hosts_that_call_themselves_the_same_keep_their_listed_names),
                LINK_TEST(a_host_that_is_listed_twice_is_shown_once),
                LINK_TEST(a_message_names_each_host_as_its_receiver_does),
                LINK_TEST(a_host_answers_to_the_names_on_its_certificate_unless_it_shares_that),
                LINK_TEST(a_peer_that_claims_the_name_of_another_is_not_taken_for_it),
                LINK_TEST(a_peer_of_the_first_release_is_sent_the_listed_names),
                LINK_TEST(a_client_certificate_with_only_a_common_name_is_accepted),
                LINK_TEST(hosts_that_share_a_certificate_are_told_apart_and_know_themselves),
                LINK_TEST(a_reload_cuts_off_a_revoked_certificate_and_takes_a_renewed_one),
                LINK_TEST(a_reload_keeps_connections_but_for_peers_no_longer_listed),
                LINK_TEST(unusable_certificates_are_named_and_the_old_ones_kept),
                LINK_TEST(a_host_without_peers_needs_no_certificate),
                LINK_TEST(large_messages_arrive_and_oversized_ones_are_not_sent),
                LINK_TEST(a_peer_that_announces_an_oversized_message_is_cut_off),
                LINK_TEST(a_peer_that_does_not_read_is_cut_off),
                LINK_TEST(an_unknown_kind_of_message_is_ignored),
                LINK_TEST(nothing_is_taken_before_a_hello),
                LINK_TEST(a_newer_peer_is_accepted_unless_it_has_dropped_our_protocol),
                LINK_TEST(a_peer_with_a_protocol_that_we_have_dropped_is_the_one_to_upgrade),
                LINK_TEST(silent_connections_are_limited_and_keep_no_peer_out),
                LINK_TEST(a_peer_that_has_spent_its_budget_waits_and_others_do_not),
                LINK_TEST(a_peer_also_pays_for_the_time_in_which_its_message_waits_for_a_processor),
                LINK_TEST(a_flood_is_slowed_down_and_loses_nothing),
                LINK_TEST(a_host_swamped_with_handshakes_still_reaches_its_peers),
        };
        _cleanup_free_ char *directory = g_dir_make_tmp("larsd-link-XXXXXX", NULL);

        if (!directory || chdir(directory) < 0)
                return EXIT_FAILURE;

        log_set_max_priority(LOG_ERR);
        pki_issue((Issue){ "ca" });
        pki_issue((Issue){ "a", "ca", .names = { "a" } });
        pki_issue((Issue){ "b", "ca", .names = { "b" } });
        pki_issue((Issue){ "c", "ca", .names = { "c" } });

        int failed = cmocka_run_group_tests(tests, NULL, NULL);
        remove_flat_directory(directory);
        return failed;
}
