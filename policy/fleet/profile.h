/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* Sends this host's Profile when there is news in it, and keeps the peers' for profile_of(). */

#include "policy/core/context.h"

/* Sends it to all peers, if it differs from the last. */
void profile_send_news(Agent *agent);
/* Keeps a peer's, unless it is outdated or makes no sense. */
void profile_receive(Agent *agent, Peer *peer, const Profile *profile);
/* Forgets the peer's, and sends it this host's if it is up. */
void profile_peer_changed(Agent *agent, Peer *peer);
