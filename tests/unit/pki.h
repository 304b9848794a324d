/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* Certificates for tests, as NAME.pem and NAME.key in the current directory. */

#include "base/macro.h"

typedef struct Issue {
        const char *file;
        const char *issuer;      /* its file; NULL makes a CA */
        const char *common_name; /* NULL for the file's name */
        const char *names[3];    /* alternative ones */
        bool client_only;
        bool expired;
} Issue;

void pki_issue(Issue issue);

/* Writes a revocation list that holds one certificate. */
void pki_revoke(const char *issuer, const char *file, const char *path);
