# promtool test rules docker/prometheus/alerts_test.yml
# Each alert is quiet just inside its threshold (in the first case) and fires just outside it.
rule_files: [alerts.yml]
evaluation_interval: 1m

tests:
  - name: a busy, healthy service raises nothing
    interval: 1m
    input_series:
      - {series: 'up{job="tilehalo", instance="a"}', values: "1x10 0x2 1x80"}
      - {series: 'up{job="tilehalo", instance="b"}', values: "1x90"}
      - {series: 'tilehalo_requests_total{route="/predict", status="200"}', values: "0+60000x90"}
      - {series: 'tilehalo_requests_total{route="/predict", status="422"}', values: "0+6000x90"}
      - {series: 'tilehalo_requests_total{route="/predict", status="500"}', values: "0+50x90"}
      - {series: 'tilehalo_requests_total{route="/predict", status="503"}', values: "0+500x90"}
      - {series: 'tilehalo_shed_total{reason="queue"}', values: "0+500x90"}
      - {series: 'tilehalo_request_seconds_bucket{route="/predict", le="0.01"}', values: "0+995x90"}
      - {series: 'tilehalo_request_seconds_bucket{route="/predict", le="0.1"}', values: "0+1000x90"}
      - {series: 'tilehalo_request_seconds_bucket{route="/predict", le="+Inf"}', values: "0+1000x90"}
      - {series: 'tilehalo_request_seconds_bucket{route="/predict/batch", le="0.01"}', values: "0x90"}
      - {series: 'tilehalo_request_seconds_bucket{route="/predict/batch", le="0.1"}', values: "0+10x90"}
      - {series: 'tilehalo_request_seconds_bucket{route="/predict/batch", le="+Inf"}', values: "0+10x90"}
      - {series: 'tilehalo_worker_restarts_total{instance="a"}', values: "0x10 1x80"}
      - {series: 'tilehalo_model_stale{instance="a"}', values: "0x10 1 0x80"}
      - {series: 'tilehalo_model_info{version="1"}', values: "2x10 1 0x80"}
      - {series: 'tilehalo_model_info{version="2"}', values: "0x10 1 2x80"}
      - {series: 'tilehalo_audience_errors_total{instance="a"}', values: "3x90"}
      - {series: 'tilehalo_recording_dropped_total{instance="a"}', values: "0x10 40x80"}
      - {series: 'tilehalo_live_checks_total{horizon="1s", audience="true"}', values: "0+6000x90"}
      - {series: 'tilehalo_live_halo_promised_total{horizon="1s", audience="true"}', values: "0+5400x90"}
      - {series: 'tilehalo_live_halo_hits_total{horizon="1s", audience="true"}', values: "0+5040x90"}
      - {series: 'tilehalo_live_error_degrees_total{horizon="1s", audience="true"}', values: "0+9800x90"}
      - {series: 'tilehalo_live_still_error_degrees_total{horizon="1s", audience="true"}', values: "0+10000x90"}
      - {series: 'tilehalo_live_alone_error_degrees_total{horizon="1s", audience="true"}', values: "0+10050x90"}
      - {series: 'tilehalo_start_time_seconds{instance="a"}', values: "5x10 700x80"}
      - {series: 'tilehalo_audience_stale{instance="a"}', values: "0x10 1x5 0x75"}
      - {series: 'tilehalo_audience_lookups_total{instance="a", outcome="miss"}', values: "0+1000x90"}
      - {series: 'tilehalo_audience_lookups_total{instance="a", outcome="late"}', values: "0+9x90"}
      - {series: 'tilehalo_unlearned_blocks_total{instance="a", reason="junk"}', values: "0+9x90"}
      - {series: 'tilehalo_unlearned_blocks_total{instance="a", reason="space"}', values: "0x10 9x80"}
      - {series: 'tilehalo_store_write_errors_total{instance="a", reason="learn"}', values: "0x10 1x80"}
      - {series: 'tilehalo_confidence_bucket{le="0.5"}', values: "0+8400x90"}
      - {series: "tilehalo_confidence_count", values: "0+60000x90"}
    promql_expr_test:
      - &silence {expr: 'count_over_time(ALERTS{alertstate="firing"}[90m])', eval_time: 90m, exp_samples: []}

  - name: one odd viewer on a quiet night is not drift
    interval: 1m
    input_series:
      - &up {series: 'up{job="tilehalo", instance="a"}', values: "1x90"}
      - {series: 'tilehalo_live_checks_total{horizon="1s", audience="true"}', values: "0+300x90"}
      - {series: 'tilehalo_live_halo_promised_total{horizon="1s", audience="true"}', values: "0+270x90"}
      - {series: 'tilehalo_live_halo_hits_total{horizon="1s", audience="true"}', values: "0+100x90"}
      - {series: 'tilehalo_live_error_degrees_total{horizon="1s", audience="true"}', values: "0+2000x90"}
      - {series: 'tilehalo_live_still_error_degrees_total{horizon="1s", audience="true"}', values: "0+1000x90"}
      - {series: 'tilehalo_live_alone_error_degrees_total{horizon="1s", audience="true"}', values: "0+1000x90"}
      - {series: 'tilehalo_confidence_bucket{le="0.5"}', values: "0+300x90"}
      - {series: "tilehalo_confidence_count", values: "0+300x90"}
    promql_expr_test: [*silence]

  - name: the replicas stop answering
    interval: 1m
    input_series:
      - {series: 'up{job="tilehalo", instance="a"}', values: "1 0x20"}
      - {series: 'up{job="tilehalo", instance="b"}', values: "1x10 0x10"}
    alert_rule_test:
      - {alertname: TilehaloDown, eval_time: 10m, exp_alerts: []}
      - alertname: TilehaloReplicaDown
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: ticket, job: tilehalo, instance: a}
            exp_annotations: {summary: a does not answer.}
      - alertname: TilehaloDown
        eval_time: 13m
        exp_alerts:
          - exp_labels: {severity: page}
            exp_annotations: {summary: No replica answers.}

  - name: serving goes wrong
    interval: 1m
    input_series:
      - *up
      - {series: 'tilehalo_requests_total{route="/predict", status="200"}', values: "0+60000x30"}
      - {series: 'tilehalo_requests_total{route="/predict", status="500"}', values: "0+70x30"}
      - {series: 'tilehalo_shed_total{reason="queue"}', values: "0+700x30"}
      - {series: 'tilehalo_request_seconds_bucket{route="/stream", le="0.01"}', values: "0+985x30"}
      - {series: 'tilehalo_request_seconds_bucket{route="/stream", le="0.1"}', values: "0+1000x30"}
      - {series: 'tilehalo_request_seconds_bucket{route="/stream", le="+Inf"}', values: "0+1000x30"}
      - {series: 'tilehalo_worker_restarts_total{instance="a"}', values: "0x10 1 2 3x20"}
      - {series: 'tilehalo_start_time_seconds{instance="b"}', values: "5x5 300x5 700x20"}
    alert_rule_test:
      - alertname: TilehaloReplicaRestarting
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: ticket, instance: b}
            exp_annotations: {summary: b keeps restarting.}
      - alertname: TilehaloSlow
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: page, route: /stream}
            exp_annotations: {summary: The p99 of /stream is over 10 ms.}
      - alertname: TilehaloErrors
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: page}
            exp_annotations: {summary: Over 0.1% of requests fail inside the server.}
      - alertname: TilehaloShedding
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: page}
            exp_annotations: {summary: Over 1% of requests are shed.}
      - alertname: TilehaloWorkersRestarting
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: ticket, instance: a}
            exp_annotations: {summary: Workers of a keep dying.}

  - name: the volume goes wrong
    interval: 1m
    input_series:
      - *up
      - {series: 'tilehalo_model_stale{instance="a"}', values: "0 1x30"}
      - {series: 'tilehalo_model_info{instance="a", version="1"}', values: "2x30"}
      - {series: 'tilehalo_model_info{instance="b", version="2"}', values: "2x30"}
      - {series: 'tilehalo_audience_errors_total{instance="a"}', values: "0x10 1x20"}
      - {series: 'tilehalo_recording_dropped_total{instance="a"}', values: "0+100x30"}
      - {series: 'tilehalo_audience_stale{instance="a"}', values: "0 1x30"}
      - {series: 'tilehalo_audience_lookups_total{instance="b", outcome="hit"}', values: "0+1000x30"}
      - {series: 'tilehalo_audience_lookups_total{instance="b", outcome="late"}', values: "0+11x30"}
      - {series: 'tilehalo_unlearned_blocks_total{instance="a", reason="space"}', values: "0+1x40"}
      - {series: 'tilehalo_store_write_errors_total{instance="a", reason="learn"}', values: "0+1x30"}
    alert_rule_test:
      - alertname: TilehaloAudienceUnreachable
        eval_time: 12m
        exp_alerts:
          - exp_labels: {severity: ticket, instance: a}
            exp_annotations: {summary: a cannot read the audience folder in time.}
          - exp_labels: {severity: ticket, instance: b}
            exp_annotations: {summary: b cannot read the audience folder in time.}
      - alertname: TilehaloAudienceFull
        eval_time: 32m
        exp_alerts:
          - exp_labels: {severity: ticket, instance: a, reason: space}
            exp_annotations: {summary: a has no room to learn audiences.}
      - alertname: TilehaloWritesFailing
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: ticket, instance: a, reason: learn}
            exp_annotations: {summary: a cannot write for --learn.}
      - alertname: TilehaloReloadFailed
        eval_time: 4m
        exp_alerts:
          - exp_labels: {severity: ticket, instance: a}
            exp_annotations: {summary: a cannot load the store's current version.}
      - alertname: TilehaloVersionsDiffer
        eval_time: 11m
        exp_alerts:
          - exp_labels: {severity: ticket}
            exp_annotations: {summary: Workers serve different versions.}
      - alertname: TilehaloAudienceDamaged
        eval_time: 12m
        exp_alerts:
          - exp_labels: {severity: ticket, instance: a}
            exp_annotations: {summary: a met a damaged audience file.}
      - alertname: TilehaloRecordingDropped
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: ticket, instance: a}
            exp_annotations: {summary: a drops poses that it should record.}

  - name: the viewers drift, with a halo too small at 1 s and too large at 5 s
    interval: 1m
    input_series:
      - *up
      - {series: 'tilehalo_live_checks_total{horizon="1s", audience="true"}', values: "0+6000x90"}
      - {series: 'tilehalo_live_halo_promised_total{horizon="1s", audience="true"}', values: "0+5400x90"}
      - {series: 'tilehalo_live_halo_hits_total{horizon="1s", audience="true"}', values: "0+4920x90"}
      - {series: 'tilehalo_live_checks_total{horizon="5s", audience="true"}', values: "0+6000x90"}
      - {series: 'tilehalo_live_halo_promised_total{horizon="5s", audience="true"}', values: "0+5400x90"}
      - {series: 'tilehalo_live_halo_hits_total{horizon="5s", audience="true"}', values: "0+5880x90"}
      - {series: 'tilehalo_live_error_degrees_total{horizon="1s", audience="true"}', values: "0+10200x90"}
      - {series: 'tilehalo_live_still_error_degrees_total{horizon="1s", audience="true"}', values: "0+10000x90"}
      - {series: 'tilehalo_confidence_bucket{le="0.5"}', values: "0+9600x90"}
      - {series: "tilehalo_confidence_count", values: "0+60000x90"}
    alert_rule_test:
      - alertname: TilehaloCoverageDrift
        eval_time: 70m
        exp_alerts:
          - exp_labels: {severity: ticket, horizon: 1s, audience: "true"}
            exp_annotations: {summary: The halo's coverage at 1s is over 0.07 from what was asked.}
          - exp_labels: {severity: ticket, horizon: 5s, audience: "true"}
            exp_annotations: {summary: The halo's coverage at 5s is over 0.07 from what was asked.}
      - alertname: TilehaloErrorDrift
        eval_time: 70m
        exp_alerts:
          - exp_labels: {severity: ticket}
            exp_annotations: {summary: The model predicts worse than holding still.}
      - alertname: TilehaloLowConfidence
        eval_time: 70m
        exp_alerts:
          - exp_labels: {severity: ticket}
            exp_annotations: {summary: Over 15% of histories are unlike the training data.}

  - name: every viewer's frame is turned, so the model ignores the audience and looks healthy
    interval: 1m
    input_series:
      - *up
      - {series: 'tilehalo_live_checks_total{horizon="1s", audience="true"}', values: "0+6000x90"}
      - {series: 'tilehalo_live_error_degrees_total{horizon="1s", audience="true"}', values: "0+8850x90"}
      - {series: 'tilehalo_live_alone_error_degrees_total{horizon="1s", audience="true"}', values: "0+9000x90"}
      - {series: 'tilehalo_live_still_error_degrees_total{horizon="1s", audience="true"}', values: "0+10000x90"}
    alert_rule_test:
      - {alertname: TilehaloErrorDrift, eval_time: 70m, exp_alerts: []}
      - alertname: TilehaloAudienceUnhelpful
        eval_time: 70m
        exp_alerts:
          - exp_labels: {severity: ticket}
            exp_annotations: {summary: The audience takes under 2% off the error.}

  - name: a retraining takes all of its 4 hours and ends well, and the next one fails
    interval: 5m
    input_series:
      - {series: 'tilehalo_retraining_unfinished{instance="a"}', values: "0 1x48 0x10 1x60"}
    alert_rule_test:
      - {alertname: TilehaloRetrainingFailed, eval_time: 4h5m, exp_alerts: []}
      - {alertname: TilehaloRetrainingFailed, eval_time: 5h, exp_alerts: []}
      - &retraining_failed
        alertname: TilehaloRetrainingFailed
        eval_time: 10h
        exp_alerts:
          - exp_labels: {severity: ticket}
            exp_annotations: {summary: The nightly retraining has not ended well.}

  - name: the retraining's pod starts once, and then never again
    interval: 5m
    input_series:
      - {series: 'kube_cronjob_status_last_schedule_time{cronjob="tilehalo-retrain"}', values: "1x60 18000x60"}
      - {series: 'kube_cronjob_status_last_successful_time{cronjob="tilehalo-retrain"}', values: "_x3 900x120"}
    alert_rule_test:
      - {alertname: TilehaloRetrainingFailed, eval_time: 5h, exp_alerts: []}
      - *retraining_failed
