# Each alert has a section of the same name in docs/runbook.md.
groups:
  - name: tilehalo-serving
    rules:
      - alert: TilehaloDown
        expr: absent(up{job="tilehalo"} == 1)
        for: 1m
        labels: {severity: page}
        annotations:
          summary: No replica answers.

      - alert: TilehaloReplicaDown
        expr: up{job="tilehalo"} == 0
        for: 5m
        labels: {severity: ticket}
        annotations:
          summary: "{{ $labels.instance }} does not answer."

      - alert: TilehaloSlow
        expr: >
          histogram_quantile(0.99,
            sum by (route, le) (rate(tilehalo_request_seconds_bucket{route=~"/predict|/stream"}[5m]))) > 0.01
        for: 10m
        labels: {severity: page}
        annotations:
          summary: "The p99 of {{ $labels.route }} is over 10 ms."

      - alert: TilehaloErrors
        expr: >
          sum(rate(tilehalo_requests_total{status=~"5..", status!="503"}[5m]))
            / sum(rate(tilehalo_requests_total[5m])) > 0.001
        for: 5m
        labels: {severity: page}
        annotations:
          summary: Over 0.1% of requests fail inside the server.

      - alert: TilehaloShedding
        expr: sum(rate(tilehalo_shed_total[5m])) / sum(rate(tilehalo_requests_total[5m])) > 0.01
        for: 5m
        labels: {severity: page}
        annotations:
          summary: Over 1% of requests are shed.

      - alert: TilehaloWorkersRestarting
        expr: increase(tilehalo_worker_restarts_total[15m]) > 2
        labels: {severity: ticket}
        annotations:
          summary: "Workers of {{ $labels.instance }} keep dying."

      # With one worker, the worker is the replica: its counters go with it, and it is back before ReplicaDown fires.
      - alert: TilehaloReplicaRestarting
        expr: changes(tilehalo_start_time_seconds[30m]) > 1
        labels: {severity: ticket}
        annotations:
          summary: "{{ $labels.instance }} keeps restarting."

  - name: tilehalo-storage
    rules:
      - alert: TilehaloReloadFailed
        expr: tilehalo_model_stale > 0
        for: 2m
        labels: {severity: ticket}
        annotations:
          summary: "{{ $labels.instance }} cannot load the store's current version."

      - alert: TilehaloVersionsDiffer
        expr: count(count by (version) (tilehalo_model_info > 0)) > 1
        for: 10m
        labels: {severity: ticket}
        annotations:
          summary: Workers serve different versions.

      - alert: TilehaloAudienceDamaged
        expr: increase(tilehalo_audience_errors_total[15m]) > 0
        labels: {severity: ticket}
        annotations:
          summary: "{{ $labels.instance }} met a damaged audience file."

      - alert: TilehaloAudienceUnreachable
        expr: >
          tilehalo_audience_stale > 0
            or sum without (outcome) (rate(tilehalo_audience_lookups_total{outcome="late"}[5m]))
              / sum without (outcome) (rate(tilehalo_audience_lookups_total[5m])) > 0.01
        for: 10m
        labels: {severity: ticket}
        annotations:
          summary: "{{ $labels.instance }} cannot read the audience folder in time."

      - alert: TilehaloAudienceFull
        expr: rate(tilehalo_unlearned_blocks_total{reason="space"}[15m]) > 0
        for: 30m
        labels: {severity: ticket}
        annotations:
          summary: "{{ $labels.instance }} has no room to learn audiences."

      - alert: TilehaloWritesFailing
        expr: rate(tilehalo_store_write_errors_total[5m]) > 0
        for: 15m
        labels: {severity: ticket}
        annotations:
          summary: "{{ $labels.instance }} cannot write for --{{ $labels.reason }}."

      # The second half is for a pod that never starts, and needs kube-state-metrics. The job may take 4 hours.
      - alert: TilehaloRetrainingFailed
        expr: >
          max(tilehalo_retraining_unfinished) > 0
            or max(kube_cronjob_status_last_schedule_time{cronjob="tilehalo-retrain"})
              > (max(kube_cronjob_status_last_successful_time{cronjob="tilehalo-retrain"}) or vector(0))
        for: 4h30m
        labels: {severity: ticket}
        annotations:
          summary: The nightly retraining has not ended well.

      - alert: TilehaloRecordingDropped
        expr: rate(tilehalo_recording_dropped_total[5m]) > 0
        for: 15m
        labels: {severity: ticket}
        annotations:
          summary: "{{ $labels.instance }} drops poses that it should record."

  # Each has a floor on traffic, so that one odd viewer on a quiet night cannot raise it.
  - name: tilehalo-drift
    rules:
      - alert: TilehaloCoverageDrift
        expr: >
          abs(sum by (horizon, audience) (rate(tilehalo_live_halo_hits_total[30m]))
              - sum by (horizon, audience) (rate(tilehalo_live_halo_promised_total[30m])))
            / (sum by (horizon, audience) (rate(tilehalo_live_checks_total[30m])) > 10) > 0.07
        for: 30m
        labels: {severity: ticket}
        annotations:
          summary: "The halo's coverage at {{ $labels.horizon }} is over 0.07 from what was asked."

      - alert: TilehaloErrorDrift
        expr: >
          sum(rate(tilehalo_live_error_degrees_total[30m])) / sum(rate(tilehalo_live_still_error_degrees_total[30m])) > 1
            and sum(rate(tilehalo_live_checks_total{horizon="1s"}[30m])) > 10
        for: 30m
        labels: {severity: ticket}
        annotations:
          summary: The model predicts worse than holding still.

      - alert: TilehaloAudienceUnhelpful
        expr: >
          sum(rate(tilehalo_live_error_degrees_total{audience="true"}[30m]))
              / sum(rate(tilehalo_live_alone_error_degrees_total{audience="true"}[30m])) > 0.98
            and sum(rate(tilehalo_live_checks_total{audience="true", horizon="1s"}[30m])) > 10
        for: 30m
        labels: {severity: ticket}
        annotations:
          summary: The audience takes under 2% off the error.

      - alert: TilehaloLowConfidence
        expr: >
          sum(rate(tilehalo_confidence_bucket{le="0.5"}[30m])) / (sum(rate(tilehalo_confidence_count[30m])) > 50) > 0.15
        for: 30m
        labels: {severity: ticket}
        annotations:
          summary: Over 15% of histories are unlike the training data.
