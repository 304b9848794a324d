/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* libvirt's own verdict on whether a VM may leave, which includes QEMU's and needs no access to its monitor.
 */

#include "agent/libvirt/xml.h"
#include "agent/tasks/work.h"

/* Adds a NEED_BLOCKER if libvirt would refuse to migrate the VM. `needs` must have its values filled in.
 * This holds a migration job on the VM for some milliseconds, and leaves an error in libvirtd's log, so a VM
 * that has passed isn't checked again until its devices change. */
void libvirt_checks_run(const Work *work, virDomainPtr domain, xmlNode *live, GPtrArray **needs);

/* As observe_job(), but never takes another thread's libvirt_checks_run() for a migration. */
int libvirt_checks_other_job(const Work *work, virDomainPtr domain);
