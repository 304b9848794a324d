/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* The bus method that tells callers what they may do. It is a `call` handler as method.h describes. */

#include "dbus/operator/methods/call.h"

int method_check_access(BusCall *call);
