/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* What needs a person on one host, each with the command to run. The list is made from the records that the
 * bus shows, so that larsctl can make the same one for a host whose release doesn't. */

#include "dbus/records/shown.h"
#include "policy/records/roll.h"

/* The host's record has to fit in one message to a peer. */
#define ATTENTION_MAX 256

/* How long before a certificate expires people are warned, here and by "larsctl doctor". */
#define CERTIFICATE_WARNING_USEC (30 * USEC_PER_DAY)

#define ATTENTION_PEER_DOWN "peer-down"

/* The worst comes first. */
typedef enum Severity {
        SEVERITY_ERROR,
        SEVERITY_WARNING,
        SEVERITY_INFO, /* worth knowing, but all is well */
} Severity;

extern const Names severity_names;

typedef struct ShownAttention {
        char *kind;
        char *severity;
        char *host; /* that it is about, which may be a peer */
        char *vm_id;
        char *vm_name;
        char *move_id;
        char *message;
        char *command; /* one a line, each with a comment if there is a choice */
} ShownAttention;

extern const Schema shown_attention_schema;

/* What is known of one host. All is borrowed, and all but `host` and `now_usec` may be left out. */
typedef struct AttentionFacts {
        const ShownHost *host;
        usec_t now_usec;                /* on the wall clock */
        const GPtrArray *peers;         /* ShownHost; those that are up needn't be among them */
        const GPtrArray *moves;         /* ShownMove; likewise those that aren't unsettled */
        const ShownJob *drain;          /* its last drain */
        const Roll *roll;               /* stopped, if its lease has run out */
        const GPtrArray *misconfigured; /* ShownVmNote, for each VM with a wrong setting in its metadata */
        GHashTable *held_vm_ids; /* of the VMs that were recovered elsewhere, those that it still holds */
} AttentionFacts;

/* Returns a new list of ShownAttention, the worst first, or NULL if there is nothing to say. */
GPtrArray *attention_list(const AttentionFacts *facts);

/* Returns the item's severity. One from a newer release counts as an error. */
Severity attention_severity(const ShownAttention *item);
/* Puts the worst first, and otherwise keeps the order. The list may be NULL. */
void attention_sort(GPtrArray *items);
