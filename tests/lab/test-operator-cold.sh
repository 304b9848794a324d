#!/bin/bash
# SPDX-License-Identifier: LGPL-2.1-or-later
#
# Some actions of fault-table, while a guest is saved or shut down for its move.
# Suite: handover
# Takes about 130 s.
# shellcheck source=tests/lab/operator-actions.sh
. "$(dirname "$0")/operator-actions.sh"

fault_lab_up 3
require "virsh migrate during a restart withdraws the move" action_ends restart/leaving/source-migrate withdrawn
require "a guest that is destroyed as it shuts down stays off" action_ends restart/leaving/source-destroy off
require "and one that is deleted stays deleted" action_ends restart/leaving/source-delete deleted
require "a restart doesn't undo turning autostart off" action_ends restart/leaving/source-autostart withdrawn
require "or a rename" action_ends restart/copied/source-rename withdrawn
require "or a setvcpus" action_ends restart/starting/source-setvcpus withdrawn
require "a guest that is started again on the source stays there" action_ends restart/copied/source-start withdrawn
require "an edit during the save keeps the VM on the source" action_ends suspend/leaving/source-edit withdrawn
require "a saved guest that is undefined stays deleted" action_ends suspend/copied/source-undefine deleted
require "one that is renamed keeps its memory until it has its name back" action_ends suspend/copied/source-rename unsettled
require "one that is destroyed on the target stays off there" action_ends suspend/committed/target-destroy off
