/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* Samples what each VM uses, and feeds it to the agent. It also measures the
 * memory that the host uses for everything else. */

#include "agent/host/domain-tracker.h"

typedef struct UsageSampler UsageSampler;

/* Called after each sample, with the memory in use by all but VMs, and that set aside as huge pages. */
typedef void (*HostMemoryHandler)(void *userdata, uint64_t other_bytes, uint64_t huge_page_bytes);

/* It calls libvirt on `workers`, and is suspended at first. */
UsageSampler *usage_sampler_new(const AgentHandle *handle,
                                Connections *connections,
                                Workers *workers,
                                DomainTracker *tracker,
                                HostMemoryHandler on_host_memory,
                                void *userdata);
void usage_sampler_free(UsageSampler *sampler);

/* Samples at once, and then periodically. */
void usage_sampler_resume(UsageSampler *sampler);
/* Stops sampling, and discards the samples under way. */
void usage_sampler_suspend(UsageSampler *sampler);
