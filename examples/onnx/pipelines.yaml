# A YOLO exported to ONNX. Put the file beside this one.
# The head, the input size and (from an Ultralytics export) the labels are read from the file.
version: 1
pipelines:
  objects:
    task: detection
    model: yolo11n.onnx
    score_threshold: 0.25
    iou_threshold: 0.7
