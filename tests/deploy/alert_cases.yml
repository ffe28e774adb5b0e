# For `promtool test rules`.
rule_files: [../../deploy/prometheus/alerts.yml]
evaluation_interval: 1m

tests:
  - name: errors are summed over their reasons, and must last
    interval: 1m
    input_series:
      - {series: 'nv_inference_request_success{model="bad",version="1"}', values: 0+92x20}
      - {series: 'nv_inference_request_failure{model="bad",reason="OTHER"}', values: 0+4x20}
      - {series: 'nv_inference_request_failure{model="bad",reason="REJECTED"}', values: 0+4x20}
      - {series: 'nv_inference_request_success{model="fine",version="1"}', values: 0+96x20}
      - {series: 'nv_inference_request_failure{model="fine",reason="OTHER"}', values: 0+4x20}
      - {series: 'nv_inference_request_success{model="idle",version="1"}', values: 0x20}
      - {series: 'nv_inference_request_failure{model="idle",reason="OTHER"}', values: 9x20}
      - {series: 'nv_inference_request_success{model="dead",version="1"}', values: 0x20}
      - {series: 'nv_inference_request_failure{model="dead",reason="BACKEND"}', values: 0+1x20}
    alert_rule_test:
      - {eval_time: 4m, alertname: TritonErrors, exp_alerts: []}
      - eval_time: 15m
        alertname: TritonErrors
        exp_alerts:
          - exp_labels: {model: bad, severity: warning}
            exp_annotations: {summary: 8% of the requests to bad fail}
          - exp_labels: {model: dead, severity: warning}
            exp_annotations: {summary: 100% of the requests to dead fail}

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
