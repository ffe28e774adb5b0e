groups:
  - name: tritonpipe
    rules:
      - alert: TritonDown
        expr: up{job="triton"} == 0
        for: 2m # longer than a restart by `serve`
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} does not answer"

      # A stage counts each request that it answers once: as ok, invalid, timeout or error.
      - record: stage:tritonpipe_requests:rate5m
        expr: sum by (pipeline, stage, outcome) (rate(tritonpipe_requests_total[5m]))

      - alert: TritonErrors
        expr: >
          stage:tritonpipe_requests:rate5m{outcome!="ok"}
          / ignoring (outcome) group_left sum without (outcome) (stage:tritonpipe_requests:rate5m)
          > 0.05
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: >-
            {{ $value | humanizePercentage }} of the requests to {{ $labels.stage }} end as
            {{ $labels.outcome }}

      # Only Triton counts the requests that no stage answers: those that waited too long, or met
      # a dead stage. It counts an ensemble's failures apart, as OTHER.
      - record: model:triton_failures:rate5m
        expr: sum by (model) (rate(nv_inference_request_failure{reason!="OTHER"}[5m]))
      - record: model:triton_successes:rate5m
        expr: sum by (model) (rate(nv_inference_request_success[5m]))

      - alert: TritonDrops
        expr: >
          model:triton_failures:rate5m
          / (model:triton_failures:rate5m + model:triton_successes:rate5m) > 0.05
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value | humanizePercentage }} of the requests to {{ $labels.model }} are dropped"

      # A full queue shows only among the ensemble's failures, each of which Triton counts twice.
      # So it is what remains of those when the stages' failures are taken away.
      - record: model:triton_ensemble_failures:rate5m
        expr: sum by (model) (rate(nv_inference_request_failure{reason="OTHER"}[5m])) / 2
      - record: model:tritonpipe_stage_failures:rate5m
        expr: >
          sum by (model) (label_replace(
            sum by (pipeline, stage) (stage:tritonpipe_requests:rate5m{outcome!="ok"})
            + on (stage) group_left label_replace(model:triton_failures:rate5m, "stage", "$1", "model", "(.*)"),
            "model", "$1", "pipeline", "(.*)"))

      - alert: TritonQueueFull
        expr: >
          (model:triton_ensemble_failures:rate5m - model:tritonpipe_stage_failures:rate5m)
          / (model:triton_ensemble_failures:rate5m + model:triton_successes:rate5m) > 0.05
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value | humanizePercentage }} of the requests to {{ $labels.model }} are refused"

      - alert: TritonQueueTime
        expr: >
          sum by (model) (rate(nv_inference_queue_duration_us[5m])) / 1e6
          / model:triton_successes:rate5m > 0.5
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Requests wait {{ $value | humanizeDuration }} in the queue of {{ $labels.model }}"
