/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* What a task sees of a domain, as the daemon puts it together from libvirt, its log and the move's mark. */

#include "tests/fleet/domain.h"

/* Returns what the task sees on its own host. If the source's definition differs from the one that was
 * offered, sets `ret_edited` to a new manifest of it; that may be NULL. */
Observation test_observe(const TestDomain *domain, const Task *task, VmManifest **ret_edited);
/* Returns what the task sees of the other host's domain, for which it can only ask that host's libvirtd. */
Observation test_observe_remote(const TestDomain *domain, const Task *task);

/* Returns a new manifest of the domain, as TASK_INSPECT gives it. */
VmManifest *test_manifest_new(const TestDomain *domain);
/* Returns whether two manifests describe the same persistent configuration. */
bool test_manifests_equal(const VmManifest *a, const VmManifest *b);
/* Returns the definition that a host gets from the manifest. */
TestDefinition test_manifest_definition(const VmManifest *manifest);
