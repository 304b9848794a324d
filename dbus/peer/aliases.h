/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* Hosts= may list a host by an alias: an address, or a name other than the one that it calls itself. The
 * link, the policy and the store know a peer by its listed name, which its certificate has proved. Operators
 * are shown its own name, and messages between agents use it, since only that is the same on every host.
 *
 * The names that these functions return are valid until the event loop goes on. */

#include "dbus/peer/peer-link.h"

/* Returns the name to show for a listed name. That is the listed name itself if the host has never told
 * another, or if its own is also that of a different host. */
const char *alias_shown_name(const PeerLink *link, const char *listed);
/* Returns the listed name of the peer that has this name, listed or shown, in any case; or else `name`. */
const char *alias_listed_name(const PeerLink *link, const char *name);

/* Returns a new reference to a message like this one, with the hosts' own names in its HOSTS_FIELDs. */
void *alias_translate_to_send(const PeerLink *link, const void *record);
/* The other way round, for a message from the peer that is listed as `sender`. */
void *alias_translate_received(const PeerLink *link, const char *sender, const void *record);
/* Returns the name that alias_translate_to_send() gives a host. */
const char *alias_sent_name(const PeerLink *link, const char *listed);

/* Like peer_link_peers(), but a host that is listed under several names comes only once. */
GPtrArray *alias_distinct_peers(const PeerLink *link);
/* Returns another entry of the list that leads to the same agent as this one, or NULL. */
const PeerStatus *alias_twin(const PeerLink *link, const PeerStatus *peer);

/* Returns "LISTED=SHOWN" for each peer whose names differ, with spaces between. The caller frees it. */
char *alias_list(const PeerLink *link);
