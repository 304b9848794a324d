/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* What larsd writes into a VM's metadata: its birth time, and a stamp with the id of the move that a copy or
 * a definition belongs to. agent/libvirt/domain-xml.h has the format. */

#include "agent/tasks/work.h"

/* Gives the move's id in the live metadata, or 0. `ret_leaving`, which may be NULL, tells whether this is
 * the VM that the move began with, and not a copy that it made. */
int read_stamp(virDomainPtr domain, uint64_t *ret_move_id, bool *ret_leaving, Error *error);
/* Gives the id of the unfinished move that has brought the domain's definition, or 0. */
int read_arrival(virDomainPtr domain, uint64_t *ret_move_id, Error *error);

/* Writes the task's birth time into the live metadata, with the stamp of a leaving VM or with none. */
int write_stamp(const Work *work, virDomainPtr domain, bool leaving);
/* Writes only a birth time. Returns -EBUSY, and changes nothing, if the VM has a stamp. */
int write_birth(virDomainPtr domain, const Life *life, Error *error);

/* Returns new XML for this move's copy, with its stamp and without deleted media, or NULL if `xml` is NULL.
 */
char *stamp_copy(const Task *task, const char *xml);
