/* SPDX-License-Identifier: LGPL-2.1-or-later */
#include "agent/tasks/ownership-facts.h"
