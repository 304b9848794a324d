#!/bin/bash
# SPDX-License-Identifier: LGPL-2.1-or-later
#
# Some actions of fault-table, during a live migration.
# Suite: handover
# Takes about 90 s.
# shellcheck source=tests/lab/operator-actions.sh
. "$(dirname "$0")/operator-actions.sh"

fault_lab_up 3
require "an edit during the migration arrives, or keeps the VM on the source" try_action live/leaving/source-edit
require "a setvcpus that waits for the migration arrives" action_ends live/leaving/source-setvcpus carried
require "so does turning autostart off" action_ends live/leaving/source-autostart carried
require "and an undefine" action_ends live/leaving/source-undefine carried
require "a guest that is paused on its way stays paused" action_ends live/leaving/source-suspend carried
require "a guest that is deleted on its way stays deleted" action_ends live/leaving/source-delete deleted
require "also if the target has a whole copy by then" action_ends live/copied/source-delete deleted
require "and if it is deleted there" action_ends live/committed/target-delete deleted
require "what the migration leaves on the source can't be started" action_ends live/resumed/source-start refused
require "a rename that comes too late is kept in a file" action_ends live/resumed/source-rename kept
