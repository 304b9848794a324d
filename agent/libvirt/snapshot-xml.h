/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* A snapshot or a checkpoint as libvirt describes it, and lists of them as a manifest carries them. Both
 * kinds form trees and travel alike, so "snapshot" stands for either. None of this calls libvirt. */

#include <glib.h>

#include "base/error.h"

/* The most XML that a VM's snapshots may have, and the most that it may take once it is packed. One has 5 to
 * 20 KiB, and differs so little from the last that it packs into a few hundred bytes. */
#define SNAPSHOTS_XML_BYTES_MAX ((size_t) 16 << 20)
#define SNAPSHOTS_PACKED_BYTES_MAX ((size_t) 512 << 10)

typedef struct Snapshot {
        char *xml; /* without passwords */
        bool checkpoint;
        bool current;       /* libvirt tells this only of snapshots */
        bool has_passwords; /* its consoles have the passwords of the VM's definition */
        bool has_secrets;   /* it has others, which can't travel */

        /* From the XML */
        char *name;
        char *parent; /* NULL for a root */
        char *description;
        uint64_t created_sec;
} Snapshot;

/* Returns NULL unless the XML is that of a snapshot or a checkpoint. */
Snapshot *snapshot_new(const char *xml);
void snapshot_free(Snapshot *snapshot);

/* Returns "snapshot" or "checkpoint". */
const char *snapshot_noun(const Snapshot *snapshot);

/* Sets has_passwords or has_secrets, given the secure XML of the snapshot and of the VM's definition. */
void snapshot_classify_secrets(Snapshot *snapshot, const char *secure_xml, const char *secure_definition);

/* Returns new XML, in which the snapshot's consoles have the passwords of the VM's definition. */
char *snapshot_xml_with_passwords(const char *xml, const char *secure_definition);
/* Returns new XML that names this parent, or none if it is NULL. */
char *snapshot_xml_with_parent(const char *xml, const char *parent);

/* Returns an empty list that owns its snapshots. */
GPtrArray *snapshots_new(void);
/* Returns the one of that kind and name, or NULL. */
Snapshot *snapshots_find(const GPtrArray *snapshots, bool checkpoint, const char *name);
/* Returns whether the list has this very snapshot, and not only one of its name. */
bool snapshots_include(const GPtrArray *snapshots, const Snapshot *snapshot);
/* Puts parents before their children, and otherwise older ones first. */
void snapshots_sort(GPtrArray *snapshots);
/* Returns whether two sorted lists hold the same trees. */
bool snapshots_equal(const GPtrArray *a, const GPtrArray *b);

/* Returns the list as a new string for VmManifest, or NULL if it is beyond the limits. */
char *snapshots_pack(const GPtrArray *snapshots);
/* Takes such a string, which may come from a peer. An empty one gives an empty list. */
int snapshots_unpack(const char *packed, GPtrArray **ret_snapshots, Error *error);
