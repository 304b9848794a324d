/* SPDX-License-Identifier: LGPL-2.1-or-later */

/* Reads a VM's size from two arguments. */

#include "cli/command/vm-size.h"

#include "base/units.h"
#include "cli/print/text.h"

int parse_vm_size(char *const *arguments, Resources *ret) {
        Resources size;
        Error error;

        if (parse_unsigned(arguments[0], 1, UINT32_MAX, &size.vcpus, &error) < 0 ||
            parse_size(arguments[1], &size.memory_bytes, &error) < 0)
                return print_usage_error("%s", error.message);

        *ret = size;
        return 0;
}
