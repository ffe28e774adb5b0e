# A YOLO segmentation export, as ONNX, TorchScript or .tflite. Put the file beside this one.
# The step is optional: it drops the objects whose masks are small.
version: 1
pipelines:
  objects:
    task: instance-segmentation
    model: yolo11n-seg.onnx
    score_threshold: 0.25
    after:
      - function: specks.py:drop_specks
        options: {min_area: 100}
