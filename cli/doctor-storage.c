/* SPDX-License-Identifier: LGPL-2.1-or-later */
#include "cli/doctor.h"
