/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* Reads and writes the few types of libvirt's payloads that routing needs, over libtirpc's XDR. */

#include <rpc/types.h>
#include <rpc/xdr.h>

#include "proxy/rpc/message.h"

/* In lower case, with dashes. */
typedef struct UuidText {
        char text[37];
} UuidText;

/* Reads a UUID in any spelling that libvirt takes. Returns false if it is none. */
bool uuid_parse(const char *text, UuidText *ret);

/* What stands for a VM in calls and replies. libvirt goes by the UUID alone. */
typedef struct DomainHandle {
        char *name;
        UuidText uuid;
        int32_t id; /* -1 unless it is active */
} DomainHandle;

void domain_handle_done(DomainHandle *handle);
#define _cleanup_handle_ _cleanup_(domain_handle_done)

/* A read past the end, or of something malformed, gives zero or NULL and sets `failed`, as do all reads
 * after it. So it is enough to check once, at the end. It borrows the message. */
typedef struct PayloadReader {
        const RpcMessage *message;
        XDR xdr;
        bool failed;
} PayloadReader;

PayloadReader payload_reader(const RpcMessage *message);
/* Returns how much of the payload has been read. */
size_t payload_position(PayloadReader *reader);

/* Also for an unsigned number, a flag or an enum. */
int32_t payload_read_int(PayloadReader *reader);
/* Reads the length of an array. One that can't fit the rest of the payload fails. */
uint32_t payload_read_count(PayloadReader *reader);
/* These return a new string. */
char *payload_read_string(PayloadReader *reader);
char *payload_read_optional_string(PayloadReader *reader);
void payload_skip_string(PayloadReader *reader);
UuidText payload_read_uuid(PayloadReader *reader);
DomainHandle payload_read_domain(PayloadReader *reader);
/* Reads an array of typed parameters. Returns the string that the one called `name` holds as a new string,
 * or NULL. `name` may be NULL. */
char *payload_read_parameters(PayloadReader *reader, const char *name);

/* Returns the number that a payload starts with, or 0. */
int32_t payload_first_int(const RpcMessage *message);

void payload_add_int(GByteArray *payload, int32_t value);
void payload_add_string(GByteArray *payload, const char *text);
void payload_add_optional_string(GByteArray *payload, const char *text);
void payload_add_uuid(GByteArray *payload, const UuidText *uuid);
void payload_add_domain(GByteArray *payload, const DomainHandle *handle);
/* Appends what the reader has read since that position. */
void payload_add_since(GByteArray *payload, PayloadReader *reader, size_t position);
/* Appends all that the reader has yet to read. */
void payload_add_rest(GByteArray *payload, PayloadReader *reader);
