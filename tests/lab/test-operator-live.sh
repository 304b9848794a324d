#!/bin/bash
# SPDX-License-Identifier: LGPL-2.1-or-later
#
# Some deeds of fault-table, during a live migration.
# Suite: handover
# Takes about 90 s.
# shellcheck source=tests/lab/deeds.sh
. "$(dirname "$0")/deeds.sh"

fault_lab_up 3
require "an edit during the migration arrives, or keeps the VM on the source" try_deed live/leaving/source-edit
require "a setvcpus that waits for the migration arrives" deed_ends live/leaving/source-setvcpus carried
require "so does turning autostart off" deed_ends live/leaving/source-autostart carried
require "and an undefine" deed_ends live/leaving/source-undefine carried
require "a guest that is paused on its way stays paused" deed_ends live/leaving/source-suspend carried
require "a guest that is deleted on its way stays deleted" deed_ends live/leaving/source-delete deleted
require "also if the target has a whole copy by then" deed_ends live/copied/source-delete deleted
require "and if it is deleted there" deed_ends live/committed/target-delete deleted
require "what the migration leaves on the source can't be started" deed_ends live/resumed/source-start refused
require "a rename that comes too late is kept in a file" deed_ends live/resumed/source-rename kept
