groups:
  - name: tritonpipe
    rules:
      - alert: TritonDown
        expr: up{job="triton"} == 0
        for: 2m # longer than a restart by `serve`
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} does not answer"

      # Triton counts failures by reason and successes without one, so both are summed first.
      - record: model:triton_failures:rate5m
        expr: sum by (model) (rate(nv_inference_request_failure[5m]))
      - record: model:triton_successes:rate5m
        expr: sum by (model) (rate(nv_inference_request_success[5m]))

      - alert: TritonErrors
        expr: >
          model:triton_failures:rate5m
          / (model:triton_failures:rate5m + model:triton_successes:rate5m) > 0.05
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value | humanizePercentage }} of the requests to {{ $labels.model }} fail"

      - alert: TritonQueueTime
        expr: >
          sum by (model) (rate(nv_inference_queue_duration_us[5m])) / 1e6
          / model:triton_successes:rate5m > 0.5
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Requests wait {{ $value | humanizeDuration }} in the queue of {{ $labels.model }}"
