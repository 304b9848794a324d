/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Turns a VM's Lifetime= and Ends= into the times at which its declared life begins and ends. */

#include "policy/host/declaration.h"

/* An end that is declared at shorter notice is judged as if it had this much, since a shutdown takes time.
 */
#define NOTICE_MIN_USEC USEC_PER_HOUR

/* Returns the first time after `after_usec` at which this host's clock shows that time of day. */
static usec_t next_time_of_day(const Agent *agent, usec_t of_day_usec, usec_t after_usec) {
        usec_t local_usec = usec_shift(after_usec, agent->host.utc_offset_seconds * (int64_t) USEC_PER_SEC);

        return after_usec + USEC_PER_DAY - (local_usec + USEC_PER_DAY - of_day_usec) % USEC_PER_DAY;
}

Declaration
declaration_of(const Agent *agent, const VmSettings *settings, const Life *life, usec_t now_usec) {
        if (settings->ends.time_of_day)
                return (Declaration){ life->born_usec,
                                      next_time_of_day(agent, settings->ends.usec, life->born_usec) };

        usec_t end_usec = usec_shift(settings->ends.usec, -agent->host.wall_offset_usec);
        if (end_usec > 0 && end_usec == life->declared.end_usec)
                return life->declared;

        /* It counts from now: that an old server ends at 18:00 is meant to the minute, and not to within a
         * share of its age. A time that has passed was meant for an earlier run, or has been outlived. */
        if (end_usec > now_usec) {
                usec_t from_usec = MIN(now_usec, usec_sub(end_usec, NOTICE_MIN_USEC));

                return (Declaration){ MAX(from_usec, MIN(life->born_usec, now_usec)), end_usec };
        }
        if (settings->lifetime_usec == USEC_INFINITY || (settings->lifetime_usec > 0 && life->age_known))
                return (Declaration){ life->born_usec, usec_add(life->born_usec, settings->lifetime_usec) };
        return (Declaration){ 0 };
}

Declaration declaration_of_new_vm(const Agent *agent, const VmSettings *settings, usec_t now_usec) {
        return declaration_of(
                agent, settings, &(Life){ .age_known = true, .born_usec = now_usec }, now_usec);
}
