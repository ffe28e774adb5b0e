# What the ensemble tests call. For `pytest --url`, serve this file.
# It is the default spec in FP32, and `quick`: a DETR with few pixels and low limits.
version: 1
pipelines:
  objects:
    task: detection
    model: facebook/detr-resnet-50
    precision: fp32
    fastdeploy: [yolov5, ppdet]
  sentiment:
    task: text-classification
    model: distilbert/distilbert-base-uncased-finetuned-sst-2-english
    precision: fp32
  analyze:
    combine: [objects, sentiment]
  quick:
    task: detection
    model: facebook/detr-resnet-50
    input_size: 256
    max_request_pixels: 3000000
    max_request_bytes: 4000000
    max_queue: 32
    class_thresholds: {spoon: 1}
