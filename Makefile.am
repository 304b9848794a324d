AM_CPPFLAGS = -include config.h -I$(top_srcdir) \
	-DSYSCONFDIR='"$(sysconfdir)"' -DLOCALSTATEDIR='"$(localstatedir)"' -DRUNSTATEDIR='"$(runstatedir)"' \
	-DPKGLIBEXECDIR='"$(pkglibexecdir)"' \
	$(GLIB_CFLAGS) $(SYSTEMD_CFLAGS) $(LIBVIRT_CFLAGS) $(LIBNL_CFLAGS) $(GNUTLS_CFLAGS) $(SQLITE_CFLAGS) \
	$(LIBXML_CFLAGS) $(JSON_CFLAGS) $(SMARTCOLS_CFLAGS) $(TIRPC_CFLAGS) $(ZLIB_CFLAGS) $(CMOCKA_CFLAGS)

# Without contraction a seed gives the same figures on processors with and without fused multiply-add.
AM_CFLAGS = -std=gnu11 -pthread -ffp-contract=off \
	-Wall -Wextra -Wshadow -Wformat=2 -Wundef -Wwrite-strings -Wvla -Wpointer-arith -Wstrict-prototypes \
	-Wmissing-prototypes -Wold-style-definition -Wno-missing-field-initializers \
	$(WERROR_CFLAGS) $(SANITIZER_CFLAGS)

ARFLAGS = cr

# --- Programs ---

bin_PROGRAMS = larsctl
sbin_PROGRAMS = larsd larsd-proxy
pkglibexec_PROGRAMS = larsd-report
qemuhookdir = $(sysconfdir)/libvirt/hooks/qemu.d
qemuhook_PROGRAMS = larsd-hook
noinst_PROGRAMS = dbus/print-interface tests/lab/mock-machine tests/lab/mock-misbehaving tests/lab/time-calls
noinst_LIBRARIES = libagent.a libbus.a libclient.a libcore.a libhook.a libproxy.a libreplay.a libreport.a \
	libsim.a libtasks.a

# What every program but the hook links.
libcore_a_SOURCES = \
	base/alloc.c \
	base/alloc.h \
	base/command-line.c \
	base/command-line.h \
	base/date.c \
	base/date.h \
	base/error.c \
	base/error.h \
	base/log.c \
	base/log.h \
	base/macro.h \
	base/random.c \
	base/random.h \
	base/record.c \
	base/record.h \
	base/string-cache.c \
	base/string-cache.h \
	base/text-file.c \
	base/text-file.h \
	base/text.c \
	base/text.h \
	base/words.c \
	base/words.h \
	base/units.c \
	base/units.h \
	policy/agent.c \
	policy/agent.h \
	policy/core/action.c \
	policy/core/action.h \
	policy/core/context.c \
	policy/core/context.h \
	policy/core/event.h \
	policy/core/notice.h \
	policy/fleet/absences.c \
	policy/fleet/absences.h \
	policy/fleet/demand-history.c \
	policy/fleet/demand-history.h \
	policy/fleet/forecast.c \
	policy/fleet/forecast.h \
	policy/fleet/host-map.c \
	policy/fleet/host-map.h \
	policy/fleet/neighbours.c \
	policy/fleet/neighbours.h \
	policy/fleet/packing-exact.c \
	policy/fleet/packing-exact.h \
	policy/fleet/packing-repair.c \
	policy/fleet/packing-repair.h \
	policy/fleet/packing.c \
	policy/fleet/packing.h \
	policy/fleet/profile.c \
	policy/fleet/profile.h \
	policy/fleet/search.c \
	policy/fleet/search.h \
	policy/fleet/spare-hosts.c \
	policy/fleet/spare-hosts.h \
	policy/fleet/summaries.c \
	policy/fleet/summaries.h \
	policy/fleet/targets.c \
	policy/fleet/targets.h \
	policy/fleet/usable-room.c \
	policy/fleet/usable-room.h \
	policy/fleet/usual-size.c \
	policy/fleet/usual-size.h \
	policy/fleet/vm-search.c \
	policy/fleet/vm-search.h \
	policy/formats.c \
	policy/formats.h \
	policy/host/annotations.c \
	policy/host/annotations.h \
	policy/host/backoff.c \
	policy/host/backoff.h \
	policy/host/declaration.c \
	policy/host/declaration.h \
	policy/host/duplicates.c \
	policy/host/duplicates.h \
	policy/host/group.c \
	policy/host/group.h \
	policy/host/inventory.c \
	policy/host/inventory.h \
	policy/host/load.c \
	policy/host/load.h \
	policy/host/ownership.c \
	policy/host/ownership.h \
	policy/host/room.c \
	policy/host/room.h \
	policy/host/stand-in.c \
	policy/host/stand-in.h \
	policy/lifetime/cohort.c \
	policy/lifetime/cohort.h \
	policy/lifetime/declared.c \
	policy/lifetime/declared.h \
	policy/lifetime/evidence.c \
	policy/lifetime/evidence.h \
	policy/lifetime/hash-index.c \
	policy/lifetime/hash-index.h \
	policy/lifetime/hazard.c \
	policy/lifetime/hazard.h \
	policy/lifetime/lifetimes.c \
	policy/lifetime/lifetimes.h \
	policy/lifetime/model.c \
	policy/lifetime/model.h \
	policy/lifetime/payoff.c \
	policy/lifetime/payoff.h \
	policy/lifetime/peer-evidence.c \
	policy/lifetime/peer-evidence.h \
	policy/lifetime/scorecard.c \
	policy/lifetime/scorecard.h \
	policy/move/booking.c \
	policy/move/booking.h \
	policy/move/convergence.c \
	policy/move/convergence.h \
	policy/move/copied-disks.c \
	policy/move/copied-disks.h \
	policy/move/delegate.c \
	policy/move/delegate.h \
	policy/move/downtime.c \
	policy/move/downtime.h \
	policy/move/edits.c \
	policy/move/edits.h \
	policy/move/fuse.c \
	policy/move/fuse.h \
	policy/move/guard.c \
	policy/move/guard.h \
	policy/move/handover.c \
	policy/move/handover.h \
	policy/move/leftovers.c \
	policy/move/leftovers.h \
	policy/move/message.c \
	policy/move/message.h \
	policy/move/mover-callbacks.h \
	policy/move/mover.c \
	policy/move/mover.h \
	policy/move/offer.c \
	policy/move/offer.h \
	policy/move/recovered.c \
	policy/move/script.c \
	policy/move/script.h \
	policy/move/slots.c \
	policy/move/slots.h \
	policy/move/source-commit.c \
	policy/move/source-commit.h \
	policy/move/source-rollback.c \
	policy/move/source-rollback.h \
	policy/move/source-transfer.c \
	policy/move/source-transfer.h \
	policy/move/source.c \
	policy/move/source.h \
	policy/move/stage.c \
	policy/move/stage.h \
	policy/move/target-adopt.c \
	policy/move/target-adopt.h \
	policy/move/target-copy.c \
	policy/move/target-copy.h \
	policy/move/target-drop.c \
	policy/move/target-drop.h \
	policy/move/target-receive.c \
	policy/move/target-receive.h \
	policy/move/target-report.c \
	policy/move/target-report.h \
	policy/move/target.c \
	policy/move/target.h \
	policy/move/vm-events.c \
	policy/neural/model-file.c \
	policy/neural/model-file.h \
	policy/neural/network.c \
	policy/neural/network.h \
	policy/power/acks.c \
	policy/power/acks.h \
	policy/power/message.c \
	policy/power/message.h \
	policy/power/power.c \
	policy/power/power.h \
	policy/power/reserve.c \
	policy/power/reserve.h \
	policy/power/sleep.c \
	policy/power/sleep.h \
	policy/power/sleeper.c \
	policy/power/sleeper.h \
	policy/power/timer.h \
	policy/power/wake.c \
	policy/power/wake.h \
	policy/reason-runner.c \
	policy/reason-runner.h \
	policy/reasons/balance.c \
	policy/reasons/carried-media.c \
	policy/reasons/carried-media.h \
	policy/reasons/consolidate/assignment.c \
	policy/reasons/consolidate/assignment.h \
	policy/reasons/consolidate/closing.c \
	policy/reasons/consolidate/closing.h \
	policy/reasons/consolidate/consolidate.c \
	policy/reasons/consolidate/consolidate.h \
	policy/reasons/consolidate/demand.c \
	policy/reasons/consolidate/demand.h \
	policy/reasons/consolidate/evaluate.c \
	policy/reasons/consolidate/evaluate.h \
	policy/reasons/consolidate/explain.c \
	policy/reasons/consolidate/explain.h \
	policy/reasons/consolidate/joining.c \
	policy/reasons/consolidate/joining.h \
	policy/reasons/consolidate/learned/account.c \
	policy/reasons/consolidate/learned/account.h \
	policy/reasons/consolidate/learned/features.c \
	policy/reasons/consolidate/learned/features.h \
	policy/reasons/consolidate/learned/inference.c \
	policy/reasons/consolidate/learned/inference.h \
	policy/reasons/consolidate/learned/training-hook.h \
	policy/reasons/consolidate/learned/trend.c \
	policy/reasons/consolidate/learned/trend.h \
	policy/reasons/consolidate/promises.c \
	policy/reasons/consolidate/promises.h \
	policy/reasons/consolidate/rationale.h \
	policy/reasons/consolidate/review.c \
	policy/reasons/consolidate/review.h \
	policy/reasons/consolidate/summarize.c \
	policy/reasons/consolidate/summarize.h \
	policy/reasons/decision.c \
	policy/reasons/decision.h \
	policy/reasons/defragment.c \
	policy/reasons/defragment.h \
	policy/reasons/drain-fallback.c \
	policy/reasons/drain-fallback.h \
	policy/reasons/drain-follow.c \
	policy/reasons/drain-follow.h \
	policy/reasons/drain-plan.c \
	policy/reasons/drain-plan.h \
	policy/reasons/drain-record.c \
	policy/reasons/drain-record.h \
	policy/reasons/drain-watch.c \
	policy/reasons/drain-watch.h \
	policy/reasons/drain.c \
	policy/reasons/drain.h \
	policy/reasons/dry-run.c \
	policy/reasons/dry-run.h \
	policy/reasons/eviction.c \
	policy/reasons/eviction.h \
	policy/reasons/findings.c \
	policy/reasons/findings.h \
	policy/reasons/make-room.c \
	policy/reasons/make-room.h \
	policy/reasons/movability.c \
	policy/reasons/movability.h \
	policy/reasons/name-turn.c \
	policy/reasons/name-turn.h \
	policy/reasons/needs-answer.c \
	policy/reasons/needs-answer.h \
	policy/reasons/needs-check.c \
	policy/reasons/needs-check.h \
	policy/reasons/needs-protocol.c \
	policy/reasons/needs-protocol.h \
	policy/reasons/needs-query.c \
	policy/reasons/needs-query.h \
	policy/reasons/operator.c \
	policy/reasons/operator.h \
	policy/reasons/ops.h \
	policy/reasons/placement.c \
	policy/reasons/placement.h \
	policy/reasons/proposal.c \
	policy/reasons/proposal.h \
	policy/reasons/put-away.c \
	policy/reasons/put-away.h \
	policy/reasons/relieve.c \
	policy/reasons/repair.c \
	policy/reasons/repair.h \
	policy/reasons/return.c \
	policy/reasons/room-protocol.c \
	policy/reasons/room-protocol.h \
	policy/reasons/room-search.c \
	policy/reasons/room-search.h \
	policy/reasons/score.c \
	policy/reasons/score.h \
	policy/reasons/start-hosts.c \
	policy/reasons/start-hosts.h \
	policy/reasons/start.c \
	policy/reasons/start.h \
	policy/reasons/survey.c \
	policy/reasons/survey.h \
	policy/reasons/suspend.c \
	policy/reasons/suspend.h \
	policy/reasons/volume-placement.c \
	policy/reasons/volume-placement.h \
	policy/reasons/why.c \
	policy/reasons/why.h \
	policy/reasons/phrases.c \
	policy/reasons/phrases.h \
	policy/records/absence.c \
	policy/records/absence.h \
	policy/records/annotations.c \
	policy/records/annotations.h \
	policy/records/decision.c \
	policy/records/decision.h \
	policy/records/disk-copy.c \
	policy/records/disk-copy.h \
	policy/records/homes.c \
	policy/records/homes.h \
	policy/records/leftover.c \
	policy/records/leftover.h \
	policy/records/move.c \
	policy/records/move.h \
	policy/records/need.c \
	policy/records/need.h \
	policy/records/presence.c \
	policy/records/presence.h \
	policy/records/profile.c \
	policy/records/profile.h \
	policy/records/ranked-host.c \
	policy/records/ranked-host.h \
	policy/records/reason-table.h \
	policy/records/reason.c \
	policy/records/reason.h \
	policy/records/recovery.c \
	policy/records/recovery.h \
	policy/records/refusal.c \
	policy/records/refusal.h \
	policy/records/roll.c \
	policy/records/roll.h \
	policy/records/roster.c \
	policy/records/roster.h \
	policy/records/summary.c \
	policy/records/summary.h \
	policy/records/task.c \
	policy/records/task.h \
	policy/records/vm.c \
	policy/records/vm.h \
	policy/recovery/claim.c \
	policy/recovery/claim.h \
	policy/recovery/clearance.c \
	policy/recovery/clearance.h \
	policy/recovery/held-starts.c \
	policy/recovery/held-starts.h \
	policy/recovery/job.c \
	policy/recovery/job.h \
	policy/recovery/ledger.c \
	policy/recovery/ledger.h \
	policy/recovery/message.c \
	policy/recovery/message.h \
	policy/recovery/orders.c \
	policy/recovery/orders.h \
	policy/recovery/plan.c \
	policy/recovery/plan.h \
	policy/recovery/recover.c \
	policy/recovery/recover.h \
	policy/recovery/restart.c \
	policy/recovery/restart.h \
	policy/recovery/returning.c \
	policy/recovery/returning.h \
	policy/recovery/survey.c \
	policy/recovery/survey.h \
	policy/recovery/witness.c \
	policy/recovery/witness.h \
	policy/request.c \
	policy/request.h \
	policy/whereabouts.c \
	policy/whereabouts.h \
	policy/explain/host-situation.c \
	policy/explain/refusal-remedy.c \
	policy/explain/refusal-remedy.h \
	policy/explain/situation.h \
	policy/explain/vm-situation.c \
	policy/roll/course.c \
	policy/roll/course.h \
	policy/roll/facts.c \
	policy/roll/facts.h \
	policy/roll/keeper.c \
	policy/roll/keeper.h \
	policy/roll/model.c \
	policy/roll/model.h \
	policy/roll/plan.c \
	policy/roll/plan.h \
	policy/roll/restart.c \
	policy/roll/restart.h \
	policy/roll/turn.c \
	policy/roll/turn.h \
	policy/rules/affinity.c \
	policy/rules/affinity.h \
	policy/rules/estimate.c \
	policy/rules/estimate.h \
	policy/rules/huge-pages.c \
	policy/rules/huge-pages.h \
	policy/rules/limits.c \
	policy/rules/limits.h \
	policy/rules/need-check.h \
	policy/rules/preflight-new-vm.c \
	policy/rules/preflight-new-vm.h \
	policy/rules/preflight-snapshots.c \
	policy/rules/preflight-snapshots.h \
	policy/rules/preflight-storage.c \
	policy/rules/preflight-storage.h \
	policy/rules/preflight.c \
	policy/rules/preflight.h \
	policy/rules/remedy.c \
	policy/rules/remedy.h \
	policy/rules/rules.c \
	policy/rules/rules.h \
	policy/settings/energy.c \
	policy/settings/energy.h \
	policy/settings/key.c \
	policy/settings/key.h \
	policy/settings/mac-address.c \
	policy/settings/mac-address.h \
	policy/settings/patterns.c \
	policy/settings/patterns.h \
	policy/settings/resources.h \
	policy/settings/settings.c \
	policy/settings/settings.h \
	policy/settings/values.c \
	policy/settings/values.h \
	policy/settings/vm-setting-list.c \
	policy/settings/vm-setting-list.h \
	policy/settings/vm-settings.c \
	policy/settings/vm-settings.h \
	policy/settings/window.c \
	policy/settings/window.h
CORE_LIBS = libcore.a $(GLIB_LIBS) -lm

# The operator's bus and the peer link.
libbus_a_SOURCES = \
	dbus/loop/budget.h \
	dbus/loop/timer.c \
	dbus/loop/timer.h \
	dbus/operator/access/audit.c \
	dbus/operator/access/audit.h \
	dbus/operator/access/callers.c \
	dbus/operator/access/callers.h \
	dbus/operator/access/polkit.c \
	dbus/operator/access/polkit.h \
	dbus/operator/methods/access.c \
	dbus/operator/methods/access.h \
	dbus/operator/methods/call.c \
	dbus/operator/methods/call.h \
	dbus/operator/methods/deferred.c \
	dbus/operator/methods/deferred.h \
	dbus/operator/methods/dispatch.c \
	dbus/operator/methods/dispatch.h \
	dbus/operator/methods/drain.c \
	dbus/operator/methods/drain.h \
	dbus/operator/methods/history.c \
	dbus/operator/methods/history.h \
	dbus/operator/methods/host.c \
	dbus/operator/methods/host.h \
	dbus/operator/methods/leftovers.c \
	dbus/operator/methods/leftovers.h \
	dbus/operator/methods/loopback.c \
	dbus/operator/methods/loopback.h \
	dbus/operator/methods/method.c \
	dbus/operator/methods/method.h \
	dbus/operator/methods/move.c \
	dbus/operator/methods/move.h \
	dbus/operator/methods/read.c \
	dbus/operator/methods/read.h \
	dbus/operator/methods/recover.c \
	dbus/operator/methods/recover.h \
	dbus/operator/methods/report.c \
	dbus/operator/methods/report.h \
	dbus/operator/methods/roll.c \
	dbus/operator/methods/roll.h \
	dbus/operator/methods/room.c \
	dbus/operator/methods/room.h \
	dbus/operator/methods/router.c \
	dbus/operator/methods/router.h \
	dbus/operator/methods/start.c \
	dbus/operator/methods/start.h \
	dbus/operator/methods/table.c \
	dbus/operator/methods/table.h \
	dbus/operator/methods/vm.c \
	dbus/operator/methods/vm.h \
	dbus/operator/operator-bus.c \
	dbus/operator/operator-bus.h \
	dbus/operator/view/backend.c \
	dbus/operator/view/backend.h \
	dbus/operator/view/host-names.c \
	dbus/operator/view/host-names.h \
	dbus/operator/view/jobs.c \
	dbus/operator/view/jobs.h \
	dbus/operator/view/objects.c \
	dbus/operator/view/objects.h \
	dbus/operator/view/show.c \
	dbus/operator/view/show.h \
	dbus/peer/aliases.c \
	dbus/peer/aliases.h \
	dbus/peer/certificates.c \
	dbus/peer/certificates.h \
	dbus/peer/connection.c \
	dbus/peer/connection.h \
	dbus/peer/dial-queue.c \
	dbus/peer/dial-queue.h \
	dbus/peer/listener.c \
	dbus/peer/listener.h \
	dbus/peer/lookup.c \
	dbus/peer/lookup.h \
	dbus/peer/net.c \
	dbus/peer/net.h \
	dbus/peer/peer-link.c \
	dbus/peer/peer-link.h \
	dbus/peer/protocol.c \
	dbus/peer/protocol.h \
	dbus/peer/tls-stream.c \
	dbus/peer/tls-stream.h \
	dbus/peer/wire.c \
	dbus/peer/wire.h \
	dbus/records/attention.c \
	dbus/records/attention.h \
	dbus/records/marshal.c \
	dbus/records/marshal.h \
	dbus/records/query.c \
	dbus/records/query.h \
	dbus/records/shown-dormant.c \
	dbus/records/shown-dormant.h \
	dbus/records/shown-leftover.c \
	dbus/records/shown-leftover.h \
	dbus/records/shown-report.c \
	dbus/records/shown-report.h \
	dbus/records/shown.c \
	dbus/records/shown.h \
	dbus/records/tuple.c \
	dbus/records/tuple.h
BUS_LIBS = libbus.a $(SYSTEMD_LIBS) $(GNUTLS_LIBS)

# Whatever the daemon asks of libvirt for a move, and the domain XML.
libtasks_a_SOURCES = \
	agent/libvirt/domain-needs.c \
	agent/libvirt/domain-needs.h \
	agent/libvirt/domain-xml.c \
	agent/libvirt/domain-xml.h \
	agent/libvirt/snapshot-calls.c \
	agent/libvirt/snapshot-calls.h \
	agent/libvirt/snapshot-xml.c \
	agent/libvirt/snapshot-xml.h \
	agent/libvirt/virt.h \
	agent/libvirt/xml.c \
	agent/libvirt/xml.h \
	agent/preflight/cpu-facts.c \
	agent/preflight/cpu-facts.h \
	agent/preflight/finders.c \
	agent/preflight/finders.h \
	agent/preflight/hardware-facts.c \
	agent/preflight/hardware-facts.h \
	agent/preflight/host-facts.c \
	agent/preflight/host-facts.h \
	agent/preflight/network-facts.c \
	agent/preflight/network-facts.h \
	agent/preflight/ownership-facts.c \
	agent/preflight/ownership-facts.h \
	agent/preflight/storage-facts.c \
	agent/preflight/storage-facts.h \
	agent/qemu/monitor.c \
	agent/qemu/monitor.h \
	agent/qemu/qemu-log.c \
	agent/qemu/qemu-log.h \
	agent/storage/digest.c \
	agent/storage/digest.h \
	agent/storage/file-users.c \
	agent/storage/file-users.h \
	agent/storage/host-file.c \
	agent/storage/host-file.h \
	agent/storage/mounts.c \
	agent/storage/mounts.h \
	agent/storage/path-lock.c \
	agent/storage/path-lock.h \
	agent/storage/qcow2.c \
	agent/storage/qcow2.h \
	agent/storage/volume.c \
	agent/storage/volume.h \
	agent/store/guard-files.c \
	agent/store/guard-files.h \
	agent/store/move-mark.c \
	agent/store/move-mark.h \
	agent/store/snapshot-files.c \
	agent/store/snapshot-files.h \
	agent/store/state-file.c \
	agent/store/state-file.h \
	agent/tasks/backing-chain.c \
	agent/tasks/backing-chain.h \
	agent/tasks/definition.c \
	agent/tasks/definition.h \
	agent/tasks/deleted-media.c \
	agent/tasks/deleted-media.h \
	agent/tasks/disk-copy.c \
	agent/tasks/disk-copy.h \
	agent/tasks/disk-facts.c \
	agent/tasks/disk-facts.h \
	agent/tasks/inspect.c \
	agent/tasks/inspect.h \
	agent/tasks/leftovers.c \
	agent/tasks/leftovers.h \
	agent/tasks/libvirt-checks.c \
	agent/tasks/libvirt-checks.h \
	agent/tasks/load.c \
	agent/tasks/load.h \
	agent/tasks/medium-fetch.c \
	agent/tasks/medium-fetch.h \
	agent/tasks/migration-options.c \
	agent/tasks/migration-options.h \
	agent/tasks/new-files.c \
	agent/tasks/new-files.h \
	agent/tasks/new-vm.c \
	agent/tasks/new-vm.h \
	agent/tasks/observe.c \
	agent/tasks/observe.h \
	agent/tasks/pool-disks.c \
	agent/tasks/pool-disks.h \
	agent/tasks/probe.c \
	agent/tasks/probe.h \
	agent/tasks/recover.c \
	agent/tasks/recover.h \
	agent/tasks/returning.c \
	agent/tasks/returning.h \
	agent/tasks/save-start.c \
	agent/tasks/save-start.h \
	agent/tasks/saved-image.c \
	agent/tasks/saved-image.h \
	agent/tasks/settle.c \
	agent/tasks/settle.h \
	agent/tasks/snapshot-needs.c \
	agent/tasks/snapshot-needs.h \
	agent/tasks/snapshots.c \
	agent/tasks/snapshots.h \
	agent/tasks/stamp.c \
	agent/tasks/stamp.h \
	agent/tasks/task-run.c \
	agent/tasks/task-run.h \
	agent/tasks/transfer-flags.c \
	agent/tasks/transfer-flags.h \
	agent/tasks/transfer.c \
	agent/tasks/transfer.h \
	agent/tasks/work.c \
	agent/tasks/work.h
TASKS_LIBS = libtasks.a $(LIBVIRT_LIBS) $(LIBXML_LIBS) $(LIBNL_LIBS) $(GNUTLS_LIBS) $(JSON_LIBS) $(ZLIB_LIBS)

# The hook. The daemon links it too, to read the spool.
libhook_a_SOURCES = \
	hooks/guard.c \
	hooks/guard.h \
	hooks/hook.c \
	hooks/hook.h \
	hooks/local-disks.c \
	hooks/local-disks.h \
	hooks/spool.c \
	hooks/spool.h
larsd_hook_LDADD = libhook.a
larsd_hook_SOURCES = hooks/main.c

# The daemon. All but its main() is a library, for the tests.
libagent_a_SOURCES = \
	agent/actions/fence-runner.c \
	agent/actions/fence-runner.h \
	agent/actions/power-switch.c \
	agent/actions/power-switch.h \
	agent/actions/script-runner.c \
	agent/actions/script-runner.h \
	agent/actions/task-runner.c \
	agent/actions/task-runner.h \
	agent/actions/vm-settings.c \
	agent/actions/vm-settings.h \
	agent/config/config.c \
	agent/config/config.h \
	agent/config/ini-file.c \
	agent/config/ini-file.h \
	agent/config/listed-hosts.c \
	agent/config/listed-hosts.h \
	agent/config/subnet.c \
	agent/config/subnet.h \
	agent/daemon.c \
	agent/daemon.h \
	agent/host/domain-state.c \
	agent/host/domain-state.h \
	agent/host/domain-tracker.c \
	agent/host/domain-tracker.h \
	agent/host/guard-marks.c \
	agent/host/guard-marks.h \
	agent/host/guard-server.c \
	agent/host/guard-server.h \
	agent/host/restart-facts.c \
	agent/host/restart-facts.h \
	agent/host/restart-reporter.c \
	agent/host/restart-reporter.h \
	agent/host/session.c \
	agent/host/session.h \
	agent/host/spool-reader.c \
	agent/host/spool-reader.h \
	agent/host/usage-sampler.c \
	agent/host/usage-sampler.h \
	agent/host/vm-meter.c \
	agent/host/vm-meter.h \
	agent/host/vm-samples.c \
	agent/host/vm-samples.h \
	agent/libvirt/connections.c \
	agent/libvirt/connections.h \
	agent/libvirt/events.c \
	agent/libvirt/events.h \
	agent/log/health.c \
	agent/log/health.h \
	agent/log/journal.c \
	agent/log/journal.h \
	agent/loop/agent-handle.h \
	agent/loop/clock.c \
	agent/loop/clock.h \
	agent/loop/command.c \
	agent/loop/command.h \
	agent/loop/heap.c \
	agent/loop/heap.h \
	agent/loop/workers.c \
	agent/loop/workers.h \
	agent/network/host-list.c \
	agent/network/host-list.h \
	agent/network/link-monitor.c \
	agent/network/link-monitor.h \
	agent/network/peers.c \
	agent/network/peers.h \
	agent/network/rosters.c \
	agent/network/rosters.h \
	agent/network/route.c \
	agent/network/route.h \
	agent/network/srv.c \
	agent/network/srv.h \
	agent/network/wake-on-lan.c \
	agent/network/wake-on-lan.h \
	agent/qemu/migration-watch.c \
	agent/qemu/migration-watch.h \
	agent/qemu/qemu-process.c \
	agent/qemu/qemu-process.h \
	agent/report/history.c \
	agent/report/history.h \
	agent/report/metrics.c \
	agent/report/metrics.h \
	agent/report/report-cache.c \
	agent/report/report-cache.h \
	agent/report/service-status.c \
	agent/report/service-status.h \
	agent/storage/domain-disks.c \
	agent/storage/domain-disks.h \
	agent/store/database.c \
	agent/store/database.h \
	agent/store/record-json.c \
	agent/store/record-json.h \
	agent/store/store.c \
	agent/store/store.h \
	agent/store/watch-progress.c \
	agent/store/watch-progress.h
AGENT_LIBS = libagent.a libhook.a $(BUS_LIBS) $(TASKS_LIBS) $(CORE_LIBS) $(SYSTEMD_LIBS) $(LIBVIRT_LIBS) \
	$(LIBNL_LIBS) $(SQLITE_LIBS) $(JSON_LIBS) $(RESOLV_LIBS)
larsd_LDADD = $(AGENT_LIBS)
larsd_SOURCES = agent/main.c

# The simulator.
libsim_a_SOURCES = \
	sim/fleet/accounting.c \
	sim/fleet/accounting.h \
	sim/fleet/event-queue.c \
	sim/fleet/event-queue.h \
	sim/fleet/fleet.c \
	sim/fleet/fleet.h \
	sim/fleet/host-power.c \
	sim/fleet/host-power.h \
	sim/fleet/hypervisor.c \
	sim/fleet/hypervisor.h \
	sim/fleet/recorder.c \
	sim/fleet/recorder.h \
	sim/fleet/scheduler.c \
	sim/fleet/scheduler.h \
	sim/history/energy.c \
	sim/history/energy.h \
	sim/history/export.c \
	sim/history/export.h \
	sim/history/fleet-history.c \
	sim/history/fleet-history.h \
	sim/history/survival.c \
	sim/history/survival.h \
	sim/history/totals.c \
	sim/history/totals.h \
	sim/replay/calibration.c \
	sim/replay/calibration.h \
	sim/replay/replay.c \
	sim/replay/replay.h \
	sim/trace/columns.c \
	sim/trace/columns.h \
	sim/trace/csv-reader.c \
	sim/trace/csv-reader.h \
	sim/trace/csv-value.c \
	sim/trace/csv-value.h \
	sim/trace/csv-writer.c \
	sim/trace/csv-writer.h \
	sim/trace/example.c \
	sim/trace/example.h \
	sim/trace/header.c \
	sim/trace/header.h \
	sim/trace/load-file.c \
	sim/trace/load-file.h \
	sim/trace/reader.c \
	sim/trace/reader.h \
	sim/trace/trace.c \
	sim/trace/trace.h \
	sim/train/checkpoint.c \
	sim/train/checkpoint.h \
	sim/train/episode.c \
	sim/train/episode.h \
	sim/train/rollout.c \
	sim/train/rollout.h \
	sim/train/trainer.c \
	sim/train/trainer.h
SIM_LIBS = libsim.a $(CORE_LIBS) $(ZLIB_LIBS)

# The calls to an agent, for larsctl and the proxy.
libclient_a_SOURCES = \
	cli/client/absences.c \
	cli/client/absences.h \
	cli/client/aliases.c \
	cli/client/aliases.h \
	cli/client/attention.c \
	cli/client/attention.h \
	cli/client/client.c \
	cli/client/client.h \
	cli/client/dormant.c \
	cli/client/dormant.h \
	cli/client/drain.c \
	cli/client/drain.h \
	cli/client/fleet.c \
	cli/client/fleet.h \
	cli/client/homecoming.c \
	cli/client/homecoming.h \
	cli/client/host-call.c \
	cli/client/host-call.h \
	cli/client/job.c \
	cli/client/job.h \
	cli/client/locate.c \
	cli/client/locate.h \
	cli/client/lookup.c \
	cli/client/lookup.h \
	cli/client/move.c \
	cli/client/move.h \
	cli/client/place.c \
	cli/client/place.h \
	cli/client/start.c \
	cli/client/start.h \
	cli/print/energy.c \
	cli/print/energy.h \
	cli/print/format.c \
	cli/print/format.h \
	cli/print/json.c \
	cli/print/json.h \
	cli/print/listing.c \
	cli/print/listing.h \
	cli/print/progress.c \
	cli/print/progress.h \
	cli/print/terminal.c \
	cli/print/terminal.h \
	cli/print/text.c \
	cli/print/text.h \
	cli/util/exit-status.h \
	cli/util/file.c \
	cli/util/file.h \
	cli/util/subprocess.c \
	cli/util/subprocess.h \
	cli/util/suggest.c \
	cli/util/suggest.h
CLIENT_LIBS = libclient.a $(BUS_LIBS) $(JSON_LIBS) $(SMARTCOLS_LIBS)

# The proxy. All but its main() is a library, for the tests.
libproxy_a_SOURCES = \
	proxy/agent/booking.c \
	proxy/agent/booking.h \
	proxy/agent/bus.c \
	proxy/agent/bus.h \
	proxy/agent/directory.c \
	proxy/agent/directory.h \
	proxy/agent/host-watch.c \
	proxy/agent/host-watch.h \
	proxy/agent/leftover-disks.c \
	proxy/agent/leftover-disks.h \
	proxy/client.c \
	proxy/client.h \
	proxy/hosts/dial.c \
	proxy/hosts/dial.h \
	proxy/hosts/link.c \
	proxy/hosts/link.h \
	proxy/hosts/suspects.c \
	proxy/hosts/suspects.h \
	proxy/hosts/threads.h \
	proxy/listener.c \
	proxy/listener.h \
	proxy/routes/connection.c \
	proxy/routes/connection.h \
	proxy/routes/create.c \
	proxy/routes/create.h \
	proxy/routes/event-filter.c \
	proxy/routes/event-filter.h \
	proxy/routes/list.c \
	proxy/routes/list.h \
	proxy/routes/new-volume.c \
	proxy/routes/new-volume.h \
	proxy/routes/objects.c \
	proxy/routes/objects.h \
	proxy/routes/pools.c \
	proxy/routes/pools.h \
	proxy/routes/start.c \
	proxy/routes/start.h \
	proxy/routes/subscriptions.c \
	proxy/routes/subscriptions.h \
	proxy/routes/vm.c \
	proxy/routes/vm.h \
	proxy/routes/volume-change.c \
	proxy/routes/volume-change.h \
	proxy/routes/volumes.c \
	proxy/routes/volumes.h \
	proxy/rpc/message.c \
	proxy/rpc/message.h \
	proxy/rpc/payload.c \
	proxy/rpc/payload.h \
	proxy/rpc/procedure-table.h \
	proxy/rpc/procedures.c \
	proxy/rpc/procedures.h \
	proxy/session/call.c \
	proxy/session/call.h \
	proxy/session/fanout.c \
	proxy/session/fanout.h \
	proxy/session/limits.h \
	proxy/session/origins.c \
	proxy/session/origins.h \
	proxy/session/session.c \
	proxy/session/session.h \
	proxy/vms/cache.c \
	proxy/vms/cache.h \
	proxy/vms/census.c \
	proxy/vms/census.h \
	proxy/vms/find.c \
	proxy/vms/find.h \
	proxy/vms/identity.c \
	proxy/vms/identity.h \
	proxy/vms/lifecycle.c \
	proxy/vms/lifecycle.h \
	proxy/vms/name-lock.c \
	proxy/vms/name-lock.h
PROXY_LIBS = libproxy.a libagent.a libtasks.a $(CLIENT_LIBS) $(CORE_LIBS) $(LIBXML_LIBS) $(TIRPC_LIBS)
larsd_proxy_LDADD = $(PROXY_LIBS)
larsd_proxy_SOURCES = proxy/main.c

# What larsctl and larsd-report share.
libreport_a_SOURCES = \
	cli/replay/score.c \
	cli/replay/score.h \
	cli/report/alternatives.c \
	cli/report/alternatives.h \
	cli/report/collect.c \
	cli/report/collect.h \
	cli/report/fleet-report.c \
	cli/report/fleet-report.h \
	cli/report/record.c \
	cli/report/record.h
REPORT_LIBS = libreport.a $(CLIENT_LIBS) $(SIM_LIBS)
larsd_report_LDADD = $(REPORT_LIBS)
larsd_report_SOURCES = cli/larsd-report.c

larsctl_SOURCES = \
	cli/command/options.c \
	cli/command/options.h \
	cli/command/relay.c \
	cli/command/relay.h \
	cli/command/verb.c \
	cli/command/verb.h \
	cli/command/vm-size.c \
	cli/command/vm-size.h \
	cli/doctor/agent.c \
	cli/doctor/certificates.c \
	cli/doctor/checks.c \
	cli/doctor/checks.h \
	cli/doctor/doctor.c \
	cli/doctor/doctor.h \
	cli/doctor/duplicates.c \
	cli/doctor/groups.c \
	cli/doctor/moves.c \
	cli/doctor/peers.c \
	cli/doctor/storage.c \
	cli/main.c \
	cli/pki/issuer.c \
	cli/pki/issuer.h \
	cli/replay/arguments.c \
	cli/replay/arguments.h \
	cli/replay/load.c \
	cli/replay/load.h \
	cli/report/chart.c \
	cli/report/chart.h \
	cli/report/costs.c \
	cli/report/energy.c \
	cli/report/energy.h \
	cli/report/hosts.c \
	cli/report/html.c \
	cli/report/html.h \
	cli/report/lifetimes.c \
	cli/report/moves.c \
	cli/report/page.c \
	cli/report/page.h \
	cli/roll/command.c \
	cli/roll/command.h \
	cli/roll/crew.c \
	cli/roll/crew.h \
	cli/roll/process.c \
	cli/roll/process.h \
	cli/roll/runner.c \
	cli/roll/runner.h \
	cli/roll/survey.c \
	cli/roll/survey.h \
	cli/show/attention.c \
	cli/show/attention.h \
	cli/show/decision.c \
	cli/show/decision.h \
	cli/show/host.c \
	cli/show/host.h \
	cli/show/job.c \
	cli/show/job.h \
	cli/show/move-progress.c \
	cli/show/move-progress.h \
	cli/show/move.c \
	cli/show/move.h \
	cli/show/prediction.c \
	cli/show/prediction.h \
	cli/show/roll.c \
	cli/show/roll.h \
	cli/show/savings.c \
	cli/show/savings.h \
	cli/show/survival.c \
	cli/show/survival.h \
	cli/show/timeline.c \
	cli/show/timeline.h \
	cli/show/why-host.c \
	cli/show/why-vm.c \
	cli/show/why.h \
	cli/verbs/cancel.c \
	cli/verbs/certificates.c \
	cli/verbs/cost.c \
	cli/verbs/decisions.c \
	cli/verbs/doctor.c \
	cli/verbs/drain.c \
	cli/verbs/export.c \
	cli/verbs/held.c \
	cli/verbs/history.c \
	cli/verbs/hold.c \
	cli/verbs/hosts.c \
	cli/verbs/leftovers.c \
	cli/verbs/make-room.c \
	cli/verbs/move.c \
	cli/verbs/moves.c \
	cli/verbs/pause.c \
	cli/verbs/place.c \
	cli/verbs/recover.c \
	cli/verbs/reload.c \
	cli/verbs/report.c \
	cli/verbs/resolve.c \
	cli/verbs/resume.c \
	cli/verbs/roll.c \
	cli/verbs/set.c \
	cli/verbs/simulate.c \
	cli/verbs/start.c \
	cli/verbs/status.c \
	cli/verbs/train.c \
	cli/verbs/undrain.c \
	cli/verbs/verbs.h \
	cli/verbs/vms.c \
	cli/verbs/watch.c \
	cli/verbs/where.c \
	cli/verbs/why.c
larsctl_LDADD = $(REPORT_LIBS)

# --- Other installed files ---

dbuspolicydir = $(datadir)/dbus-1/system.d
dist_dbuspolicy_DATA = dbus/org.larsd.Agent1.conf
polkitactionsdir = $(datadir)/polkit-1/actions
dist_polkitactions_DATA = dbus/org.larsd.Agent1.policy
polkitrulesdir = $(datadir)/polkit-1/rules.d
dist_polkitrules_DATA = packaging/50-larsd-proxy.rules

dbus_print_interface_LDADD = $(BUS_LIBS) $(CORE_LIBS)
dbusinterfacesdir = $(datadir)/dbus-1/interfaces
dbusinterfaces_DATA = dbus/org.larsd.Agent1.xml dbus/org.larsd.Agent1.Decision.xml \
	dbus/org.larsd.Agent1.Job.xml dbus/org.larsd.Agent1.Move.xml dbus/org.larsd.Agent1.Peer.xml \
	dbus/org.larsd.Agent1.VM.xml
$(dbusinterfaces_DATA): dbus/print-interface$(EXEEXT)
	$(AM_V_GEN)dbus/print-interface `basename $@ .xml` >$@.tmp && mv $@.tmp $@

# The manual. The rest of docs/ is for those who have the source.
# The page in Cockpit. It is installed as it is written. tests/package/test-files.sh fails if a file is missing here.
cockpitdir = $(datadir)/cockpit/larsd
dist_cockpit_DATA = \
	cockpit/index.html \
	cockpit/main.js \
	cockpit/manifest.json
cockpitactionsdir = $(cockpitdir)/actions
dist_cockpitactions_DATA = \
	cockpit/actions/common.js \
	cockpit/actions/drain.js \
	cockpit/actions/move.js \
	cockpit/actions/pause.js \
	cockpit/actions/recover.js \
	cockpit/actions/settings.js
cockpitbusdir = $(cockpitdir)/bus
dist_cockpitbus_DATA = \
	cockpit/bus/access.js \
	cockpit/bus/client.js \
	cockpit/bus/fleet.js \
	cockpit/bus/polled.js
cockpitstylesdir = $(cockpitdir)/styles
dist_cockpitstyles_DATA = \
	cockpit/styles/theme.css \
	cockpit/styles/views.css \
	cockpit/styles/widgets.css
cockpituidir = $(cockpitdir)/ui
dist_cockpitui_DATA = \
	cockpit/ui/chart.js \
	cockpit/ui/dialog.js \
	cockpit/ui/dom.js \
	cockpit/ui/form.js \
	cockpit/ui/format.js \
	cockpit/ui/notices.js \
	cockpit/ui/theme.js \
	cockpit/ui/treemap.js \
	cockpit/ui/widgets.js
cockpitviewsdir = $(cockpitdir)/views
dist_cockpitviews_DATA = \
	cockpit/views/attention.js \
	cockpit/views/empty-states.js \
	cockpit/views/fleet.js \
	cockpit/views/host-card.js \
	cockpit/views/host.js \
	cockpit/views/life.js \
	cockpit/views/moves.js \
	cockpit/views/roll.js \
	cockpit/views/savings.js \
	cockpit/views/steps.js \
	cockpit/views/timeline.js \
	cockpit/views/vm-history.js \
	cockpit/views/vm.js
metainfodir = $(datadir)/metainfo
dist_metainfo_DATA = packaging/org.larsd.cockpit_larsd.metainfo.xml

dist_doc_DATA = \
	docs/README.md \
	docs/automatic-moves.md \
	docs/bus.md \
	docs/cockpit-fleet.png \
	docs/cockpit-vm.png \
	docs/cockpit.md \
	docs/configuration.md \
	docs/create-vms.md \
	docs/declared-lives.md \
	docs/larsctl.md \
	docs/larsd-proxy.md \
	docs/larsd.md \
	docs/local-disks.md \
	docs/monitoring.md \
	docs/nova.md \
	docs/patch-hosts.md \
	docs/preflight.md \
	docs/report.png \
	docs/recover.md \
	docs/returning-host.md \
	docs/roll.md \
	docs/safety.md \
	docs/setup.md \
	docs/simulate.md \
	docs/troubleshooting.md

examplesdir = $(docdir)/examples
dist_examples_DATA = contrib/50-larsd-power.rules contrib/larsd-alerts.yml contrib/larsd-nova.conf
dist_examples_SCRIPTS = \
	contrib/fence-host \
	contrib/nova \
	contrib/opennebula \
	contrib/checkpoint-cost \
	contrib/disturbance-cost

# A package overrides these directories on make's command line.
systemdunitdir = $(prefix)/lib/systemd/system
catalogdir = $(prefix)/lib/systemd/catalog
sysusersdir = $(prefix)/lib/sysusers.d
bashcompletiondir = $(datadir)/bash-completion/completions
zshcompletiondir = $(datadir)/zsh/site-functions

UNITS = packaging/larsd.service packaging/larsd-drain.service packaging/larsd-proxy.service \
	packaging/larsd-train.service
systemdunit_DATA = $(UNITS)
dist_systemdunit_DATA = packaging/larsd-proxy.socket packaging/larsd-train.timer
catalog_DATA = agent/larsd.catalog
dist_sysusers_DATA = packaging/sysusers.d/larsd.conf
dist_bashcompletion_DATA = packaging/completion/larsctl
dist_zshcompletion_DATA = packaging/completion/_larsctl
dist_pkglibexec_SCRIPTS = \
	packaging/await-moves \
	packaging/drain-if-shutting-down \
	packaging/refresh-credentials \
	packaging/retrain

packaging/larsd.service: packaging/larsd.service.in
packaging/larsd-drain.service: packaging/larsd-drain.service.in
packaging/larsd-proxy.service: packaging/larsd-proxy.service.in
packaging/larsd-train.service: packaging/larsd-train.service.in
$(UNITS): Makefile
	$(AM_V_GEN)$(MKDIR_P) packaging && $(SED) -e 's|@bindir[@]|$(bindir)|' -e 's|@sbindir[@]|$(sbindir)|' \
		-e 's|@pkglibexecdir[@]|$(pkglibexecdir)|' $(srcdir)/$@.in >$@

# The manual pages are made from the docs.
MAN_PAGES = larsctl.1 larsd.8 larsd-proxy.8 larsd.conf.5 org.larsd.Agent1.5
man_MANS = $(MAN_PAGES)
MAKE_MAN_PAGE = $(AM_V_GEN)LOWDOWN='$(LOWDOWN)' $(srcdir)/packaging/man-page $@ $(VERSION) '$(docdir)'

$(MAN_PAGES): packaging/man-page packaging/man-page.sed Makefile
larsctl.1: docs/larsctl.md
	$(MAKE_MAN_PAGE) 'query or control larsd' $(srcdir)/docs/larsctl.md
org.larsd.Agent1.5: docs/bus.md
	$(MAKE_MAN_PAGE) 'the D-Bus interface of larsd' $(srcdir)/docs/bus.md
larsd.8: docs/larsd.md
	$(MAKE_MAN_PAGE) 'move VMs when their lifetimes say that it pays' $(srcdir)/docs/larsd.md
larsd-proxy.8: docs/larsd-proxy.md
	$(MAKE_MAN_PAGE) 'one libvirt socket for the whole fleet' $(srcdir)/docs/larsd-proxy.md
larsd.conf.5: docs/configuration.md
	$(MAKE_MAN_PAGE) 'the configuration of larsd' $(srcdir)/docs/configuration.md

# The configuration is the operator's: it is never overwritten, and is uninstalled only if unchanged.
INSTALLED_CONFIGURATION = $(DESTDIR)$(sysconfdir)/larsd/larsd.conf

install-data-local:
	$(MKDIR_P) '$(DESTDIR)$(sysconfdir)/larsd'
	test -e '$(INSTALLED_CONFIGURATION)' || $(INSTALL_DATA) $(srcdir)/agent/larsd.conf '$(INSTALLED_CONFIGURATION)'

uninstall-local:
	! cmp -s $(srcdir)/agent/larsd.conf '$(INSTALLED_CONFIGURATION)' || rm '$(INSTALLED_CONFIGURATION)'

# --- Tests ---

UNIT_TESTS = \
	tests/faults/test-faults \
	tests/unit/test-attention \
	tests/unit/test-base \
	tests/unit/test-blockers \
	tests/unit/test-bus-access \
	tests/unit/test-bus-manual \
	tests/unit/test-bus-settings \
	tests/unit/test-cancel \
	tests/unit/test-fleet-history \
	tests/unit/test-command \
	tests/unit/test-config \
	tests/unit/test-daemon \
	tests/unit/test-date \
	tests/unit/test-decisions \
	tests/unit/test-declared \
	tests/unit/test-demand \
	tests/unit/test-dns \
	tests/unit/test-domain-xml \
	tests/unit/test-drain \
	tests/unit/test-dry-run \
	tests/unit/test-fallback \
	tests/unit/test-fleets \
	tests/unit/test-formats \
	tests/unit/test-guard \
	tests/unit/test-hook \
	tests/unit/test-host-facts \
	tests/unit/test-integration \
	tests/unit/test-inventory \
	tests/unit/test-joining \
	tests/unit/test-learned \
	tests/unit/test-lifetime \
	tests/unit/test-locate \
	tests/unit/test-marshal \
	tests/unit/test-move-cost \
	tests/unit/test-move-pause \
	tests/unit/test-move-stages \
	tests/unit/test-name-turn \
	tests/unit/test-network \
	tests/unit/test-nonsense \
	tests/unit/test-operator-bus \
	tests/unit/test-peer-link \
	tests/unit/test-place \
	tests/unit/test-power \
	tests/unit/test-preflight \
	tests/unit/test-promises \
	tests/unit/test-proxy \
	tests/unit/test-reasons \
	tests/unit/test-recall \
	tests/unit/test-recover \
	tests/unit/test-replay \
	tests/unit/test-report-cache \
	tests/unit/test-returning \
	tests/unit/test-roll \
	tests/unit/test-roll-turn \
	tests/unit/test-rosters \
	tests/unit/test-route \
	tests/unit/test-rules \
	tests/unit/test-savings \
	tests/unit/test-scale \
	tests/unit/test-service \
	tests/unit/test-shutdown \
	tests/unit/test-start \
	tests/unit/test-store \
	tests/unit/test-summaries \
	tests/unit/test-targets \
	tests/unit/test-trace \
	tests/unit/test-transfer \
	tests/unit/test-usable-room \
	tests/unit/test-usage \
	tests/unit/test-vm-search \
	tests/unit/test-payoff \
	tests/unit/test-search \
	tests/unit/test-snapshots

# libreplay.a gives these a main(), unless libFuzzer has done so.
FUZZERS = \
	tests/fuzz/fuzz-config \
	tests/fuzz/fuzz-domain \
	tests/fuzz/fuzz-framing \
	tests/fuzz/fuzz-hook \
	tests/fuzz/fuzz-model \
	tests/fuzz/fuzz-peer \
	tests/fuzz/fuzz-proxy \
	tests/fuzz/fuzz-spool \
	tests/fuzz/fuzz-trace
libreplay_a_SOURCES = tests/fuzz/fuzz.h tests/fuzz/replay.c

check_PROGRAMS = \
	$(FUZZERS) \
	tests/bench/bench-apart \
	tests/bench/bench-operations \
	tests/bench/bench-plan \
	tests/bench/bench-policy \
	tests/bench/bench-report \
	tests/bench/bench-roll \
	tests/bench/bench-scale \
	tests/bench/bench-year
# GLib otherwise only complains of a wrong argument, and goes on.
AM_TESTS_ENVIRONMENT = export G_DEBUG=fatal-criticals;
TESTS = $(FUZZERS) tests/lint/test-check-structure.py tests/lint/test-procedures.py \
	tests/package/test-certificates.sh tests/package/test-docs.py tests/package/test-files.sh \
	tests/peers/test-simulate.py tests/peers/test-train.py tests/weigher/test-weigher.py
if HAVE_CMOCKA
check_PROGRAMS += $(UNIT_TESTS)
TESTS += $(UNIT_TESTS)
endif

# The model of a fleet, for the fault simulator and the tests of decisions.
check_LIBRARIES = libfleet.a
libfleet_a_SOURCES = \
	tests/fleet/daemon.c \
	tests/fleet/daemon.h \
	tests/fleet/domain.c \
	tests/fleet/domain.h \
	tests/fleet/fleet.c \
	tests/fleet/fleet.h \
	tests/fleet/hook.c \
	tests/fleet/hook.h \
	tests/fleet/links.c \
	tests/fleet/links.h \
	tests/fleet/local-disk.c \
	tests/fleet/local-disk.h \
	tests/fleet/managed-save.c \
	tests/fleet/managed-save.h \
	tests/fleet/new-vm.c \
	tests/fleet/new-vm.h \
	tests/fleet/observe.c \
	tests/fleet/observe.h \
	tests/fleet/power.c \
	tests/fleet/power.h \
	tests/fleet/recovery.c \
	tests/fleet/recovery.h \
	tests/fleet/reports.c \
	tests/fleet/reports.h \
	tests/fleet/rosters.c \
	tests/fleet/rosters.h \
	tests/fleet/scheduler.c \
	tests/fleet/scheduler.h \
	tests/fleet/store.c \
	tests/fleet/store.h \
	tests/fleet/tasks.c \
	tests/fleet/tasks.h \
	tests/fleet/transfer.c \
	tests/fleet/transfer.h
FLEET_LIBS = libfleet.a $(CORE_LIBS) $(CMOCKA_LIBS)

# A test of base/ or policy/ alone needs no line of its own.
LDADD = $(CORE_LIBS) $(CMOCKA_LIBS)
LOOP_TEST_FILES = tests/unit/loop.c tests/unit/loop.h tests/unit/pki.c tests/unit/pki.h
BUS_CHAIN = tests/unit/bus-chain.c tests/unit/bus-chain.h $(LOOP_TEST_FILES)
BASELINES = tests/fleet/baselines.c tests/fleet/baselines.h
WRAP_BASELINES = -Wl,--wrap=slots_grant,--wrap=forecast_loss_by_moving_early
CHURN = tests/unit/churn.c tests/unit/churn.h
HERD = tests/unit/herd.c tests/unit/herd.h
ROLLER = tests/fleet/roller.c tests/fleet/roller.h
SCENARIO = tests/unit/scenario.c tests/unit/scenario.h

tests_bench_bench_apart_LDADD = $(SIM_LIBS)
tests_bench_bench_operations_LDADD = $(SIM_LIBS)
tests_bench_bench_operations_LDFLAGS = $(WRAP_BASELINES)
tests_bench_bench_operations_SOURCES = tests/bench/bench-operations.c $(BASELINES)
tests_bench_bench_plan_LDADD = $(SIM_LIBS)
tests_bench_bench_policy_LDADD = $(SIM_LIBS)
tests_bench_bench_report_LDADD = $(REPORT_LIBS)
tests_bench_bench_roll_LDADD = $(SIM_LIBS)
tests_bench_bench_roll_SOURCES = tests/bench/bench-roll.c $(ROLLER)
tests_bench_bench_scale_LDADD = $(BUS_LIBS) $(SIM_LIBS)
tests_bench_bench_scale_LDFLAGS = -Wl,--wrap=summary_differs
tests_bench_bench_scale_SOURCES = tests/bench/bench-scale.c $(HERD)
tests_bench_bench_year_LDADD = $(AGENT_LIBS) $(SIM_LIBS)
tests_bench_bench_year_LDFLAGS = -Wl,--wrap=clock_now
tests_bench_bench_year_SOURCES = tests/bench/bench-year.c $(CHURN)
tests_faults_test_faults_LDADD = $(FLEET_LIBS)
tests_faults_test_faults_LDFLAGS = -Wl,--wrap=calloc,--wrap=strdup,--wrap=abort
tests_faults_test_faults_SOURCES = \
	tests/faults/backups.c \
	tests/faults/backups.h \
	tests/faults/bugs.c \
	tests/faults/bugs.h \
	tests/faults/expectation.c \
	tests/faults/expectation.h \
	tests/faults/faults.c \
	tests/faults/faults.h \
	tests/faults/invariants.c \
	tests/faults/invariants.h \
	tests/faults/main.c \
	tests/faults/operator.c \
	tests/faults/operator.h \
	tests/faults/out-of-memory.c \
	tests/faults/out-of-memory.h \
	tests/faults/outages.c \
	tests/faults/outages.h \
	tests/faults/resolve.c \
	tests/faults/resolve.h \
	tests/faults/simulation.c \
	tests/faults/simulation.h \
	tests/faults/workload.c \
	tests/faults/workload.h
tests_fuzz_fuzz_config_LDADD = libreplay.a $(AGENT_LIBS)
tests_fuzz_fuzz_config_LDFLAGS = -Wl,--wrap=text_file_read
tests_fuzz_fuzz_domain_LDADD = libreplay.a $(TASKS_LIBS) $(CORE_LIBS)
tests_fuzz_fuzz_framing_LDADD = libreplay.a $(BUS_LIBS) $(CORE_LIBS)
tests_fuzz_fuzz_hook_LDADD = libreplay.a libhook.a $(GLIB_LIBS)
tests_fuzz_fuzz_model_LDADD = libreplay.a $(CORE_LIBS)
tests_fuzz_fuzz_peer_LDADD = libreplay.a $(BUS_LIBS) $(CORE_LIBS)
tests_fuzz_fuzz_proxy_LDADD = libreplay.a $(PROXY_LIBS)
tests_fuzz_fuzz_spool_LDADD = libreplay.a libhook.a $(GLIB_LIBS)
tests_fuzz_fuzz_trace_LDADD = libreplay.a $(SIM_LIBS)
tests_lab_mock_machine_LDADD = $(SYSTEMD_LIBS)
tests_lab_mock_misbehaving_LDADD = $(BUS_LIBS) $(CORE_LIBS)
tests_lab_time_calls_LDADD = $(LIBVIRT_LIBS)
tests_unit_test_attention_LDADD = $(BUS_LIBS) $(FLEET_LIBS)
tests_unit_test_attention_SOURCES = tests/unit/test-attention.c tests/unit/drains.h $(SCENARIO)
tests_unit_test_blockers_LDADD = $(TASKS_LIBS) $(CORE_LIBS) $(CMOCKA_LIBS)
tests_unit_test_bus_access_LDADD = $(CLIENT_LIBS) $(CORE_LIBS) $(CMOCKA_LIBS)
tests_unit_test_bus_access_LDFLAGS = -Wl,--wrap=clock_gettime
tests_unit_test_bus_access_SOURCES = tests/unit/test-bus-access.c $(BUS_CHAIN)
tests_unit_test_bus_settings_LDADD = $(CLIENT_LIBS) $(CORE_LIBS) $(CMOCKA_LIBS)
tests_unit_test_bus_settings_LDFLAGS = -Wl,--wrap=clock_gettime
tests_unit_test_bus_settings_SOURCES = tests/unit/test-bus-settings.c $(BUS_CHAIN)
tests_unit_test_bus_manual_LDADD = $(BUS_LIBS) $(CORE_LIBS) $(CMOCKA_LIBS)
tests_unit_test_cancel_LDADD = $(FLEET_LIBS)
tests_unit_test_cancel_SOURCES = tests/unit/test-cancel.c tests/unit/drains.h $(SCENARIO)
tests_unit_test_fleet_history_LDADD = $(SIM_LIBS) $(CMOCKA_LIBS)
tests_unit_test_command_LDADD = $(AGENT_LIBS) $(CMOCKA_LIBS)
tests_unit_test_config_LDADD = $(AGENT_LIBS) $(CMOCKA_LIBS)
tests_unit_test_config_LDFLAGS = -Wl,--wrap=fclose
tests_unit_test_daemon_LDADD = $(AGENT_LIBS) $(CMOCKA_LIBS)
tests_unit_test_daemon_LDFLAGS = -Wl,--wrap=clock_gettime,--wrap=timer_set,--wrap=virDomainGetXMLDesc
tests_unit_test_decisions_LDADD = $(SIM_LIBS) $(CMOCKA_LIBS)
tests_unit_test_dns_LDADD = $(AGENT_LIBS) $(CMOCKA_LIBS)
tests_unit_test_dns_LDFLAGS = -Wl,--wrap=__res_ninit,--wrap=timer_set,--wrap=clock_now
tests_unit_test_domain_xml_LDADD = $(TASKS_LIBS) $(CORE_LIBS) $(CMOCKA_LIBS)
tests_unit_test_declared_LDADD = $(FLEET_LIBS)
tests_unit_test_declared_SOURCES = tests/unit/test-declared.c $(SCENARIO)
tests_unit_test_demand_LDADD = $(FLEET_LIBS)
tests_unit_test_demand_SOURCES = tests/unit/test-demand.c $(SCENARIO)
tests_unit_test_drain_LDADD = $(FLEET_LIBS)
tests_unit_test_drain_LDFLAGS = $(WRAP_BASELINES)
tests_unit_test_drain_SOURCES = tests/unit/test-drain.c $(BASELINES) $(SCENARIO)
tests_unit_test_dry_run_LDADD = $(FLEET_LIBS)
tests_unit_test_dry_run_SOURCES = tests/unit/test-dry-run.c tests/unit/drains.h $(SCENARIO)
tests_unit_test_fallback_LDADD = $(FLEET_LIBS)
tests_unit_test_fallback_SOURCES = tests/unit/test-fallback.c tests/unit/drains.h $(SCENARIO)
tests_unit_test_fleets_LDADD = $(FLEET_LIBS)
tests_unit_test_fleets_SOURCES = tests/unit/test-fleets.c $(SCENARIO)
tests_unit_test_formats_LDADD = libfleet.a $(AGENT_LIBS) $(CMOCKA_LIBS)
tests_unit_test_formats_SOURCES = tests/unit/test-formats.c tests/unit/formats.c tests/unit/formats.h $(SCENARIO)
tests_unit_test_guard_LDADD = $(AGENT_LIBS) $(CMOCKA_LIBS)
tests_unit_test_hook_LDADD = libhook.a $(CORE_LIBS) $(CMOCKA_LIBS)
tests_unit_test_host_facts_LDADD = $(TASKS_LIBS) $(CORE_LIBS) $(CMOCKA_LIBS)
tests_unit_test_integration_LDADD = $(FLEET_LIBS)
tests_unit_test_integration_SOURCES = tests/unit/test-integration.c $(SCENARIO)
tests_unit_test_inventory_LDADD = $(FLEET_LIBS)
tests_unit_test_inventory_SOURCES = tests/unit/test-inventory.c $(SCENARIO)
tests_unit_test_joining_LDADD = $(FLEET_LIBS)
tests_unit_test_joining_SOURCES = tests/unit/test-joining.c $(SCENARIO)
tests_unit_test_learned_LDADD = $(FLEET_LIBS)
tests_unit_test_learned_SOURCES = tests/unit/test-learned.c $(SCENARIO)
tests_unit_test_locate_LDADD = $(FLEET_LIBS)
tests_unit_test_locate_SOURCES = tests/unit/test-locate.c tests/unit/drains.h $(SCENARIO)
tests_unit_test_marshal_LDADD = $(BUS_LIBS) $(CORE_LIBS) $(CMOCKA_LIBS)
tests_unit_test_move_cost_LDADD = $(FLEET_LIBS)
tests_unit_test_move_cost_SOURCES = tests/unit/test-move-cost.c $(SCENARIO)
tests_unit_test_move_pause_LDADD = $(FLEET_LIBS)
tests_unit_test_move_pause_SOURCES = tests/unit/test-move-pause.c $(SCENARIO)
tests_unit_test_move_stages_LDADD = $(FLEET_LIBS)
tests_unit_test_move_stages_SOURCES = tests/unit/test-move-stages.c $(SCENARIO)
tests_unit_test_name_turn_LDADD = $(FLEET_LIBS)
tests_unit_test_name_turn_SOURCES = tests/unit/test-name-turn.c tests/unit/drains.h $(SCENARIO)
tests_unit_test_network_LDADD = $(SIM_LIBS) $(CMOCKA_LIBS)
tests_unit_test_nonsense_LDADD = $(FLEET_LIBS)
tests_unit_test_nonsense_SOURCES = tests/unit/test-nonsense.c $(SCENARIO)
tests_unit_test_operator_bus_LDADD = $(CLIENT_LIBS) $(CORE_LIBS) $(CMOCKA_LIBS)
tests_unit_test_operator_bus_LDFLAGS = -Wl,--wrap=clock_gettime
tests_unit_test_operator_bus_SOURCES = tests/unit/test-operator-bus.c $(BUS_CHAIN)
tests_unit_test_peer_link_LDADD = $(BUS_LIBS) $(CORE_LIBS) $(CMOCKA_LIBS)
tests_unit_test_peer_link_LDFLAGS = -Wl,--wrap=clock_gettime
tests_unit_test_peer_link_SOURCES = tests/unit/test-peer-link.c $(LOOP_TEST_FILES)
tests_unit_test_power_LDADD = $(FLEET_LIBS)
tests_unit_test_place_SOURCES = tests/unit/test-place.c $(SCENARIO)
tests_unit_test_place_LDADD = $(FLEET_LIBS)
tests_unit_test_power_SOURCES = tests/unit/test-power.c $(SCENARIO)
tests_unit_test_preflight_LDADD = $(TASKS_LIBS) $(CORE_LIBS) $(CMOCKA_LIBS)
tests_unit_test_promises_LDADD = $(FLEET_LIBS)
tests_unit_test_promises_SOURCES = tests/unit/test-promises.c $(SCENARIO)
tests_unit_test_proxy_LDADD = $(PROXY_LIBS) $(CMOCKA_LIBS)
tests_unit_test_reasons_LDADD = $(FLEET_LIBS)
tests_unit_test_reasons_SOURCES = tests/unit/test-reasons.c $(SCENARIO)
tests_unit_test_recall_LDADD = $(FLEET_LIBS)
tests_unit_test_recall_SOURCES = tests/unit/test-recall.c tests/unit/drains.h $(SCENARIO)
tests_unit_test_recover_LDADD = $(FLEET_LIBS)
tests_unit_test_recover_SOURCES = tests/unit/test-recover.c tests/unit/drains.h $(SCENARIO)
tests_unit_test_replay_LDADD = $(SIM_LIBS) $(CMOCKA_LIBS)
tests_unit_test_report_cache_LDADD = $(AGENT_LIBS) $(CMOCKA_LIBS)
tests_unit_test_report_cache_LDFLAGS = -Wl,--wrap=clock_now
tests_unit_test_returning_LDADD = $(FLEET_LIBS)
tests_unit_test_returning_SOURCES = tests/unit/test-returning.c tests/unit/drains.h $(SCENARIO)
tests_unit_test_roll_LDADD = $(FLEET_LIBS)
tests_unit_test_roll_SOURCES = tests/unit/test-roll.c tests/unit/drains.h $(ROLLER) $(SCENARIO)
tests_unit_test_roll_turn_SOURCES = tests/unit/test-roll-turn.c tests/unit/scenario.h
tests_unit_test_rosters_LDADD = $(AGENT_LIBS) $(CMOCKA_LIBS)
tests_unit_test_route_LDADD = $(AGENT_LIBS) $(CMOCKA_LIBS)
tests_unit_test_rules_LDADD = $(FLEET_LIBS)
tests_unit_test_rules_SOURCES = tests/unit/test-rules.c $(SCENARIO)
tests_unit_test_savings_LDADD = $(REPORT_LIBS) $(CMOCKA_LIBS)
tests_unit_test_scale_LDADD = $(AGENT_LIBS) $(SIM_LIBS) $(CMOCKA_LIBS)
tests_unit_test_scale_LDFLAGS = -Wl,--wrap=clock_now
tests_unit_test_scale_SOURCES = tests/unit/test-scale.c $(CHURN) $(HERD)
tests_unit_test_search_LDADD = $(FLEET_LIBS)
tests_unit_test_search_SOURCES = tests/unit/test-search.c tests/unit/small-fleet.c tests/unit/small-fleet.h $(SCENARIO)
tests_unit_test_service_LDADD = $(AGENT_LIBS) $(CMOCKA_LIBS)
tests_unit_test_shutdown_LDADD = $(FLEET_LIBS)
tests_unit_test_shutdown_SOURCES = tests/unit/test-shutdown.c tests/unit/drains.h $(SCENARIO)
tests_unit_test_snapshots_LDADD = $(TASKS_LIBS) $(CORE_LIBS) $(CMOCKA_LIBS)
tests_unit_test_start_LDADD = $(FLEET_LIBS)
tests_unit_test_start_SOURCES = tests/unit/test-start.c tests/unit/drains.h $(SCENARIO)
tests_unit_test_store_LDADD = $(AGENT_LIBS) $(CMOCKA_LIBS)
tests_unit_test_store_LDFLAGS = -Wl,--wrap=json_object_new_boolean
tests_unit_test_summaries_LDADD = $(FLEET_LIBS)
tests_unit_test_summaries_SOURCES = tests/unit/test-summaries.c tests/unit/drains.h tests/unit/last-decision.h $(SCENARIO)
tests_unit_test_targets_LDADD = $(FLEET_LIBS)
tests_unit_test_targets_SOURCES = tests/unit/test-targets.c $(SCENARIO)
tests_unit_test_transfer_LDADD = $(TASKS_LIBS) $(CORE_LIBS) $(CMOCKA_LIBS)
tests_unit_test_usable_room_LDADD = $(FLEET_LIBS)
tests_unit_test_usable_room_SOURCES = tests/unit/test-usable-room.c $(SCENARIO)
tests_unit_test_usage_LDADD = $(AGENT_LIBS) $(CMOCKA_LIBS)
tests_unit_test_usage_LDFLAGS = -Wl,--wrap=virDomainListGetStats
tests_unit_test_trace_LDADD = $(SIM_LIBS) $(CMOCKA_LIBS)

CLEANFILES = $(UNITS) $(MAN_PAGES) $(dbusinterfaces_DATA)
EXTRA_DIST = \
	.ci/run \
	.clang-format \
	.clang-tidy \
	.flake8 \
	.mypy.ini \
	.shellcheckrc \
	COPYING \
	README.md \
	agent/larsd.catalog \
	agent/larsd.conf \
	cockpit \
	dev \
	docs \
	packaging/build-deb \
	packaging/build-rpm \
	packaging/debian \
	packaging/larsd-drain.service.in \
	packaging/larsd-proxy.service.in \
	packaging/larsd-train.service.in \
	packaging/larsd.service.in \
	packaging/larsd.spec \
	packaging/man-page \
	packaging/man-page.sed \
	tests/bench/learning \
	tests/bench/peer-scores.json \
	tests/bench/consolidation.py \
	tests/bench/declarations.py \
	tests/bench/matching.py \
	tests/bench/plot.py \
	tests/bench/run \
	tests/bench/runs.py \
	tests/bench/scale.h \
	tests/bench/scale.py \
	tests/bench/screenshot \
	tests/unit/usage.h \
	tests/data/formats \
	tests/data/libvirt \
	tests/fuzz/lone-agent.h \
	tests/fuzz/scratch-file.h \
	tests/fuzz/scratch-spool.h \
	tests/fuzz/seeds \
	tests/lab \
	tests/lint \
	tests/package \
	tests/peers/fleet.py \
	tests/peers/hsqueeze-plan \
	tests/peers/referee \
	tests/peers/replay \
	tests/peers/test-simulate.py \
	tests/peers/test-train.py \
	tests/peers/watcher-plan \
	tests/weigher/in-nova.py \
	tests/weigher/test-weigher.py \
	weigher/larsd_nova/__init__.py \
	weigher/larsd_nova/advice.py \
	weigher/larsd_nova/adviser.py \
	weigher/larsd_nova/bus.py \
	weigher/larsd_nova/py.typed \
	weigher/larsd_nova/weigher.py \
	weigher/pyproject.toml \
	tests/unit/caps.h \
	tests/unit/fill.h \
	tests/unit/last-decision.h \
	tests/unit/networks.h \
	tests/unit/samples.h \
	tests/unit/test.h

# A directory in EXTRA_DIST is copied from the build tree too, with whatever was built in it.
dist-hook:
	cd $(distdir) && rm -rf $(noinst_PROGRAMS) tests/lab/*.$(OBJEXT) tests/lab/.deps tests/lab/.dirstamp
