/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* A VM's definition: what it needs, whether somebody has changed it, and writing or removing it. */

#include "agent/tasks/work.h"

/* TASK_EDIT: applies on the target what somebody changed on the source during the move. */
int task_edit(const Work *work);

/* Returns the XML for the VM's next start as a new string, or NULL. For a transient VM, libvirt derives it
 * from the running one. */
char *definition_read(virDomainPtr domain, unsigned flags);
/* Fills in what the manifest says of the definition and the snapshots, and adds their needs. */
int definition_describe(const Work *work, virDomainPtr domain, VmManifest *manifest);
/* Returns whether two definitions are the same, apart from what larsd or the balloon changes. */
bool definitions_equal(const VmManifest *a, const VmManifest *b);
/* Fills in mark->passwords. */
int definition_digest_passwords(const Work *work, virDomainPtr domain, MoveMark *mark);
/* Gives the VM as it is defined now, or NULL if that is as offered. `domain` is NULL if there is none. */
int definition_find_edits(const Work *work,
                          virDomainPtr domain,
                          const MoveMark *mark,
                          VmManifest **ret_edited);
/* Fails unless the manifest, which may come from a peer, holds a definition of the task's VM. */
int definition_check(const Work *work, const VmManifest *manifest);
/* Defines the VM, with the passwords of the copy that is active. Replaces `*domain`, which may be NULL. */
int definition_write(const Work *work, const VmManifest *manifest, virDomainPtr *domain);
/* Undefines the VM, and keeps its UEFI and TPM state. */
int definition_remove(const Work *work, virDomainPtr domain);
/* The same, with more of libvirt's flags. */
int definition_remove_with(const Work *work, virDomainPtr domain, unsigned flags);
/* Writes the definition to a file in the state directory, and says where in the result's remark. */
int definition_keep(const Work *work, const VmManifest *manifest);
/* The same for the definition that libvirt has now, with its passwords. */
int definition_keep_whole(const Work *work, virDomainPtr domain);
