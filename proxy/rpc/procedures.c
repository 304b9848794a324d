/* SPDX-License-Identifier: LGPL-2.1-or-later */

/* Finds a message's row in procedure-table.h. */

#include "proxy/rpc/procedures.h"

#define ROW(number, name, ...) [number] = { #name, __VA_ARGS__ },
#define NO_ROW(...)

static const Procedure remote_procedures[] = {
#define REMOTE ROW
#define QEMU NO_ROW
#include "proxy/rpc/procedure-table.h"
#undef REMOTE
#undef QEMU
};

static const Procedure qemu_procedures[] = {
#define REMOTE NO_ROW
#define QEMU ROW
#include "proxy/rpc/procedure-table.h" /* NOLINT(readability-duplicate-include) */
#undef REMOTE
#undef QEMU
};

const Procedure *procedure_of(const RpcMessage *message) {
        static const Procedure unknown = { "an unknown procedure", ROUTE_UNKNOWN };
        const RpcHeader *header = &message->header;
        const Procedure *row = NULL;

        if (header->program == RPC_PROGRAM_REMOTE && header->procedure < ELEMENTSOF(remote_procedures))
                row = &remote_procedures[header->procedure];
        else if (header->program == RPC_PROGRAM_QEMU && header->procedure < ELEMENTSOF(qemu_procedures))
                row = &qemu_procedures[header->procedure];
        return row && row->name && header->version == RPC_VERSION ? row : &unknown;
}
