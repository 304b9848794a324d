#!/bin/bash
# SPDX-License-Identifier: LGPL-2.1-or-later
#
# Some deeds of fault-table, while a guest is saved or shut down for its move.
# Suite: handover
# Takes about 130 s.
# shellcheck source=tests/lab/deeds.sh
. "$(dirname "$0")/deeds.sh"

fault_lab_up 3
require "virsh migrate during a restart withdraws the move" deed_ends restart/leaving/source-migrate withdrawn
require "a guest that is destroyed as it shuts down stays off" deed_ends restart/leaving/source-destroy off
require "and one that is deleted stays deleted" deed_ends restart/leaving/source-delete deleted
require "a restart doesn't undo turning autostart off" deed_ends restart/leaving/source-autostart withdrawn
require "or a rename" deed_ends restart/copied/source-rename withdrawn
require "or a setvcpus" deed_ends restart/starting/source-setvcpus withdrawn
require "a guest that is started again on the source stays there" deed_ends restart/copied/source-start withdrawn
require "an edit during the save keeps the VM on the source" deed_ends suspend/leaving/source-edit withdrawn
require "a saved guest that is undefined stays deleted" deed_ends suspend/copied/source-undefine deleted
require "one that is renamed keeps its memory until it has its name back" deed_ends suspend/copied/source-rename unsettled
require "one that is destroyed on the target stays off there" deed_ends suspend/committed/target-destroy off
