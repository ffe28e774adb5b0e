# For `promtool test rules`.
rule_files: [../../deploy/prometheus/alerts.yml]
evaluation_interval: 1m

tests:
  - name: errors are a stage's own counts, by outcome, and must last
    interval: 1m
    input_series:
      - {series: 'tritonpipe_requests_total{pipeline="bad",stage="bad_a",outcome="ok"}', values: 0+82x20}
      - {series: 'tritonpipe_requests_total{pipeline="bad",stage="bad_a",outcome="invalid"}', values: 0+10x20}
      - {series: 'tritonpipe_requests_total{pipeline="bad",stage="bad_a",outcome="error"}', values: 0+8x20}
      - {series: 'tritonpipe_requests_total{pipeline="fine",stage="fine_a",outcome="ok"}', values: 0+96x20}
      - {series: 'tritonpipe_requests_total{pipeline="fine",stage="fine_a",outcome="invalid"}', values: 0+4x20}
      - {series: 'tritonpipe_requests_total{pipeline="fine",stage="fine_a",outcome="error"}', values: 0+0x20}
      - {series: 'nv_inference_request_success{model="fine"}', values: 0+96x20}
      - {series: 'nv_inference_request_failure{model="fine",reason="OTHER"}', values: 0+8x20}
      - {series: 'tritonpipe_requests_total{pipeline="idle",stage="idle_a",outcome="ok"}', values: 0+0x20}
      - {series: 'tritonpipe_requests_total{pipeline="idle",stage="idle_a",outcome="invalid"}', values: 0+0x20}
      - {series: 'tritonpipe_requests_total{pipeline="idle",stage="idle_a",outcome="error"}', values: 0+0x20}
    alert_rule_test:
      - {eval_time: 4m, alertname: TritonErrors, exp_alerts: []}
      - eval_time: 15m
        alertname: TritonErrors
        exp_alerts:
          - exp_labels: {pipeline: bad, stage: bad_a, outcome: invalid, severity: warning}
            exp_annotations: {summary: 10% of the requests to bad_a end as invalid}
          - exp_labels: {pipeline: bad, stage: bad_a, outcome: error, severity: warning}
            exp_annotations: {summary: 8% of the requests to bad_a end as error}

  - name: of 100 requests, 10 find the queue full, 9 wait too long and 20 are invalid
    interval: 1m
    input_series:
      - {series: 'tritonpipe_requests_total{pipeline="full",stage="full_a",outcome="ok"}', values: 0+61x20}
      - {series: 'tritonpipe_requests_total{pipeline="full",stage="full_a",outcome="invalid"}', values: 0+20x20}
      - {series: 'tritonpipe_requests_total{pipeline="full",stage="full_a",outcome="error"}', values: 0+0x20}
      - {series: 'nv_inference_request_success{model="full_a"}', values: 0+81x20}
      - {series: 'nv_inference_request_failure{model="full_a",reason="REJECTED"}', values: 0+9x20}
      - {series: 'nv_inference_request_failure{model="full_a",reason="BACKEND"}', values: 0+0x20}
      - {series: 'nv_inference_request_success{model="full"}', values: 0+61x20}
      - {series: 'nv_inference_request_failure{model="full",reason="OTHER"}', values: 0+78x20}
      - {series: 'nv_inference_request_failure{model="full",reason="BACKEND"}', values: 0+0x20}
      # This pipeline's failures are all explained by its dead stage.
      - {series: 'tritonpipe_requests_total{pipeline="dead",stage="dead_a",outcome="ok"}', values: 0+0x20}
      - {series: 'tritonpipe_requests_total{pipeline="dead",stage="dead_a",outcome="invalid"}', values: 0+0x20}
      - {series: 'tritonpipe_requests_total{pipeline="dead",stage="dead_a",outcome="error"}', values: 0+0x20}
      - {series: 'nv_inference_request_success{model="dead_a"}', values: 0+0x20}
      - {series: 'nv_inference_request_failure{model="dead_a",reason="BACKEND"}', values: 0+5x20}
      - {series: 'nv_inference_request_success{model="dead"}', values: 0+0x20}
      - {series: 'nv_inference_request_failure{model="dead",reason="OTHER"}', values: 0+10x20}
      - {series: 'nv_inference_request_failure{model="dead",reason="BACKEND"}', values: 0+0x20}
    alert_rule_test:
      - eval_time: 15m
        alertname: TritonQueueFull
        exp_alerts:
          - exp_labels: {model: full, severity: warning}
            exp_annotations: {summary: 10% of the requests to full are refused}
      - eval_time: 15m
        alertname: TritonDrops
        exp_alerts:
          - exp_labels: {model: full_a, severity: warning}
            exp_annotations: {summary: 10% of the requests to full_a are dropped}
          - exp_labels: {model: dead_a, severity: warning}
            exp_annotations: {summary: 100% of the requests to dead_a are dropped}

  - name: queue time is the mean for one request
    interval: 1m
    input_series:
      - {series: 'nv_inference_request_success{model="slow"}', values: 0+10x20}
      - {series: 'nv_inference_queue_duration_us{model="slow"}', values: 0+7500000x20}
      - {series: 'nv_inference_request_success{model="busy"}', values: 0+10000x20}
      - {series: 'nv_inference_queue_duration_us{model="busy"}', values: 0+4000000000x20}
      - {series: 'nv_inference_request_success{model="idle"}', values: 5x20}
      - {series: 'nv_inference_queue_duration_us{model="idle"}', values: 90000000x20}
    alert_rule_test:
      - eval_time: 15m
        alertname: TritonQueueTime
        exp_alerts:
          - exp_labels: {model: slow, severity: warning}
            exp_annotations: {summary: Requests wait 750ms in the queue of slow}

  - name: a restart is no outage
    interval: 1m
    input_series:
      - {series: 'up{job="triton",instance="triton:8002"}', values: 1 0 1 1 0 0 0 0}
    alert_rule_test:
      - {eval_time: 1m, alertname: TritonDown, exp_alerts: []}
      - eval_time: 7m
        alertname: TritonDown
        exp_alerts:
          - exp_labels: {job: triton, instance: "triton:8002", severity: critical}
            exp_annotations: {summary: "triton:8002 does not answer"}
