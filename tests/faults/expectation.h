/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* What should become of a VM: what its operator last asked for, and which of the limits in docs/safety.md
 * it has met. The invariants hold larsd to this. An array of them is indexed by TestVm.index. */

#include "tests/fleet/domain.h"

typedef struct VmExpectation {
        /* What its operator last asked for */
        Mechanism mechanism;
        bool persistent;
        bool autostart;
        unsigned version; /* of its definition */
        bool paused;
        bool was_paused; /* until it last began to run, so larsd may pause it again */
        bool stopped;    /* so larsd must not start it */
        bool deleted;    /* so larsd must not define it */

        /* What isn't held against larsd */
        bool memory_lost;       /* something else than larsd has ended a QEMU that held its memory */
        bool pause_excused;     /* it was paused at a moment when larsd may not find out */
        bool edit_excused;      /* the last edit is in a file, or libvirt lost it for want of the hook */
        bool autostart_excused; /* likewise, its last change of autostart */
        bool made_anew; /* so a host that was cut off meanwhile may recover the VM as it was before */
        /* Somebody acted on an unfinished copy, a late one kept its source from undefining it, or a restored
         * database forgot its open move. It still must never run twice, but needn't end up whole and on one
         * host. */
        bool exempt;
} VmExpectation;

/* Excuses the loss of the last edit, and of the last change of autostart. */
void expectation_excuse_edits(VmExpectation *expected);
/* Notes what the model's notice means for the VM. */
void expectation_update(VmExpectation *expected, const TestDomain *domain, TestNotice notice);

/* Boots the domain, and notes that its operator wants it to run. */
void expectation_boot(VmExpectation *expected, TestDomain *domain);
/* Notes that larsd is about to recover the VM with this manifest. */
void expectation_recover(VmExpectation *expected, const VmManifest *manifest);
/* Ends the domain's QEMU if it has one, and notes if the guest's memory goes with it. */
void expectation_kill(VmExpectation *expected, TestDomain *domain, StopCause cause);

/* Returns whether an agent has an open move of the domain's VM, or is down and so may have one. */
bool vm_may_be_moving(const TestDomain *domain);
/* Returns whether another host's QEMU, or a saved image, holds the latest memory of the domain's VM. */
bool vm_memory_is_elsewhere(const TestDomain *domain);
