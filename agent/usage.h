/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* What each VM uses, and what the host uses besides, from libvirt's bulk statistics. */

#include "agent/daemon.h"

Usage *usage_new(Daemon *daemon);
void usage_free(Usage *usage);

/* Samples at once, and then periodically. */
void usage_resume(Usage *usage);
void usage_suspend(Usage *usage);
