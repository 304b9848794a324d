/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* Injects the large faults: kills agents, libvirtds, QEMUs and hosts, cuts links, fills disks and restores
 * old databases. Each is mended after a while. Small faults, such as a lost message, are the model's own. */

#include "tests/faults/bugs.h"
#include "tests/faults/expectation.h"

typedef struct FaultInjector FaultInjector;

/* Returns an injector that strikes at random until the fleet's fault rate is 0. The fleet must not run
 * after the injector is freed. */
FaultInjector *faults_start(TestFleet *fleet, VmExpectation *expectations, InjectedBug bug);
void faults_free(FaultInjector *injector);
DEFINE_CLEANUP(FaultInjector *, faults_free)

/* Starts to take backups of the databases, without which none is restored. */
void faults_start_backups(FaultInjector *injector);

/* Single faults, which are mended after the span. The host must be on. */
void faults_cut_power(FaultInjector *injector, TestHost *host, usec_t span_usec);
void faults_cut_link(TestHost *host, TestHost *peer, usec_t span_usec);
/* Delays any boot of the host until the span has passed. */
void faults_keep_off(FaultInjector *injector, const TestHost *host, usec_t span_usec);

/* These return how many faults have struck, and how many of them restored a database. */
uint64_t faults_count(const FaultInjector *injector);
uint64_t faults_count_restores(const FaultInjector *injector);

/* For an agent that is about to start. Clocks are days apart, run at their own rates, and may have been set
 * while the agent was down. */
void faults_skew_clock(TestHost *host);

/* Returns a random host. `except` may be NULL. */
TestHost *faults_pick_host(TestFleet *fleet, const TestHost *except);
