/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* larsd.conf. The keys that decisions depend on are policy's Settings; the daemon's own are rows in
 * config.c. */

#include "policy/settings/settings.h"

#define CONFIG_DEFAULT_PATH SYSCONFDIR "/larsd/larsd.conf"

typedef enum Transport {
        TRANSPORT_TLS,
        TRANSPORT_SSH,
} Transport;

/* One word of Hosts=: NAME, NAME=ADDRESS, and either with :PORT. */
typedef struct ListedHost {
        char *name;
        char *address; /* NULL to look the name up */
        uint32_t port; /* 0 for Port= */
} ListedHost;

extern const Schema listed_host_schema;

/* Twice the largest fleet that larsd is meant for. */
#define HOSTS_MAX 20000

bool is_host_name(const char *text);

/* A record. Keys that are left empty have been given their meaning, unless noted. */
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
        GPtrArray *hosts;    /* ListedHost */
        GPtrArray *services; /* ListedHost: the words of Hosts= that name SRV records */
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
        char *wake_address;
} Config;

/* With a NULL path it reads the default file, which may be missing. A model that can't be used is no
 * failure: the settings say why there is none. */
int config_load(const char *path, Config **ret, Error *error);

/* Lists all keys, as settings_key() does for policy's. */
bool config_key(size_t index, const char **ret_section, const char **ret_key, const char **ret_default);

/* The URI of that host's libvirt. The caller frees it. */
char *config_uri_of(const Config *config, const char *host);
