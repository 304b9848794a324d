/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* larsctl's commands. argv[0] is the command's name, and each returns the exit status. */

#define EXIT_USAGE 2
/* What was printed is true, but some host didn't answer. */
#define EXIT_PARTIAL 3

int verb_status(int argc, char **argv);
int verb_hosts(int argc, char **argv);
int verb_where(int argc, char **argv);
int verb_history(int argc, char **argv);
int verb_watch(int argc, char **argv);
int verb_vms(int argc, char **argv);
int verb_why(int argc, char **argv);
int verb_decisions(int argc, char **argv);
int verb_moves(int argc, char **argv);
int verb_held(int argc, char **argv);
int verb_move(int argc, char **argv);
int verb_drain(int argc, char **argv);
int verb_undrain(int argc, char **argv);
int verb_hold(int argc, char **argv);
int verb_set(int argc, char **argv);
int verb_cost(int argc, char **argv);
int verb_place(int argc, char **argv);
int verb_make_room(int argc, char **argv);
int verb_resolve(int argc, char **argv);
int verb_pause(int argc, char **argv);
int verb_resume(int argc, char **argv);
int verb_reload(int argc, char **argv);
int verb_simulate(int argc, char **argv);
int verb_train(int argc, char **argv);
int verb_report(int argc, char **argv);
int verb_export(int argc, char **argv);
int verb_doctor(int argc, char **argv);
int verb_certificates(int argc, char **argv);
