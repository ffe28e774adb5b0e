# An SSD from the TensorFlow zoo, translated to torch at load. Put the file beside this one.
version: 1
pipelines:
  objects:
    task: detection
    model: ssd_mobilenet_v1.tflite
    labels: coco91                   # or a label file; leave it out if the model carries its own
