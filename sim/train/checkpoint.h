/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* Saves a training between two rounds as text, and resumes it. The text is a model file with one more
 * section. */

#include "sim/train/trainer.h"

/* Returns the text, which the caller frees. */
char *checkpoint_text(const Trainer *trainer);
/* Replaces the trainer's network and progress. `path` is for messages. Returns -ESTALE if the text is of a
 * training with other traces or options, and another -errno if it is damaged. */
int checkpoint_restore(Trainer *trainer, const char *path, const char *text, Error *error);
