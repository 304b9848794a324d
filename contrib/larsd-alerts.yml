# SPDX-License-Identifier: LGPL-2.1-or-later
#
# Example alerts for Prometheus. Name this file under rule_files.
groups:
  - name: larsd
    rules:
      - alert: LarsdDuplicateVM
        expr: larsd_duplicate_vms > 0
        labels: {severity: critical}
        annotations:
          summary: A VM is active on two hosts, which can corrupt its disks. Run larsctl status on {{ $labels.instance }}.

      - alert: LarsdMoveUnsettled
        expr: larsd_unsettled_moves > 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: A VM may be standing still. Run larsctl status on {{ $labels.instance }}.

      - alert: LarsdFuseBlown
        expr: larsd_fuse_blown == 1
        labels: {severity: warning}
        annotations:
          summary: Failed moves have paused {{ $labels.instance }}. Mend the cause and run larsctl resume.

      - alert: LarsdDrainBlocked
        expr: larsd_drain_blocked == 1
        labels: {severity: warning}
        annotations:
          summary: The drain of {{ $labels.instance }} can't finish. Run larsctl status there.

      - alert: LarsdPeerDown
        expr: max by (peer) (larsd_peer_up + larsd_peer_asleep) == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: No agent reaches {{ $labels.peer }}, and none knows it to sleep.

      - alert: LarsdWakeFailed
        expr: max by (peer) (larsd_peer_wake_failed) == 1
        labels: {severity: critical}
        annotations:
          summary: The fleet needs {{ $labels.peer }}, which didn't wake.

      - alert: LarsdCertificateExpiring
        expr: larsd_certificate_expiry_timestamp_seconds - time() < 30 * 86400
        labels: {severity: warning}
        annotations:
          summary: The certificate of {{ $labels.instance }} ends within 30 days.

      # The fleet's exits are off by a factor of two, and by too many for chance.
      - alert: LarsdPredictionsDrifting
        expr: |
          sum(increase(larsd_observed_exits_total[1d])) > 2 * sum(increase(larsd_expected_exits_total[1d])) + 20
          or
          sum(increase(larsd_expected_exits_total[1d])) > 2 * sum(increase(larsd_observed_exits_total[1d])) + 20
        for: 6h
        labels: {severity: info}
        annotations:
          summary: VMs no longer live as larsd predicts. See larsctl report.

      - alert: LarsdMetricsStale
        expr: time() - larsd_written_timestamp_seconds > 300
        labels: {severity: warning}
        annotations:
          summary: larsd on {{ $labels.instance }} has stopped writing its metrics.
