/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* libvirt's jobs that take a VM off its host: a live migration, a save, or a shutdown. A job goes on if the
 * agent that asked for it dies.
 *
 * With fixed delays, a migration takes 0.21 s to start, and then whole seconds for each pass over the memory
 * at 1 GiB/s. Each pass leaves 0.3% for the next, so a VM of 1 GiB needs one pass, and a larger VM another
 * second for a second pass. The source's QEMU ends 1 s after the last, and libvirt answers 0.3 s later. */

#include "tests/fleet/domain.h"

/* Does TASK_TRANSFER, and answers the agent of that run when the job has ended. */
void test_transfer_start(TestDomain *source, uint64_t agent_run, const Task *task);
/* Starts a migration as an operator or a manager would: it runs the VM on the target, and undefines it on
 * the source. */
void test_transfer_by_hand(TestDomain *source, TestHost *target);
/* Aborts the domain's job, if it has one and it isn't too late. */
void test_transfer_cancel(TestDomain *source);

/* Returns the host that the domain's job takes it to, or NULL if it has no job. */
TestHost *test_transfer_target(const TestDomain *source);
/* Adds the statistics of the domain's job, which it must have, to the observation. */
void test_transfer_observe(const TestDomain *source, Observation *observation);

/* Ends the host's libvirtd, and with it all jobs. QEMUs live on, except those that were still arriving. */
void test_libvirt_stop(TestHost *host);
