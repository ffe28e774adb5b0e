# The tests build the models that this names. `parsed` and `people` set most keys; the rest few.
version: 1
pipelines:
  objects:
    task: detection
    model: rows.onnx
    fastdeploy: [yolov5, ppdet]
    after:
      - function: steps.py:measure
        outputs: {AREAS: {type: FP32, dims: [-1]}, WIDTH: INT32}
        options: {scale: 2}
  parsed:
    task: detection
    model: rows.onnx
    head: raw
    parser: parser.py:parse
    outputs:
      - {name: rows, type: FP32, dims: [300, 6]}
    input_size: [320, 320]
    resize: letterbox
    labels: labels.txt
    mean: 0
    std: 255
    channels: bgr
    precision: fp32
    engine: auto
    max_batch_size: 1
    max_candidates: 50
    score_threshold: 0.4
    class_thresholds: {missed: 0.9}
    iou_threshold: 0.3
    min_width: 8
    min_height: 9
    top_k: 20
    max_request_bytes: 4000000
    max_image_bytes: 2000000
    max_image_pixels: 1000000
    max_request_pixels: 3000000
    device: cpu
    instances: 1
    max_queue: 16
    max_items: 4
  sentiment:
    task: text-classification
    model: sentiment
    precision: fp32
    before: steps.py:clean
  people:
    task: token-classification
    model: people
    precision: fp32
    engine: torch
    max_batch_size: 4
    max_logits: 100000
    max_request_bytes: 10000
    max_text_bytes: 1000
    device: cpu
    instances: 1
    max_queue: 16
    max_items: 8
  gaps:
    task: fill-mask
    model: gaps
    precision: fp32
  analyze:
    combine: [objects, sentiment]
