/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* What larsd reads from a domain's XML, and the little that it writes there. None of this calls libvirt, so
 * it also serves for the XML that the hook spools. Thread-safe. */

#include "policy/records/vm.h"

/* libvirt keeps one metadata element for each namespace, so writing one leaves the others alone. The last
 * part of a namespace is the version of its format. */
#define METADATA_PREFIX "larsd"
/* The operator's: <settings Group="db" Mechanisms="live suspend"/>, or a child element for each key. */
#define METADATA_SETTINGS "urn:larsd:settings:1"
/* <state born="microseconds since 1970" move="id"/>. Only live, so that it ends with the process. A copy
 * that a move makes has move="id", and the VM that it began with has leaving="id". So a copy that somebody
 * else makes meanwhile is never taken for the move's. */
#define METADATA_STATE "urn:larsd:state:1"
/* <arrival move="id"/> marks a definition that an unfinished move has made. */
#define METADATA_ARRIVAL "urn:larsd:arrival:1"

/* Fills in all but `persistent` and `paused`, which XML doesn't show. `age_known` and `born_recorded` are
 * set if the metadata holds a birth time. Returns -EBADMSG unless this is a domain with a name and a UUID.
 */
int domain_xml_parse(const char *xml, VmInfo **ret_info, Error *error);
/* The same for a VM that libvirt hasn't seen yet, which may lack both, from a file as a person or a tool has
 * written it. That may define the VM once for each stage of its installation, as "virt-install --print-xml"
 * does. The last definition then counts, with the largest size and the needs of any. Two different VMs give
 * -EBADMSG. */
int domain_xml_parse_new(const char *xml, VmInfo **ret_info, Error *error);

/* Returns the element for METADATA_STATE as a new string. A `move_id` of 0 leaves the stamp out. */
char *domain_xml_state(bool age_known, usec_t born_usec, uint64_t move_id, bool leaving);

/* Returns the element for METADATA_ARRIVAL as a new string. */
char *domain_xml_arrival(uint64_t move_id);

/* Returns the move's id in either element, or 0 if there is none. `ret_leaving` may be NULL. */
uint64_t domain_xml_stamp(const char *element, bool *ret_leaving);

/* Returns a new element for METADATA_SETTINGS: the old one, which may be NULL, with these changes. Returns
 * NULL if it would be empty. A Setting without a value is removed, and the key of any other must be a valid
 * name. */
char *domain_xml_change_settings(const char *element, const GPtrArray *changes);

/* These return new XML, or NULL if theirs isn't well-formed. */

/* Replaces the metadata of one namespace. A NULL `element` removes it. */
char *domain_xml_with_metadata(const char *xml, const char *namespace_uri, const char *element);

/* Gives each console of `xml` the password that the same kind of console has in `secure_xml`. */
char *domain_xml_with_passwords(const char *xml, const char *secure_xml);
