/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* What each VM uses, and what the host uses besides, from libvirt's bulk statistics. */

#include "agent/daemon.h"

UsageSampler *usage_sampler_new(Daemon *daemon);
void usage_sampler_free(UsageSampler *sampler);

/* Samples at once, and then periodically. */
void usage_sampler_resume(UsageSampler *sampler);
void usage_sampler_suspend(UsageSampler *sampler);
