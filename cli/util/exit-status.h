/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* larsctl's exit statuses, besides EXIT_SUCCESS and EXIT_FAILURE. */

/* The command line is wrong. */
#define EXIT_USAGE 2
/* What was printed is true, but some host didn't answer. */
#define EXIT_PARTIAL 3
