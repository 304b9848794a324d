/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* A small certificate authority. For each host it makes a bundle, which is a tar file of the certificates
 * and keys that libvirt, QEMU and larsd read. */

#include "base/record.h"
#include "base/units.h"

/* How long a CA lasts, and so the longest that a certificate can. */
#define CA_DAYS 7300

typedef struct BundleRequest {
        const char *directory;  /* holds the CAs and the bundles */
        const char *qemu_group; /* owns the bundles' files */
        uint64_t days;
        bool revoke; /* revoke the hosts' certificates, and make one bundle of the revocation lists */
        /* For each host a GStrv: its name, then its other names and addresses. They go into certtool's
         * templates and into file names, so the caller must have checked them. */
        GPtrArray *hosts;

        /* Called for each bundle. `host` is NULL for the revocation lists, and `made` is false if the bundle
         * existed already. */
        void (*on_bundle)(const char *host, const char *path, bool made, void *userdata);
        void *userdata;
} BundleRequest;

/* Makes the bundles that don't exist yet, and the CAs if need be. It changes the process's working
 * directory and umask. Returns 0 or -errno. */
int bundles_make(const BundleRequest *request, Error *error);

/* Returns whether the text is an IPv4 or IPv6 address. */
bool is_ip_address(const char *text);
