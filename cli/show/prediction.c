/* SPDX-License-Identifier: LGPL-2.1-or-later */

/* Puts a VM's predicted life, its declaration and the history behind them into words. */

#include "cli/show/prediction.h"

#include <inttypes.h>
#include <stdio.h>

#include "base/words.h"
#include "cli/print/text.h"

#define NO_HISTORY "unknown (no history yet)"

bool prediction_has_no_basis(const ShownVm *vm) {
        return streq(vm->basis, "none");
}

const char *format_life_left(char buffer[static FORMAT_MAX], const ShownVm *vm) {
        if (prediction_has_no_basis(vm))
                return NO_HISTORY;
        (void) snprintf(buffer,
                        FORMAT_MAX,
                        "%s%s",
                        FORMAT_DURATION(vm->remaining_p50_usec),
                        vm->guess ? " (a guess)" : "");
        return buffer;
}

const char *format_basis(char buffer[static FORMAT_MAX], const ShownVm *vm) {
        if (vm->declared_end_usec > 0)
                return vm->declared_end_usec > (usec_t) g_get_real_time() ? "declared" : "outlived";
        if (vm->history_vms == 0)
                return "";
        return format_quantity(buffer, vm->history_vms, "VM");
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
        if (prediction_has_no_basis(vm)) {
                print_item("Life left", NO_HISTORY);
                return;
        }

        if (vm->declared_end_usec > 0)
                print_declaration(vm);
        if (vm->guess)
                print_item("Life left",
                           "%s, which is a guess from too little history",
                           FORMAT_ROUGHLY(vm->remaining_p50_usec));
        else
                print_item("Life left",
                           "%s; most likely (80%%) between %s and %s",
                           FORMAT_ROUGHLY(vm->remaining_p50_usec),
                           FORMAT_DURATION(vm->remaining_p10_usec),
                           FORMAT_DURATION(vm->remaining_p90_usec));
        if (isempty(vm->basis))
                return;

        print_item("History",
                   "%s followed beyond its age, %" PRIu64 " of its group",
                   FORMAT_QUANTITY(vm->history_vms, "VM"),
                   vm->history_group_vms);
        if (vm->declared_end_usec > 0)
                print_item("",
                           "%s seen to hold or fail",
                           FORMAT_QUANTITY(vm->history_declarations, "such declaration"));
}
