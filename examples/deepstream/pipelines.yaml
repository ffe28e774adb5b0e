# The settings of DeepStream's SSD parser sample, with a parser of one's own.
# The model is a TensorFlow SSD converted by tf2onnx. Put it beside this file.
version: 1
pipelines:
  objects:
    task: detection
    model: ssd_inception_v2_coco.onnx
    input_size: 300
    head: raw                        # head: tf-ssd would do the same as this parser
    parser: ssd_parser.py:parse
    outputs:
      - {name: num_detections, type: FP32, dims: [1]}
      - {name: detection_scores, type: FP32, dims: [-1]}
      - {name: detection_classes, type: FP32, dims: [-1]}
      - {name: detection_boxes, type: FP32, dims: [-1, 4]}
    labels: coco91
    score_threshold: 0.5
    iou_threshold: 0.3
    top_k: 20
    min_width: 32
    min_height: 32
