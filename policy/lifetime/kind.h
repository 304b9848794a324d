/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* The model's insides, for model.c, which observes and predicts, and sharing.c, which stores and sends. */

#include <wchar.h>

#include "policy/lifetime/model.h"

/* A longer group name is cut. */
#define KIND_NAME_MAX 128

struct Kind {
        char *name;
        Tally own;
        size_t n_subjects;
        usec_t used_usec;     /* when a VM of this kind last ran here */
        usec_t restored_usec; /* time at risk before this was in the stored row */
        bool unstored;

        Evidence *shared; /* the copy that peers have */
        bool changed;     /* since it was last looked at for news */

        /* Own and peers' tallies together, only while it has subjects. */
        GPtrArray *heard; /* Evidence: the peers' rows of this kind, borrowed from their files */
        Tally *merged;
        double merged_exits;
        usec_t merged_usec;
        double news; /* the exits heard of since, with a little for any other change */
        uint64_t revision;
};

typedef struct Filed {
        uint64_t hash; /* of the kind's name */
        void *item;
} Filed;

/* Rows, or kinds, by name. Most rows that a peer sends are never asked for, so filing one has to be cheap,
 * and a scan of a few hundred hashes is cheaper than the cache misses of a hash table. */
typedef struct File {
        size_t count;
        wchar_t *tags; /* a part of each hash, for wmemchr() */
        Filed *entries;
} File;

struct Model {
        GPtrArray *kinds; /* Kind */
        GHashTable *kinds_by_name;
        GPtrArray *subjects;
        File running; /* Kind: those with subjects */
        File *peers;  /* Evidence: what each has observed */
        size_t n_peers;
        GHashTable *last_use; /* from the id of a VM that has gone to its Use, until its exit is known */
        Hazard common;
        uint64_t revision;
        usec_t faded_usec;
        bool unstored;
        bool one_curve;
};

bool kind_has_shifted(const Kind *kind);
Kind *model_kind(Model *model, const char *name);
void file_add(File *file, uint64_t hash, void *item);
/* Returns file->count if it isn't there. */
size_t file_find(const File *file, uint64_t hash);
void file_clear(File *file);
void file_remove(File *file, size_t index);
/* A new array of every peer's row of that kind. */
GPtrArray *model_heard_of(const Model *model, const char *name);
void model_count(Model *model, usec_t now_usec);
