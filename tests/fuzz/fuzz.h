/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* Each fuzz-NAME.c defines this, and aborts if the input shows a fault. "./dev fuzz NAME" calls it from
 * libFuzzer, and "make check" from replay.c. Both start from the files in seeds/NAME. */

#include <stddef.h>
#include <stdint.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);
