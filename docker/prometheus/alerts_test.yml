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
      - {series: 'tilehalo_live_checks_total{horizon="1s"}', values: "0+6000x90"}
      - {series: 'tilehalo_live_halo_promised_total{horizon="1s"}', values: "0+5400x90"}
      - {series: 'tilehalo_live_halo_hits_total{horizon="1s"}', values: "0+5040x90"}
      - {series: 'tilehalo_live_error_degrees_total{horizon="1s"}', values: "0+9800x90"}
      - {series: 'tilehalo_live_still_error_degrees_total{horizon="1s"}', values: "0+10000x90"}
      - {series: 'tilehalo_confidence_bucket{le="0.5"}', values: "0+8400x90"}
      - {series: "tilehalo_confidence_count", values: "0+60000x90"}
    promql_expr_test:
      - &silence {expr: 'count_over_time(ALERTS{alertstate="firing"}[90m])', eval_time: 90m, exp_samples: []}

  - name: one odd viewer on a quiet night is not drift
    interval: 1m
    input_series:
      - &up {series: 'up{job="tilehalo", instance="a"}', values: "1x90"}
      - {series: 'tilehalo_live_checks_total{horizon="1s"}', values: "0+300x90"}
      - {series: 'tilehalo_live_halo_promised_total{horizon="1s"}', values: "0+270x90"}
      - {series: 'tilehalo_live_halo_hits_total{horizon="1s"}', values: "0+100x90"}
      - {series: 'tilehalo_live_error_degrees_total{horizon="1s"}', values: "0+2000x90"}
      - {series: 'tilehalo_live_still_error_degrees_total{horizon="1s"}', values: "0+1000x90"}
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
    alert_rule_test:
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
    alert_rule_test:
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
      - {series: 'tilehalo_live_checks_total{horizon="1s"}', values: "0+6000x90"}
      - {series: 'tilehalo_live_halo_promised_total{horizon="1s"}', values: "0+5400x90"}
      - {series: 'tilehalo_live_halo_hits_total{horizon="1s"}', values: "0+4920x90"}
      - {series: 'tilehalo_live_checks_total{horizon="5s"}', values: "0+6000x90"}
      - {series: 'tilehalo_live_halo_promised_total{horizon="5s"}', values: "0+5400x90"}
      - {series: 'tilehalo_live_halo_hits_total{horizon="5s"}', values: "0+5880x90"}
      - {series: 'tilehalo_live_error_degrees_total{horizon="1s"}', values: "0+10200x90"}
      - {series: 'tilehalo_live_still_error_degrees_total{horizon="1s"}', values: "0+10000x90"}
      - {series: 'tilehalo_confidence_bucket{le="0.5"}', values: "0+9600x90"}
      - {series: "tilehalo_confidence_count", values: "0+60000x90"}
    alert_rule_test:
      - alertname: TilehaloCoverageDrift
        eval_time: 70m
        exp_alerts:
          - exp_labels: {severity: ticket, horizon: 1s}
            exp_annotations: {summary: The halo's coverage at 1s is over 0.07 from what was asked.}
          - exp_labels: {severity: ticket, horizon: 5s}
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
