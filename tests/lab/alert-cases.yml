# SPDX-License-Identifier: LGPL-2.1-or-later
#
# For "promtool test rules": the example alerts fire for the host "ill", and not for "well".
rule_files: [../../contrib/larsd-alerts.yml]
evaluation_interval: 5m
tests:
  - interval: 5m
    input_series:
      - {series: 'larsd_duplicate_vms{instance="ill"}', values: 1+0x4}
      - {series: 'larsd_duplicate_vms{instance="well"}', values: 0+0x4}
      - {series: 'larsd_unsettled_moves{instance="ill"}', values: 1+0x4}
      - {series: 'larsd_unsettled_moves{instance="well"}', values: 0+0x4}
      - {series: 'larsd_fuse_blown{instance="ill"}', values: 1+0x4}
      - {series: 'larsd_fuse_blown{instance="well"}', values: 0+0x4}
      - {series: 'larsd_drain_blocked{instance="ill"}', values: 1+0x4}
      - {series: 'larsd_drain_blocked{instance="well"}', values: 0+0x4}
      - {series: 'larsd_peer_up{peer="ill"}', values: 0+0x4}
      - {series: 'larsd_peer_up{peer="well"}', values: 0+0x4}
      - {series: 'larsd_peer_asleep{peer="ill"}', values: 0+0x4}
      - {series: 'larsd_peer_asleep{peer="well"}', values: 1+0x4}
      - {series: 'larsd_peer_wake_failed{peer="ill"}', values: 1+0x4}
      - {series: 'larsd_peer_wake_failed{peer="well"}', values: 0+0x4}
      - {series: 'larsd_certificate_expiry_timestamp_seconds{instance="ill"}', values: 2500000+0x4}
      - {series: 'larsd_certificate_expiry_timestamp_seconds{instance="well"}', values: 2700000+0x4}
      - {series: 'larsd_written_timestamp_seconds{instance="ill"}', values: 0+0x4}
      - {series: 'larsd_written_timestamp_seconds{instance="well"}', values: 0+300x4}
    promql_expr_test:
      - expr: count(ALERTS{alertstate="firing", instance="ill"} or ALERTS{alertstate="firing", peer="ill"})
        eval_time: 15m
        exp_samples: [{value: 8}]
      - expr: ALERTS{instance="well"} or ALERTS{peer="well"}
        eval_time: 15m
        exp_samples: []

  # Predictions hold for two days. Then three times as many VMs end as were expected to.
  - interval: 5m
    input_series:
      - {series: larsd_expected_exits_total, values: 0+1x1000}
      - {series: larsd_observed_exits_total, values: 0+1x576 579+3x423}
    promql_expr_test:
      - expr: ALERTS
        eval_time: 2d
        exp_samples: []
      - expr: count(ALERTS{alertname="LarsdPredictionsDrifting", alertstate="firing"})
        eval_time: 3d
        exp_samples: [{value: 1}]
