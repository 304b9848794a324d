/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* bench-apart TRACE FLEETS replays a trace in several fleets that know nothing of each other, and prints a
 * host's processor time as bench-scale does. The fleets take turns, so that they crowd each other out of the
 * processor's caches as the hosts of one large fleet do. */

#include <stdio.h>
#include <ucontext.h>

#include "base/alloc.h"
#include "sim/replay/replay.h"
#include "sim/trace/reader.h"
#include "tests/bench/scale.h"
#include "tests/unit/usage.h"

#define FLEETS_MAX 100
#define STACK_BYTES MIB
/* An agent hears from some neighbour every few seconds. */
#define TURN_USEC USEC_PER_SEC

/* Global, since makecontext() passes no pointer to its function. */
static struct {
        Trace *trace;
        ucontext_t fleets[FLEETS_MAX];
        uint64_t n_fleets, turn;
        double began_cpu_usec, host_hours;
} run;

static void pass_turn(_unused_ void *userdata, Fleet *fleet) {
        ucontext_t *own = &run.fleets[run.turn];

        if (fleet_now(fleet) >= measured_from_usec(run.trace)) {
                if (run.host_hours == 0)
                        run.began_cpu_usec = cpu_usec();
                run.host_hours += (double) fleet->hosts->len * TURN_USEC / USEC_PER_HOUR;
        }
        run.turn = (run.turn + 1) % run.n_fleets;
        if (swapcontext(own, &run.fleets[run.turn]) < 0)
                abort();
}

/* When the first fleet has reached the end, so have all. */
static void play_fleet(void) {
        _cleanup_record_ Settings *settings = settings_new();

        settings->room = HOST_ROOM;
        (void) replay(run.trace,
                      &(ReplayOptions){
                              .fleet = { .settings = settings, .policy = POLICY_LARS, .seed = run.turn + 1 },
                              .scheduler = SCHEDULER_SPREAD,
                              .visit = pass_turn,
                              .visit_usec = TURN_USEC });
        printf("{\"cpu_usec\": %f}\n", (cpu_usec() - run.began_cpu_usec) / run.host_hours);
        exit(EXIT_SUCCESS);
}

int main(int argc, char **argv) {
        Error error;

        if (argc != 3 || parse_unsigned(argv[2], 1, FLEETS_MAX, &run.n_fleets, NULL) < 0) {
                fputs("Usage: bench-apart TRACE FLEETS\n", stderr);
                return EXIT_FAILURE;
        }
        if (trace_read((const char *const *) &argv[1], 1, NULL, HOST_ROOM, &run.trace, &error) < 0) {
                fprintf(stderr, "%s\n", error.message);
                return EXIT_FAILURE;
        }

        for (size_t i = 1; i < run.n_fleets; i++) {
                if (getcontext(&run.fleets[i]) < 0)
                        abort();
                run.fleets[i].uc_stack =
                        (stack_t){ .ss_sp = new0(char, STACK_BYTES), .ss_size = STACK_BYTES };
                makecontext(&run.fleets[i], play_fleet, 0);
        }
        play_fleet();
}
