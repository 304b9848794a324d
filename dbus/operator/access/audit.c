/* SPDX-License-Identifier: LGPL-2.1-or-later */

/* Words the log's lines about changes between hosts, and keeps a lease's renewals from filling the log. */

#include "dbus/operator/access/audit.h"

#include <pwd.h>
#include <stdio.h>

#include "base/alloc.h"
#include "base/log.h"
#include "dbus/operator/access/callers.h"
#include "policy/records/roll.h"

/* Far more than a host has at once. */
#define LEASES_MAX 256
/* A running roll writes its record every few seconds, so a longer silence means another run. */
#define ROLL_SILENCE_USEC USEC_PER_MINUTE

struct AuditLog {
        GHashTable *leases; /* the lines about holds since the last about anything else */
        GHashTable *rolls;  /* by the line about a roll's record, the usec_t when it was last due */
};

/* getpwuid() may wait for a directory server, which the event loop must not. */
char *audit_describe_caller(uint32_t uid, const char *host) {
        struct passwd entry, *found = NULL;
        char buffer[4 * KIB];

        if (uid == UID_UNKNOWN)
                return xasprintf("an unknown user on %s", host);

        FILE *file = fopen("/etc/passwd", "re");
        while (file && fgetpwent_r(file, &entry, buffer, sizeof(buffer), &found) == 0 && entry.pw_uid != uid)
                found = NULL;
        if (file)
                (void) fclose(file);
        return found ? xasprintf("%s (uid %u) on %s", entry.pw_name, uid, host)
                     : xasprintf("uid %u on %s", uid, host);
}

/* Takes over the line. A peer has chosen parts of it, and must not be able to begin another. */
static void write_line(AuditLog *audit, const HostQuery *query, char *line) {
        bool is_lease = streq(query->method, "HoldVM");

        for (char *c = line; *c; c++)
                if (g_ascii_iscntrl(*c))
                        *c = '?';
        log_full(g_hash_table_contains(audit->leases, line) ? LOG_DEBUG : LOG_NOTICE, "%s", line);

        if (!is_lease || g_hash_table_size(audit->leases) >= LEASES_MAX)
                g_hash_table_remove_all(audit->leases);
        if (is_lease)
                g_hash_table_add(audit->leases, line);
        else
                free(line);
}

/* A roll writes its record to every host at each step. That changes no VM, and its drains have lines of
 * their own, so one line stands for a whole run. Takes over the line. */
static void write_roll_line(AuditLog *audit, const HostQuery *query, char *line) {
        usec_t now_usec = (usec_t) g_get_monotonic_time(), *due_usec = new0(usec_t, 1);
        const usec_t *last_usec = g_hash_table_lookup(audit->rolls, line);

        if (!last_usec || now_usec - *last_usec > ROLL_SILENCE_USEC)
                write_line(audit, query, xstrdup(line));
        if (g_hash_table_size(audit->rolls) >= ROLL_HOSTS_MAX)
                g_hash_table_remove_all(audit->rolls);
        *due_usec = now_usec;
        g_hash_table_replace(audit->rolls, line, due_usec);
}

void audit_log_sent(AuditLog *audit, const HostQuery *query) {
        if (streq(query->method, "SetRoll")) {
                write_roll_line(audit,
                                query,
                                xasprintf("Request to %.256s from %s: keep the record of a roll",
                                          route_destination(query->route),
                                          query->caller));
                return;
        }
        write_line(audit,
                   query,
                   xasprintf("Request to %.256s from %s: %.64s%.1024s",
                             route_destination(query->route),
                             query->caller,
                             query->method,
                             strempty(query->arguments)));
}

void audit_log_received(AuditLog *audit, const HostQuery *query, const char *peer, bool refused) {
        if (streq(query->method, "SetRoll")) {
                write_roll_line(audit,
                                query,
                                xasprintf("%s the record of a roll by %.256s, sent by peer %s.",
                                          refused ? "Not keeping (RemoteChanges=no)" : "Keeping",
                                          query->caller ? query->caller : "an unnamed user",
                                          peer));
                return;
        }
        write_line(audit,
                   query,
                   xasprintf("%s from %.256s, sent by peer %s: %.64s%.1024s",
                             refused ? "Refused a request (RemoteChanges=no)" : "Request",
                             query->caller ? query->caller : "an unnamed user",
                             peer,
                             query->method,
                             strempty(query->arguments)));
}

AuditLog *audit_log_new(void) {
        AuditLog *audit = new0(AuditLog, 1);

        audit->leases = g_hash_table_new_full(g_str_hash, g_str_equal, free, NULL);
        audit->rolls = g_hash_table_new_full(g_str_hash, g_str_equal, free, free);
        return audit;
}

void audit_log_free(AuditLog *audit) {
        g_hash_table_unref(audit->leases);
        g_hash_table_unref(audit->rolls);
        free(audit);
}
