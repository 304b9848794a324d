/* SPDX-License-Identifier: LGPL-2.1-or-later */

/* Puts a VM's predicted life, its declaration and the history behind them into words. */

#include "cli/show/prediction.h"

#include <inttypes.h>
#include <stdio.h>

#include "cli/print/text.h"

#define NO_HISTORY "unknown (no history yet)"

static const char *plural(uint64_t count) {
        return count == 1 ? "" : "s";
}

bool prediction_is_a_guess(const ShownVm *vm) {
        return streq(vm->basis, "none");
}

const char *format_life_left(char buffer[static FORMAT_MAX], const ShownVm *vm) {
        return prediction_is_a_guess(vm) ? NO_HISTORY : format_duration(buffer, vm->remaining_p50_usec);
}

const char *format_basis(char buffer[static FORMAT_MAX], const ShownVm *vm) {
        if (vm->declared_end_usec > 0)
                return vm->declared_end_usec > (usec_t) g_get_real_time() ? "declared" : "outlived";
        if (vm->history_vms == 0)
                return "";
        (void) snprintf(buffer, FORMAT_MAX, "%" PRIu64 " VM%s", vm->history_vms, plural(vm->history_vms));
        return buffer;
}

static void print_declaration(const ShownVm *vm) {
        if (vm->declared_end_usec == USEC_INFINITY)
                print_item("Declared", "permanent");
        else if (vm->declared_end_usec > (usec_t) g_get_real_time())
                print_item("Declared",
                           "to end at %s; larsd won't end it",
                           FORMAT_TIMESTAMP(vm->declared_end_usec));
        else
                print_item("Declared",
                           "to end at %s, which it has outlived",
                           FORMAT_TIMESTAMP(vm->declared_end_usec));
}

void print_prediction(const ShownVm *vm) {
        if (prediction_is_a_guess(vm)) {
                print_item("Life left", NO_HISTORY);
                return;
        }

        if (vm->declared_end_usec > 0)
                print_declaration(vm);
        print_item("Life left",
                   "about %s; 80%% between %s and %s",
                   FORMAT_DURATION(vm->remaining_p50_usec),
                   FORMAT_DURATION(vm->remaining_p10_usec),
                   FORMAT_DURATION(vm->remaining_p90_usec));
        if (isempty(vm->basis))
                return;

        print_item("History",
                   "%" PRIu64 " VM%s followed beyond its age, %" PRIu64 " of its group",
                   vm->history_vms,
                   plural(vm->history_vms),
                   vm->history_group_vms);
        if (vm->declared_end_usec > 0)
                print_item("",
                           "%" PRIu64 " such declaration%s seen to hold or fail",
                           vm->history_declarations,
                           plural(vm->history_declarations));
}
