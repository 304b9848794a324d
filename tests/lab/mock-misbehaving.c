/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* A peer or a local user that misbehaves until it is killed, to test that it holds no agent up.
 *
 *   mock-misbehaving caller           keeps many calls open on the system bus, on several connections
 *   mock-misbehaving BEHAVIOUR HOST   is a peer of that host, and reconnects if dropped:
 *     silent                          after its hello it neither writes nor reads
 *     slow                            sends a long message, a byte at a time
 *     summaries, definitions          sends ever new ones, as fast as they are taken */

#include <inttypes.h>

#include "base/alloc.h"
#include "base/log.h"
#include "dbus/peer/lookup.h"
#include "dbus/peer/peer-link.h"
#include "dbus/peer/tls-stream.h"
#include "dbus/records/shown.h"
#include "policy/move/message.h"
#include "policy/records/summary.h"

#define CALLER_CONNECTIONS 4
#define CALLS_OPEN 8

#define PAUSE_USEC (20 * USEC_PER_MSEC)
/* Longer than the agent's, so that the agent is the one to give up. */
#define TIMEOUT_USEC (20 * USEC_PER_SEC)
#define VMS 1000
#define DEFINITION_BYTES (8 * KIB)

typedef struct MisbehavingPeer {
        void (*misbehave)(struct MisbehavingPeer *peer);
        const char *host;
        sd_event *loop;
        sd_event_source *timer;
        TlsCredentials *credentials;
        Wire *wire;
        NameLookup *lookup;
        TlsStream *stream;
        Budget budget;
        uint64_t count; /* of messages or bytes, on this connection */
} MisbehavingPeer;

static void must(int result, const char *what) {
        if (result >= 0)
                return;
        log_error("Cannot %s: %s.", what, g_strerror(-result));
        exit(EXIT_FAILURE);
}

/* --- A local user --- */

static int call_again(sd_bus_message *reply, void *bus, _unused_ sd_bus_error *error) {
        static const char *const methods[] = { "ListVMs", "ListPeers", "ListReasons" };
        static size_t count;

        if (reply && sd_bus_message_is_method_error(reply, SD_BUS_ERROR_ACCESS_DENIED))
                must(-EACCES, "call the agent");

        const char *method = methods[count++ % ELEMENTSOF(methods)];
        must(sd_bus_call_method_async(
                     bus, NULL, BUS_NAME, BUS_PATH, BUS_INTERFACE, method, call_again, bus, ""),
             "call the agent");
        return 1;
}

static void start_calling(sd_event *loop) {
        sd_bus *bus;

        must(sd_bus_open_system(&bus), "reach the bus");
        must(sd_bus_attach_event(bus, loop, SD_EVENT_PRIORITY_NORMAL), "watch the bus");
        for (int i = 0; i < CALLS_OPEN; i++)
                (void) call_again(NULL, bus, NULL);
}

/* --- A peer --- */

static GByteArray *encode(MisbehavingPeer *peer, const void *record) {
        GByteArray *message = NULL;

        must(wire_encode(peer->wire, protocol_member(record_schema(record)), record, &message), "encode");
        return message;
}

static void say(MisbehavingPeer *peer, const void *record) {
        _cleanup_bytes_ GByteArray *message = encode(peer, record);

        tls_stream_send(peer->stream, message);
}

static RosterEntry *make_entry(uint64_t number) {
        RosterEntry *entry = record_new(&roster_entry_schema);

        *entry = (RosterEntry){ xasprintf("%" PRIu64, number % VMS),
                                xasprintf("vm-%" PRIu64, number),
                                true,
                                xasprintf("%*" PRIu64, (int) DEFINITION_BYTES, number) };
        return entry;
}

/* A relay whose budget is spent leaves its socket alone. */
static void keep_silent(MisbehavingPeer *peer) {
        peer->budget.refilled_usec = clock_usec(CLOCK_MONOTONIC) + USEC_PER_DAY;
}

static void drip(MisbehavingPeer *peer) {
        _cleanup_record_ RosterEntry *entry = make_entry(0);
        _cleanup_bytes_ GByteArray *message = encode(peer, entry);

        tls_stream_send(peer->stream, &(GByteArray){ message->data + peer->count++ % message->len, 1 });
}

/* A relay that has failed is never behind, so each burst has an end. */
static bool goes_on_flooding(MisbehavingPeer *peer) {
        return !tls_stream_is_behind(peer->stream) && ++peer->count % VMS != 0;
}

static void flood_summaries(MisbehavingPeer *peer) {
        while (goes_on_flooding(peer)) {
                _cleanup_record_ Summary *summary = record_new(&summary_schema);
                uint32_t n_vms = peer->count % 2 * 8;

                *summary = (Summary){ .serial = peer->count,
                                      .state = HOST_OPEN,
                                      .room = { 16, 16 * GIB },
                                      .used = { n_vms, n_vms * GIB },
                                      .n_vms = n_vms };
                say(peer, summary);
        }
}

static void flood_definitions(MisbehavingPeer *peer) {
        while (goes_on_flooding(peer)) {
                _cleanup_record_ RosterEntry *entry = make_entry(peer->count);

                say(peer, entry);
        }
}

static int authorize(void *userdata, gnutls_session_t session, Error *error) {
        return certificate_verify(((MisbehavingPeer *) userdata)->credentials, session, error);
}

static void on_ready(void *userdata) {
        _cleanup_record_ Hello *hello = record_new(&hello_schema);
        MisbehavingPeer *peer = userdata;

        *hello = (Hello){ .name = xstrdup(g_get_host_name()),
                          .protocol = PROTOCOL_VERSION,
                          .oldest_protocol = PROTOCOL_VERSION_OLDEST,
                          .instance = clock_usec(CLOCK_REALTIME),
                          .time_usec = clock_usec(CLOCK_REALTIME) };
        say(peer, hello);
        oneshot_arm(peer->timer, 0);
}

static void on_message(_unused_ void *userdata, _unused_ const uint8_t *data, _unused_ size_t size) {
}

static void on_idle(_unused_ void *userdata) {
}

static void on_closed(void *userdata, const char *why) {
        MisbehavingPeer *peer = userdata;

        log_info("%s", why);
        g_clear_pointer(&peer->stream, tls_stream_free);
        peer->budget = (Budget){ 0 };
        peer->count = 0;
        oneshot_arm(peer->timer, USEC_PER_SEC);
}

static void on_looked_up(void *userdata, const SocketAddress *address, _unused_ const char *failure) {
        static const TlsStreamCallbacks callbacks = { authorize, on_ready, on_message, on_idle, on_closed };
        MisbehavingPeer *peer = userdata;
        TlsStreamConfig config = { peer->credentials, true, TIMEOUT_USEC, &callbacks, peer, &peer->budget };
        int fd = address ? net_connect(address) : -EHOSTUNREACH;

        g_clear_pointer(&peer->lookup, lookup_free);
        must(fd, "connect");
        must(tls_stream_new(peer->loop, fd, &config, &peer->stream), "start TLS");
}

static int on_timer(_unused_ sd_event_source *source, _unused_ uint64_t usec, void *userdata) {
        MisbehavingPeer *peer = userdata;

        if (peer->stream) {
                peer->misbehave(peer);
                oneshot_arm(peer->timer, PAUSE_USEC);
        } else
                must(lookup_start(peer->loop,
                                  peer->host,
                                  PEER_LINK_DEFAULT_PORT,
                                  0,
                                  on_looked_up,
                                  peer,
                                  &peer->lookup),
                     "look the host up");
        return 0;
}

static int start_peer(MisbehavingPeer *peer, const char *behaviour, const char *host) {
        static const CertificatePaths paths = { .ca = "/etc/pki/CA/cacert.pem",
                                                .certificate = "/etc/pki/host-cert.pem",
                                                .key = "/etc/pki/host-key.pem" };
        static const struct {
                const char *name;
                void (*misbehave)(MisbehavingPeer *peer);
        } behaviours[] = {
                { "silent", keep_silent },
                { "slow", drip },
                { "summaries", flood_summaries },
                { "definitions", flood_definitions },
        };

        for (size_t i = 0; i < ELEMENTSOF(behaviours); i++)
                if (streq(behaviours[i].name, behaviour))
                        peer->misbehave = behaviours[i].misbehave;
        if (!peer->misbehave)
                return -EINVAL;

        peer->host = host;
        peer->wire = wire_new();
        peer->timer = oneshot_new(peer->loop, on_timer, peer);
        oneshot_arm(peer->timer, 0);
        return tls_credentials_load(&paths, &peer->credentials, NULL);
}

int main(int argc, char *argv[]) {
        static MisbehavingPeer peer;

        must(sd_event_new(&peer.loop), "make the event loop");
        if (argc == 2 && streq(argv[1], "caller"))
                for (int i = 0; i < CALLER_CONNECTIONS; i++)
                        start_calling(peer.loop);
        else
                must(argc == 3 ? start_peer(&peer, argv[1], argv[2]) : -EINVAL, "misbehave in that way");
        return sd_event_loop(peer.loop) < 0;
}
