/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* Loads larsd.conf. The keys that decisions depend on are rows in policy/settings/. Those that only the
 * daemon needs, such as paths and addresses, are rows in config.c. */

#include "agent/config/listed-hosts.h"
#include "policy/settings/settings.h"

#define CONFIG_DEFAULT_PATH SYSCONFDIR "/larsd/larsd.conf"

typedef enum Transport {
        TRANSPORT_TLS,
        TRANSPORT_SSH,
} Transport;

/* A record. A key that was left empty holds the value that this stands for, unless its comment allows NULL.
 */
typedef struct Config {
        Settings *settings;

        /* [Agent] */
        char *name;
        char *libvirt_uri;
        char *state_directory;
        usec_t history_usec;
        uint32_t log_level;
        char *metrics_file; /* NULL for none */

        /* [Peers] */
        ListedHosts peers;
        uint32_t port;
        char *listen_address; /* NULL for all */
        char *ca;
        char *crl;
        char *certificate;
        char *key;
        char *client_certificate; /* NULL for the pair above */
        char *client_key;
        char *credentials; /* the directory of systemd's copies of these files, or NULL */

        /* [Migration] */
        char *network; /* an address or a subnet; NULL for the route to each peer's name */
        Transport transport;
        char *peer_uri; /* with %h for the peer */

        /* [Policy] */
        char *model_file;

        /* [Power]; each may be NULL */
        char *sleep_command;
        char *wake_command;
        char *fence_command;
        char *wake_address;
} Config;

/* Gives a new record, and logs a warning for each doubtful value. With a NULL path it reads the default
 * file, which may be missing. Returns -errno if the file can't be read or is wrong. A model that can't be
 * used is no failure: settings->network_error says why. */
int config_load(const char *path, Config **ret, Error *error);

/* Returns a key of larsd.conf by its position among all of them, or NULL past the last. */
const Key *config_key(size_t index);

/* Returns the URI of that host's libvirt, which the caller frees. */
char *config_uri_of(const Config *config, const char *host);
