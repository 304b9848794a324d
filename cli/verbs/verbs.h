/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* The list of larsctl's verbs, in the order of "larsctl --help". The row X(name) stands for verb_name,
 * which the file of that name in this folder defines. */

#include "cli/command/verb.h"

#define VERB_LIST(X)    \
        X(status)       \
        X(hosts)        \
        X(vms)          \
        X(where)        \
        X(why)          \
        X(history)      \
        X(watch)        \
        X(decisions)    \
        X(moves)        \
        X(held)         \
        X(start)        \
        X(move)         \
        X(cancel)       \
        X(drain)        \
        X(undrain)      \
        X(roll)         \
        X(recover)      \
        X(hold)         \
        X(set)          \
        X(cost)         \
        X(place)        \
        X(make_room)    \
        X(leftovers)    \
        X(resolve)      \
        X(pause)        \
        X(resume)       \
        X(reload)       \
        X(doctor)       \
        X(certificates) \
        X(report)       \
        X(export)       \
        X(simulate)     \
        X(train)

#define DECLARE_VERB(name) extern const Verb verb_##name;
VERB_LIST(DECLARE_VERB)
