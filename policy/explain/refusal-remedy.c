/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* The table of remedies, with one row for each Refusal. */

#include "policy/explain/refusal-remedy.h"

static const char *const remedies[] = {
        [REFUSAL_OTHER] = "Remove the cause.",
        [REFUSAL_NO_ROOM] = "Room there: VMs leaving it, reserved room being released, or a higher "
                            "CPUOvercommit= or lower MemoryReserve=.",
        [REFUSAL_NOT_TAKING] = "That host taking VMs again: \"larsctl undrain\" there ends maintenance, and "
                               "\"larsctl resume\" a pause. Automatic moves also need Mode=act there.",
        [REFUSAL_BUSY] = "The end of that job; larsd then tries again.",
        [REFUSAL_DUPLICATE] =
                "Stopping a second copy of this VM, or undefining or renaming another VM of its name.",
        [REFUSAL_SETTINGS] =
                "Other settings for the VM, in a [VM] section of larsd.conf or in its metadata.",
        [REFUSAL_MANAGED] = "Having its manager move it, by hand or through MoveCommand=.",
        [REFUSAL_CPU] = "A CPU model that both hosts have; \"virsh hypervisor-cpu-baseline\" finds one.",
        [REFUSAL_MACHINE] = "The same QEMU, machine type and firmware on that host.",
        [REFUSAL_MEMORY] = "Matching huge pages and NUMA nodes there, or a VM that isn't pinned to them.",
        [REFUSAL_NETWORK] = "The same bridges, networks and filters on that host.",
        [REFUSAL_SECRET] = "The same libvirt secret on that host.",
        [REFUSAL_STORAGE] = "Storage that both hosts share, or CopyDisks=yes for the VM.",
        [REFUSAL_DEVICE] = "Detaching that device.",
        [REFUSAL_STATE] = "Doing what the obstacle says, or else removing that state from the VM.",
        [REFUSAL_TOO_BUSY] = "A faster link, a higher MaxDowntime=, or AutoConverge=yes for the VM.",
        [REFUSAL_UNREACHABLE] = "Reaching that host again; \"larsctl doctor\" checks the way.",
        [REFUSAL_RULE] = "A change of that rule, or the end of the hold or wait that it names.",
        [REFUSAL_OLDER] = "Upgrading QEMU on that host.",
        [REFUSAL_STALE] = "Nothing but time; larsd tries again.",
        [REFUSAL_FAILED] = "Removing the cause; larsd tries again later, and \"larsctl move\" at once.",
};

const char *refusal_remedy(Refusal refusal) {
        return strempty(remedies[refusal < ELEMENTSOF(remedies) ? refusal : REFUSAL_OTHER]);
}
