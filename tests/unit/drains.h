/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* What the scenarios about drains share. Host "a" is the one that is drained, unless another is named. */

#include "policy/reasons/drain.h"
#include "tests/unit/scenario.h"

/* With this goal no VM moves for consolidation or balance. */
#define STILL "Policy.Goal=maintenance"

static inline void drain(TestFleet *fleet, const char *host, RequestOptions options) {
        scenario_ask(fleet, host, REQUEST_DRAIN, NULL, NULL, options);
}

static inline void undrain(TestFleet *fleet, const char *host, bool recall) {
        scenario_ask(fleet, host, REQUEST_UNDRAIN, NULL, NULL, (RequestOptions){ .recall = recall });
}

static inline DrainState drain_state(const TestFleet *fleet, const char *host) {
        return drain_stored(scenario_agent(fleet, host))->state;
}

/* Returns the VM's last step. */
static inline const DrainStep *step_of(const Drain *shown, const char *name) {
        const DrainStep *last = NULL;

        LIST_FOREACH(const DrainStep, step, shown->steps)
                if (streq(step->vm_name, name))
                        last = step;
        if (!last)
                abort();
        return last;
}

static inline void assert_step(const TestFleet *fleet, const char *name, Fate fate, const char *words) {
        _cleanup_record_ Drain *shown = drain_describe(scenario_agent(fleet, "a"), fleet->now_usec);

        assert_string_equal(name_of(&fate_names, (int) step_of(shown, name)->fate),
                            name_of(&fate_names, (int) fate));
        assert_contains(step_of(shown, name)->detail, words);
}

/* Starts a VM on "a" whose XML shows this need. */
static inline TestVm *
start_needing(TestFleet *fleet, const char *name, NeedKind kind, const char *what, const char *value) {
        TestVm *vm = scenario_start(fleet, "a", name, 1, 1);

        needs_add(&vm->needs, kind, what, value);
        scenario_report(fleet, vm);
        return vm;
}
