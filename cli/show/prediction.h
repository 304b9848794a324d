/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* A VM's predicted life, and what that rests on, in words. */

#include "cli/print/format.h"
#include "dbus/records/shown.h"

/* Returns whether the prediction rests on nothing, so that its figures would mislead. */
bool prediction_has_no_basis(const ShownVm *vm);

/* For tables: the median of its remaining life, and what that rests on. The text may be in `buffer`. */
const char *format_life_left(char buffer[static FORMAT_MAX], const ShownVm *vm);
const char *format_basis(char buffer[static FORMAT_MAX], const ShownVm *vm);

#define FORMAT_LIFE_LEFT(vm) format_life_left((char[FORMAT_MAX]){ 0 }, (vm))
#define FORMAT_BASIS(vm) format_basis((char[FORMAT_MAX]){ 0 }, (vm))

/* Prints the items of "larsctl why" on its declaration, its prediction and the history behind them. */
void print_prediction(const ShownVm *vm);
