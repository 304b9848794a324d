/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* The disks that a domain writes to and doesn't mean to share, by which the guards see that two VMs would
 * write to one. Each function returns a new string with a path or a URL on each line, or NULL if there is no
 * such disk. Thread-safe. */

/* All of them. It reads nothing but the XML. */
char *domain_disks(const char *xml);

/* Only those whose names mean the same disk on another host. It never touches a file system that could hang.
 */
char *domain_disks_shared(const char *xml);

/* The same, given the text of /proc/self/mountinfo. */
char *domain_disks_shared_by(const char *xml, const char *mountinfo);
