/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* Backups of a host's database, and what restoring an old one does to the host. */

#include "tests/faults/expectation.h"

typedef struct StoreBackups StoreBackups;

StoreBackups *backups_new(TestHost *host);
void backups_free(StoreBackups *backups);

/* From now until the faults stop, takes a backup every few seconds. A dozen are kept. */
void backups_start(StoreBackups *backups);
/* Returns whether one has been taken. */
bool backups_exist(const StoreBackups *backups);
/* Replaces the database, whose agent must be down, by a random backup. Exempts the VMs whose open moves
 * are forgotten by that. */
void backups_restore(const StoreBackups *backups, VmExpectation *expectations);
