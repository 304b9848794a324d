/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* A small text file, however an editor has saved it. */

#include <glib.h>

#include "base/error.h"

/* Gives UTF-8, if the file was Unicode, with plain spaces and '\n' between lines. */
int text_file_read(const char *path, GString **ret_text, Error *error);
