/* SPDX-License-Identifier: LGPL-2.1-or-later */

/* Checks each peer: its agent, UUID, clock, libvirt, CPU and migration ports. An unreachable peer takes
 * seconds to fail, so each is checked in its own thread. */

#include <errno.h>
#include <math.h>
#include <netdb.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/alloc.h"
#include "cli/client/aliases.h"
#include "cli/doctor/checks.h"
#include "cli/print/format.h"

#define QEMU_CONF "/etc/libvirt/qemu.conf"
#define MIGRATION_PORT_MIN 49152
#define MIGRATION_PORT_MAX 49215
#define CONNECT_TIMEOUT_SEC 5
/* Far above a message's delay, and enough to misdate a move in the logs. */
#define CLOCK_SKEW_MAX_SEC 5.0

typedef struct PeerProbe {
        const Doctor *doctor;
        const ShownHost *peer;
        const char *cpu_file; /* this host's domain capabilities, or NULL */
        GThread *thread;
        GPtrArray *findings;
} PeerProbe;

#define note(probe, check, ...) findings_add(&(probe)->findings, (check), (probe)->peer->name, __VA_ARGS__)

static void check_uuid(PeerProbe *probe) {
        const ShownHost *peer = probe->peer, *twin = NULL;

        if (isempty(peer->host_uuid))
                return;
        LIST_FOREACH(const ShownHost, other, probe->doctor->peers)
                if (other != peer && streq(other->host_uuid, peer->host_uuid))
                        twin = other;
        if (streq(probe->doctor->host->host_uuid, peer->host_uuid))
                twin = probe->doctor->host;

        if (twin)
                note(probe,
                     "uuid",
                     RESULT_FAILURE,
                     "Set host_uuid, from uuidgen, in libvirtd.conf or virtqemud.conf on one, and restart "
                     "that daemon.",
                     "It has the same host UUID as %s, so libvirt won't migrate between them.",
                     twin->name);
        else
                note(probe, "uuid", RESULT_OK, NULL, "Its host UUID is its own.");
}

static void check_clock(PeerProbe *probe) {
        double seconds = probe->peer->clock_ahead_seconds;

        if (fabs(seconds) <= CLOCK_SKEW_MAX_SEC)
                note(probe, "clock", RESULT_OK, NULL, "Its clock agrees with this host's.");
        else
                note(probe,
                     "clock",
                     RESULT_WARNING,
                     "Run chrony or systemd-timesyncd on both hosts, then restart larsd on one to compare "
                     "again.",
                     "Its clock was %s %s this host's when it connected.",
                     FORMAT_SECONDS(fabs(seconds)),
                     seconds > 0 ? "ahead of" : "behind");
}

/* Returns this host's own URI with the peer's listed name in it, or NULL. The URI that the peer announces
 * isn't opened, since a URI can name a program to run. */
static char *uri_of(const PeerProbe *probe) {
        const ShownHost *host = probe->doctor->host;
        g_autofree char *name = g_regex_escape_string(strempty(host->name), -1);
        _cleanup_free_ char *pattern = xasprintf("^[^/]*//([^/@]*@)?\\K%s", name);
        g_autoptr(GRegex) regex = g_regex_new(pattern, 0, 0, NULL);

        if (!g_regex_match(regex, strempty(host->migration_uri), 0, NULL))
                return NULL;

        _cleanup_free_ char *listed = host_listed_name(host, probe->peer->name);
        return g_regex_replace_literal(regex, host->migration_uri, -1, 0, listed, 0, NULL);
}

static void check_cpu(PeerProbe *probe, const char *uri) {
        _cleanup_free_ char *output = NULL;
        Error why = { "libvirt does not describe this host's CPU" };

        if (probe->cpu_file &&
            doctor_virsh(uri, "hypervisor-cpu-compare", probe->cpu_file, &output, &why) >= 0)
                note(probe, "cpu", RESULT_OK, NULL, "Its CPU has all that this host's offers to VMs.");
        else if (strstr(strempty(output), "incompatible"))
                note(probe,
                     "cpu",
                     RESULT_WARNING,
                     "Give VMs a CPU model that all hosts have; \"virsh hypervisor-cpu-baseline\" finds "
                     "one.",
                     "Its CPU lacks features of this host's, so VMs with host-model or host-passthrough "
                     "can't go there.");
        else
                note(probe, "cpu", RESULT_SKIPPED, NULL, "The CPUs could not be compared: %s.", why.message);
}

static void check_libvirt(PeerProbe *probe) {
        g_autofree char *uri = uri_of(probe);
        Error why;

        if (!probe->doctor->is_root || !uri) {
                note(probe,
                     "libvirt",
                     RESULT_SKIPPED,
                     uri ? "Run doctor as root." : NULL,
                     "Its libvirt and its CPU were not tried.");
                return;
        }
        if (doctor_virsh(uri, "uri", NULL, NULL, &why) >= 0) {
                note(probe, "libvirt", RESULT_OK, NULL, "%s answers.", uri);
                check_cpu(probe, uri);
                return;
        }
        note(probe,
             "libvirt",
             RESULT_FAILURE,
             doctor_uses_tls(probe->doctor->host)
                     ? "Enable libvirtd-tls.socket or virtproxyd-tls.socket there, open its TCP port 16514, "
                       "and run doctor there too."
                     : "Let this host's root log in there by ssh without a prompt.",
             "%s doesn't answer: %s.",
             uri,
             why.message);
}

/* Reads a port from this host's qemu.conf. All hosts are assumed to use the same range. */
static unsigned configured_port(const char *key, unsigned fallback) {
        _cleanup_free_ char *pattern = xasprintf("^\\s*%s\\s*=\\s*([0-9]{1,5})\\b", key);
        g_autoptr(GRegex) regex = g_regex_new(pattern, G_REGEX_MULTILINE | G_REGEX_RAW, 0, NULL);
        g_autofree char *text = NULL, *digits = NULL;
        g_autoptr(GMatchInfo) match = NULL;

        if (!g_file_get_contents(QEMU_CONF, &text, NULL, NULL) || !g_regex_match(regex, text, 0, &match))
                return fallback;
        digits = g_match_info_fetch(match, 1);
        return (unsigned) strtoul(digits, NULL, 10);
}

/* Returns 0 if the port can be reached. Nothing listens there between moves, so a refused connection counts:
 * the refusal came from the peer. */
static int probe_port(const char *address, unsigned port) {
        const struct addrinfo hints = { .ai_socktype = SOCK_STREAM, .ai_flags = AI_NUMERICHOST };
        const struct timeval timeout = { CONNECT_TIMEOUT_SEC };
        struct addrinfo *found;

        if (getaddrinfo(address, FORMAT_NUMBER(port), &hints, &found) != 0)
                return -EINVAL;

        int r = 0, fd = socket(found->ai_family, SOCK_STREAM | SOCK_CLOEXEC, 0);
        if (fd < 0 || setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &timeout, sizeof(timeout)) < 0 ||
            connect(fd, found->ai_addr, found->ai_addrlen) < 0)
                r = errno == EINPROGRESS ? -ETIMEDOUT : -errno;
        if (fd >= 0)
                (void) close(fd);
        freeaddrinfo(found);
        return r == -ECONNREFUSED ? 0 : r;
}

/* A stray connection would break a migration that waits on the port. libvirt takes the lowest that is free,
 * so only the highest is tried. */
static void check_ports(PeerProbe *probe) {
        const ShownHost *peer = probe->peer;
        const char *address = isempty(peer->migration_address) ? peer->address : peer->migration_address;
        unsigned first = configured_port("migration_port_min", MIGRATION_PORT_MIN);
        unsigned last = configured_port("migration_port_max", MIGRATION_PORT_MAX);

        if (isempty(address) || !doctor_uses_tls(probe->doctor->host))
                return;

        _cleanup_free_ char *remedy = xasprintf("Open TCP ports %u to %u there.", first, last);
        int r = probe_port(address, last);
        if (r < 0)
                note(probe,
                     "ports",
                     RESULT_FAILURE,
                     remedy,
                     "QEMU's migration port %u on %s can't be reached: %s.",
                     last,
                     address,
                     g_strerror(-r));
        else
                note(probe,
                     "ports",
                     RESULT_OK,
                     NULL,
                     "Nothing drops connections to QEMU's migration port %u on %s.",
                     last,
                     address);
}

static void *check_peer(void *data) {
        PeerProbe *probe = data;
        const ShownHost *peer = probe->peer;

        if (streq(peer->power, "asleep")) {
                note(probe, "agent", RESULT_OK, NULL, "It sleeps, so nothing more can be checked.");
                return NULL;
        }
        if (peer->up) {
                note(probe, "agent", RESULT_OK, NULL, "larsd %s answers.", strempty(peer->version));
                check_uuid(probe);
                check_clock(probe);
        } else
                note(probe,
                     "agent",
                     RESULT_FAILURE,
                     "Start larsd there with this host in Hosts=, open its TCP port (Port=, 16516), and run "
                     "doctor there too.",
                     "Its agent is down. %s",
                     strempty(peer->error));
        check_libvirt(probe);
        check_ports(probe);
        return NULL;
}

/* Writes this host's domain capabilities to a temporary file, since virsh compares CPUs only with a file.
 * Returns its name, or NULL. */
static char *write_cpu_file(void) {
        _cleanup_free_ char *xml = NULL;
        char *file = NULL;

        if (doctor_virsh(LOCAL_URI, "domcapabilities", NULL, &xml, NULL) < 0)
                return NULL;

        int fd = g_file_open_tmp("larsctl-XXXXXX.xml", &file, NULL);
        if (fd < 0)
                return NULL;
        (void) close(fd);
        (void) g_file_set_contents(file, xml, -1, NULL);
        return file;
}

void doctor_check_peers(Doctor *doctor) {
        size_t count = list_length(doctor->peers);
        if (count == 0)
                return;

        g_autofree char *cpu_file = doctor->is_root ? write_cpu_file() : NULL;
        _cleanup_free_ PeerProbe *probes = new0(PeerProbe, count);

        for (size_t i = 0; i < count; i++) {
                probes[i] = (PeerProbe){ doctor, doctor->peers->pdata[i], cpu_file };
                probes[i].thread = g_thread_new("visit", check_peer, &probes[i]);
        }
        for (PeerProbe *probe = probes; probe < probes + count; probe++) {
                g_thread_join(probe->thread);
                LIST_FOREACH(const Finding, finding, probe->findings)
                        list_append(&doctor->findings, record_ref(finding));
                list_clear(&probe->findings);
        }
        if (cpu_file)
                (void) unlink(cpu_file);
}
